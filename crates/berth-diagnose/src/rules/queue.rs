//! Queue pressure: waiting work persists while arrivals exceed completions.

use super::builder::{Condition, FindingBuilder, Rule};
use super::evidence::Evidence;
use crate::finding::{Class, Finding};
use crate::stats::ratio;
use crate::trace::Signal;
use crate::words::{count, number};

const RULE: Rule = Rule {
    class: Class::Queue,
    hypothesis: "Requests arrive faster than they complete",
    alternatives: &[
        "A burst that the server will work off.",
        "A deeper limit (KV cache, batch size, compute) holds completions down.",
        "The router sends this replica more than its share.",
    ],
    experiment: "Add a replica, or cut arrivals below the completion rate. If the queue still grows, it is not the load.",
};

pub(super) fn judge(evidence: &Evidence) -> Finding {
    let mut finding = evidence.start_finding();
    let conditions =
        [evidence.requests_wait(&mut finding), arrivals_exceed_completions(evidence, &mut finding)];
    conditions.into_iter().for_each(|condition| finding.require(condition));
    finding.finish(&RULE)
}

/// Their difference is the backlog's growth, which shows even where an engine counts no requests.
fn arrivals_exceed_completions(evidence: &Evidence, finding: &mut FindingBuilder) -> Condition {
    let Evidence { window, figures, .. } = evidence;
    let rejections = finding.observe("rejections", window.increase(Signal::Rejections)).unwrap_or(0.0);
    let completions = finding.observe("completion_rps", figures.completion_rps);
    let refused_rps = window.rate(Signal::Rejections).unwrap_or(0.0);
    let arrivals = finding.derive("arrival_rps", figures.arrival_rps.map(|rps| rps + refused_rps));
    let excess = finding.derive("arrival_excess", ratio(arrivals, completions).map(|it| it - 1.0));
    let exceed = excess.is_none_or(|it| it >= finding.threshold("queue.min_arrival_excess"));
    let rates = arrivals
        .zip(completions)
        .map(|(a, c)| format!("{}/s arrive and {}/s complete", number(a), number(c)));
    // Declared rates are taken at their word.
    if let Some(rates) = rates.clone().filter(|_| window.peak(Signal::ArrivalRps).is_some()) {
        return Condition::of(exceed && arrivals > completions, rates);
    }
    let Some(trend) = window.backlog_trend() else {
        return Condition::unknown("arrivals and completions over time");
    };
    finding.derive("backlog_growth", Some(trend.rise));
    finding.derive("backlog_noise", Some(trend.noise));
    // A bounded queue refuses what it would have grown by.
    let growth = trend.rise + rejections;
    let grows = growth >= finding.threshold("queue.min_growth_requests")
        && growth >= trend.noise * finding.threshold("queue.min_growth_to_noise");
    match (grows && exceed, rates) {
        (true, Some(rates)) => Condition::Holds(rates),
        (true, None) => Condition::Holds(format!("the backlog grew by {}", count(growth, "request"))),
        (false, _) => Condition::Fails("the backlog is not growing".into()),
    }
}
