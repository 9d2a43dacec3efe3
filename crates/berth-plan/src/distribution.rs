//! Nearest-rank percentiles over requests, each of which may stand for several.

use serde::{Deserialize, Serialize};

/// Keeps a rank such as 99% of 100 from rounding up to 100.
const RANK_TOLERANCE: f64 = 1e-7;

/// One time over all requests or sessions, in the unit of the field that holds it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Percentiles {
    pub mean: f64,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

impl Percentiles {
    /// None if there are no values.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        Some(Distribution::new(values.into_iter().map(|value| (value, 1.0)))?.percentiles())
    }
}

/// Values with their weights. Never empty.
pub(crate) struct Distribution {
    /// In ascending order if the weights differ.
    values: Vec<(f64, f64)>,
    weight: f64,
    /// Every weight is 1, so a rank is a position, and selecting it is cheaper than sorting.
    unweighted: bool,
}

impl Distribution {
    /// From (value, weight) pairs; none if nothing has any weight.
    pub(crate) fn new(values: impl Iterator<Item = (f64, f64)>) -> Option<Self> {
        let mut values: Vec<_> = values.filter(|&(_, weight)| weight > 0.0).collect();
        let unweighted = values.iter().all(|&(_, weight)| weight == 1.0);
        if !unweighted {
            values.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        }
        let weight = values.iter().map(|&(_, weight)| weight).sum();
        (!values.is_empty()).then_some(Self { values, weight, unweighted })
    }

    pub(crate) fn percentile(&mut self, percentile: f64) -> f64 {
        let mut above = allowance(self.weight, percentile);
        if self.unweighted {
            let rank = (self.values.len() - 1).saturating_sub(above as usize);
            return self.values.select_nth_unstable_by(rank, |a, b| a.0.total_cmp(&b.0)).1.0;
        }
        let beyond_allowance = self.values.iter().rev().find(|&&(_, weight)| {
            above -= weight;
            above < 0.0
        });
        beyond_allowance.unwrap_or(&self.values[0]).0
    }

    pub(crate) fn percentiles(&mut self) -> Percentiles {
        Percentiles {
            mean: self.values.iter().map(|(value, weight)| value * weight).sum::<f64>() / self.weight,
            p50: self.percentile(50.0),
            p90: self.percentile(90.0),
            p99: self.percentile(99.0),
            max: self.percentile(100.0),
        }
    }
}

/// How much of `weight` may lie above a limit that the percentile still meets.
pub(crate) fn allowance(weight: f64, percentile: f64) -> f64 {
    weight * (100.0 - percentile) / 100.0 + RANK_TOLERANCE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rank_is_the_share_of_the_count_rounded_up() {
        for count in [1, 2, 99, 100, 101, 300, 1000, 19_366_u32] {
            let mut values = Distribution::new((1..=count).map(|value| (f64::from(value), 1.0))).unwrap();
            for tenths in [500, 900, 990, 999, 1000] {
                let rank = (count * tenths).div_ceil(1000);
                assert_eq!(values.percentile(f64::from(tenths) / 10.0), f64::from(rank));
            }
        }
    }

    #[test]
    fn a_weight_counts_as_that_many_requests() {
        let mut values = Distribution::new([(5.0, 1.0), (1.0, 9.0), (100.0, 0.0)].into_iter()).unwrap();
        assert_eq!(values.percentiles(), Percentiles { mean: 1.4, p50: 1.0, p90: 1.0, p99: 5.0, max: 5.0 });
    }
}
