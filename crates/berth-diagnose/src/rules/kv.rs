//! KV-capacity pressure: high cache use coincides with churn or with requests that are not admitted.

use super::case::{Case, Rule, Test};
use super::{Class, Evidence, Finding};
use crate::trace::Signal;
use crate::window::{mean, ratio};
use crate::words::{count, number, percent};

const RULE: Rule = Rule {
    class: Class::Kv,
    hypothesis: "The KV cache is full",
    alternatives: &[
        "A few very long requests hold most of the cache.",
        "Requests stay long, and so fill the cache, because the server is short of compute.",
        "Priority scheduling preempts for reasons other than memory.",
    ],
    experiment: "Enlarge the cache (fp8 KV, more memory or more chips). If requests still wait or are \
                 preempted, it is not the cache.",
};

pub(super) fn judge(evidence: &Evidence) -> Finding {
    let mut case = evidence.case();
    case.observe("kv_usage", evidence.figures.kv_usage);
    let Some(peak) = case.observe("peak_kv_usage", evidence.figures.peak_kv_usage) else {
        case.require(Test::unknown("KV cache use"));
        return case.close(&RULE);
    };
    let (churn, blocked) = (churn(evidence, &mut case), blocked(evidence, &mut case));
    let is_full = evidence.kv_is_full(&mut case);
    let full: Vec<_> = evidence.window.samples.iter().filter(|it| is_full(it) == Some(true)).collect();
    // A preemption shows that the cache was full at that instant, even if no sample caught it.
    let high = !full.is_empty() || churn.holds() && peak >= case.threshold("kv.min_usage");
    let fit = mean(full.iter().filter_map(|it| ratio(it.get(Signal::Running), it.get(Signal::KvUsage))));
    let fit = case
        .derive("requests_that_fit", fit)
        .map(|it| format!(", with room for about {}", count(it.round(), "request")));
    case.require(Test::of(high, format!("use peaks at {}{}", percent(peak), fit.unwrap_or_default())));
    if high || churn.holds() {
        case.require(churn.or(blocked));
    }
    case.close(&RULE)
}

fn churn(evidence: &Evidence, case: &mut Case) -> Test {
    let window = evidence.window;
    let paused = case.observe("peak_paused", window.peak(Signal::Paused));
    match case.observe("preemptions", window.increase(Signal::Preemptions)) {
        Some(preemptions) => {
            let each = ratio(Some(preemptions), window.increase(Signal::Completions));
            let each = case.derive("preemptions_per_request", each);
            let often = each.is_none_or(|each| each >= case.threshold("kv.min_preemptions_per_request"));
            Test::of(preemptions > 0.0 && often, format!("{} occurred", count(preemptions, "preemption")))
        }
        None => match paused {
            Some(paused) => {
                Test::of(paused > 0.0, format!("up to {} were preempted at a time", number(paused)))
            }
            None => Test::unknown("preemptions over time"),
        },
    }
}

/// Requests wait, or are refused, in the very samples in which the cache is full.
fn blocked(evidence: &Evidence, case: &mut Case) -> Test {
    let (is_full, least) = (evidence.kv_is_full(case), case.threshold("waiting.min_requests"));
    let refusing = case.observe("rejections", evidence.window.increase(Signal::Rejections)) > Some(0.0);
    let share =
        evidence.window.share(|it| Some(is_full(it)? & (refusing || it.get(Signal::Waiting)? >= least)));
    let Some(share) = case.derive("blocked_share", share) else {
        return Test::unknown("the number of waiting requests");
    };
    Test::of(
        share > 0.0 && share >= case.threshold("kv.min_blocked_share"),
        format!("requests wait for room in {} of samples", percent(share)),
    )
}
