//! The programs under `tests/conformance` give what pyserq 0.1.5 gives.

use std::path::PathBuf;

use serde_json::Value;

use crate::run::{json, refusal};

/// Each program, with what is expected of it.
pub(super) fn cases() -> Vec<(PathBuf, Value)> {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/conformance")).unwrap();
    let mut programs: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    programs.retain(|path| path.extension().is_some_and(|extension| extension == "sq"));
    programs.sort();
    assert_eq!(programs.len(), 78);
    let expected = |path: &PathBuf| {
        serde_json::from_slice(&std::fs::read(path.with_extension("json")).unwrap()).unwrap()
    };
    programs.into_iter().map(|path| (path.clone(), expected(&path))).collect()
}

fn flags(options: &Value) -> Vec<String> {
    let flags = |(name, value): (&String, &Value)| match value.as_object() {
        Some(pairs) => (pairs.iter())
            .map(|(key, value)| {
                format!("--{}={key}={}", name.trim_end_matches('s'), value.to_string().trim_matches('"'))
            })
            .collect(),
        None => vec![format!("--{name}={value}")],
    };
    options.as_object().unwrap().iter().flat_map(flags).collect()
}

fn assert_same(expected: &Value, got: &Value, place: &str) {
    match (expected, got) {
        (Value::Object(expected), Value::Object(got)) if expected.keys().eq(got.keys()) => {
            expected.iter().for_each(|(key, value)| assert_same(value, &got[key], &format!("{place}.{key}")));
        }
        (Value::Array(expected), Value::Array(got)) if expected.len() == got.len() => {
            expected.iter().zip(got).for_each(|(expected, got)| assert_same(expected, got, place));
        }
        (Value::Number(expected), Value::Number(got)) => {
            let (expected, got) = (expected.as_f64().unwrap(), got.as_f64().unwrap());
            assert!(
                (expected - got).abs() <= 1e-9 * expected.abs() + 1e-12,
                "{place}: {got}, not {expected}"
            );
        }
        _ => assert_eq!(expected, got, "{place}"),
    }
}

#[test]
fn every_case_gives_its_report_or_is_refused_at_its_line() {
    for (path, case) in cases() {
        let (path, flags) = (path.to_str().unwrap(), flags(&case["options"]));
        let arguments: Vec<_> =
            ["simulate", path].into_iter().chain(flags.iter().map(String::as_str)).collect();
        if let Some(report) = case.get("report") {
            assert_same(report, &json(&arguments), path);
        } else {
            let (message, line) = (refusal(&arguments), case["error_line"].as_u64());
            assert!(line.is_none_or(|line| message.contains(&format!(".sq:{line}:"))), "{message}");
        }
    }
}
