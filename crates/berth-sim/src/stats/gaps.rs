//! Inter-token gaps: an exact mean, and quantiles from buckets 1% wide.

use std::collections::BTreeMap;

#[derive(Clone, Copy)]
struct Bucket {
    count: u64,
    least: f64,
    greatest: f64,
}

const EMPTY: Bucket = Bucket { count: 0, least: f64::INFINITY, greatest: f64::NEG_INFINITY };
/// The bucket of gaps of 0.
const ZERO: i32 = i32::MIN;

fn width() -> f64 {
    0.01f64.ln_1p()
}

pub(crate) struct Gaps {
    sum: f64,
    count: u64,
    buckets: BTreeMap<i32, Bucket>,
    /// The bucket of the last gap and its bounds. Successive steps nearly always share it, which saves
    /// a logarithm and a look-up.
    open: (i32, Bucket),
    bounds: (f64, f64),
}

impl Default for Gaps {
    fn default() -> Self {
        Self { sum: 0.0, count: 0, buckets: BTreeMap::new(), open: (ZERO, EMPTY), bounds: (0.0, 0.0) }
    }
}

impl Gaps {
    /// Adds a gap `times` times.
    #[inline]
    pub(crate) fn add(&mut self, gap: f64, times: usize) {
        if !(gap >= self.bounds.0 && gap < self.bounds.1) {
            self.open_bucket_of(gap);
        }
        self.sum += gap * times as f64;
        self.count += times as u64;
        let bucket = &mut self.open.1;
        bucket.count += times as u64;
        bucket.least = if gap < bucket.least { gap } else { bucket.least };
        bucket.greatest = if gap > bucket.greatest { gap } else { bucket.greatest };
    }

    fn open_bucket_of(&mut self, gap: f64) {
        self.buckets.insert(self.open.0, self.open.1);
        let index = (gap.ln() / width()).floor() as i32;
        let floor = (f64::from(index) * width()).exp();
        self.bounds = (floor, floor * 1.01);
        self.open = (index, self.buckets.get(&index).copied().unwrap_or(EMPTY));
    }

    pub(crate) fn mean(&self) -> f64 {
        self.sum / self.count as f64
    }

    /// The middle of the bucket of the nearest rank, held between the gaps seen in it.
    pub(crate) fn quantile(&mut self, share: f64) -> f64 {
        self.buckets.insert(self.open.0, self.open.1);
        let rank = (share * self.count as f64).ceil().max(1.0) as u64;
        let mut seen = 0;
        let found = self.buckets.iter().find(|(_, bucket)| {
            seen += bucket.count;
            seen >= rank
        });
        found.map_or(f64::NAN, |(&index, bucket)| {
            ((f64::from(index) + 0.5) * width()).exp().max(bucket.least).min(bucket.greatest)
        })
    }
}
