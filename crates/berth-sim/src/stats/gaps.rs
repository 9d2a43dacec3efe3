//! Inter-token gaps: an exact mean, and quantiles from buckets 1% wide.

use std::collections::VecDeque;

#[derive(Clone, Copy)]
struct Bucket {
    count: u64,
    least: f64,
    greatest: f64,
}

impl Default for Bucket {
    fn default() -> Self {
        Self { count: 0, least: f64::INFINITY, greatest: f64::NEG_INFINITY }
    }
}

impl Bucket {
    #[inline]
    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.least = if other.least < self.least { other.least } else { self.least };
        self.greatest = if other.greatest > self.greatest { other.greatest } else { self.greatest };
    }
}

fn width() -> f64 {
    0.01f64.ln_1p()
}

#[derive(Default)]
pub(crate) struct Gaps {
    sum: f64,
    count: u64,
    zeros: u64,
    /// Every bucket from the `first` to the last in use.
    buckets: VecDeque<Bucket>,
    first: i64,
    /// The place and the bounds of the last gap's bucket. Successive steps nearly always share it,
    /// which saves a logarithm.
    open: usize,
    bounds: (f64, f64),
    /// The gaps since that bucket was opened. They join it when it closes, which saves a cache miss each.
    recent: Bucket,
}

impl Gaps {
    /// Adds a gap `times` times.
    #[inline(always)]
    pub(crate) fn add(&mut self, gap: f64, times: usize) {
        self.sum += gap * times as i64 as f64;
        self.count += times as u64;
        if !(gap >= self.bounds.0 && gap < self.bounds.1) {
            if gap <= 0.0 {
                self.zeros += times as u64;
                return;
            }
            self.open_bucket_of(gap);
        }
        self.recent.merge(Bucket { count: times as u64, least: gap, greatest: gap });
    }

    fn close_bucket(&mut self) {
        if let Some(bucket) = self.buckets.get_mut(self.open) {
            bucket.merge(std::mem::take(&mut self.recent));
        }
    }

    #[inline(never)]
    fn open_bucket_of(&mut self, gap: f64) {
        self.close_bucket();
        let scaled = gap.ln() / width();
        let index = scaled.floor() as i64;
        if self.buckets.is_empty() {
            self.first = index;
        }
        while index < self.first {
            self.buckets.push_front(Bucket::default());
            self.first -= 1;
        }
        self.open = (index - self.first) as usize;
        if self.open >= self.buckets.len() {
            self.buckets.resize(self.open + 1, Bucket::default());
        }
        // Tangents of the exponential, which lie just inside the bucket.
        let (below, above) = ((scaled - index as f64) * width(), (index as f64 + 1.0 - scaled) * width());
        self.bounds = (gap / (1.0 + below), gap * (1.0 + above));
    }

    pub(crate) fn mean(&self) -> f64 {
        self.sum / self.count as f64
    }

    /// The middle of the bucket of the nearest rank, held between the gaps seen in it.
    pub(crate) fn quantile(&mut self, share: f64) -> f64 {
        self.close_bucket();
        let rank = (share * self.count as f64).ceil().max(1.0) as u64;
        let mut seen = self.zeros;
        if seen >= rank {
            return 0.0;
        }
        let found = self.buckets.iter().zip(self.first..).find(|(bucket, _)| {
            seen += bucket.count;
            seen >= rank
        });
        found.map_or(f64::NAN, |(bucket, index)| {
            ((index as f64 + 0.5) * width()).exp().max(bucket.least).min(bucket.greatest)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_count_the_open_bucket_once_and_buckets_added_in_front() {
        let mut gaps = Gaps::default();
        for (gap, times) in [(0.02, 3), (0.005, 2), (0.0, 1), (0.02, 3), (0.4, 1)] {
            gaps.add(gap, times);
        }
        let quantiles = [1.0, 0.1, 0.3, 0.35, 0.9, 1.0].map(|share| gaps.quantile(share));
        assert_eq!(quantiles, [0.4, 0.0, 0.005, 0.02, 0.02, 0.4]);
    }
}
