//! Pools that publish their blocks, and traces with sessions, each on a run worked out by hand.

use berth_traffic::{Playback, Trace, Turn};

use crate::{replay, samples, trace};

/// An engine with 200 tokens of KV in blocks of 10, whose every step takes 1 and has up to 1,000 tokens.
fn engine(memory: &str, arrive: &str) -> String {
    format!(
        "device card {{ kv cap 200; }}
         engine e on card {{
           seats cap 100; tokens cap 1000;
           scheduler {{
             advance running;
             admit waiting taking seats (1), kv (request.known)
               reuse (request.known - 1) prefix trace cache (request.known);
           }}
           worker {{ forward (1); }}
         }}
         pool kv on card {{ block 10; {memory} }} pool seats on e {{ }}
         workload {{ arrive {arrive}; }}
         server {{ observe sent = now; e (new, out); }}"
    )
}

fn reused(memory: &str, requests: &Trace) -> Vec<f64> {
    samples(&replay(&engine(memory, "trace"), requests), "e.reused").to_vec()
}

/// Requests by arrival, prompt, output and session.
fn sessions(rows: &[(f64, u32, u32, u32)]) -> Trace {
    let requests: Vec<_> = rows.iter().map(|&(at, prompt, output, _)| (at, prompt, output)).collect();
    let mut chained = trace(&requests).with_turns(rows.iter().map(|row| Turn::of_session(row.3)).collect());
    chained.chain_turns();
    chained
}

#[test]
fn a_block_is_shared_when_it_is_scheduled_or_once_it_is_computed() {
    let requests = trace(&[(0.0, 60, 9), (0.0, 60, 9), (1.5, 60, 9)]).with_common_prefix(50);
    assert_eq!(reused("", &requests), [0.0, 0.0, 0.0]);
    assert_eq!(reused("publish computed;", &requests), [0.0, 0.0, 50.0]);
    assert_eq!(reused("publish scheduled;", &requests), [0.0, 50.0, 50.0]);
}

#[test]
fn a_shared_block_is_held_once() {
    // Ten requests of 110 tokens fit in 200, since they have 100 in common.
    let requests = trace(&[(0.0, 105, 3); 10]).with_common_prefix(100);
    let report = replay(&engine("publish scheduled;", "trace"), &requests);
    assert_eq!((samples(&report, "response"), report.pools[0].peak_used), (&[3.0; 10][..], 200.0));
}

#[test]
fn a_turn_reuses_the_output_and_a_tail_is_evicted_before_its_head() {
    // The first turn leaves 100 tokens, as the last of its output has no KV. The stranger takes 130 of the 200.
    let alone = sessions(&[(0.0, 80, 21, 0), (90.0, 120, 1, 0)]);
    assert_eq!(reused("publish scheduled;", &alone), [0.0, 100.0]);
    let disturbed = sessions(&[(0.0, 80, 21, 0), (50.0, 130, 1, 1), (90.0, 120, 1, 0)]);
    assert_eq!(reused("publish scheduled;", &disturbed), [0.0, 0.0, 70.0]);
}

#[test]
fn a_state_is_reused_only_at_a_checkpoint() {
    // The second request finds blocks but no state where it leaves the first, and saves one there for the third.
    let strangers = trace(&[(0.0, 45, 1), (10.0, 45, 1), (20.0, 45, 1)]).with_common_prefix(30);
    assert_eq!(reused("publish scheduled; state (5);", &strangers), [0.0, 0.0, 30.0]);
    // A turn goes on from the last block boundary of the previous prompt, or from a state saved in its decode.
    let turns = sessions(&[(0.0, 45, 30, 0), (90.0, 100, 1, 0)]);
    assert_eq!(reused("publish scheduled; state (5);", &turns), [0.0, 40.0]);
    assert_eq!(reused("publish scheduled; window (20);", &turns), [0.0, 40.0]);
    assert_eq!(reused("publish scheduled; state (5); checkpoint every (30);", &turns), [0.0, 60.0]);
    // With two slots, another session's two checkpoints push those out, though their blocks stay.
    let disturbed = sessions(&[(0.0, 45, 30, 0), (40.0, 45, 30, 1), (90.0, 100, 1, 0)]);
    assert_eq!(reused("publish scheduled; checkpoint every (30) slots (2);", &disturbed)[2], 0.0);
    assert_eq!(reused("publish scheduled; checkpoint every (30) slots (4) each (1);", &disturbed)[2], 60.0);
}

#[test]
fn an_offload_restores_what_was_evicted_at_the_rate_of_its_link() {
    let requests = sessions(&[(0.0, 100, 1, 0), (10.0, 160, 1, 1), (20.0, 120, 1, 0)]);
    let report = replay(&engine("publish scheduled; offload (1000) rate (20);", "trace"), &requests);
    // 40 tokens survive, and the other 60 take 3 to load.
    assert_eq!((samples(&report, "e.reused")[2], samples(&report, "ttft")[2]), (100.0, 4.0));
    // An offload repeats the pool, so one of the same size adds nothing.
    assert_eq!(reused("publish scheduled; offload (200) rate (20);", &requests)[2], 40.0);
}

#[test]
fn a_logged_hit_is_read_but_takes_its_own_memory() {
    let requests = trace(&[(0.0, 150, 1), (0.0, 150, 1)]).with_cached_tokens(vec![145, 20]);
    let report = replay(&engine("publish scheduled;", "trace"), &requests);
    assert_eq!(
        (samples(&report, "e.reused"), samples(&report, "ttft")),
        (&[140.0, 20.0][..], &[1.0, 2.0][..])
    );
}

#[test]
fn a_turn_waits_for_its_answers_and_its_pause() {
    let turn = |agent, follows, awaited_by, think_s| Turn { session: 0, agent, follows, awaited_by, think_s };
    let requests =
        trace(&[(0.0, 5, 4), (1.0, 5, 10), (2.0, 5, 2), (3.0, 5, 1), (40.0, 5, 1)]).with_turns(vec![
            turn(0, None, None, None),
            // Two sub-agents start after the first answer, and the parent goes on 5 after the slower one.
            turn(1, Some(0), Some(3), None),
            turn(2, Some(0), Some(3), Some(1.0)),
            turn(0, Some(0), None, Some(5.0)),
            // Without a pause, a turn keeps its own time.
            turn(0, Some(3), None, None),
        ]);
    assert_eq!(samples(&replay(&engine("", "trace"), &requests), "sent"), [0.0, 4.0, 5.0, 19.0, 40.0]);
}

#[test]
fn a_closed_loop_keeps_sessions_open_and_counts_only_its_steady_part() {
    let mut requests = sessions(&[
        (0.0, 5, 2, 0),
        (0.0, 5, 2, 0),
        (70.0, 5, 3, 1),
        (75.0, 5, 1, 1),
        (90.0, 5, 1, 2),
        (90.0, 5, 1, 2),
    ]);
    let sent =
        |requests: &Trace| samples(&replay(&engine("", "trace closed (1)"), requests), "sent").to_vec();
    assert_eq!(sent(&requests), [0.0, 2.0, 4.0, 9.0, 10.0, 11.0]);
    requests.playback = Playback { warmup_requests: 1, skips_fade_out: true, ..Playback::default() };
    assert_eq!(sent(&requests), [2.0, 4.0, 9.0, 10.0]);
    requests.playback = Playback { warmup_s: 5.0, ..Playback::default() };
    assert_eq!(sent(&requests), [9.0, 10.0, 11.0]);
}
