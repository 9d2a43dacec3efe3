//! Gateways' logs, API replies and spans.

use serde_json::{Value, json};

use super::*;

fn cached(loaded: &Loaded) -> Vec<u32> {
    loaded.trace.cached_tokens.clone().unwrap_or_default()
}

#[test]
fn a_usage_object_is_read_by_its_neighbours() {
    let usages = [
        json!({"prompt_tokens": 900, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 600}}),
        json!({"input_tokens": 900, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 200}}),
        json!({"input_tokens": 900, "output_tokens": 5, "cached_input_tokens": 600}),
        json!({"prompt_tokens": 900, "completion_tokens": 5, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 200}),
        json!({"input_tokens": 100, "output_tokens": 5, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 200,
               "cache_creation": {"ephemeral_5m_input_tokens": 200}}),
        json!({"inputTokens": 0, "outputTokens": 5, "cacheReadInputTokens": 600, "cacheWriteInputTokens": 300}),
    ];
    for usage in usages {
        let loaded = load(&lines([json!({"time_s": 0, "usage": usage})]));
        assert_eq!((requests(&loaded), cached(&loaded)), (vec![(0.0, 900, 5)], vec![600]), "{usage}");
    }
}

#[test]
fn reads_above_the_input_prove_that_a_models_input_leaves_them_out() {
    let row = |model: &str, input: u32, cached: u32| json!({"time_s": 0, "model": model, "prompt_tokens": input, "completion_tokens": 1, "cached_tokens": cached});
    let loaded = load(&lines([row("broken", 0, 5000), row("broken", 900, 100), row("sound", 900, 100)]));
    assert_eq!(requests(&loaded), [(0.0, 5000, 1), (0.0, 1000, 1), (0.0, 900, 1)]);
    assert!(has_note(&loaded, "it is added to 2 prompts"));
    // One odd row does not change the reading of the others.
    let loaded = load(&lines([row("a", 90, 100)].into_iter().chain(vec![row("a", 900, 100); 5])));
    assert_eq!(loaded.trace.summary().prompt_tokens.total, 190 + 5 * 900);
}

#[test]
fn helicone_counts_successes_from_their_request_time() {
    let row = |start: u32, status: i32, prompt: Value| {
        json!({"response_created_at": at(59), "request_created_at": at(start), "response_status": status, "model": null,
               "request_model": "m", "prompt_tokens": prompt, "completion_tokens": 7})
    };
    let page = json!({"data": [row(9, 429, json!(null)), row(8, 200, json!(20)), row(5, 500, json!(99)), row(2, 200, json!(10))], "error": null});
    let loaded = load(&page.to_string());
    assert_eq!(requests(&loaded), [(0.0, 10, 7), (6.0, 20, 7)]);
    assert_eq!((loaded.origin.skipped, loaded.origin.models["m"]), (2, 2));
}

#[test]
fn bedrock_adds_the_cache_and_ignores_the_bodies() {
    let row = |second: u32, input: Value, output: Value| json!({"schemaType": "ModelInvocationLog", "timestamp": at(second), "modelId": "arn:aws:bedrock:x/a.b-v1:0", "input": input, "output": output});
    let body = json!({"usage": {"input_tokens": 1, "output_tokens": 1}});
    let loaded = load(&lines([
        json!({"schemaType": "ModelInvocationLog", "timestamp": at(0), "modelId": "other", "errorCode": "ThrottlingException"}),
        row(1, json!({"inputTokenCount": 40}), json!({})),
        row(
            2,
            json!({"inputTokenCount": 3, "cacheReadInputTokenCount": 800, "cacheWriteInputTokenCount": 97}),
            json!({"outputBodyJson": body, "outputTokenCount": 50}),
        ),
        row(4, json!({"inputTokenCount": 10}), json!({"outputTokenCount": 6})),
    ]));
    assert_eq!((requests(&loaded), cached(&loaded)), (vec![(0.0, 900, 50), (2.0, 10, 6)], vec![800, 0]));
    assert_eq!((loaded.origin.skipped, loaded.origin.models.len()), (2, 1));
}

#[test]
fn envoy_has_flat_dotted_keys_and_logs_every_call() {
    let row = |second: u32, code: u32, input: Value, output: Value| {
        json!({"start_time": at(second), "response_code": code, "gen_ai.request.model": "m",
               "gen_ai.usage.input_tokens": input, "gen_ai.usage.output_tokens": output})
    };
    let loaded = load(&lines([
        json!({"start_time": at(0), "response_code": 200, "path": "/v1/models"}),
        row(1, 200, json!("-"), json!(null)),
        row(2, 503, json!(5), json!(5)),
        row(3, 200, json!(30), json!(0)),
        row(4, 200, json!("12"), json!(3)),
    ]));
    assert_eq!((requests(&loaded), loaded.origin.skipped), (vec![(0.0, 12, 3)], 4));
    assert_eq!(loaded.origin.format, "Envoy AI Gateway access log");
}

#[test]
fn langfuse_sums_its_usage_details() {
    let row = |second: u32, kind: &str, level: &str, usage: Value| {
        json!({"type": kind, "level": level, "startTime": at(second), "model": "m", "sessionId": "s",
               "input": "a prompt", "output": {"role": "assistant"}, "usageDetails": usage})
    };
    let loaded = load(&json!({"data": [
        row(0, "SPAN", "DEFAULT", json!({"input": 999, "output": 999})),
        row(1, "GENERATION", "ERROR", json!({"input": 5, "output": 5})),
        row(2, "GENERATION", "DEFAULT", json!({"input": 10, "output": 4, "total": 14})),
        row(3, "GENERATION", "WARNING", json!({"input": 10, "input_cache_read": 80, "input_cache_creation": 10,
                                               "output": 4, "output_reasoning_tokens": 6, "total": 110})),
    ], "meta": {"page": 1}}).to_string());
    assert_eq!((requests(&loaded), cached(&loaded)), (vec![(0.0, 10, 4), (1.0, 100, 10)], vec![0, 80]));
    assert_eq!((loaded.origin.skipped, loaded.describe().unwrap().sessions), (1, Some(1)));
}

#[test]
fn spans_may_have_the_older_names_and_no_operation() {
    let span = |second: u64, attributes: Value| json!({"startTimeUnixNano": (1_789_716_616 + second) * 1_000_000_000, "attributes": attributes});
    let spans = [
        span(0, json!([{"key": "http.method", "value": {"stringValue": "GET"}}])),
        span(
            1,
            json!([{"value": {"intValue": 30}, "key": "gen_ai.usage.prompt_tokens"},
                       {"key": "gen_ai.usage.completion_tokens", "value": {"intValue": "4"}}]),
        ),
    ];
    let loaded = load(&format!("{:#}", json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})));
    assert_eq!((requests(&loaded), loaded.origin.skipped), (vec![(0.0, 30, 4)], 0));
}

#[test]
fn a_cancelled_call_loaded_the_server() {
    let loaded = load(
        "generation_id,created_at,tokens_prompt,tokens_completion,cancelled,finish_reason_normalized\n\
         a,2026-06-09 16:32:47,100,9,true,error\nb,2026-06-09 16:32:48,200,0,true,\nc,2026-06-09 16:32:49,,,false,error\n",
    );
    assert_eq!((requests(&loaded), loaded.origin.skipped), (vec![(0.0, 100, 9), (1.0, 200, 1)], 1));
}

fn litellm_row(second: u32, model: &str, group: &str, session: &str) -> Value {
    json!({"call_type": "acompletion", "startTime": at(second), "model": model, "model_group": group,
           "session_id": session, "prompt_tokens": 10 + second, "completion_tokens": 1})
}

#[test]
fn only_model_takes_a_whole_name_or_else_an_alias() {
    let log = lines([
        litellm_row(0, "gpt-4o", "gpt-4o", "a"),
        litellm_row(1, "gpt-4o-mini", "gpt-4o", "b"),
        litellm_row(2, "qwen", "cheap", "c"),
    ]);
    assert!(has_note(&load(&log), "3 models are merged: `gpt-4o` (1), `gpt-4o-mini` (1), `qwen` (1)"));
    assert_eq!(requests(&load_with(&log, &only("gpt-4o")).unwrap()), [(0.0, 10, 1)]);
    assert_eq!(requests(&load_with(&log, &only("cheap")).unwrap()), [(0.0, 12, 1)]);
    let message = load_with(&log, &only("gpt")).unwrap_err().to_string();
    assert!(
        message.contains("no request is for `gpt`; give the whole name of one of `gpt-4o` (1)"),
        "{message}"
    );
}

#[test]
fn a_session_id_that_litellm_made_up_for_one_request_is_no_session() {
    let log = |sessions: [&str; 3]| {
        load(&lines((0..).zip(sessions).map(|(second, id)| litellm_row(second, "m", "m", id))))
    };
    assert_eq!(log(["a", "b", "c"]).trace.turns, None);
    let loaded = log(["a", "b", "a"]);
    assert_eq!(loaded.describe().unwrap().sessions, Some(1));
    assert_eq!(
        loaded.trace.turns.unwrap().iter().map(|turn| turn.follows).collect::<Vec<_>>(),
        [None, None, Some(0)]
    );
}
