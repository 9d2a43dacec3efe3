//! Coding agents' transcripts, and sessions in any log.

use berth_traffic::Turn;
use serde_json::{Value, json};

use super::*;

fn turns(loaded: &Loaded) -> &[Turn] {
    loaded.trace.turns.as_deref().unwrap()
}

fn follows(loaded: &Loaded) -> Vec<Option<u32>> {
    turns(loaded).iter().map(|turn| turn.follows).collect()
}

#[test]
fn any_table_can_have_sessions_pauses_and_cache_counts() {
    let loaded = load(
        "arrival_s,prompt_tokens,output_tokens,Session ID,think_s,cached_tokens\n9,30,1,a,2.5,16\n0,10,1,a,,0\n1,20,1,,,\n",
    );
    assert_eq!(follows(&loaded), [None, None, Some(0)]);
    assert_eq!(turns(&loaded)[2].think_s, Some(2.5));
    assert_eq!(loaded.trace.cached_tokens, Some(vec![0, 0, 16]));
    assert_eq!(loaded.describe().unwrap().sessions, Some(1));

    let mut csv = Vec::new();
    loaded.write_csv(&mut csv).unwrap();
    assert_eq!(load(str::from_utf8(&csv).unwrap()).trace, loaded.trace);
}

#[test]
fn bailian_chains_turns_by_their_parents() {
    let row = |id: i32, parent: i32| json!({"chat_id": id, "parent_chat_id": parent, "timestamp": id, "input_length": 9, "output_length": 1});
    assert_eq!(
        follows(&load(&lines([row(0, -1), row(1, -1), row(2, 0), row(3, 2)]))),
        [None, None, Some(0), Some(2)]
    );
}

fn claude_line(session: &str, id: &str, second: u32, output: u32) -> Value {
    json!({"type": "assistant", "sessionId": session, "isSidechain": false, "timestamp": at(second),
           "message": {"id": id, "model": "m", "usage": {"input_tokens": 2, "cache_read_input_tokens": 98, "output_tokens": output}}})
}

#[test]
fn a_claude_reply_has_its_first_time_and_its_last_usage_even_if_a_resumed_session_repeats_it() {
    let loaded = load(&lines([
        claude_line("a", "1", 0, 0),
        claude_line("a", "2", 1, 7),
        claude_line("a", "1", 2, 50),
        claude_line("resumed", "1", 2, 50),
        claude_line("resumed", "3", 9, 4),
    ]));
    assert_eq!(
        (requests(&loaded), loaded.origin.skipped),
        (vec![(0.0, 100, 50), (1.0, 100, 7), (9.0, 100, 4)], 0)
    );
}

#[test]
fn a_claude_sub_agent_runs_beside_its_parent() {
    let sub_agent = |id: &str, second: u32| {
        let mut line = claude_line("a", id, second, 1);
        (line["isSidechain"], line["agentId"]) = (json!(true), json!("x"));
        line
    };
    let loaded = load(&lines([
        claude_line("a", "1", 0, 1),
        claude_line("a", "2", 9, 1),
        sub_agent("3", 2),
        sub_agent("4", 4),
    ]));
    assert_eq!(follows(&loaded), [None, Some(0), Some(1), Some(0)]);
    assert_eq!(loaded.describe().unwrap().sessions, Some(1));
}

fn codex_start(meta: Value, model: &str) -> Vec<Value> {
    vec![
        json!({"timestamp": at(0), "type": "session_meta", "payload": meta}),
        json!({"timestamp": at(0), "type": "turn_context", "payload": {"model": model}}),
        json!({"timestamp": at(0), "type": "event_msg", "payload": {"type": "token_count", "info": null}}),
    ]
}

/// A request with this prompt, after which the session has used `total` prompt tokens.
fn codex_count(second: u32, prompt: u32, total: u32) -> Value {
    let usage = |input: u32| json!({"input_tokens": input, "cached_input_tokens": input / 2, "output_tokens": input / 10, "reasoning_output_tokens": 1});
    json!({"timestamp": at(second), "type": "event_msg",
           "payload": {"type": "token_count", "info": {"total_token_usage": usage(total), "last_token_usage": usage(prompt)}}})
}

#[test]
fn a_codex_event_counts_only_if_the_running_sum_has_moved() {
    let mut record = codex_count(4, 200, 999);
    record["type"] = json!("token_usage_record");
    let first = vec![codex_count(1, 100, 100), codex_count(2, 100, 100), codex_count(3, 200, 300), record];
    // Another session happens to open with the same counts.
    let second = vec![codex_count(5, 100, 100), codex_count(6, 400, 500)];
    let loaded = load(&lines(
        [codex_start(json!({"id": "a"}), "m"), first, codex_start(json!({"id": "b"}), "n"), second].concat(),
    ));
    assert_eq!(requests(&loaded), [(0.0, 100, 10), (2.0, 200, 20), (4.0, 100, 10), (5.0, 400, 40)]);
    let got = loaded.describe().unwrap();
    assert_eq!((got.sessions, got.cached_share, got.origin.models["n"]), (Some(2), Some(0.5), 2));
}

#[test]
fn a_forked_codex_session_does_not_count_its_parents_requests_again() {
    let parent =
        [codex_start(json!({"id": "a"}), "m"), vec![codex_count(1, 100, 100), codex_count(2, 200, 300)]]
            .concat();
    let events = vec![codex_count(8, 100, 100), codex_count(8, 200, 300), codex_count(9, 400, 700)];
    let with_parents_start =
        [codex_start(json!({"id": "b"}), "m"), codex_start(json!({"id": "a"}), "m")].concat();
    for start in [
        codex_start(json!({"id": "b", "forked_from_id": "a"}), "m"),
        codex_start(json!({"id": "b"}), "m"),
        with_parents_start,
    ] {
        let loaded = load(&lines([parent.clone(), start, events.clone()].concat()));
        assert_eq!(requests(&loaded), [(0.0, 100, 10), (1.0, 200, 20), (8.0, 400, 40)]);
        assert_eq!(loaded.describe().unwrap().sessions, Some(2));
    }
}

#[test]
fn a_recorded_session_waits_for_its_sub_agents_and_keeps_its_ids_to_itself() {
    let session = json!({"block_size": 64, "hash_id_scope": "local", "requests": [
        {"t": 0, "in": 130, "out": 5, "hash_ids": [1, 2], "api_time": 4, "think_time": 0},
        {"t": 30, "type": "subagent", "duration_ms": 25_000, "requests": [
            {"t": 0, "in": 70, "out": 5, "hash_ids": [1], "api_time": 2, "think_time": 0},
            {"t": 20, "in": 80, "out": 5, "hash_ids": [1], "api_time": 5}]},
        {"t": 33, "in": 200, "out": 5, "hash_ids": [1, 2, 3], "api_time": 1, "think_time": 29},
        {"t": 40, "in": 210, "out": 0, "hash_ids": [1, 2, 3]}]});
    let at_a_rate = Traffic { rate: Some(1.0), ..Traffic::default() };
    let loaded = load_with(&session.to_string(), &at_a_rate).unwrap();
    assert_eq!(
        (requests(&loaded), loaded.origin.skipped),
        (vec![(0.0, 130, 5), (5.0, 70, 5), (25.0, 80, 5), (33.0, 200, 5)], 1)
    );
    let waits: Vec<_> =
        turns(&loaded).iter().map(|turn| (turn.agent, turn.follows, turn.awaited_by, turn.think_s)).collect();
    // Of the parent's pause of 29 s, 26 s were the wait for the sub-agent.
    assert_eq!(
        waits[1..],
        [(1, Some(0), None, Some(1.0)), (1, Some(1), Some(3), Some(18.0)), (0, Some(0), None, Some(3.0))]
    );

    let twice = load_with(&lines([session.clone(), session]), &at_a_rate).unwrap().describe().unwrap();
    assert_eq!((twice.sessions, twice.summary.prefix_hit_ratio), (Some(2), Some(256.0 / 480.0)));
}
