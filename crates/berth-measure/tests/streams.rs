//! Replies recorded from real engines, replayed read by read.

use berth_measure::client::{Failure, FailureKind, Reply, Timing};
use serde_json::Value;

/// The offsets of the body's bytes in a chunked reply.
fn body_offsets(wire: &[u8]) -> Vec<usize> {
    let find =
        |from: usize, end: &[u8]| from + wire[from..].windows(end.len()).position(|w| w == end).unwrap();
    let (mut offsets, mut at) = (Vec::new(), find(0, b"\r\n\r\n") + 4);
    loop {
        let line_end = find(at, b"\r\n");
        let size = usize::from_str_radix(str::from_utf8(&wire[at..line_end]).unwrap(), 16).unwrap();
        if size == 0 {
            return offsets;
        }
        offsets.extend(line_end + 2..line_end + 2 + size);
        at = line_end + size + 4;
    }
}

/// Each read is handed over in pieces of `piece_bytes`.
fn replay_in_pieces(name: &str, piece_bytes: usize) -> Result<Timing, Failure> {
    let (engine, stream) = name.split_once('/').unwrap();
    let file =
        |name: &str| std::fs::read(format!("{}/tests/streams/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let index: Value = serde_json::from_slice(&file(&format!("{engine}/reads.json"))).unwrap();
    let reads: Vec<(f64, usize)> = serde_json::from_value(index[stream]["reads"].clone()).unwrap();
    let wire = file(&format!("{name}.http"));
    let mut offsets = body_offsets(&wire).into_iter().peekable();
    let mut reply = Reply::default();
    for &(at_ms, end) in &reads {
        let bytes: Vec<u8> =
            std::iter::from_fn(|| offsets.next_if(|&at| at < end)).map(|at| wire[at]).collect();
        bytes.chunks(piece_bytes).try_for_each(|piece| reply.read(at_ms, piece))?;
    }
    reply.finish(reads.last().unwrap().0, index[stream]["max_tokens"].as_u64().unwrap() as u32)
}

fn replay(name: &str) -> Result<Timing, Failure> {
    let whole = replay_in_pieces(name, usize::MAX);
    assert_eq!(replay_in_pieces(name, 1), whole, "{name}, split inside events and characters");
    whole
}

/// First and last token in ms, and the output tokens, as read off the capture.
#[track_caller]
fn assert_tokens(name: &str, first_ms: f64, last_ms: f64, tokens: u32) {
    let timing = replay(name).unwrap();
    assert_eq!((timing.ttft_ms, timing.last_token_ms, timing.output_tokens), (first_ms, last_ms, tokens));
    assert_eq!(timing.tpot_ms(), Some((last_ms - first_ms) / f64::from(tokens - 1)));
}

/// A reply of these events, one every 10 ms.
fn events(events: &[&str]) -> Result<Timing, Failure> {
    let mut reply = Reply::default();
    for (event, step) in events.iter().zip(1..) {
        reply.read(f64::from(step) * 10.0, format!("{event}\r\n\r\n").as_bytes())?;
    }
    reply.finish(1000.0, 2)
}

const TOKEN: &str = r#"data: {"choices":[{"delta":{"content":"a"}}]}"#;
const DONE: &str = "data: [DONE]";

#[test]
fn early_headers_are_not_the_first_token() {
    assert_tokens("vllm/completions-usage", 296.0, 1745.2, 8);
    assert_tokens("vllm/chat-usage", 467.5, 2360.9, 8);
}

#[test]
fn role_finish_and_usage_chunks_are_not_tokens() {
    assert_tokens("llamacpp/chat-usage", 107.7, 662.3, 8);
    assert_tokens("llamacpp/completions-usage", 45.9, 527.1, 8);
    assert_tokens("llamacpp/token-ids-cold", 1760.3, 2046.7, 4);
    let role = r#"data: {"choices":[{"delta":{"role":"assistant","content":""}}]}"#;
    let finish = r#"data: {"choices":[{"delta":{},"finish_reason":"length"}]}"#;
    let usage = r#"data: {"choices":[],"usage":{"prompt_tokens":5,"completion_tokens":2}}"#;
    let timing = events(&[role, ": keep-alive", TOKEN, TOKEN, finish, usage, DONE]).unwrap();
    assert_eq!((timing.ttft_ms, timing.tpot_ms()), (30.0, Some(10.0)));
}

#[test]
fn tokens_are_counted_by_the_server_and_not_by_chunks() {
    assert_tokens("vllm/completions-multi-token-chunks", 244.4, 4087.6, 14);
    assert_tokens("llamacpp/completions-multibyte", 927.6, 1658.7, 16);
    assert_tokens("vllm/completions-continuous-usage", 450.0, 3732.2, 8);
}

#[test]
fn an_empty_text_for_part_of_a_character_or_a_stop_string_is_a_token() {
    assert_tokens("vllm/completions-multibyte", 731.5, 5289.1, 16);
    assert_tokens("vllm/completions-stop-string", 363.0, 3835.1, 12);
    assert_tokens("llamacpp/completions-stop-string", 59.7, 546.2, 12);
}

#[test]
fn a_reply_shorter_than_asked_keeps_its_real_length() {
    assert_tokens("vllm/chat-early-eos", 575.7, 2886.1, 10);
    assert_tokens("llamacpp/chat-min-tokens", 42.7, 521.5, 10);
    assert_tokens("llamacpp/prompt-plus-output-too-long", 6200.5, 7472.5, 6);
    assert_eq!(replay("llamacpp/prompt-plus-output-too-long").unwrap().prompt_tokens, Some(506));
    for name in ["vllm/chat-ignore-eos", "vllm/chat-min-tokens", "llamacpp/chat-ignore-eos"] {
        assert_eq!(replay(name).unwrap().output_tokens, 24, "{name}");
    }
}

#[test]
fn a_reply_without_usage_has_no_prompt_count() {
    assert_tokens("vllm/completions", 249.1, 1323.5, 8);
    assert_eq!(replay("vllm/chat").unwrap().prompt_tokens, None);
}

#[test]
fn a_prefix_cache_hit_is_seen_where_the_server_reports_it() {
    assert_eq!(replay("llamacpp/token-ids-cold").unwrap().cached_tokens, Some(0));
    assert_eq!(replay("llamacpp/token-ids-repeat").unwrap().cached_tokens, Some(255));
}

#[test]
fn an_error_inside_a_200_is_a_failure_with_or_without_done() {
    for (name, message) in
        [("vllm/error-inside-200", "EngineCore"), ("llamacpp/error-inside-200", "Context size")]
    {
        let failure = replay(name).unwrap_err();
        assert_eq!(failure.kind, FailureKind::ErrorEvent);
        assert!(failure.message.starts_with(message), "{failure}");
    }
    let aborted = r#"data: {"choices":[{"text":"","finish_reason":"abort"}]}"#;
    for error in [aborted, r#"data: {"object":"error","message":"no"}"#, "event: error\ndata: no"] {
        assert_eq!(
            events(&[TOKEN, TOKEN, error, DONE]).unwrap_err().kind,
            FailureKind::ErrorEvent,
            "{error}"
        );
    }
}

#[test]
fn a_stream_that_just_stops_or_has_no_tokens_is_a_failure() {
    assert_eq!(events(&[TOKEN, TOKEN]).unwrap_err().kind, FailureKind::Reset);
    assert_eq!(events(&[DONE]).unwrap_err().kind, FailureKind::BadStream);
    assert_eq!(events(&[TOKEN, "data: {\"choi", DONE]).unwrap_err().kind, FailureKind::BadStream);
}

#[test]
fn reasoning_counts_as_output() {
    let thought = r#"data: {"choices":[{"delta":{"role":"assistant","reasoning_content":"hm"}}]}"#;
    assert_eq!(events(&[thought, TOKEN, DONE]).unwrap().ttft_ms, 10.0);
}

#[test]
fn an_endless_line_is_refused() {
    let mut reply = Reply::default();
    let block = vec![b'x'; 1 << 20];
    assert!((0..20).any(|_| reply.read(0.0, &block).is_err()));
}
