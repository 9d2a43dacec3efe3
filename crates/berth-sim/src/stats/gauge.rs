//! A level that a program defines, kept as its change points.

use super::observation::{BATCHES, half_interval};
use crate::report::GaugeReport;

#[derive(Default)]
pub(crate) struct Gauge {
    times: Vec<f64>,
    values: Vec<f64>,
}

impl Gauge {
    pub(crate) fn set(&mut self, now: f64, value: f64) {
        if self.values.last().is_none_or(|last| *last != value && !(last.is_nan() && value.is_nan())) {
            self.times.push(now);
            self.values.push(value);
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        2 * size_of_val(&self.times[..])
    }

    /// Each value held for a positive time within `[from, to]`, and that time.
    fn held(&self, from: f64, to: f64) -> impl Iterator<Item = (f64, f64)> {
        let first = self.times.partition_point(|&time| time <= from).saturating_sub(1);
        (first..self.times.len())
            .take_while(move |&i| self.times[i] < to)
            .map(move |i| {
                (self.values[i], self.times.get(i + 1).map_or(to, |t| t.min(to)) - self.times[i].max(from))
            })
            .filter(|&(_, duration)| duration > 0.0)
    }

    fn mean(&self, from: f64, to: f64) -> f64 {
        self.held(from, to).fold(0.0, |sum, (value, duration)| sum + value * duration) / (to - from)
    }

    pub(crate) fn report(self, name: &str, warmup: f64, end: f64) -> GaugeReport {
        let window = (end - warmup) / BATCHES as f64;
        let edge = |i: usize| warmup + window * i as f64;
        let values = || self.held(warmup, end).map(|(value, _)| value);
        GaugeReport {
            name: name.to_owned(),
            mean: self.mean(warmup, end),
            ci: half_interval(&std::array::from_fn(|i| self.mean(edge(i), edge(i + 1)))),
            min: values().fold(f64::NAN, f64::min),
            max: values().fold(f64::NAN, f64::max),
            times: self.times,
            values: self.values,
        }
    }
}
