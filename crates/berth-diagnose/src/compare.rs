//! Two traces side by side, a row for each metric. There is deliberately no aggregate score.

use serde::{Serialize, Serializer};

use crate::figures::Figures;
use crate::stats::{mean, ratio, rounded};
use crate::thresholds::Thresholds;
use crate::trace::{NeutralTrace, SCHEMA_VERSION};
use crate::window::Window;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    pub schema_version: u32,
    pub rows: Vec<Row>,
    pub note: &'static str,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Row {
    pub metric: &'static str,
    /// The arithmetic mean of the samples that have it.
    pub baseline: Option<f64>,
    pub candidate: Option<f64>,
    pub absolute_delta: Option<f64>,
    /// `not_defined` for a zero or missing baseline.
    #[serde(serialize_with = "or_not_defined")]
    pub relative_delta: Option<f64>,
    pub absolute_threshold: f64,
    pub relative_threshold: f64,
    pub signal: Change,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Regression,
    Improvement,
    /// Past the thresholds, for a metric that has no better direction.
    Changed,
    WithinThresholds,
    /// One trace lacks the metric.
    Inconclusive,
}

fn or_not_defined<S: Serializer>(delta: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    match delta {
        Some(delta) => serializer.serialize_f64(*delta),
        None => serializer.serialize_str("not_defined"),
    }
}

/// A metric's name, what a rise in it means, whether each sample has it or each interval, and its reader.
type Metric = (&'static str, Change, Per, fn(&Figures) -> Option<f64>);

#[derive(Clone, Copy)]
enum Per {
    Sample,
    Interval,
}

const METRICS: [Metric; 13] = [
    ("waiting", Change::Regression, Per::Sample, |f| f.waiting),
    ("running", Change::Changed, Per::Sample, |f| f.running),
    ("arrival_rps", Change::Changed, Per::Interval, |f| f.arrival_rps),
    ("completion_rps", Change::Improvement, Per::Interval, |f| f.completion_rps),
    ("output_tok_s", Change::Improvement, Per::Interval, |f| f.output_tok_s),
    ("ttft_ms", Change::Regression, Per::Interval, |f| f.ttft_ms),
    ("tpot_ms", Change::Regression, Per::Interval, |f| f.tpot_ms.or(f.token_gap_ms)),
    ("queue_ms", Change::Regression, Per::Interval, |f| f.queue_ms),
    ("transfer_ms", Change::Regression, Per::Interval, |f| f.transfer_ms),
    ("kv_usage", Change::Regression, Per::Sample, |f| f.kv_usage),
    ("preemptions_per_s", Change::Regression, Per::Interval, |f| f.preemptions_per_s),
    ("compute_use", Change::Changed, Per::Sample, |f| f.compute_use),
    ("bandwidth_use", Change::Changed, Per::Sample, |f| f.bandwidth_use),
];

pub fn compare(baseline: &NeutralTrace, candidate: &NeutralTrace, thresholds: &Thresholds) -> Comparison {
    let rows =
        METRICS.iter().zip(means(baseline)).zip(means(candidate)).map(|((metric, baseline), candidate)| {
            let &(metric, rise, ..) = metric;
            let threshold = |kind: &str| thresholds.get(&format!("compare.{metric}.{kind}"));
            let (absolute_threshold, relative_threshold) = (threshold("absolute"), threshold("relative"));
            let absolute_delta =
                candidate.zip(baseline).map(|(candidate, baseline)| rounded(candidate - baseline));
            let relative_delta = ratio(absolute_delta, baseline).map(rounded);
            let signal = absolute_delta.map_or(Change::Inconclusive, |delta| {
                let past = delta != 0.0
                    && delta.abs() >= absolute_threshold
                    && relative_delta.is_none_or(|share| share.abs() >= relative_threshold);
                match rise {
                    _ if !past => Change::WithinThresholds,
                    Change::Regression if delta < 0.0 => Change::Improvement,
                    Change::Improvement if delta < 0.0 => Change::Regression,
                    same => same,
                }
            });
            Row {
                metric,
                baseline,
                candidate,
                absolute_delta,
                relative_delta,
                absolute_threshold,
                relative_threshold,
                signal,
            }
        });
    Comparison {
        schema_version: SCHEMA_VERSION,
        rows: rows.collect(),
        note: "A regression signal is not causal proof: the load may differ too. There is no aggregate score.",
    }
}

/// Each metric's mean. A value that a sample declares counts as it is; one that comes from counters is taken
/// for each interval between two samples.
fn means(trace: &NeutralTrace) -> Vec<Option<f64>> {
    let mut times_s: Vec<_> = trace.replicas.iter().flat_map(|it| &it.samples).map(|it| it.t_s).collect();
    times_s.sort_by(f64::total_cmp);
    times_s.dedup();
    let figures = |span: &[f64]| {
        let windows: Vec<_> = trace
            .replicas
            .iter()
            .filter_map(|it| Window::between(it, span[0], span[span.len() - 1]))
            .collect();
        Figures::of(&windows)
    };
    let samples: Vec<_> = times_s.windows(1).map(figures).collect();
    let intervals: Vec<_> = times_s.windows(2).map(figures).collect();
    let declares = |name: &str| {
        let mut samples = trace.replicas.iter().flat_map(|replica| &replica.samples);
        samples.any(|sample| sample.values.keys().any(|signal| signal.name() == name))
    };
    let means = METRICS.iter().map(|&(name, _, per, read)| match per {
        Per::Interval if !intervals.is_empty() && !declares(name) => mean(intervals.iter().filter_map(read)),
        _ => mean(samples.iter().filter_map(read)),
    });
    means.map(|mean| mean.map(rounded)).collect()
}
