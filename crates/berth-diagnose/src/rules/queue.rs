//! Queue pressure: waiting work persists while arrivals exceed completions.

use super::case::{Case, Rule, Test};
use super::{Class, Evidence, Finding};
use crate::trace::Signal;
use crate::window::ratio;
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
    let mut case = evidence.case();
    let tests = [evidence.waits(&mut case), arrivals_exceed_completions(evidence, &mut case)];
    tests.into_iter().for_each(|test| case.require(test));
    case.close(&RULE)
}

/// Their difference is the backlog's growth, which shows even where an engine counts no requests.
fn arrivals_exceed_completions(evidence: &Evidence, case: &mut Case) -> Test {
    let Evidence { window, figures, .. } = evidence;
    let rejections = case.observe("rejections", window.increase(Signal::Rejections)).unwrap_or(0.0);
    let completions = case.observe("completion_rps", figures.completion_rps);
    let refused_rps = window.rate(Signal::Rejections).unwrap_or(0.0);
    let arrivals = case.derive("arrival_rps", figures.arrival_rps.map(|rps| rps + refused_rps));
    let excess = case.derive("arrival_excess", ratio(arrivals, completions).map(|it| it - 1.0));
    let exceed = excess.is_none_or(|it| it >= case.threshold("queue.min_arrival_excess"));
    let rates = arrivals
        .zip(completions)
        .map(|(a, c)| format!("{}/s arrive and {}/s complete", number(a), number(c)));
    // Declared rates are taken at their word.
    if let Some(rates) = rates.clone().filter(|_| window.peak(Signal::ArrivalRps).is_some()) {
        return Test::of(exceed && arrivals > completions, rates);
    }
    let Some(trend) = window.backlog_trend() else {
        return Test::unknown("arrivals and completions over time");
    };
    case.derive("backlog_growth", Some(trend.rise));
    case.derive("backlog_noise", Some(trend.noise));
    // A bounded queue refuses what it would have grown by.
    let growth = trend.rise + rejections;
    let grows = growth >= case.threshold("queue.min_growth_requests")
        && growth >= trend.noise * case.threshold("queue.min_growth_to_noise");
    match (grows && exceed, rates) {
        (true, Some(rates)) => Test::Holds(rates),
        (true, None) => Test::Holds(format!("the backlog grew by {}", count(growth, "request"))),
        (false, _) => Test::Fails("the backlog is not growing".into()),
    }
}
