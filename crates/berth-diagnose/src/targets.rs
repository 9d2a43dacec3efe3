//! Whether a server meets its latency targets, as far as its metrics can tell.
//!
//! A histogram gives only the bucket that holds a percentile. If the limit lies inside that bucket, or there
//! is no histogram, a mean may still settle the question. Otherwise the answer is "unknown".

use berth_plan::{Metric, Target};
use serde::Serialize;

use crate::figures::{Figures, Quantile};
use crate::pace::Pace;
use crate::stats::{mean, ratio};
use crate::trace::Histogram;
use crate::window::Window;
use crate::words::{count, duration};

/// A mean above the limit is taken as a miss from this percentile on. Latencies lean to the right, so a
/// median can be far below the mean, but a high percentile hardly ever is.
const LEAST_PERCENTILE_ABOVE_MEAN: f64 = 90.0;
/// A queue's wait is worked out from the rate of completions, which needs a few of them.
const MIN_COMPLETIONS: f64 = 3.0;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TargetCheck {
    #[serde(flatten)]
    pub target: Target,
    /// None if the metrics cannot tell.
    pub met: Option<bool>,
    /// The histogram's bucket that holds the percentile.
    pub bucket_ms: Option<Quantile>,
    /// What the answer rests on, as a clause.
    pub because: String,
}

impl TargetCheck {
    /// As in `p99 TTFT within 2 s`.
    pub fn label(&self) -> String {
        format!("{} within {}", self.target.label(), duration(self.target.limit_ms))
    }

    pub fn verdict(&self) -> &'static str {
        match self.met {
            Some(true) => "met",
            Some(false) => "missed",
            None => "unknown",
        }
    }
}

/// The sentence that leads a diagnosis. None if there are no targets.
pub fn summary_of_targets(checks: &[TargetCheck]) -> Option<String> {
    let labels = |met: Option<bool>| {
        let labels: Vec<_> = checks.iter().filter(|check| check.met == met).map(TargetCheck::label).collect();
        (!labels.is_empty()).then(|| labels.join(", "))
    };
    let missed = labels(Some(false)).map(|labels| format!("Targets are missed: {labels}."));
    missed
        .or_else(|| labels(None).map(|labels| format!("The metrics do not settle these targets: {labels}.")))
        .or_else(|| labels(Some(true)).map(|labels| format!("Targets are met: {labels}.")))
}

/// `figures` are those of `windows`, which are the replicas of one pool.
pub(crate) fn check(target: Target, windows: &[Window], figures: &Figures, pace: &Pace) -> TargetCheck {
    let (histogram, recorded_mean_ms) = match target.metric {
        // An unstreamed request's first token comes with its last.
        Metric::Ttft if figures.streaming_ttft_ms.is_some() => {
            (Histogram::StreamingTtft, figures.streaming_ttft_ms)
        }
        Metric::Ttft => (Histogram::Ttft, figures.ttft_ms),
        Metric::Tpot => (Histogram::Tpot, figures.tpot_ms),
        Metric::E2e => (Histogram::E2e, figures.e2e_ms),
    };
    let bucket_ms = Quantile::of_latency_ms(windows, histogram, target.percentile);
    let requests: f64 = windows.iter().filter_map(|window| window.total(histogram.sum_and_count().1)).sum();
    let by_bucket = bucket_ms.map(|bucket| by_bucket(target, bucket, requests));
    let means = [
        recorded_mean_ms.map(|ms| (ms, format!("the mean is {}", duration(ms)))),
        mean_in_progress(target.metric, windows, figures, pace),
    ];
    let exceeds = |mean: &Option<(f64, String)>| mean.clone().filter(|(ms, _)| *ms > target.limit_ms);

    let (met, because) = match (by_bucket, exceeds(&means[1])) {
        // A histogram has only the requests that got through, and those still in the server are doing worse.
        (Some((Some(true), recorded)), Some((_, present))) => (None, format!("{recorded}, but {present}")),
        (Some((Some(met), because)), _) => (Some(met), because),
        (undecided, _) => match means.iter().find_map(exceeds) {
            Some((_, because)) if target.percentile >= LEAST_PERCENTILE_ABOVE_MEAN => (Some(false), because),
            _ => {
                let known = undecided.map(|(_, because)| because).or_else(|| {
                    let (_, mean) = means.into_iter().flatten().next()?;
                    Some(format!("{mean}, and no percentile is reported"))
                });
                (None, known.unwrap_or_else(|| format!("no {} was reported in this period", target.metric)))
            }
        },
    };
    TargetCheck { target, met, bucket_ms, because }
}

fn by_bucket(target: Target, bucket: Quantile, requests: f64) -> (Option<bool>, String) {
    // Bounds are exported in seconds, so one that equals the limit may differ from it in the last digit.
    let rounding_ms = target.limit_ms * 1e-9;
    let met = match bucket.at_most {
        Some(at_most) if at_most <= target.limit_ms + rounding_ms => Some(true),
        _ if bucket.above >= target.limit_ms - rounding_ms => Some(false),
        _ => None,
    };
    let range = match bucket.at_most {
        Some(at_most) if bucket.above == 0.0 => format!("at most {}", duration(at_most)),
        Some(at_most) => format!("between {} and {}", duration(bucket.above), duration(at_most)),
        None => format!("over {}", duration(bucket.above)),
    };
    (met, format!("the p{} of {} is {range}", target.percentile, count(requests, "request")))
}

/// The mean latency that the requests now in the server are heading for, with the clause that says so. The
/// waits follow from Little's law: time in a stage is the number of requests in it over their rate.
fn mean_in_progress(
    metric: Metric,
    windows: &[Window],
    figures: &Figures,
    pace: &Pace,
) -> Option<(f64, String)> {
    let rate = figures.completion_rps.filter(|_| figures.completed.is_none_or(|n| n >= MIN_COMPLETIONS));
    let time_ms = |requests: f64| ratio(Some(requests * 1e3), rate);
    let (ms, subject) = match metric {
        Metric::Ttft => (time_ms(figures.waiting?)?, "the queue implies a mean wait of"),
        Metric::Tpot => {
            (mean(windows.iter().filter_map(|it| pace.token_ms(it)))?, "the mean gap between tokens is")
        }
        Metric::E2e => (time_ms(figures.waiting? + figures.running?)?, "the backlog implies a mean of"),
    };
    Some((ms, format!("{subject} {}", duration(ms))))
}
