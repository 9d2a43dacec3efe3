//! `sound` under traffic: its verdicts, and sessions.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;

use super::server::{Server, WARM_UPS};
use super::{Scratch, assert_has};
use crate::run::answer;

fn sound(server: &Server, flags: &str) -> String {
    let fleet = ["sound", "--model=smollm2-135m", "--silicon=l40s", "--base-url", &server.url];
    answer(&fleet.into_iter().chain(flags.split(' ')).collect::<Vec<_>>())
}

fn sound_json(server: &Server, flags: &str) -> Value {
    serde_json::from_str(&sound(server, &format!("{flags} --json"))).unwrap()
}

/// The bodies of the requests after the warm-up.
fn bodies(server: &Server) -> Vec<Value> {
    server.seen.lock().unwrap()[WARM_UPS..].iter().map(|(_, body)| body.clone()).collect()
}

#[test]
fn stalled_streams_miss_the_targets_and_are_in_the_percentiles() {
    let server = Server::after_warm_up(|request| match request.body["max_tokens"].as_u64() {
        Some(5) => request.tokens(1).and_then(|()| request.hang()),
        _ => request.serve(),
    });
    let scratch = Scratch::new();
    let trace = scratch.write(
        "trace.csv",
        format!("arrival_s,prompt_tokens,output_tokens\n{}", "0,20,3\n0,20,5\n".repeat(3)),
    );
    let flags = format!("--trace {trace} --timeout 3 --ttft p99:1m --e2e p50:1m");
    let played = sound_json(&server, &flags);
    let verdicts: Vec<_> =
        played["targets"].as_array().unwrap().iter().map(|it| (&it["met"], &it["misses"])).collect();
    assert_eq!(verdicts, [(&false.into(), &3.into()), (&true.into(), &3.into())]);
    assert!(played["ttft_ms"]["p50"].is_number() && played["ttft_ms"]["p99"].is_null());
    assert_has(&sound(&server, &flags), "missed (no answer; 3 of 6 requests late or failed)");
}

const SESSION: &str =
    "arrival_s,prompt_tokens,output_tokens,session_id,think_s\n0,30,5,a,\n0.01,60,5,a,0.3\n0.02,90,5,a,0.3";

#[test]
fn a_turn_waits_for_the_last_answer_and_its_pause_and_repeats_both() {
    let (server, scratch) = (Server::after_warm_up(|request| request.serve()), Scratch::new());
    let (trace, out) = (scratch.write("trace.csv", SESSION), scratch.path("played.csv"));
    sound(&server, &format!("--trace {trace} --out {out}"));
    let prompts: Vec<_> =
        bodies(&server).iter().map(|body| body["prompt"].as_str().unwrap().to_owned()).collect();
    assert_eq!(prompts.len(), 3);
    for pair in prompts.windows(2) {
        // The server answers with an "a" for each token.
        assert!(pair[1].starts_with(&format!("{}aaaaa ", pair[0])), "{pair:?}");
    }
    assert!(bodies(&server).iter().all(|body| body.get("cache_salt").is_none()));

    let csv = std::fs::read_to_string(out).unwrap();
    let cell = |line: &str, column| line.split(',').nth(column).unwrap().parse::<f64>().unwrap();
    for pair in csv.lines().skip(1).collect::<Vec<_>>().windows(2) {
        assert!(cell(pair[1], 0) >= cell(pair[0], 0) + cell(pair[0], 4) / 1e3 + 0.3, "{csv}");
    }
}

#[test]
fn a_chat_session_sends_its_answers_as_messages_under_one_id() {
    let (server, scratch) = (Server::after_warm_up(|request| request.serve()), Scratch::new());
    sound(&server, &format!("--chat --trace {}", scratch.write("trace.csv", SESSION)));
    let [.., second, third] = &bodies(&server)[..] else { panic!("too few requests") };
    let (earlier, later) = (second["messages"].as_array().unwrap(), third["messages"].as_array().unwrap());
    assert_eq!((&later[..3], later.len()), (&earlier[..], 5));
    assert_eq!(later[3], serde_json::json!({"role": "assistant", "content": "aaaaa"}));
    let seen = server.seen.lock().unwrap();
    let ids: Vec<_> =
        seen.iter().filter_map(|(head, _)| head.lines().find(|it| it.starts_with("x-session-id"))).collect();
    assert_eq!(ids, [ids[0]; 3]);
}

#[test]
fn a_concurrency_is_never_exceeded() {
    let (running, peak) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let noted_peak = peak.clone();
    let server = Server::after_warm_up(move |request| {
        noted_peak.fetch_max(running.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        request.tokens(20)?;
        running.fetch_sub(1, Ordering::SeqCst);
        request.finish(20, 0)
    });
    let played = sound_json(&server, "--concurrency 3 --prompt 20 --output 20 --requests 9");
    assert_eq!((peak.load(Ordering::SeqCst), &played["completed"]), (3, &played["requests"]));
}
