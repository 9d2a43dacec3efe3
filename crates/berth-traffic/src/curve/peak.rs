//! The busy parts of a curve.

use std::ops::Range;

use super::{Bucket, LoadCurve};

/// A curve is drawn whole up to this many requests, which is a day at 23 a second.
const MAX_DRAWN_REQUESTS: u64 = 2_000_000;
/// Of a larger curve, the busiest bucket is joined by its neighbours up to this many requests.
const STRETCH_REQUESTS: u64 = 500_000;

/// An output token is taken for the work of this many prompt tokens, which is about how APIs price them.
const OUTPUT_TOKEN_WEIGHT: f64 = 4.0;

impl Bucket {
    /// A rough measure of the work that one request makes, for ranking buckets before a model is known.
    pub(super) fn work_per_request(&self) -> f64 {
        self.prompt_tokens + OUTPUT_TOKEN_WEIGHT * self.output_tokens
    }
}

impl LoadCurve {
    /// Whether loading draws every request. If not, it draws only [`LoadCurve::busiest_stretch`].
    pub fn is_drawn_whole(&self) -> bool {
        self.requests() <= MAX_DRAWN_REQUESTS
    }

    /// The index of the first bucket with the highest rate of requests, each counted with this weight.
    pub fn peak(&self, weight: impl Fn(&Bucket) -> f64) -> usize {
        let load = |&index: &usize| self.buckets[index].rate_rps() * weight(&self.buckets[index]);
        (0..self.buckets.len()).rev().max_by(|one, other| load(one).total_cmp(&load(other))).unwrap_or(0)
    }

    /// The seconds around the bucket with the most work whose requests are few enough to draw.
    pub fn busiest_stretch(&self) -> Range<f64> {
        let peak = self.peak(Bucket::work_per_request);
        let Bucket { start_s, mut requests, .. } = self.buckets[peak];
        if requests > MAX_DRAWN_REQUESTS {
            return start_s..start_s + MAX_DRAWN_REQUESTS as f64 / self.buckets[peak].rate_rps();
        }
        let work = |&index: &usize| self.buckets[index].rate_rps() * self.buckets[index].work_per_request();
        let (mut first, mut last) = (peak, peak);
        loop {
            let neighbours = first
                .checked_sub(1)
                .into_iter()
                .chain(Some(last + 1).filter(|&next| next < self.buckets.len()));
            let fitting =
                neighbours.filter(|&index| requests + self.buckets[index].requests <= STRETCH_REQUESTS);
            let Some(busier) = fitting.max_by(|one, other| work(one).total_cmp(&work(other))) else {
                return self.buckets[first].start_s..self.buckets[last].end_s();
            };
            requests += self.buckets[busier].requests;
            (first, last) = (first.min(busier), last.max(busier));
        }
    }

    /// The span of this length whose requests weigh most, and that weight.
    pub(crate) fn busiest(&self, span_s: f64, weight: impl Fn(&Bucket) -> f64) -> (Range<f64>, f64) {
        let mut weight_before = vec![0.0];
        for bucket in &self.buckets {
            weight_before
                .push(weight_before[weight_before.len() - 1] + bucket.requests as f64 * weight(bucket));
        }
        let weight_until = |time_s: f64| {
            let ended = self.buckets.partition_point(|bucket| bucket.end_s() <= time_s);
            let open = self.buckets.get(ended);
            weight_before[ended]
                + open.map_or(0.0, |open| (time_s - open.start_s).max(0.0) * open.rate_rps() * weight(open))
        };
        // The heaviest span starts or ends where a bucket does.
        let starts_s =
            self.buckets.iter().flat_map(|bucket| [bucket.start_s, (bucket.end_s() - span_s).max(0.0)]);
        let mut busiest = (0.0..span_s, 0.0);
        for start_s in starts_s {
            let weight = weight_until(start_s + span_s) - weight_until(start_s);
            if weight > busiest.1 {
                busiest = (start_s..start_s + span_s, weight);
            }
        }
        busiest
    }

    /// When this many requests have arrived.
    pub(super) fn time_of_request_s(&self, count: u64) -> f64 {
        let mut left = count;
        for bucket in &self.buckets {
            if left <= bucket.requests {
                return bucket.start_s + left as f64 / bucket.rate_rps();
            }
            left -= bucket.requests;
        }
        self.duration_s()
    }
}
