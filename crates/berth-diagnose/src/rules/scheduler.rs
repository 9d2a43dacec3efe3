//! Scheduler pressure: work waits despite resource headroom and small admitted batches.

use super::case::{Case, Rule, Test};
use super::{Class, Evidence, Finding};
use crate::trace::Signal;
use crate::window::ratio;
use crate::words::{number, percent};

const RULE: Rule = Rule {
    class: Class::Scheduler,
    hypothesis: "A batch limit holds requests back while the hardware has room",
    alternatives: &[
        "The limit is deliberate, to protect the time per output token.",
        "This hardware gains little from batching, so a larger batch only trades TTFT for TPOT.",
        "Requests wait for something else: a LoRA slot, a grammar or a KV transfer.",
    ],
    experiment: "Double the limit on running requests or on tokens in a step. If throughput stays, it is not \
                 the scheduler.",
};

/// With more of the queue than this held for other reasons, a larger batch would not admit it.
const MOSTLY_DEFERRED: f64 = 0.5;

pub(super) fn judge(evidence: &Evidence) -> Finding {
    let mut case = evidence.case();
    let tests =
        [evidence.waits(&mut case), at_a_limit(evidence, &mut case), batch_is_small(evidence, &mut case)];
    let rest = [kv_has_room(evidence, &mut case), Some(evidence.compute_is_busy(&mut case).not())];
    for test in tests.into_iter().chain(rest.into_iter().flatten()) {
        case.require(test);
    }
    let deferred = case.observe("waiting_deferred", evidence.window.mean(Signal::WaitingDeferred));
    if let Some(share) = ratio(deferred, evidence.figures.waiting).filter(|&share| share > MOSTLY_DEFERRED) {
        case.require(Test::Fails(format!(
            "{} of the queue is held by something other than capacity",
            percent(share)
        )));
    }
    if evidence.is_stalled() {
        case.require(Test::Fails("the engine makes no progress at all".into()));
    }
    case.close(&RULE)
}

/// The limit on sequences, or a token budget that prompts fill in steps too short for the hardware.
fn at_a_limit(evidence: &Evidence, case: &mut Case) -> Test {
    match evidence.batch_is_pinned(case) {
        Test::Fails(_) if evidence.physics.is_some() && evidence.prefill_fills_steps(case).holds() => {
            Test::Holds("prompts use up each step's token budget".into())
        }
        pinned => pinned,
    }
}

fn batch_is_small(evidence: &Evidence, case: &mut Case) -> Test {
    evidence.batching_pays(case).unwrap_or_else(|| {
        let floor = case.threshold("scheduler.batch_floor");
        match evidence.figures.peak_running {
            Some(peak) if peak <= floor => Test::Holds("that is a small batch".into()),
            Some(_) => Test::Fails(format!("the batch is above the floor of {}", number(floor))),
            None => Test::unknown("the size of the batch"),
        }
    })
}

/// None where it does not matter: slots are admitted whatever the cache holds.
fn kv_has_room(evidence: &Evidence, case: &mut Case) -> Option<Test> {
    let is_full = evidence.kv_is_full(case);
    let Some(peak) = case.observe("peak_kv_usage", evidence.figures.peak_kv_usage) else {
        let hardware_known = evidence.compute_use(case).is_some();
        return match (evidence.fixed_slots, hardware_known) {
            (true, true) => None,
            (true, false) => Some(Test::unknown("the hardware's headroom (give --model and --silicon)")),
            (false, _) => Some(Test::unknown("KV cache use")),
        };
    };
    let room = evidence.window.share(is_full) < Some(case.threshold("kv.min_blocked_share"));
    Some(match room {
        true => Test::Holds(format!("the KV cache has room, peaking at {}", percent(peak))),
        false => Test::Fails("the KV cache has no room for more".into()),
    })
}
