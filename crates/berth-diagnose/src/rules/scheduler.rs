//! Scheduler pressure: work waits despite resource headroom and small admitted batches.

use super::builder::{Condition, FindingBuilder, Rule};
use super::evidence::Evidence;
use crate::finding::{Class, Finding};
use crate::stats::ratio;
use crate::trace::Signal;
use crate::words::{duration, number, percent};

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
    let mut finding = evidence.start_finding();
    let conditions = [
        evidence.requests_wait(&mut finding),
        at_a_limit(evidence, &mut finding),
        batch_is_small(evidence, &mut finding),
    ];
    let rest = [kv_has_room(evidence, &mut finding), Some(evidence.compute_is_busy(&mut finding).not())];
    for condition in conditions.into_iter().chain(rest.into_iter().flatten()) {
        finding.require(condition);
    }
    let deferred = finding.observe("waiting_deferred", evidence.window.mean(Signal::WaitingDeferred));
    if let Some(share) = ratio(deferred, evidence.figures.waiting).filter(|&share| share > MOSTLY_DEFERRED) {
        finding.require(Condition::Fails(format!(
            "{} of the queue is held by something other than capacity",
            percent(share)
        )));
    }
    if evidence.is_stalled() {
        finding.require(Condition::Fails("the engine makes no progress at all".into()));
    }
    if let Some(slow) = evidence.slow_tokens.filter(|slow| slow.explanation.is_none()) {
        // Any batch would fill behind steps this slow, and a larger one would crawl too.
        finding.require(Condition::Fails(format!(
            "a token takes {}, which no batch limit explains",
            duration(slow.token_ms)
        )));
    }
    finding.finish(&RULE)
}

/// The limit on sequences, or a token budget that prompts fill in steps too short for the hardware.
fn at_a_limit(evidence: &Evidence, finding: &mut FindingBuilder) -> Condition {
    match evidence.batch_is_pinned(finding) {
        Condition::Fails(_)
            if evidence.physics.is_some() && evidence.prefill_fills_steps(finding).holds() =>
        {
            Condition::Holds("prompts use up each step's token budget".into())
        }
        pinned => pinned,
    }
}

fn batch_is_small(evidence: &Evidence, finding: &mut FindingBuilder) -> Condition {
    evidence.batching_pays(finding).unwrap_or_else(|| {
        let floor = finding.threshold("scheduler.batch_floor");
        match evidence.figures.peak_running {
            Some(peak) if peak <= floor => Condition::Holds("that is a small batch".into()),
            Some(_) => Condition::Fails(format!("the batch is above the floor of {}", number(floor))),
            None => Condition::unknown("the size of the batch"),
        }
    })
}

/// None where it does not matter: slots are admitted whatever the cache holds.
fn kv_has_room(evidence: &Evidence, finding: &mut FindingBuilder) -> Option<Condition> {
    for path in ["kv.high_usage", "kv.min_usage", "kv.min_blocked_share"] {
        finding.threshold(path);
    }
    if let Some(pool) = evidence.full_pool() {
        finding.observe("peak_kv_usage", evidence.figures.peak_kv_usage);
        return Some(Condition::Fails(format!("the {} has no room for more", pool.name())));
    }
    let Some(peak) = finding.observe("peak_kv_usage", evidence.figures.peak_kv_usage) else {
        let hardware_known = evidence.compute_use(finding).is_some();
        return match (evidence.fixed_slots, hardware_known) {
            (true, true) => None,
            (true, false) => Some(Condition::unknown("the hardware's headroom (give --model and --silicon)")),
            (false, _) => Some(Condition::unknown("KV cache use")),
        };
    };
    Some(Condition::Holds(format!("the KV cache has room, peaking at {}", percent(peak))))
}
