//! Requests drawn from a curve's buckets. Each bucket keeps its count and its sums of tokens.

use std::ops::Range;

use berth_files::{Error, Result, thousands};
use rand::distr::weighted::WeightedIndex;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, Gamma, LogNormal};

use super::{Bucket, LoadCurve, scaled_counts};
use crate::trace::{MAX_REQUESTS, MAX_TOKENS};
use crate::{Request, Trace};

/// A histogram's last bin has no upper bound. Its lengths are taken to reach this many times its lower one.
const OPEN_BIN_FACTOR: f64 = 2.0;

/// How lengths vary around a bucket's mean.
#[derive(Clone, Debug, PartialEq)]
pub enum LengthShape {
    Fixed,
    /// The standard deviation is `spread` times the mean.
    Lognormal {
        spread: f64,
    },
    /// Each bin's upper bound in tokens, rising, with its count of requests. The last bound may be infinite.
    Histogram(Vec<(f64, f64)>),
}

impl LengthShape {
    /// Lengths in any unit, to be scaled to the bucket's mean.
    fn relative_lengths(&self, count: usize, random: &mut ChaCha8Rng) -> Result<Vec<f64>> {
        Ok(match self {
            Self::Fixed => vec![1.0; count],
            Self::Lognormal { spread } => LogNormal::from_mean_cv(1.0, *spread)
                .map_err(Error::new)?
                .sample_iter(random)
                .take(count)
                .collect(),
            Self::Histogram(bins) => {
                let choice =
                    WeightedIndex::new(bins.iter().map(|&(_, requests)| requests)).map_err(Error::new)?;
                let draw = |_| {
                    let bin = choice.sample(random);
                    let lower = bin.checked_sub(1).map_or(0.0, |below| bins[below].0).max(1.0);
                    let upper = if bins[bin].0.is_finite() {
                        bins[bin].0.max(lower)
                    } else {
                        lower * OPEN_BIN_FACTOR
                    };
                    random.random_range(lower..=upper)
                };
                (0..count).map(draw).collect()
            }
        })
    }

    /// Whole lengths whose sum is `count` times the mean, to the nearest token.
    fn lengths(&self, count: usize, mean: f64, random: &mut ChaCha8Rng) -> Result<Vec<u32>> {
        let relative = self.relative_lengths(count, random)?;
        let scale = mean * count as f64 / relative.iter().sum::<f64>();
        let (mut exact, mut given) = (0.0, 0.0);
        let whole = relative.into_iter().map(|length| {
            exact += length * scale;
            let length = (exact.round() - given).clamp(1.0, MAX_TOKENS as f64);
            given += length;
            length as u32
        });
        Ok(whole.collect())
    }
}

impl LoadCurve {
    /// Draws the requests of these buckets, thinned to a `share` of their count; 1 draws them all.
    ///
    /// Times count from the start of the first of the buckets. Each bucket has random numbers of its own, so
    /// with a share of 1 it gives the same requests in whatever range it is drawn.
    pub fn draw(&self, buckets: Range<usize>, share: f64, seed: u64) -> Result<Trace> {
        let chosen = &self.buckets[buckets.clone()];
        let count = scaled_counts(chosen, share).fold(0, u64::saturating_add);
        if count > MAX_REQUESTS {
            let (count, most) = (thousands(count), thousands(MAX_REQUESTS));
            return Err(Error::new(format!(
                "{count} requests are more than the {most} that can be drawn at once"
            )));
        }
        let mut trace = Trace::new(Vec::with_capacity(count as usize));
        let mut cached_tokens = Vec::new();
        let has_cache = chosen.iter().any(|bucket| bucket.cached_tokens.is_some());
        for ((index, bucket), count) in buckets.zip(chosen).zip(scaled_counts(chosen, share)) {
            if count == 0 {
                continue;
            }
            let shifted = Bucket { start_s: bucket.start_s - chosen[0].start_s, requests: count, ..*bucket };
            let first = trace.requests.len();
            self.draw_bucket(&shifted, seed, index as u64, &mut trace.requests)?;
            if has_cache {
                let cached_share =
                    (bucket.cached_tokens.unwrap_or(0.0) / bucket.prompt_tokens.max(1.0)).min(1.0);
                let prompts = trace.requests[first..].iter().map(|request| f64::from(request.prompt_tokens));
                cached_tokens.extend(prompts.map(|prompt| (prompt * cached_share).round() as u32));
            }
        }
        // Neighbouring buckets may overlap by a rounding error.
        let mut latest_s = 0.0;
        for request in &mut trace.requests {
            latest_s = request.arrival_s.max(latest_s);
            request.arrival_s = latest_s;
        }
        Ok(if has_cache { trace.with_cached_tokens(cached_tokens) } else { trace })
    }

    fn draw_bucket(&self, bucket: &Bucket, seed: u64, index: u64, requests: &mut Vec<Request>) -> Result<()> {
        let random = |part: u64| {
            let mut random = ChaCha8Rng::seed_from_u64(seed);
            random.set_stream(index * 3 + part);
            random
        };
        let count = bucket.requests as usize;
        let prompts = self.prompt_shape.lengths(count, bucket.prompt_tokens, &mut random(0))?;
        let outputs = self.output_shape.lengths(count, bucket.output_tokens, &mut random(1))?;
        // One gap more than there are requests fills the bucket. Exponential gaps that are stretched so are
        // a Poisson process with this count.
        let gap = Gamma::new(self.burstiness, 1.0).map_err(Error::new)?;
        let gaps: Vec<f64> = gap.sample_iter(random(2)).take(count + 1).map(|gap| gap.max(1e-300)).collect();
        let (total, mut elapsed) = (gaps.iter().sum::<f64>(), 0.0);
        for ((gap, prompt_tokens), output_tokens) in gaps.into_iter().zip(prompts).zip(outputs) {
            elapsed += gap;
            let mut request = Request::from((
                bucket.start_s + elapsed / total * bucket.span_s,
                prompt_tokens,
                output_tokens,
            ));
            if let Some(context_tokens) = self.context_tokens {
                request.clip(context_tokens);
            }
            requests.push(request);
        }
        Ok(())
    }
}
