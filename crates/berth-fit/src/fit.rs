//! A whole profile from a table of many deployments, scored on rows that the fit has not seen.

use std::cell::RefCell;
use std::collections::BTreeMap;

use berth_files::{Error, Result};
use berth_physics::{Constants, DEFAULT_CONFIDENCE, Parameter, Profile};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use crate::experience::{Outcome, Outcomes};
use crate::report::chosen;
use crate::rows::{Row, correct, launch_all, predictions};
use crate::score::{Ratios, rounded};
use crate::solve::{Problem, Residual};
use crate::{Case, Coverage, Figures, FitReport, FittedParameter, LeftOut, Scores, Simulator, TableErrors};

/// Times that the simulator corrects the closed form before the last fit.
const CORRECTIONS: usize = 2;
/// The powers to which the slow end's factor may be raised.
const SLOW_END_STRETCHES: [f64; 9] = [1.0, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6, 1.8, 2.0];
/// Moving a parameter over its whole range costs as much as about this many rows that are 100% off.
/// That holds a parameter that the table says nothing about at its start.
const PULL_TO_START: f64 = 1.5;
/// The rows of a deployment share their errors, and so do those of a source, so a row's weight falls
/// with these powers of their numbers.
const DEPLOYMENT_DISCOUNT: f64 = 0.25;
const SOURCE_DISCOUNT: f64 = 0.25;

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

/// This crate may not depend on the one that simulates deployments, so its caller passes these in.
#[derive(Clone, Copy)]
pub struct Simulators<'a> {
    pub predicted: Simulator<'a>,
    pub slow_end: Simulator<'a>,
}

pub struct Fitted {
    pub profile: Profile,
    pub report: FitReport,
    /// For each case, by the fit that left out its group.
    pub left_out: Vec<Figures>,
}

struct Table<'a> {
    rows: Vec<Row<'a>>,
    weights: Vec<f64>,
    simulator: Option<Simulator<'a>>,
}

/// Parts of a table, each with the profile that was fitted without it and what that predicts for its rows.
#[derive(Clone)]
struct Unseen {
    parts: Vec<Vec<usize>>,
    profiles: Vec<Profile>,
    figures: Vec<Figures>,
}

pub fn fit(cases: &[Case], options: &FitOptions, simulators: Option<Simulators<'_>>) -> Result<Fitted> {
    let launched = launch_all(cases, Profile::built_in())?;
    let rows = Row::all(cases, &launched);
    let groups: Vec<Vec<usize>> = partition(&rows, deployment_of).into_values().collect();
    let sources = partition(&rows, |row| row.case.source.clone());
    let folds = deal(&groups, options)?;
    let weights = weights(rows.len(), &groups, &sources);
    let mut table = Table { rows, weights, simulator: simulators.map(|simulators| simulators.predicted) };

    let mut profile = table.fit_without(&[]);
    for _ in 0..simulators.map_or(0, |_| CORRECTIONS) {
        correct(&mut table.rows, &profile, table.simulator);
        profile = table.fit_without(&[]);
    }
    let fitted = table.ratios(&predictions(&table.rows, &profile, table.simulator));
    let by_fold = table.left_out(folds);
    let by_source = (sources.len() > 1).then(|| table.left_out(sources.values().cloned().collect()));
    let cross_validated = table.ratios(&by_fold.figures);
    let source_left_out = table.ratios(by_source.as_ref().map_or(&[], |unseen| &unseen.figures));

    // A new user is a new source, so sources decide the bands where there are several.
    let mut hardest = by_source.unwrap_or_else(|| by_fold.clone());
    let outcomes = table.outcomes(&cross_validated, &hardest);
    let attested = |(part, profile)| outcomes.attest(profile, Some(part));
    hardest.profiles = hardest.profiles.into_iter().enumerate().map(attested).collect();
    let (stretch, slow_ends) =
        table.stretch_for_tails(&hardest, simulators.map(|simulators| simulators.slow_end));
    let profile = with_slow_end_stretched(outcomes.attest(profile, None), stretch);

    let unseen_scores = |indices: &[usize]| match source_left_out.is_empty() {
        true => Scores::default(),
        false => Scores::of(&chosen(&source_left_out, indices)),
    };
    let table_errors = |(name, indices): (String, Vec<usize>)| {
        let [slow_end_ttft, slow_end_tpot] = Coverage::of(&chosen(&slow_ends, &indices));
        TableErrors {
            name,
            rows: indices.len(),
            fitted: Scores::of(&chosen(&fitted, &indices)),
            cross_validated: Scores::of(&chosen(&cross_validated, &indices)),
            source_left_out: unseen_scores(&indices),
            slow_end_ttft,
            slow_end_tpot,
        }
    };
    let several = |parts: BTreeMap<String, Vec<usize>>| if parts.len() > 1 { parts } else { BTreeMap::new() };
    let tables = several(partition(&table.rows, |row| row.case.table.clone()));
    let kind = |row: &Row<'_>| if row.case.model.experts.is_some() { "MoE" } else { "dense" }.to_owned();
    let single: Vec<usize> = (0..cases.len()).filter(|&index| is_single_replica(&cases[index])).collect();
    let experience = profile.experience.as_ref().expect("the profile was attested");
    let [slow_end_ttft, slow_end_tpot] = Coverage::of(&slow_ends);
    let report = FitReport {
        rows: cases.len(),
        groups: groups.len(),
        folds: options.folds,
        simulated: simulators.is_some(),
        parameters: free_parameters(cases.iter())
            .into_iter()
            .map(|(_, parameter)| FittedParameter::of(parameter, &profile))
            .collect(),
        fitted: Scores::of(&fitted),
        cross_validated: Scores::of(&cross_validated),
        by_kind: LeftOut::each(partition(&table.rows, kind), &cross_validated),
        by_silicon: LeftOut::each(
            partition(&table.rows, |row| row.case.silicon.key.clone()),
            &cross_validated,
        ),
        by_source: LeftOut::each(several(sources), &source_left_out),
        source_left_out: Scores::of(&source_left_out),
        single_replica: LeftOut {
            name: "single replicas".into(),
            rows: single.len(),
            scores: unseen_scores(&single),
        },
        by_table: tables.into_iter().map(table_errors).collect(),
        measured_bands: profile.measured,
        prior_bands: profile.prior,
        coverage: outcomes.coverage(&hardest.profiles),
        step_factor: experience.step_factor,
        new_silicon_factor: experience.new_silicon_factor,
        extrapolation_factor: experience.extrapolation_factor,
        slow_end_ttft,
        slow_end_tpot,
    };
    Ok(Fitted { profile, report, left_out: by_fold.figures })
}

fn with_slow_end_stretched(mut profile: Profile, stretch: f64) -> Profile {
    if let Some(experience) = &mut profile.experience {
        experience.step_factor = rounded(experience.step_factor.powf(stretch));
    }
    profile
}

fn is_single_replica(case: &Case) -> bool {
    case.replicas == 1 && case.prefill.is_none() && case.draft.is_none() && !case.layout.dp_attention
}

fn deployment_of(row: &Row<'_>) -> impl Ord + use<> {
    let (case, settings) = (row.case, row.launched.serving.settings);
    let mechanisms = row.launched.regime().mechanisms;
    (case.silicon.key.clone(), case.model.name.clone(), settings.chips(), settings.weight_dtype, mechanisms)
}

fn partition<K: Ord>(rows: &[Row<'_>], key: impl Fn(&Row<'_>) -> K) -> BTreeMap<K, Vec<usize>> {
    let mut parts = BTreeMap::<K, Vec<usize>>::new();
    rows.iter().enumerate().for_each(|(index, row)| parts.entry(key(row)).or_default().push(index));
    parts
}

/// The rows of each fold, with whole groups dealt at random.
fn deal(groups: &[Vec<usize>], options: &FitOptions) -> Result<Vec<Vec<usize>>> {
    if !(2..=groups.len()).contains(&options.folds) {
        let cause = format!("{} folds cannot be made of {} deployments", options.folds, groups.len());
        return Err(
            Error::new(cause).remedy("use from 2 folds to one for each; `berth calibrate` fits a single one")
        );
    }
    let mut groups = groups.to_vec();
    groups.shuffle(&mut ChaCha8Rng::seed_from_u64(options.seed));
    let fold = |first: usize| groups.iter().skip(first).step_by(options.folds).flatten().copied().collect();
    Ok((0..options.folds).map(fold).collect())
}

/// Each row's weight. The sources' discounts average 1, so they only move weight between sources.
fn weights(rows: usize, groups: &[Vec<usize>], sources: &BTreeMap<String, Vec<usize>>) -> Vec<f64> {
    let discount = |part: &Vec<usize>, power: f64| (part.len() as f64).powf(-power);
    let total: f64 = sources.values().map(|part| part.len() as f64 * discount(part, SOURCE_DISCOUNT)).sum();
    let mut weights = vec![rows as f64 / total; rows];
    let groups = groups.iter().map(|group| (group, DEPLOYMENT_DISCOUNT));
    for (part, power) in groups.chain(sources.values().map(|source| (source, SOURCE_DISCOUNT))) {
        part.iter().for_each(|&index| weights[index] *= discount(part, power));
    }
    weights
}

/// The parameters that a fit may move and that apply to some row, by their place in [`Parameter::all`].
fn free_parameters<'a>(rows: impl Iterator<Item = &'a Case> + Clone) -> Vec<(usize, &'static Parameter)> {
    let applies = |parameter: &Parameter| {
        rows.clone().any(|case| parameter.applies_to(&case.silicon, case.layout.engine))
    };
    Parameter::all()
        .iter()
        .enumerate()
        .filter(|(_, parameter)| parameter.is_fitted() && applies(parameter))
        .collect()
}

/// Every parameter's value, from each free one's place in its range.
fn values_at(free: &[(usize, &Parameter)], point: &[f64]) -> Vec<f64> {
    let mut values: Vec<f64> = Parameter::all().iter().map(|parameter| parameter.start).collect();
    for (&(index, parameter), place) in free.iter().zip(point) {
        values[index] = parameter.min + place * (parameter.max - parameter.min);
    }
    values
}

/// Rows of one accelerator and engine, which share their constants. Most parameters do not apply to
/// most of these, so the residuals under the last two sets of constants are kept.
struct Scope {
    rows: Vec<usize>,
    recent: RefCell<Vec<(Constants, Vec<Residual>)>>,
}

impl<'a> Table<'a> {
    /// Every fit begins from the starting values, so that none inherits from rows that it leaves out.
    fn fit_without(&self, left_out: &[usize]) -> Profile {
        let mut kept = vec![true; self.rows.len()];
        left_out.iter().for_each(|&index| kept[index] = false);
        let scope = |row: &Row<'_>| (row.case.silicon.key.clone(), row.case.layout.engine.to_string());
        let scopes: Vec<Scope> = (partition(&self.rows, scope).into_values())
            .map(|rows| rows.into_iter().filter(|&index| kept[index]).collect())
            .map(|rows| Scope { rows, recent: RefCell::default() })
            .filter(|scope| !scope.rows.is_empty())
            .collect();
        let free = free_parameters(scopes.iter().map(|scope| self.rows[scope.rows[0]].case));
        let start: Vec<f64> = free.iter().map(|(_, p)| (p.start - p.min) / (p.max - p.min)).collect();
        let residuals = |point: &[f64]| {
            let values = values_at(&free, point);
            let pull = |(place, (_, parameter)): (usize, &(usize, &Parameter))| Residual {
                error: point[place] - start[place],
                weight: PULL_TO_START * parameter.stiffness,
                knee: 0.5,
            };
            let mut residuals: Vec<Residual> = free.iter().enumerate().map(pull).collect();
            scopes.iter().for_each(|scope| self.add_residuals(scope, &values, &mut residuals));
            residuals
        };
        let values =
            values_at(&free, &Problem { residuals, bounds: &vec![(0.0, 1.0); start.len()] }.minimise(&start));
        let mut profile = Profile::default();
        profile.values =
            free.iter().map(|&(i, parameter)| (parameter.key.clone(), rounded(values[i]))).collect();
        profile
    }

    fn add_residuals(&self, scope: &Scope, values: &[f64], residuals: &mut Vec<Residual>) {
        let case = self.rows[scope.rows[0]].case;
        let constants = Constants::resolve(&case.silicon, case.layout.engine, |index| Some(values[index]));
        let mut recent = scope.recent.borrow_mut();
        let entry = match recent.iter().position(|(known, _)| *known == constants) {
            Some(place) => recent.remove(place),
            None => {
                let of_row = |&index: &usize| self.rows[index].residuals(&constants, self.weights[index]);
                (
                    constants,
                    scope.rows.iter().flat_map(of_row).filter(|residual| residual.weight > 0.0).collect(),
                )
            }
        };
        residuals.extend(&entry.1);
        recent.insert(0, entry);
        recent.truncate(2);
    }

    fn rows_at(&self, indices: &[usize]) -> Vec<Row<'a>> {
        indices.iter().map(|&index| self.rows[index].clone()).collect()
    }

    /// Predicts each part's rows by a fit on all the others.
    fn left_out(&self, parts: Vec<Vec<usize>>) -> Unseen {
        let profiles: Vec<Profile> = parts.par_iter().map(|part| self.fit_without(part)).collect();
        let mut figures = vec![Figures::default(); self.rows.len()];
        for (part, profile) in parts.iter().zip(&profiles) {
            for (&index, predicted) in
                part.iter().zip(predictions(&self.rows_at(part), profile, self.simulator))
            {
                figures[index] = predicted;
            }
        }
        Unseen { parts, profiles, figures }
    }

    fn outcomes(&self, without_deployment: &[Ratios], unseen: &Unseen) -> Outcomes {
        let without_part = self.ratios(&unseen.figures);
        let parts = unseen.parts.iter().enumerate();
        let outcome = |(part, index): (usize, usize)| {
            let row = &self.rows[index];
            Outcome {
                regime: row.launched.regime(),
                setup: row.launched.serving.setup(),
                part,
                without_deployment: without_deployment[index],
                without_part: without_part[index],
                sensitivity: row.sensitivity(&row.constants(&unseen.profiles[part])),
            }
        };
        Outcomes::new(
            parts
                .flat_map(|(part, rows)| rows.iter().map(move |&index| (part, index)))
                .map(outcome)
                .collect(),
        )
    }

    /// The slow end is found from mean latencies, but verdicts are about tails, which err more. Gives the least
    /// stretch at which it covers about its share of the left-out p99 TPOTs, and [`Self::slow_ends`] at that stretch.
    fn stretch_for_tails(&self, unseen: &Unseen, simulator: Option<Simulator<'_>>) -> (f64, Vec<Ratios>) {
        let mut found = Default::default();
        for stretch in SLOW_END_STRETCHES {
            let stretched =
                unseen.profiles.iter().map(|profile| with_slow_end_stretched(profile.clone(), stretch));
            let slow_ends =
                self.slow_ends(&Unseen { profiles: stretched.collect(), ..unseen.clone() }, simulator);
            let [_, tpot] = Coverage::of(&slow_ends);
            found = (stretch, slow_ends);
            if tpot.is_none_or(|tpot| !tpot.is_clearly_below(DEFAULT_CONFIDENCE)) {
                break;
            }
        }
        found
    }

    /// Measured over the slow end, for the rows that have a p99, each under the profile without its part.
    fn slow_ends(&self, unseen: &Unseen, simulator: Option<Simulator<'_>>) -> Vec<Ratios> {
        let mut figures = vec![Figures::default(); self.rows.len()];
        let has_p99 = |&index: &usize| {
            let measured = self.rows[index].case.measured;
            measured.ttft_p99_ms.or(measured.tpot_p99_ms).is_some()
        };
        let Some(simulate) = simulator else { return self.ratios(&figures) };
        for (part, profile) in unseen.parts.iter().zip(&unseen.profiles) {
            let indices: Vec<usize> = part.iter().copied().filter(has_p99).collect();
            let cases: Vec<Case> = indices.iter().map(|&index| self.rows[index].case.clone()).collect();
            for (index, simulated) in indices.into_iter().zip(simulate(&cases, profile)) {
                figures[index] = simulated.unwrap_or_default();
            }
        }
        self.ratios(&figures)
    }

    fn ratios(&self, predicted: &[Figures]) -> Vec<Ratios> {
        let ratio = |(row, &figures): (&Row<'_>, &Figures)| Ratios::of(row.case.measured, figures);
        self.rows.iter().zip(predicted).map(ratio).collect()
    }
}
