//! `sound` under traffic: its verdicts, and sessions.

use serde_json::Value;

use super::server::Server;
use super::{Scratch, assert_has};
use crate::run::answer;

fn sound(server: &Server, flags: &str) -> String {
    let fleet = ["sound", "--model=smollm2-135m", "--silicon=l40s", "--base-url", &server.url];
    answer(&fleet.into_iter().chain(flags.split(' ')).collect::<Vec<_>>())
}

fn sound_json(server: &Server, flags: &str) -> Value {
    serde_json::from_str(&sound(server, &format!("{flags} --json"))).unwrap()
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
