//! How far to trust a prediction.

use serde::{Deserialize, Serialize};

/// A feature without measurements is taken to add an independent error of this factor.
const UNMEASURED_FACTOR: f64 = 1.2;

/// The ratios of measured to predicted between which 80% of measurements lie.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Band {
    pub low: f64,
    pub high: f64,
}

impl Band {
    pub fn around(self, predicted: f64) -> [f64; 2] {
        [predicted * self.low, predicted * self.high]
    }

    pub fn covers(self, ratio: f64) -> bool {
        (self.low..=self.high).contains(&ratio)
    }

    /// Adds an independent error: logarithms add in quadrature.
    pub fn widened(self, factor: f64) -> Self {
        let reach = |ratio: f64| ratio.ln().hypot(factor.ln()).exp();
        Self { low: 1.0 / reach(self.low), high: reach(self.high) }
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

/// The measurements of one accelerator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Support {
    pub rows: u32,
    /// Median absolute error on rows left out of the fit: of TPOT, or of throughput in a row without one.
    pub error_pct: Option<f64>,
}

/// What stands behind a prediction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    #[serde(flatten)]
    pub support: Support,
    /// The user's own measurements of this accelerator are among them.
    pub calibrated: bool,
    pub bands: Bands,
    /// Features in use that no measurement covers; each has widened the bands.
    pub unmeasured: Vec<String>,
}

impl Evidence {
    pub fn is_measured(&self) -> bool {
        self.support.rows > 0
    }

    pub fn tag(&self) -> &'static str {
        if self.is_measured() { "MEASURED" } else { "prior" }
    }

    /// How much slower than predicted steps are at the slow end of the band.
    pub fn slowdown(&self) -> f64 {
        self.bands.tpot.high
    }

    /// Notes a feature that no measurement covers, and widens the bands for it.
    pub fn add_unmeasured(&mut self, feature: &str) {
        if !self.unmeasured.iter().any(|known| known == feature) {
            self.unmeasured.push(feature.to_owned());
            self.bands = self.bands.widened(UNMEASURED_FACTOR);
        }
    }
}
