use serde_json::{Map, Value, json};

use super::*;

/// The JSON Schema, built from the signals so that the two cannot part.
fn schema() -> Value {
    let number = |most: f64| json!({"type": "number", "minimum": 0, "maximum": most});
    let strings = json!({"type": "array", "items": {"type": "string"}});
    let pair = json!({"type": "array", "items": number(MAX_VALUE), "minItems": 2, "maxItems": 2});
    let mut sample = Map::new();
    sample.insert("t_s".into(), number(MAX_VALUE));
    sample.insert(
        "buckets".into(),
        json!({
            "description": "[upper bound, cumulative count] pairs, in seconds or tokens.",
            "type": "object",
            "propertyNames": {"enum": [
                "ttft", "streaming_ttft", "token_gap", "tpot", "queue", "prefill", "e2e", "transfer", "prompt", "output"
            ]},
            "additionalProperties": {"type": "array", "items": pair},
        }),
    );
    for signal in Signal::ALL {
        let mut property = number(if signal.kind() == Kind::Ratio { 1.0 } else { MAX_VALUE });
        property["type"] = json!(["number", "null"]);
        property["description"] = signal.meaning().into();
        sample.insert(signal.name().into(), property);
    }
    let object = |required: &[&str], properties: Value| json!({"type": "object", "required": required, "additionalProperties": false, "properties": properties});
    let list = |items: Value| json!({"type": "array", "minItems": 1, "items": items});
    let source = json!({
        "kind": {"enum": ["declared", "synthetic", "file", "stdin", "url", "prometheus", "console"]},
        "adapter": {"type": "string"},
        "runtime_version": {"type": "string"},
        "scenario": {"type": "string"},
        "seed": {"type": "integer", "minimum": 0},
        "start_unix_s": {"type": "number"},
        "aggregation_policy": strings,
        "mapped_fields": {"type": "object", "additionalProperties": strings},
        "unmapped_metrics": strings,
        "notes": strings,
    });
    let replica = json!({
        "labels": {"type": "object", "additionalProperties": {"type": "string"}},
        "samples": list(object(&["t_s"], sample.into())),
    });
    let trace = json!({
        "schema_version": {"const": SCHEMA_VERSION},
        "source": object(&[], source),
        "replicas": list(object(&["samples"], replica)),
    });
    let mut schema = object(&["schema_version", "replicas"], trace);
    schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    schema["title"] = "berth neutral trace".into();
    schema
}

/// `UPDATE_SCHEMA=1` rewrites the file.
#[test]
fn the_published_schema_lists_every_signal() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/schemas/neutral-trace.json");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(path, format!("{:#}\n", schema())).unwrap();
    }
    assert_eq!(berth_files::read_json::<Value>(path).unwrap(), schema());
}

#[test]
fn a_bad_trace_names_its_cause() {
    let with =
        |samples: &str| format!(r#"{{"schema_version": 1, "replicas": [{{"samples": [{samples}]}}]}}"#);
    for (text, cause) in [
        (with(r#"{"t_s": 0, "wating": 1}"#), "did you mean `waiting`"),
        (with(r#"{"t_s": 0, "waiting": -1}"#), "`waiting` is -1"),
        (with(r#"{"t_s": 0, "kv_usage": 95}"#), "not a percentage"),
        (with(r#"{"t_s": 5}, {"t_s": 5}"#), "sample 2"),
        (with(""), "`samples` is empty"),
        (r#"{"schema_version": 2, "new": true}"#.into(), "schema_version 2"),
        ("{}".into(), "not a neutral trace"),
    ] {
        let error = NeutralTrace::parse(&text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_null_signal_is_unknown() {
    let text = r#"{"schema_version": 1, "replicas": [{"samples": [{"t_s": 0, "waiting": null}]}]}"#;
    assert!(NeutralTrace::parse(text).unwrap().replicas[0].samples[0].values.is_empty());
}
