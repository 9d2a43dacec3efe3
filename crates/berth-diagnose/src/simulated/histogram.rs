//! A Prometheus histogram with vLLM's bounds.

pub(super) const TTFT_S: &[f64] = &[
    0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0, 20.0, 40.0,
    80.0, 160.0, 640.0, 2560.0,
];
pub(super) const TOKEN_S: &[f64] = &[
    0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0, 20.0, 40.0, 80.0,
];
pub(super) const REQUEST_S: &[f64] = &[
    0.3, 0.5, 0.8, 1.0, 1.5, 2.0, 2.5, 5.0, 10.0, 15.0, 20.0, 30.0, 40.0, 50.0, 60.0, 120.0, 240.0, 480.0,
    960.0, 1920.0, 7680.0,
];

/// 1, 2, 5, 10, … up to the context.
pub(super) fn token_bounds(context: u32) -> Vec<f64> {
    let bounds = (0..10).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10_f64.powi(power)));
    bounds.take_while(|&bound| bound <= f64::from(context)).collect()
}

#[derive(Clone)]
pub(super) struct Histogram {
    bounds: Vec<f64>,
    /// Not cumulative, with one more for what is past the last bound.
    counts: Vec<f64>,
    pub(super) sum: f64,
}

impl Histogram {
    pub(super) fn new(bounds: &[f64]) -> Self {
        Self { bounds: bounds.into(), counts: vec![0.0; bounds.len() + 1], sum: 0.0 }
    }

    pub(super) fn observe(&mut self, value: f64, times: f64) {
        self.counts[self.bounds.partition_point(|&bound| bound < value)] += times;
        self.sum += value * times;
    }

    pub(super) fn count(&self) -> f64 {
        self.counts.iter().sum()
    }

    pub(super) fn lines(&self, name: &str, labels: &str) -> String {
        let bounds = self.bounds.iter().map(|bound| format!("{bound:?}")).chain(["+Inf".into()]);
        let mut total = 0.0;
        let buckets = bounds.zip(&self.counts).map(|(bound, count)| {
            total += count;
            format!("vllm:{name}_bucket{{{labels},le=\"{bound}\"}} {total:?}\n")
        });
        let (buckets, sum) = (buckets.collect::<String>(), self.sum);
        format!("{buckets}vllm:{name}_count{{{labels}}} {total:?}\nvllm:{name}_sum{{{labels}}} {sum:?}\n")
    }
}
