//! The one sentence that a diagnosis leads with, and the caveats that follow it.

use berth_physics::Replica as Hardware;

use crate::diagnosis::{ReplicaDiagnosis, Status};
use crate::finding::{Class, Finding, Verdict};
use crate::pace::{Explanation, SlowTokens};
use crate::rules::Evidence;
use crate::stats::{mean, ratio};
use crate::trace::{NeutralTrace, Signal, SourceKind, count_observations};
use crate::words::{count, duration, number, percent};

/// A sentence has room for this many clauses of evidence.
const HEADLINE_CLAUSES: usize = 2;
/// A server that beats the cost model by this factor is probably not the one described.
const FAR_FASTER: f64 = 0.5;
/// One replica's queue is out of line at this many times the others' mean.
const LOPSIDED: f64 = 4.0;

/// A growing queue is worth a clause even where it is only a symptom.
pub(crate) fn of_cause(finding: &Finding, all: &[Finding], slow_tokens: Option<SlowTokens>) -> String {
    if let Some(slow) = slow_tokens.filter(|slow| slow.explanation.is_none() && finding.class == Class::Queue)
    {
        return format!("{}; {}.", of_slow_tokens(slow), finding.evidence.join("; "));
    }
    let mut clauses: Vec<_> = finding.evidence.iter().take(HEADLINE_CLAUSES).cloned().collect();
    let queue = all.iter().find(|it| it.class == Class::Queue && it.verdict == Verdict::Supported);
    clauses
        .extend(queue.filter(|_| finding.class != Class::Queue).and_then(|it| it.evidence.last().cloned()));
    format!("{}: {}.", finding.hypothesis, clauses.join("; "))
}

fn of_slow_tokens(slow: SlowTokens) -> String {
    let reason = match (slow.explanation, slow.expected_ms) {
        (Some(Explanation::Hardware), _) => {
            ", which is about what this hardware gives under this load".into()
        }
        (Some(Explanation::Prefill), _) => ", in steps that are full of prompt tokens".into(),
        (None, Some(expected_ms)) => format!(" where {} is expected", duration(expected_ms)),
        (None, None) => String::new(),
    };
    format!("The server is slow: a token takes {}{reason}", duration(slow.token_ms))
}

/// Healthy only if the samples show that requests do not wait and that work gets done.
pub(crate) fn without_cause(evidence: &Evidence) -> (Status, String) {
    let Evidence { window, figures, .. } = evidence;
    let unsure = |sentence: String| (Status::Inconclusive, sentence);
    if let Some(slow) = evidence.slow_tokens {
        return unsure(format!("{}.", of_slow_tokens(slow)));
    }
    let Some(waiting) = figures.waiting else {
        return unsure(match figures.running.or(figures.completed).or(figures.ttft_ms) {
            Some(_) => "The metrics do not say how many requests wait, so little can be judged.".into(),
            None => "No serving engine's metrics were found, so nothing can be said of its health.".into(),
        });
    };
    let running = figures.running.map_or("an unknown number".into(), number);
    let Some(waits) = evidence.waiting_persists() else {
        let (samples, waiting) =
            (count(count_observations(window.samples) as f64, "sample"), number(waiting));
        return unsure(format!("{samples} cannot show what persists: {running} running, {waiting} waiting."));
    };
    if evidence.is_stalled() {
        return unsure("Requests are in the server but no token was counted: it may be stalled.".into());
    }
    if waits {
        let waiting = count(waiting, "request");
        return unsure(format!(
            "The queue holds {waiting} behind a batch of {running}, but the metrics do not show what limits it."
        ));
    }
    let latest =
        window.samples.iter().rev().take(2).filter_map(|it| it.get(Signal::Waiting)).reduce(f64::min);
    if latest >= Some(evidence.thresholds.get("queue.min_growth_requests")) {
        return unsure(
            "A queue formed in the last samples; sample for longer to see whether it lasts.".into(),
        );
    }
    if figures.rejections > Some(0.0) {
        return unsure("Nothing waits for long, but the server refuses requests.".into());
    }
    if figures.output_tok_s == Some(0.0) && figures.running >= Some(1.0) {
        return unsure(
            "Nothing waits, but no output was counted: requests are very long, or they fail.".into(),
        );
    }
    let idle = figures.peak_running == Some(0.0) && figures.output_tok_s.is_none_or(|rate| rate == 0.0);
    let sentence = match figures.peak_waiting > Some(0.0) {
        true => format!("No pressure: requests wait only briefly, with {running} running on average."),
        false if idle => "The server is idle, which says nothing of how it does under load.".into(),
        false => format!("No pressure: nothing waits, with {running} running on average."),
    };
    (Status::Healthy, sentence)
}

/// `replicas` has the worst first.
pub(crate) fn of_fleet(replicas: &[ReplicaDiagnosis]) -> String {
    let worst = &replicas[0];
    let alike = replicas.iter().filter(|it| (it.status, it.primary) == (worst.status, worst.primary)).count();
    let sentence = worst.summary.trim_end_matches('.');
    match replicas.len() {
        1 => worst.summary.clone(),
        all if all == alike => format!("{sentence} (the worst of {all} replicas, all alike)."),
        all => format!("{sentence} (on {alike} of {all} replicas)."),
    }
}

pub(crate) fn caveats(evidence: &Evidence, hardware: Option<&Hardware>) -> Vec<String> {
    let mut notes = Vec::new();
    if evidence.window.samples.len() == 1 && evidence.figures.waiting.is_some() {
        notes.push("One scrape has no rates, and its means and totals cover the server's lifetime.".into());
    }
    if let Some(slow) =
        evidence.slow_tokens.filter(|slow| slow.explanation.is_none() && slow.expected_ms.is_none())
    {
        notes.push(format!(
            "A token takes {}. On a GPU, look for weights or cache that spill to the host, a starved CPU, \
             guided decoding, a throttled or shared accelerator, or a slow link between chips.",
            duration(slow.token_ms)
        ));
    }
    let Some(hardware) = hardware else { return notes };
    let Some(physics) = evidence.physics else {
        notes.push("The cost model gives no evidence: it needs token rates while requests run.".into());
        return notes;
    };
    if let Some((slowdown, observed_ms)) = physics.slowdown.zip(physics.observed_step_ms) {
        let (observed, expected) = (number(observed_ms), number(physics.expected_step_ms));
        let steps = format!("a step takes {observed} ms where {expected} ms is expected");
        if slowdown >= evidence.thresholds.get("physics.far_slower").max(hardware.evidence.slowdown()) {
            notes.push(format!(
                "The server is {}× slower than it should be: {steps}. Look for eager mode, a throttled or \
                 shared accelerator or a starved CPU, and check --silicon, --tp and --interval.",
                number(slowdown)
            ));
        } else if slowdown <= FAR_FASTER {
            notes.push(format!(
                "The server is far faster than the one described: {steps}. Check --model, --silicon, --tp, \
                 --weight-dtype and --interval."
            ));
        }
    }
    notes
}

pub(crate) fn fleet_caveats(trace: &NeutralTrace, replicas: &[ReplicaDiagnosis]) -> Vec<String> {
    let mut notes = Vec::new();
    if trace.source.kind == SourceKind::Synthetic {
        notes.push("This trace is synthetic: its values are not measurements.".into());
    }
    let restarts: usize = replicas.iter().map(|replica| replica.restarts).sum();
    if restarts > 0 {
        notes.push(format!(
            "Counters were reset by {}; rates allow for that.",
            count(restarts as f64, "restart")
        ));
    }
    let worst = &replicas[0];
    let pool = |replica: &ReplicaDiagnosis| trace.replicas[replica.index].pool();
    let peers = replicas[1..].iter().filter(|replica| pool(replica) == pool(worst));
    let others = mean(peers.filter_map(|replica| replica.figures.waiting));
    if let Some((own, others)) = worst.figures.waiting.zip(others)
        && worst.status == Status::Pressure
        && own >= LOPSIDED * others
    {
        let (own, others) = (number(own), number(others));
        notes.push(format!(
            "{own} wait on one replica and {others} on each of the others: check the routing."
        ));
    }
    let failed = ratio(worst.figures.rejections, worst.figures.completed).filter(|share| *share > 0.0);
    notes.extend(failed.map(|share| format!("Refused requests are {} of those completed.", percent(share))));
    notes
}
