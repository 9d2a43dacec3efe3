//! The ways in which the same rows can stand in a file or a folder.

use std::fs;

use berth_traffic::Trace;
use serde_json::{Value, json};

use super::*;

fn reply(second: u32) -> Value {
    json!({"created": 1_789_376_400 + second, "choices": [{"index": 0}], "usage": {"prompt_tokens": 10 + second, "completion_tokens": 1}})
}

#[test]
fn any_wrapping_gives_the_same_requests() {
    let [one, two] = [reply(0), reply(2)];
    let page = |key: &str, row: &Value| json!({"prompt_tokens": 999, key: [row]});
    for text in [
        format!("{one}\n{two}"),
        format!("{one}{two}"),
        format!("{{}}\n{one}{two}\n"),
        format!("{one:#}\n{two:#}\n"),
        format!("```json\n{:#}\n```\n", json!([two, one])),
        format!("{:#}", json!({"object": "list", "data": [one, two]})),
        json!({"result": {"tags": [{"a": 1}], "calls": [one, two]}}).to_string(),
        json!({"results": [one, two]}).to_string(),
        json!([page("data", &one), page("data", &two)]).to_string(),
        lines([page("data", &one), page("data", &two)]),
        format!("{:#}\n{:#}", page("logs", &one), page("logs", &two)),
    ] {
        assert_eq!(requests(&load(&text)), [(0.0, 10, 1), (2.0, 12, 1)], "{text}");
    }
}

#[test]
fn the_first_rows_need_not_be_typical() {
    let failure = json!({"created": 1_789_376_400, "error": {"message": "overloaded"}, "usage": null});
    let embedding =
        json!({"created": 1_789_376_400, "data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 8}});
    let mut late = reply(1);
    late["usage"]["prompt_tokens_details"] = json!({"cached_tokens": 4});
    late["session_id"] = json!(7);
    let rows =
        [vec![json!({"event": "start"}), embedding], vec![failure; 300], vec![reply(0); 300], vec![late]];
    let got = load(&lines(rows.concat())).describe().unwrap();
    assert_eq!((got.summary.requests, got.origin.skipped, got.sessions), (301, 301, Some(1)));
    assert_eq!(got.cached_share, Some(4.0 / 3011.0));
}

#[test]
fn valid_json_is_never_called_truncated() {
    for (text, cause) in [
        ("{\n  \"name\": \"x\",\n  \"size\": 3\n}\n", "the JSON is valid, but of no known format"),
        ("[\n 1,\n 2\n]", "the JSON is valid, but of no known format"),
        ("{\n \"data\": [],\n \"has_more\": false\n}", "the trace has no requests"),
        ("{}\n{\n\"a\": 1}\n", "log:2: the line ends in the middle of a JSON value"),
        ("{\n \"data\": [\n  {\"a\":", "log:3: the JSON is truncated"),
    ] {
        assert!(refusal(text).contains(cause), "{}", refusal(text));
    }
}

#[test]
fn a_fault_in_a_document_has_the_line_of_its_row() {
    let text = "{\"data\": [\n{\"time_s\": 0, \"isl\": 1, \"osl\": 1},\n{\"time_s\": 1, \"isl\": -1, \"osl\": 1}\n]}";
    assert_eq!(refusal(text), "log:3: key `isl`: `-1` is negative");
}

#[test]
fn missing_pages_are_pointed_out() {
    let page = |has_more: bool| json!({"data": [reply(0)], "has_more": has_more});
    assert!(has_note(&load(&page(true).to_string()), "later pages are missing"));
    assert!(!has_note(&load(&lines([page(true), page(false)])), "later pages are missing"));
}

#[test]
fn a_blank_length_is_a_failure_in_a_log_and_a_fault_in_a_bare_table() {
    assert_eq!(load("time_s,model,isl,osl\n0,m,,\n1,m,5,5\n").origin.skipped, 1);
    assert_eq!(refusal("time_s,isl,osl\n0,,\n1,5,5\n"), "log:2: column `isl`: the cell is empty");
}

#[test]
fn a_folder_is_one_trace() {
    let folder = tempfile::tempdir().unwrap();
    assert!(Trace::read(&folder).unwrap_err().to_string().contains("the folder has no logs"));
    fs::create_dir(folder.path().join("inner")).unwrap();
    let write = |name: &str, text: String| fs::write(folder.path().join(name), text).unwrap();
    write("a.jsonl", lines([reply(2)]));
    write("inner/b.jsonl", lines([reply(0)]));
    write("inner/settings.json", "{\"theme\": \"dark\"}".into());
    write("notes.txt", "not a log".into());
    let loaded = Trace::read(&folder).unwrap();
    assert_eq!(requests(&loaded), [(0.0, 10, 1), (2.0, 12, 1)]);
    assert!(has_note(&loaded, "1 of 3 files hold no requests"));

    write("z.jsonl", lines([reply(3)]) + "{\"created\": 17");
    assert!(Trace::read(&folder).unwrap_err().to_string().contains("z.jsonl:2: the JSON is truncated"));
}
