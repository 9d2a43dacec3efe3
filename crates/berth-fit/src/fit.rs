//! A whole profile from a table of many deployments, scored on rows that the fit has not seen.

use std::collections::BTreeMap;

use berth_files::{Error, Result};
use berth_physics::{Bands, Constants, Parameter, Profile, Support};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde::Serialize;

use crate::rows::{Row, correct, predictions, replicas};
use crate::score::{Ratios, bands, rounded};
use crate::solve::{Problem, Residual};
use crate::{Case, Figures, Score, Scores, Simulator};

/// Times that the simulator corrects the closed form before the last fit.
const CORRECTIONS: usize = 2;
/// Moving a parameter over its whole range costs as much as about this many rows that are 100% off.
/// That holds a parameter that the table says nothing about at its start.
const PULL_TO_START: f64 = 0.3;
/// Rows of a group share their errors, so a row's weight falls with this power of the group's size.
const GROUP_DISCOUNT: f64 = 0.25;
/// Fewer left-out rows than this say too little about a band.
const LEAST_BAND_ROWS: usize = 20;
/// An accelerator without measurements is taken to add an independent error of this factor. Its kernels
/// are unknown, and the gap between the two measured vendors' is of this size.
const PRIOR_FACTOR: f64 = 1.3;

#[derive(Clone, Copy, Debug)]
pub struct FitOptions {
    pub folds: usize,
    /// Deals the groups into folds.
    pub seed: u64,
}

impl Default for FitOptions {
    fn default() -> Self {
        Self { folds: 5, seed: 0 }
    }
}

pub struct Fitted {
    pub profile: Profile,
    pub report: FitReport,
    /// For each case, by the fit that left out its group.
    pub left_out: Vec<Figures>,
}

#[derive(Clone, Debug, Serialize)]
pub struct FitReport {
    pub rows: usize,
    /// Accelerator × model × chips × weight type.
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
    pub measured_bands: Bands,
    pub prior_bands: Bands,
    /// For TTFT, TPOT and throughput, the share of a fold's rows within the other folds' band.
    pub coverage: [Option<f64>; 3],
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

struct Table<'a> {
    rows: Vec<Row<'a>>,
    weights: Vec<f64>,
    simulator: Option<Simulator<'a>>,
}

pub fn fit(cases: &[Case], options: &FitOptions, simulator: Option<Simulator<'_>>) -> Result<Fitted> {
    let replicas = replicas(cases, Profile::built_in())?;
    let rows = Row::all(cases, &replicas);
    let group_of = |row: &Row<'_>| {
        let settings = row.replica.settings;
        (row.case.silicon.key.clone(), row.case.model.name.clone(), settings.chips(), settings.weight_dtype)
    };
    let mut groups: Vec<Vec<usize>> = partition(&rows, group_of).into_values().collect();
    if !(2..=groups.len()).contains(&options.folds) {
        let cause = format!("{} folds cannot be made of {} deployments", options.folds, groups.len());
        return Err(
            Error::new(cause).remedy("use from 2 folds to one for each; `berth calibrate` fits a single one")
        );
    }
    let mut weights = vec![0.0; rows.len()];
    for (group, &index) in groups.iter().flat_map(|group| group.iter().map(move |index| (group, index))) {
        weights[index] = (group.len() as f64).powf(-GROUP_DISCOUNT);
    }
    groups.shuffle(&mut ChaCha8Rng::seed_from_u64(options.seed));
    let fold = |first: usize| groups.iter().skip(first).step_by(options.folds).flatten().copied().collect();
    let folds: Vec<Vec<usize>> = (0..options.folds).map(fold).collect();

    let mut table = Table { rows, weights, simulator };
    let mut profile = table.fit_without(&[]);
    for _ in 0..simulator.map_or(0, |_| CORRECTIONS) {
        correct(&mut table.rows, &profile, simulator);
        profile = table.fit_without(&[]);
    }
    let fitted = table.ratios(&predictions(&table.rows, &profile, simulator));
    let left_out = table.left_out(&folds);
    let ratios = table.ratios(&left_out);

    let by_silicon = partition(&table.rows, |row| row.case.silicon.key.clone());
    let support = |indices: &[usize]| Support {
        rows: indices.len() as u32,
        error_pct: Score::of(indices.iter().filter_map(|&i| ratios[i].of_steps()))
            .map(|s| rounded(s.median_pct)),
    };
    profile.support = by_silicon.iter().map(|(key, indices)| (key.clone(), support(indices))).collect();
    profile.measured = bands(&ratios, LEAST_BAND_ROWS, profile.measured);
    profile.prior = profile.measured.widened(PRIOR_FACTOR);

    let kind = |row: &Row<'_>| if row.case.model.experts.is_some() { "MoE" } else { "dense" }.to_owned();
    let sources = Some(partition(&table.rows, |row| row.case.source.clone())).filter(|all| all.len() > 1);
    let sources = sources.unwrap_or_default();
    let unseen = table.ratios(&table.left_out(&sources.values().cloned().collect::<Vec<_>>()));
    let report = FitReport {
        rows: cases.len(),
        groups: groups.len(),
        folds: options.folds,
        simulated: simulator.is_some(),
        parameters: free_parameters()
            .map(|(_, parameter)| FittedParameter::of(parameter, &profile))
            .collect(),
        fitted: Scores::of(&fitted),
        cross_validated: Scores::of(&ratios),
        by_kind: LeftOut::each(partition(&table.rows, kind), &ratios),
        by_silicon: LeftOut::each(by_silicon, &ratios),
        by_source: LeftOut::each(sources, &unseen),
        source_left_out: Scores::of(&unseen),
        measured_bands: profile.measured,
        prior_bands: profile.prior,
        coverage: coverage(&ratios, &folds, profile.measured),
    };
    Ok(Fitted { profile, report, left_out })
}

fn partition<K: Ord>(rows: &[Row<'_>], key: impl Fn(&Row<'_>) -> K) -> BTreeMap<K, Vec<usize>> {
    let mut parts = BTreeMap::<K, Vec<usize>>::new();
    rows.iter().enumerate().for_each(|(index, row)| parts.entry(key(row)).or_default().push(index));
    parts
}

fn free_parameters() -> impl Iterator<Item = (usize, &'static Parameter)> {
    Parameter::all().iter().enumerate().filter(|(_, parameter)| parameter.is_fitted())
}

/// Every parameter's value, from each free one's place in its range.
fn values_at(point: &[f64]) -> Vec<f64> {
    let mut values: Vec<f64> = Parameter::all().iter().map(|parameter| parameter.start).collect();
    for ((index, parameter), place) in free_parameters().zip(point) {
        values[index] = parameter.min + place * (parameter.max - parameter.min);
    }
    values
}

impl Table<'_> {
    /// Every fit begins from the starting values, so that none inherits from rows that it leaves out.
    fn fit_without(&self, left_out: &[usize]) -> Profile {
        let mut kept = vec![true; self.rows.len()];
        left_out.iter().for_each(|&index| kept[index] = false);
        // Rows of one accelerator and engine share their constants.
        let scope = |row: &Row<'_>| (row.case.silicon.key.clone(), row.case.layout.engine.to_string());
        let scopes = partition(&self.rows, scope);
        let start: Vec<f64> = free_parameters().map(|(_, p)| (p.start - p.min) / (p.max - p.min)).collect();
        let residuals = |point: &[f64]| {
            let values = values_at(point);
            let pull =
                |(x, start): (&f64, &f64)| Residual { error: x - start, weight: PULL_TO_START, knee: 0.5 };
            let mut residuals: Vec<Residual> = point.iter().zip(&start).map(pull).collect();
            for indices in scopes.values() {
                let case = self.rows[indices[0]].case;
                let constants = Constants::resolve(&case.silicon, case.layout.engine, |index| values[index]);
                let rows = indices.iter().filter(|&&index| kept[index]);
                residuals.extend(rows.flat_map(|&i| self.rows[i].residuals(&constants, self.weights[i])));
            }
            residuals
        };
        let values =
            values_at(&Problem { residuals, bounds: &vec![(0.0, 1.0); start.len()] }.minimise(&start));
        let mut profile = Profile::default();
        profile.values =
            free_parameters().map(|(i, parameter)| (parameter.key.clone(), rounded(values[i]))).collect();
        profile
    }

    /// Predicts each part's rows by a fit on all the others.
    fn left_out(&self, parts: &[Vec<usize>]) -> Vec<Figures> {
        let profiles: Vec<Profile> = parts.par_iter().map(|part| self.fit_without(part)).collect();
        let mut figures = vec![Figures::default(); self.rows.len()];
        for (part, profile) in parts.iter().zip(&profiles) {
            let rows: Vec<Row<'_>> = part.iter().map(|&index| self.rows[index].clone()).collect();
            for (&index, predicted) in part.iter().zip(predictions(&rows, profile, self.simulator)) {
                figures[index] = predicted;
            }
        }
        figures
    }

    fn ratios(&self, predicted: &[Figures]) -> Vec<Ratios> {
        self.rows
            .iter()
            .zip(predicted)
            .map(|(row, &figures)| Ratios::of(row.case.measured, figures))
            .collect()
    }
}

fn coverage(ratios: &[Ratios], folds: &[Vec<usize>], fallback: Bands) -> [Option<f64>; 3] {
    let mut counts = [(0u32, 0u32); 3];
    for (number, fold) in folds.iter().enumerate() {
        let others =
            folds.iter().enumerate().filter(|&(other, _)| other != number).flat_map(|(_, rows)| rows);
        let bands = bands(&others.map(|&index| ratios[index]).collect::<Vec<_>>(), LEAST_BAND_ROWS, fallback);
        for (figure, (band, (inside, all))) in bands.each().into_iter().zip(&mut counts).enumerate() {
            for ratio in fold.iter().filter_map(|&index| ratios[index].0[figure]) {
                *inside += u32::from(band.covers(ratio));
                *all += 1;
            }
        }
    }
    counts.map(|(inside, all)| (all > 0).then(|| f64::from(inside) / f64::from(all)))
}

impl FittedParameter {
    fn of(parameter: &Parameter, profile: &Profile) -> Self {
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

impl LeftOut {
    fn each(parts: BTreeMap<String, Vec<usize>>, ratios: &[Ratios]) -> Vec<Self> {
        let score = |(name, indices): (String, Vec<usize>)| {
            let ratios: Vec<Ratios> = indices.iter().map(|&index| ratios[index]).collect();
            Self { name, rows: ratios.len(), scores: Scores::of(&ratios) }
        };
        parts.into_iter().map(score).collect()
    }
}
