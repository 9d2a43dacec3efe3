//! What people wrote stays in the log.

use serde_json::json;

use super::*;

const SECRET: &str = "the merger closes on Friday";

/// All that a command could print or write.
fn everything_shown(text: &str, traffic: &Traffic) -> String {
    load_with(text, traffic).map_or_else(
        |error| error.to_string(),
        |loaded| {
            let mut csv = Vec::new();
            loaded.write_csv(&mut csv).unwrap();
            format!("{:?} {:?} {}", loaded.describe(), loaded.notes, String::from_utf8_lossy(&csv))
        },
    )
}

#[test]
fn private_text_in_any_place_is_never_shown() {
    let row = json!({"time_s": 0, "session_id": "s", "think_s": 1, "hash_ids": [1], "status": "ok", "note": "",
                     "usage": {"prompt_tokens": 5, "completion_tokens": 5, "cached_tokens": 0}});
    let places = [
        "",
        "/time_s",
        "/session_id",
        "/think_s",
        "/hash_ids",
        "/status",
        "/note",
        "/usage",
        "/usage/prompt_tokens",
        "/usage/cached_tokens",
    ];
    let mut texts = vec![
        format!("{SECRET}\n{SECRET}\n"),
        "2026-10-01,merger,sk-abc\n2026-10-02,merger,sk-abc\n".to_owned(),
        format!("time_s,isl,osl\n0,{SECRET},1\n"),
        format!("time_s,isl,osl\n{SECRET},1,1\n"),
        format!("time_s,requests,prompt_tokens,output_tokens\n0,{SECRET},1,1\n"),
        format!("{row}\n{SECRET}\n"),
        format!("{row}\n{{\"note\": \"{SECRET}"),
        json!({SECRET: 1, "files": {"/home/ann/merger.txt": 2}}).to_string(),
        json!({"block_size": 64, "hash_id_scope": "local", "requests": [{"t": SECRET}]}).to_string(),
    ];
    for place in places {
        for secret in [json!(SECRET), json!([SECRET]), json!({SECRET: SECRET})] {
            let mut changed = row.clone();
            *changed.pointer_mut(place).unwrap() = secret;
            texts.extend([
                lines([changed.clone()]),
                lines([row.clone(), changed.clone()]),
                format!("{:#}", json!([row, changed])),
            ]);
        }
    }
    let misnamed = Traffic { prompt_column: Some("note".into()), ..Traffic::default() };
    for text in texts {
        for traffic in [&Traffic::default(), &misnamed] {
            let shown = everything_shown(&text, traffic);
            assert!(!shown.contains("merger"), "{text} shows {shown}");
        }
    }
}

#[test]
fn text_that_was_cut_within_a_character_is_passed_over() {
    let line = r#"{"time_s": 0, "message": {"content": "cut \ud83d"}, "isl": 1, "osl": 1}"#;
    assert_eq!(requests(&load(line)), [(0.0, 1, 1)]);
}
