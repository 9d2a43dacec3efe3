//! Errors of predictions, and the bands that they give.

use berth_physics::{Band, Bands};
use serde::Serialize;

use crate::Figures;
use crate::case::FIGURES;

/// The share of measurements that a band covers.
const COVERAGE: f64 = 0.8;

/// Absolute error as a share of the measurement.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Score {
    pub rows: usize,
    pub median_pct: f64,
    pub mean_pct: f64,
    pub p90_pct: f64,
}

/// `None` where nothing was measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Scores {
    pub ttft: Option<Score>,
    pub tpot: Option<Score>,
    pub throughput: Option<Score>,
    pub ttft_p99: Option<Score>,
    pub tpot_p99: Option<Score>,
}

/// Measured over predicted, for TTFT, TPOT, throughput, p99 TTFT and p99 TPOT.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ratios(pub [Option<f64>; FIGURES]);

impl Ratios {
    pub(crate) fn of(measured: Figures, predicted: Figures) -> Self {
        let (measured, predicted) = (measured.each(), predicted.each());
        Self(std::array::from_fn(|figure| Some(measured[figure]? / predicted[figure]?)))
    }

    /// Of TPOT, or of throughput where there is no TPOT.
    pub(crate) fn of_steps(self) -> Option<f64> {
        self.0[1].or(self.0[2])
    }
}

/// Nearest rank; `None` of no values.
pub(crate) fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(((share * values.len() as f64).ceil() as usize).max(1) - 1).copied()
}

impl Score {
    pub(crate) fn of(ratios: impl Iterator<Item = f64>) -> Option<Self> {
        let errors: Vec<f64> = ratios.map(|ratio| (1.0 / ratio - 1.0).abs() * 100.0).collect();
        Some(Self {
            rows: errors.len(),
            median_pct: quantile(errors.iter().copied(), 0.5)?,
            mean_pct: errors.iter().sum::<f64>() / errors.len() as f64,
            p90_pct: quantile(errors, 0.9)?,
        })
    }
}

impl Scores {
    pub(crate) fn of(ratios: &[Ratios]) -> Self {
        let [ttft, tpot, throughput, ttft_p99, tpot_p99] =
            std::array::from_fn(|figure| Score::of(ratios.iter().filter_map(|row| row.0[figure])));
        Self { ttft, tpot, throughput, ttft_p99, tpot_p99 }
    }
}

/// From the 10th to the 90th percentile of each figure's ratios; `fallback`'s band where there are
/// fewer than `least_rows`. A band always holds the prediction itself.
pub(crate) fn bands(ratios: &[Ratios], least_rows: usize, fallback: Bands) -> Bands {
    let tail = (1.0 - COVERAGE) / 2.0;
    let [ttft, tpot, throughput] = [0, 1, 2].map(|figure| {
        let values: Vec<f64> = ratios.iter().filter_map(|row| row.0[figure]).collect();
        let at =
            |share: f64| quantile(values.iter().copied(), share).map(|ratio| (ratio * 1e3).round() / 1e3);
        match at(tail).zip(at(1.0 - tail)).filter(|_| values.len() >= least_rows) {
            Some((low, high)) => Band { low: low.clamp(1e-2, 1.0), high: high.clamp(1.0, 1e2) },
            None => fallback.each()[figure],
        }
    });
    Bands { ttft, tpot, throughput }
}

/// Four significant digits, which is more than any fit knows.
pub(crate) fn rounded(value: f64) -> f64 {
    format!("{value:.3e}").parse().expect("a number parses")
}
