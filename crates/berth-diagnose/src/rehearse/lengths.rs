//! A distribution of lengths from a histogram whose buckets are about twice as wide as their start.

/// Lengths on both sides of a bound differ by something, whatever their mean suggests.
const MIN_REACH: f64 = 0.1;

struct Bucket {
    low: f64,
    high: f64,
    share: f64,
}

/// Even inside the inner buckets, and thinning out linearly across the outer two.
pub(super) struct LengthDistribution {
    /// Those that are not empty.
    buckets: Vec<Bucket>,
    /// How far into the outer buckets the lengths go, as a share of their width.
    reach: f64,
    mean: f64,
}

impl LengthDistribution {
    /// `cumulative` has upper bounds and counts. What is past the last bound is taken to be under twice it.
    pub(super) fn new(cumulative: &[(f64, f64)], total: f64, mean: f64) -> Self {
        let last = cumulative.last().map(|last| (2.0 * last.0, total));
        let edges: Vec<_> = [(0.0, 0.0)].into_iter().chain(cumulative.iter().copied()).chain(last).collect();
        let filled = edges.windows(2).filter(|pair| pair[1].1 > pair[0].1 && total > 0.0);
        let bucket = |pair: &[(f64, f64)]| Bucket {
            low: pair[0].0,
            high: pair[1].0,
            share: (pair[1].1 - pair[0].1) / total,
        };
        let buckets: Vec<_> = filled.map(bucket).collect();
        // Nearly equal lengths that straddle a bound fill two buckets too, and only their mean shows it:
        // a thinning tail has its mean a third of the way along.
        let reach = match buckets.as_slice() {
            [lower, upper] => {
                let inner = lower.share * lower.high + upper.share * upper.low;
                let pull = upper.share * (upper.high - upper.low) - lower.share * (lower.high - lower.low);
                let reach = 3.0 * (mean - inner) / pull;
                if reach.is_nan() { MIN_REACH } else { reach.clamp(MIN_REACH, 1.0) }
            }
            _ => 1.0,
        };
        Self { buckets, reach, mean }
    }

    /// One bucket is taken as one length.
    pub(super) fn quantile(&self, mut share: f64) -> f64 {
        let Some(last) = self.buckets.len().checked_sub(1).filter(|last| *last > 0) else { return self.mean };
        for (at, bucket) in self.buckets.iter().enumerate() {
            let (within, width) = ((share / bucket.share).min(1.0), bucket.high - bucket.low);
            match at {
                _ if at == last => return bucket.low + width * self.reach * (1.0 - (1.0 - within).sqrt()),
                _ if share > bucket.share => share -= bucket.share,
                0 => return bucket.high - width * self.reach * (1.0 - within.sqrt()),
                _ => return bucket.low + width * within,
            }
        }
        self.mean
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_that_straddle_a_bound_get_no_invented_tail() {
        // 900 to 1,100 tokens, evenly.
        let shape = LengthDistribution::new(&[(500.0, 0.0), (1000.0, 50.0), (2000.0, 100.0)], 100.0, 1000.0);
        assert!((900.0..1000.0).contains(&shape.quantile(0.01)));
        assert!((1000.0..1100.0).contains(&shape.quantile(0.99)));
    }

    #[test]
    fn a_wide_histogram_keeps_its_quantiles() {
        let shape = LengthDistribution::new(&[(100.0, 10.0), (200.0, 50.0), (500.0, 90.0)], 100.0, 260.0);
        assert_eq!(
            [0.1, 0.3, 0.5, 0.9].map(|share| shape.quantile(share).round()),
            [100.0, 150.0, 200.0, 500.0]
        );
    }
}
