//! What the language has beyond serQ 0.1.5, each on a run worked out by hand.

use berth_traffic::BlockHashes;

use crate::{replay, samples, trace};

/// An engine whose every step takes 1 unless `worker` says otherwise.
fn engine(memory: &str, clauses: &str, worker: &str, arrive: &str) -> String {
    format!(
        "device card {{ kv cap 1000; }}
         engine e on card {{
           seats cap 100; tokens cap 1000;
           scheduler {{ advance running; admit waiting taking seats (1), kv (request.known) {clauses}; }}
           worker {{ {worker} }}
         }}
         pool kv on card {{ {memory} }} pool seats on e {{ }}
         workload {{ arrive {arrive}; }}
         server {{ e (new, out); }}"
    )
}

#[test]
fn a_trace_arrives_at_its_timestamps_and_ends_the_run() {
    let report = replay(&engine("", "", "forward (1);", "trace"), &trace(&[(0.0, 5, 2), (10.5, 5, 3)]));
    assert_eq!((samples(&report, "response"), report.end), (&[2.0, 3.0][..], 13.5));
}

#[test]
fn a_closed_trace_ignores_timestamps() {
    let requests = trace(&[(0.0, 5, 2), (50.0, 5, 3), (90.0, 5, 4)]);
    assert_eq!(replay(&engine("", "", "forward (1);", "trace closed (2)"), &requests).end, 6.0);
}

#[test]
fn a_window_and_a_state_decide_how_many_fit() {
    // A prompt of 400 takes 0.25 * 400 + 0.75 * 100 = 175 units, or 200 with the state.
    let requests = trace(&[(0.0, 400, 1); 12]);
    let first_wave = |memory: &str| {
        let items = engine(memory, "", "forward (1);", "trace").replace("tokens cap 1000", "tokens cap 9000");
        samples(&replay(&items, &requests), "ttft").iter().filter(|&&ttft| ttft == 1.0).count()
    };
    assert_eq!(first_wave(""), 2);
    assert_eq!(first_wave("window (100) share (0.75);"), 5);
    assert_eq!(first_wave("window (100) share (0.75); state (26);"), 4);
}

#[test]
fn a_window_bounds_what_attention_reads() {
    let items =
        engine("window (100) share (0.75);", "", "forward (batch.attention + batch.kv_decode);", "trace");
    let report = replay(&items, &trace(&[(0.0, 400, 2)]));
    assert_eq!(samples(&report, "ttft"), [400.0 * (0.25 * 200.0 + 0.75 * 100.0)]);
    assert_eq!(samples(&report, "tpot"), [0.25 * 401.0 + 0.75 * 100.0]);
}

#[test]
fn block_hashes_share_their_leading_run() {
    let mut requests = trace(&[(0.0, 24, 1), (10.0, 24, 1), (20.0, 24, 1), (30.0, 24, 1)]);
    let mut hashes = BlockHashes::new(8);
    [[1, 2, 3], [1, 2, 4], [5, 2, 3], [1, 2, 3]].iter().for_each(|ids| hashes.push(ids));
    requests.hashes = Some(hashes);
    let clauses = "reuse (request.known - 1) prefix trace cache (request.known)";
    let items = engine("block 4;", clauses, "forward (1);", "trace");
    let report = replay(&items.replace("server {", "server { observe found = matched(kv);"), &requests);
    assert_eq!(samples(&report, "found"), [0.0, 16.0, 0.0, 24.0]);
    assert_eq!(samples(&report, "e.reused"), [0.0, 16.0, 0.0, 20.0]);
}

#[test]
fn a_decode_that_emits_more_takes_fewer_steps() {
    let report = replay(&engine("", "", "forward (1); emits (2.5);", "trace"), &trace(&[(0.0, 5, 101)]));
    assert_eq!((samples(&report, "response"), samples(&report, "tpot")), (&[41.0][..], &[0.4][..]));
}

#[test]
fn a_pipeline_starts_the_next_iteration_when_its_first_stage_is_free() {
    let requests = trace(&[(0.0, 1000, 1), (0.0, 1000, 1)]);
    let ttft = |worker: &str| {
        let items = engine("", "", worker, "trace").replace("kv cap 1000", "kv cap 9000");
        samples(&replay(&items, &requests), "ttft").to_vec()
    };
    assert_eq!(ttft("forward (4);"), [4.0, 8.0]);
    assert_eq!(ttft("forward (4); depth (4);"), [4.0, 5.0]);
}

#[test]
fn lookahead_holds_an_arrival_back_for_one_step() {
    let requests = trace(&[(0.0, 5, 20), (3.5, 5, 1)]);
    let ttft = |worker: &str| samples(&replay(&engine("", "", worker, "trace"), &requests), "ttft").to_vec();
    assert_eq!(ttft("forward (1);"), [1.0, 1.5]);
    assert_eq!(ttft("forward (1); lookahead (1);"), [1.0, 2.5]);
}
