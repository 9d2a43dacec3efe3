//! What a whole fit reports: its constants, and its errors on rows that it has not seen.

use std::collections::BTreeMap;

use berth_physics::{Bands, Parameter, Profile};
use serde::Serialize;

use crate::Scores;
use crate::score::Ratios;

#[derive(Clone, Debug, Serialize)]
pub struct FitReport {
    pub rows: usize,
    /// Deployments: accelerator × model × chips × weight type × mechanisms in use.
    pub groups: usize,
    pub folds: usize,
    /// Whether the errors are the simulator's or the closed form's.
    pub simulated: bool,
    pub parameters: Vec<FittedParameter>,
    /// On the rows that were fitted.
    pub fitted: Scores,
    /// With whole groups left out: all rows, then dense models, expert models and each accelerator.
    pub cross_validated: Scores,
    pub by_kind: Vec<LeftOut>,
    pub by_silicon: Vec<LeftOut>,
    /// Each source by a fit on the others, and those errors together. Empty with one source.
    pub by_source: Vec<LeftOut>,
    pub source_left_out: Scores,
    /// Those errors for the rows of one replica, without a draft or data-parallel attention.
    pub single_replica: LeftOut,
    /// Empty with one table.
    pub by_table: Vec<TableErrors>,
    pub measured_bands: Bands,
    pub prior_bands: Bands,
    /// For TTFT, TPOT and throughput, the share of left-out rows within the band that they would get.
    pub coverage: [Option<f64>; 3],
    /// As in [`berth_physics::Experience`].
    pub step_factor: f64,
    pub new_silicon_factor: f64,
    pub extrapolation_factor: f64,
    /// Of the real p99s, on left-out rows; none without a simulator or without p99s.
    pub slow_end_ttft: Option<Coverage>,
    pub slow_end_tpot: Option<Coverage>,
}

/// How real p99s compare with those simulated at the slow end.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Coverage {
    pub rows: usize,
    /// The share that are no longer than the slow end's.
    pub share: f64,
    /// The median of the slow end's p99 over the real one.
    pub margin: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct TableErrors {
    pub name: String,
    pub rows: usize,
    pub fitted: Scores,
    pub cross_validated: Scores,
    pub source_left_out: Scores,
    pub slow_end_ttft: Option<Coverage>,
    pub slow_end_tpot: Option<Coverage>,
}

#[derive(Clone, Debug, Serialize)]
pub struct FittedParameter {
    pub name: String,
    pub value: f64,
    pub min: f64,
    pub max: f64,
    pub meaning: &'static str,
}

#[derive(Clone, Debug, Serialize)]
pub struct LeftOut {
    pub name: String,
    pub rows: usize,
    #[serde(flatten)]
    pub scores: Scores,
}

impl FittedParameter {
    pub(crate) fn of(parameter: &Parameter, profile: &Profile) -> Self {
        let Parameter { min, max, constant, .. } = *parameter;
        Self {
            name: parameter.key.clone(),
            value: profile.value(parameter),
            min,
            max,
            meaning: constant.meaning(),
        }
    }
}

/// The ratios of the rows at `indices`.
pub(crate) fn chosen(ratios: &[Ratios], indices: &[usize]) -> Vec<Ratios> {
    indices.iter().map(|&index| ratios[index]).collect()
}

impl LeftOut {
    pub(crate) fn each(parts: BTreeMap<String, Vec<usize>>, ratios: &[Ratios]) -> Vec<Self> {
        let score = |(name, indices): (String, Vec<usize>)| Self {
            name,
            rows: indices.len(),
            scores: Scores::of(&chosen(ratios, &indices)),
        };
        parts.into_iter().map(score).collect()
    }
}

impl Coverage {
    /// Whether the share falls short of `wanted` by more than chance explains, at a confidence of 95%.
    pub(crate) fn is_clearly_below(&self, wanted: f64) -> bool {
        const STANDARD_ERRORS: f64 = 1.645;
        self.share < wanted - STANDARD_ERRORS * (wanted * (1.0 - wanted) / self.rows as f64).sqrt()
    }

    /// For p99 TTFT and p99 TPOT, from the ratios of measured to the slow end.
    pub(crate) fn of(ratios: &[Ratios]) -> [Option<Self>; 2] {
        [3, 4].map(|figure| {
            let margins: Vec<f64> = ratios.iter().filter_map(|row| Some(1.0 / row.0[figure]?)).collect();
            Some(Self {
                rows: margins.len(),
                share: margins.iter().filter(|&&margin| margin >= 1.0).count() as f64 / margins.len() as f64,
                margin: crate::score::quantile(margins, 0.5)?,
            })
        })
    }
}
