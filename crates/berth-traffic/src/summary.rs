//! What a trace asks of a fleet, in a few figures.

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::{Request, Trace, UnlimitedCaches};

const MINUTE_S: f64 = 60.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub requests: u64,
    pub duration_s: f64,
    /// Requests over the duration; none if they all arrive at once.
    pub rate_rps: Option<f64>,
    /// The rate in the busiest 60 seconds; none if the trace is shorter.
    pub peak_rate_rps: Option<f64>,
    /// The gaps' standard deviation over their mean: 1 for Poisson arrivals, more for bursts.
    pub gap_cv: Option<f64>,
    pub prompt_tokens: Lengths,
    pub output_tokens: Lengths,
    /// The largest sum of a prompt and its output.
    pub longest_tokens: u64,
    pub block_tokens: Option<u32>,
    /// The share of prompt tokens that a cache without a limit would hold.
    pub prefix_hit_ratio: Option<f64>,
}

/// Percentiles are nearest-rank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lengths {
    pub total: u64,
    pub mean: f64,
    pub p50: u32,
    pub p90: u32,
    pub p99: u32,
    pub max: u32,
}

impl Lengths {
    fn of(mut tokens: Vec<u32>) -> Self {
        let (total, count) = (tokens.iter().copied().map(u64::from).sum(), tokens.len());
        let mut rank = |percent: usize| match (count * percent).div_ceil(100).checked_sub(1) {
            Some(index) => *tokens.select_nth_unstable(index).1,
            None => 0,
        };
        let mean = total as f64 / count.max(1) as f64;
        Self { total, mean, p50: rank(50), p90: rank(90), p99: rank(99), max: rank(100) }
    }
}

impl Trace {
    /// The figures of the requests that count, but for `longest_tokens`, which a fleet must serve in any case.
    pub fn summary(&self) -> Summary {
        let mut summary = match self.counts_everything() {
            true => self.summary_of_all(),
            false => self.select(self.counted_requests()).summary_of_all(),
        };
        summary.longest_tokens = self.requests.iter().map(Request::total_tokens).max().unwrap_or_default();
        summary.prefix_hit_ratio =
            self.reusable_tokens().map(|hits| hits as f64 / summary.prompt_tokens.total.max(1) as f64);
        summary
    }

    fn summary_of_all(&self) -> Summary {
        let (requests, duration_s) = (&self.requests, self.duration_s());
        let prompt_tokens = Lengths::of(requests.iter().map(|request| request.prompt_tokens).collect());
        Summary {
            requests: requests.len() as u64,
            duration_s,
            rate_rps: (duration_s > 0.0).then(|| requests.len() as f64 / duration_s),
            peak_rate_rps: (duration_s >= MINUTE_S)
                .then(|| self.busiest(MINUTE_S, |_| 1.0).len() as f64 / MINUTE_S),
            gap_cv: (duration_s > 0.0).then(|| self.gap_cv()),
            output_tokens: Lengths::of(requests.iter().map(|request| request.output_tokens).collect()),
            longest_tokens: 0,
            block_tokens: self.hashes.as_ref().map(|hashes| hashes.block_tokens()),
            prefix_hit_ratio: None,
            prompt_tokens,
        }
    }

    /// The requests that count over their duration; none if they all arrive at once.
    pub fn rate_rps(&self) -> Option<f64> {
        let counted = &self.requests[self.counted_range()];
        let duration_s = counted.last()?.arrival_s - counted.first()?.arrival_s;
        (duration_s > 0.0).then(|| counted.len() as f64 / duration_s)
    }

    fn gap_cv(&self) -> f64 {
        let gaps = self.requests.windows(2).map(|pair| pair[1].arrival_s - pair[0].arrival_s);
        let count = gaps.len() as f64;
        let mean_s = self.duration_s() / count;
        (gaps.map(|gap_s| (gap_s - mean_s).powi(2)).sum::<f64>() / count).sqrt() / mean_s
    }

    /// The prompt tokens of the requests that count which one cache without a limit would hold.
    fn reusable_tokens(&self) -> Option<u64> {
        let (prefixes, counted) = (self.prefixes(None)?, self.counted_range());
        let (mut cache, mut seen) = (UnlimitedCaches::new(&prefixes), FxHashSet::<u64>::default());
        let hits = self.requests.iter().enumerate().map(|(index, request)| {
            let hit = match self.hashes.as_ref().filter(|hashes| !hashes.of(index).is_empty()) {
                // The publishers of traces count the leading ids that were seen before, wherever that was.
                Some(hashes) => {
                    let ids = hashes.of(index);
                    let leading = ids.iter().take_while(|id| seen.contains(id)).count();
                    seen.extend(&ids[leading..]);
                    leading as u64 * u64::from(hashes.block_tokens())
                }
                None => cache.add(0, index).into(),
            };
            let counts = counted.contains(&index) && self.may_count(index);
            if counts { hit.min(request.prompt_tokens.into()) } else { 0 }
        });
        Some(hits.sum())
    }
}
