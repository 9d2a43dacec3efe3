//! How far to trust a prediction.

use serde::{Deserialize, Serialize};

/// The share of real runs that the slow end covers unless the user asks for another.
pub const DEFAULT_CONFIDENCE: f64 = 0.9;

/// The ratios of measured to predicted between which 80% of measurements lie.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Band {
    pub low: f64,
    pub high: f64,
}

/// Adds an independent error to a factor of at least 1: their logarithms add in quadrature.
pub(crate) fn combined(ratio: f64, factor: f64) -> f64 {
    ratio.ln().hypot(factor.ln()).exp()
}

impl Band {
    pub fn around(self, predicted: f64) -> [f64; 2] {
        [predicted * self.low, predicted * self.high]
    }

    pub fn covers(self, ratio: f64) -> bool {
        (self.low..=self.high).contains(&ratio)
    }

    /// With an independent error of this factor on both sides.
    pub fn widened(self, factor: f64) -> Self {
        Self { low: 1.0 / combined(self.low, factor), high: combined(self.high, factor) }
    }

    /// For errors whose logarithms are `scale` times as large.
    pub(crate) fn scaled(self, scale: f64) -> Self {
        Self { low: self.low.powf(scale), high: self.high.powf(scale) }
    }

    pub(crate) fn is_valid(self) -> bool {
        (1e-3..=1.0).contains(&self.low) && (1.0..=1e3).contains(&self.high)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bands {
    pub ttft: Band,
    pub tpot: Band,
    pub throughput: Band,
}

impl Bands {
    pub fn each(self) -> [Band; 3] {
        [self.ttft, self.tpot, self.throughput]
    }

    pub fn widened(self, factor: f64) -> Self {
        let [ttft, tpot, throughput] = self.each().map(|band| band.widened(factor));
        Self { ttft, tpot, throughput }
    }
}

/// Some measured runs, and how well they are predicted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Support {
    pub rows: u32,
    /// Median absolute error on rows left out of the fit: of TPOT, or of throughput in a row without one.
    pub error_pct: Option<f64>,
}

/// What stands behind a prediction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// The runs of similar models on this accelerator, or all its runs if none is similar.
    #[serde(flatten)]
    pub support: Support,
    /// The user's own measurements of this accelerator are among them.
    pub calibrated: bool,
    pub bands: Bands,
    /// What the prediction extrapolates to, because no run covers it. Each has widened the bands.
    pub unmeasured: Vec<String>,
    /// Real steps take at most this many times their predicted time in nine runs of ten.
    pub step_factor: f64,
    /// The share of real runs that [`Evidence::slowdown`] is to cover.
    pub confidence: f64,
}

impl Evidence {
    /// Whether real runs cover the deployment, with nothing extrapolated.
    pub fn is_measured(&self) -> bool {
        self.support.rows > 0 && self.unmeasured.is_empty()
    }

    pub fn tag(&self) -> &'static str {
        if self.is_measured() { "MEASURED" } else { "prior" }
    }

    /// How much slower than predicted steps are at the slow end. The logarithm of the error is taken
    /// to be logistic, which has the heavy tails of the measured errors, and to have its median at zero.
    pub fn slowdown(&self) -> f64 {
        let log_odds = |share: f64| (share / (1.0 - share)).ln();
        self.step_factor.powf(log_odds(self.confidence) / log_odds(DEFAULT_CONFIDENCE))
    }

    /// Adds an independent error of this factor.
    pub(crate) fn widen(&mut self, factor: f64) {
        self.bands = self.bands.widened(factor);
        self.step_factor = combined(self.step_factor, factor);
    }

    /// Names something that no run covers, and adds an error of `factor` for it.
    pub fn extrapolate(&mut self, name: &str, factor: f64) {
        if !self.unmeasured.iter().any(|known| known == name) {
            self.unmeasured.push(name.to_owned());
            self.widen(factor);
        }
    }
}
