//! All that `berth traffic` says of loaded traffic.

use berth_files::Result;
use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::{Bucket, Lengths, LoadCurve, Loaded, Origin, Summary};

/// The percentiles of a curve's lengths are those of a sample of at most this many requests.
const SAMPLED_REQUESTS: f64 = 100_000.0;

const MINUTE_S: f64 = 60.0;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Description {
    #[serde(flatten)]
    pub origin: Origin,
    #[serde(flatten)]
    pub summary: Summary,
    /// None if no request belongs to a session.
    pub sessions: Option<u64>,
    /// The share of prompt tokens that the recording server read from its cache, if the log says.
    pub cached_share: Option<f64>,
    pub curve: Option<CurveSummary>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CurveSummary {
    pub buckets: u64,
    /// The bucket with the highest rate of requests.
    pub busiest: Bucket,
}

impl Loaded {
    /// Describes the traffic. For a load curve that is the whole curve, whatever part of it was drawn.
    pub fn describe(&self) -> Result<Description> {
        let origin = self.origin.clone();
        if let Some(curve) = &self.curve {
            return describe_curve(origin, curve);
        }
        let counted = || self.trace.counted_requests();
        let summary = self.trace.summary();
        let sessions = self.trace.turns.as_ref().map(|turns| {
            let numbers = counted().map(|index| turns[index].session);
            numbers.filter(|number| !origin.lone_sessions.contains(number)).collect::<FxHashSet<_>>().len()
                as u64
        });
        let cached_share = self.trace.cached_tokens.as_ref().map(|cached| {
            let reads =
                counted().map(|index| u64::from(cached[index].min(self.trace.requests[index].prompt_tokens)));
            reads.sum::<u64>() as f64 / summary.prompt_tokens.total.max(1) as f64
        });
        Ok(Description { origin, summary, sessions, cached_share, curve: None })
    }
}

fn describe_curve(origin: Origin, curve: &LoadCurve) -> Result<Description> {
    let (buckets, requests, duration_s) = (curve.buckets(), curve.requests(), curve.duration_s());
    let sample = curve.draw(0..buckets.len(), (SAMPLED_REQUESTS / requests as f64).min(1.0), 0)?.summary();
    let total = |mean: fn(&Bucket) -> f64| {
        buckets.iter().map(|bucket| bucket.requests as f64 * mean(bucket)).sum::<f64>()
    };
    // A sample can miss a bucket of few and long requests.
    let highest = |mean: fn(&Bucket) -> f64| {
        buckets
            .iter()
            .filter(|bucket| bucket.requests > 0)
            .map(|bucket| mean(bucket) as u32)
            .max()
            .unwrap_or(0)
    };
    let lengths = |mean: fn(&Bucket) -> f64, sampled: Lengths| Lengths {
        total: total(mean).round() as u64,
        mean: total(mean) / requests as f64,
        max: sampled.max.max(highest(mean)),
        ..sampled
    };
    let summary = Summary {
        requests,
        duration_s,
        rate_rps: Some(requests as f64 / duration_s),
        peak_rate_rps: (duration_s >= MINUTE_S).then(|| curve.busiest(MINUTE_S, |_| 1.0).1 / MINUTE_S),
        longest_tokens: sample
            .longest_tokens
            .max(highest(|bucket| bucket.prompt_tokens + bucket.output_tokens).into()),
        prompt_tokens: lengths(|bucket| bucket.prompt_tokens, sample.prompt_tokens),
        output_tokens: lengths(|bucket| bucket.output_tokens, sample.output_tokens),
        // The gaps are made up, and no prompt is known to repeat another.
        gap_cv: None,
        prefix_hit_ratio: None,
        ..sample
    };
    let cached_share = buckets.iter().any(|bucket| bucket.cached_tokens.is_some()).then(|| {
        total(|bucket| bucket.cached_tokens.unwrap_or(0.0).min(bucket.prompt_tokens))
            / summary.prompt_tokens.total.max(1) as f64
    });
    let curve = CurveSummary { buckets: buckets.len() as u64, busiest: buckets[curve.peak(|_| 1.0)] };
    Ok(Description { origin, summary, sessions: None, cached_share, curve: Some(curve) })
}
