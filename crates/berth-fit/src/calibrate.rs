//! A few constants of one accelerator from a handful of cases, held towards the prior.
//!
//! Each unknown is the logarithm of a factor on the prior's value. Its pull to zero is a square near
//! zero and a line beyond, so that clear evidence moves a constant by orders of magnitude, as a CPU
//! needs, while a constant that the cases do not touch stays where it was.

use std::collections::BTreeMap;

use berth_files::{Error, Result};
use berth_physics::Constant::*;
use berth_physics::{Constant, Constants, Profile, Setup, Support};
use rand::SeedableRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use crate::rows::{Row, correct, launch_all, predictions};
use crate::score::{Ratios, bands, quantile, rounded};
use crate::solve::{Problem, Residual};
use crate::{Case, Figures, Load, Score, Scores, Simulator};

/// A constant, how far its logarithm usually is from the prior's, and whether lone prompts decide it.
const UNKNOWNS: [(Constant, f64, bool); 12] = [
    (BandwidthEfficiency, 0.4, false),
    (ComputeEfficiency, 0.4, true),
    (FrontEndMs, 1.0, true),
    (KvReadSpeed, 0.3, false),
    (AttentionSpeed, 0.25, true),
    (LayerUs, 0.3, false),
    (SequenceUs, 0.6, false),
    (HostFloorUs, 0.6, false),
    (ActivationPasses, 0.3, true),
    (LaunchUs, 0.4, true),
    (ExpertSpeed, 0.3, true),
    (RoutingSpread, 0.25, false),
];
/// A row's weight against the prior: a repeated measurement is good to a few percent.
const ROW_WEIGHT: f64 = 40.0;
/// A closed loop's TTFT says more about warm-up and how its clients bunch than about the steps.
const CLOSED_LOOP_TTFT_SHARE: f64 = 0.2;
/// A constant is identifiable if the cases leave less than this share of the prior's spread.
const IDENTIFIED_SPREAD: f64 = 0.6;
const RESAMPLES: usize = 60;
/// The most rows in a resample or left out one at a time; more only cost time.
const MOST_RESAMPLED_ROWS: usize = 200;
const BAND_FOLDS: usize = 10;
/// With fewer cells than this, the prior's bands stay.
const LEAST_BAND_CELLS: usize = 6;
/// Resampling fewer cells than this says nothing about how a constant varies.
const LEAST_RESAMPLED_CELLS: usize = 3;
/// Runs of one server differ by about this factor, however well a few of them are fitted.
const REPEAT_FACTOR: f64 = 1.03;

#[derive(Clone, Copy, Debug)]
pub struct CalibrateOptions {
    /// The share of each accelerator's cells that is left out to score the fit.
    pub holdout_frac: f64,
    pub seed: u64,
}

impl Default for CalibrateOptions {
    fn default() -> Self {
        Self { holdout_frac: 0.25, seed: 0 }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Calibrated {
    /// The prior with a calibration for each accelerator, fitted on all its cases.
    #[serde(skip)]
    pub profile: Profile,
    pub silicon: Vec<SiliconFit>,
    /// Over every accelerator's held-out cases.
    pub before: Scores,
    pub after: Scores,
}

#[derive(Clone, Debug, Serialize)]
pub struct SiliconFit {
    pub silicon: String,
    pub rows: usize,
    pub held_out_rows: usize,
    /// Whether there were cases of one request at a time, which alone then decide prefill's constants.
    pub prefill_from_lone_requests: bool,
    pub constants: Vec<FittedConstant>,
    /// On the held-out cases: the prior, and a fit that did not see them. Empty if none was held out.
    pub before: Scores,
    pub after: Scores,
    /// Of the final profile on all the cases.
    pub fitted: Scores,
}

#[derive(Clone, Debug, Serialize)]
pub struct FittedConstant {
    pub constant: Constant,
    pub prior: f64,
    pub value: f64,
    /// The central 95% of fits on resampled cells, and at least the spread of repeated runs; `None`
    /// where the constant is not identifiable, or the cells are too few to tell.
    pub interval: Option<[f64; 2]>,
    /// False where the cases cannot tell it from the others: its value then rests on the prior.
    pub identifiable: bool,
}

pub fn calibrate(
    cases: &[Case],
    prior: &Profile,
    options: &CalibrateOptions,
    simulator: Option<Simulator<'_>>,
) -> Result<Calibrated> {
    if !(0.0..1.0).contains(&options.holdout_frac) {
        let cause = format!(
            "the held-out share is {}, but must be at least 0 and below 1",
            berth_files::compact(options.holdout_frac)
        );
        return Err(Error::new(cause));
    }
    let launched = launch_all(cases, prior)?;
    let mut by_silicon = BTreeMap::<&str, Vec<Row<'_>>>::new();
    for row in Row::all(cases, &launched) {
        by_silicon.entry(&row.case.silicon.key).or_default().push(row);
    }
    let (mut profile, mut fits) = (prior.clone(), Vec::new());
    let (mut all_before, mut all_after) = (Vec::new(), Vec::new());
    for (key, mut rows) in by_silicon {
        let mut random = ChaCha8Rng::seed_from_u64(options.seed);
        let machine = Machine { key, prior, start: rows[0].constants(prior), simulator };
        // Lone requests are few and decide prefill, so they are the last to be held out.
        let mut shuffled = cells(&rows);
        shuffled.shuffle(&mut random);
        shuffled.sort_by_key(|cell| cell[0].case.is_lone());
        let held_out_cells = (shuffled.len() as f64 * options.holdout_frac).round() as usize;
        let held_out_rows = shuffled[..held_out_cells.min(shuffled.len() - 1)].iter().map(Vec::len).sum();
        rows = shuffled.concat();
        let (held_out, kept) = rows.split_at(held_out_rows);
        let before = machine.ratios(held_out, prior);
        let after = match held_out {
            [] => Vec::new(),
            _ => machine.ratios(held_out, &machine.profile_at(&machine.fit_simulated(&mut kept.to_vec()))),
        };
        let point = machine.fit_simulated(&mut rows);
        let fitted = machine.profile_at(&point);
        let mut calibration = fitted.calibration(key).cloned().unwrap_or_default();
        machine.add_evidence(&mut calibration, &rows, &point);
        *profile.calibration_mut(key) = calibration;
        fits.push(SiliconFit {
            silicon: key.to_owned(),
            rows: rows.len(),
            held_out_rows,
            prefill_from_lone_requests: rows.iter().any(has_lone_ttft),
            constants: machine.constants(&rows, &point, &mut random),
            before: Scores::of(&before),
            after: Scores::of(&after),
            fitted: Scores::of(&machine.ratios(&rows, &fitted)),
        });
        all_before.extend(before);
        all_after.extend(after);
    }
    Ok(Calibrated { profile, silicon: fits, before: Scores::of(&all_before), after: Scores::of(&all_after) })
}

/// The rows in groups that repeat one measurement: the same deployment under the same load, with
/// lengths that differ by no more than a tokenizer makes them. Repeats agree with each other far
/// better than with any model, so they are left out and resampled together.
fn cells<'a>(rows: &[Row<'a>]) -> Vec<Vec<Row<'a>>> {
    const SAME_LENGTH: f64 = 1.05;
    let mut by_load = BTreeMap::<String, Vec<Vec<Row<'a>>>>::new();
    for row in rows {
        let Case { model, layout, replicas, prefill, draft, load, .. } = row.case;
        let key = format!("{:?}", (&model.name, layout, replicas, prefill, draft, load));
        let near = |a: f64, b: f64| a.max(b) <= SAME_LENGTH * a.min(b);
        let repeats = |cell: &&mut Vec<Row<'a>>| {
            near(cell[0].case.prompt_tokens, row.case.prompt_tokens)
                && near(cell[0].case.output_tokens, row.case.output_tokens)
        };
        let cells = by_load.entry(key).or_default();
        match cells.iter_mut().find(repeats) {
            Some(cell) => cell.push(row.clone()),
            None => cells.push(vec![row.clone()]),
        }
    }
    by_load.into_values().flatten().collect()
}

fn has_lone_ttft(row: &Row<'_>) -> bool {
    row.case.is_lone() && row.case.measured.ttft_ms.is_some()
}

/// One accelerator under calibration.
struct Machine<'a> {
    key: &'a str,
    prior: &'a Profile,
    start: Constants,
    simulator: Option<Simulator<'a>>,
}

impl Machine<'_> {
    fn value(&self, unknown: usize, log_factor: f64) -> f64 {
        let constant = UNKNOWNS[unknown].0;
        let (min, max) = constant.limits();
        (self.start[constant] * log_factor.exp()).clamp(min, max)
    }

    fn constants_at(&self, mut constants: Constants, point: &[f64]) -> Constants {
        for (unknown, &log_factor) in point.iter().enumerate() {
            constants[UNKNOWNS[unknown].0] = self.value(unknown, log_factor);
        }
        constants
    }

    fn profile_at(&self, point: &[f64]) -> Profile {
        let (mut profile, constants) = (self.prior.clone(), self.constants_at(self.start, point));
        let changed = UNKNOWNS.iter().map(|&(constant, ..)| constant);
        let values = changed.map(|constant| (constant, rounded(constants[constant])));
        profile.calibration_mut(self.key).constants.extend(values);
        profile
    }

    fn bounds(&self) -> Vec<(f64, f64)> {
        /// No constant moves by more than e¹² either way.
        const REACH: f64 = 12.0;
        let reach = |&(constant, ..): &(Constant, f64, bool)| {
            let ((min, max), start) = (constant.limits(), self.start[constant].max(1e-9));
            ((min / start).ln().clamp(-REACH, 0.0), (max / start).ln().clamp(0.0, REACH))
        };
        UNKNOWNS.iter().map(reach).collect()
    }

    /// With `lone_only`, of lone requests' TTFT alone.
    fn residuals(&self, rows: &[Row<'_>], point: &[f64], lone_only: bool) -> Vec<Residual> {
        let pull = |(&error, &(_, spread, _)): (&f64, &(Constant, f64, bool))| Residual {
            error,
            weight: 1.0 / spread,
            knee: spread,
        };
        let mut residuals: Vec<Residual> = point.iter().zip(&UNKNOWNS).map(pull).collect();
        for row in rows.iter().filter(|row| !lone_only || has_lone_ttft(row)) {
            let mut both =
                row.residuals(&self.constants_at(row.launched.serving.constants, point), ROW_WEIGHT);
            if !row.case.is_lone() && matches!(row.case.load, Load::Closed { .. }) {
                both[0].weight *= CLOSED_LOOP_TTFT_SHARE;
            }
            residuals.extend(&both[..if lone_only { 1 } else { 2 }]);
        }
        residuals
    }

    /// A batched TTFT mixes prefill with queueing, so where there are lone requests, a joint fit is
    /// followed by one of prefill's constants on those, and one of the rest on everything.
    fn fit(&self, rows: &[Row<'_>], start: &[f64]) -> Vec<f64> {
        let stage = |point: Vec<f64>, prefill: Option<bool>| {
            let mut bounds = self.bounds();
            for (unknown, bound) in bounds.iter_mut().enumerate() {
                if prefill.is_some_and(|prefill| prefill != UNKNOWNS[unknown].2) {
                    *bound = (point[unknown], point[unknown]);
                }
            }
            let residuals = |point: &[f64]| self.residuals(rows, point, prefill == Some(true));
            Problem { residuals, bounds: &bounds }.minimise(&point)
        };
        let joint = stage(start.to_vec(), None);
        if rows.iter().any(has_lone_ttft) { stage(stage(joint, Some(true)), Some(false)) } else { joint }
    }

    /// A cost that is far too small has no slope to follow, so the search also starts from where the
    /// time for each sequence, or the front end, explains half of what was measured.
    fn best_start(&self, rows: &[Row<'_>]) -> Vec<f64> {
        let per_sequence_us = rows.iter().filter_map(|row| {
            Some(row.case.measured.tpot_ms? * 1e3 / f64::from(row.case.load.concurrency()?))
        });
        let ttft_ms = rows.iter().filter_map(|row| row.case.measured.ttft_ms);
        let least = [(SequenceUs, quantile(per_sequence_us, 0.0)), (FrontEndMs, quantile(ttft_ms, 0.0))];
        let start_with = |(moved, least): (Constant, Option<f64>)| {
            let log_factor = (least? / 2.0 / self.start[moved]).ln();
            Some(UNKNOWNS.map(|(constant, ..)| if constant == moved { log_factor } else { 0.0 }))
        };
        let starts = least.into_iter().filter_map(start_with).chain([[0.0; UNKNOWNS.len()]]);
        let residuals = |point: &[f64]| self.residuals(rows, point, false);
        let problem = Problem { residuals, bounds: &self.bounds() };
        let minima = starts.map(|start| problem.minimise(&start));
        minima.min_by(|a, b| problem.cost(a).total_cmp(&problem.cost(b))).expect("the prior is a start")
    }

    fn fit_simulated(&self, rows: &mut [Row<'_>]) -> Vec<f64> {
        let mut point = self.fit(rows, &self.best_start(rows));
        for _ in 0..self.simulator.map_or(0, |_| 2) {
            correct(rows, &self.profile_at(&point), self.simulator);
            point = self.fit(rows, &point);
        }
        point
    }

    fn ratios(&self, rows: &[Row<'_>], profile: &Profile) -> Vec<Ratios> {
        let ratio = |(row, predicted): (&Row<'_>, Figures)| Ratios::of(row.case.measured, predicted);
        rows.iter().zip(predictions(rows, profile, self.simulator)).map(ratio).collect()
    }

    /// Rows, error and bands, from each row's prediction by a fit that left its cell out.
    fn add_evidence(&self, calibration: &mut berth_physics::Calibration, rows: &[Row<'_>], point: &[f64]) {
        let cells = cells(rows);
        let step = rows.len().div_ceil(MOST_RESAMPLED_ROWS);
        let sample: Vec<(usize, &Row<'_>)> = (cells.iter().enumerate())
            .flat_map(|(number, cell)| cell.iter().map(move |row| (number % BAND_FOLDS, row)))
            .step_by(step)
            .collect();
        let mut ratios = Vec::new();
        for fold in 0..BAND_FOLDS {
            let (own, others): (Vec<_>, Vec<_>) = sample.iter().partition(|(of_row, _)| *of_row == fold);
            if own.is_empty() || others.is_empty() {
                continue;
            }
            let point = self.fit(&others.into_iter().map(|&(_, row)| row.clone()).collect::<Vec<_>>(), point);
            let left_out = |&(_, row): &(usize, &Row<'_>)| {
                row.ratios(&self.constants_at(row.launched.serving.constants, &point))
            };
            ratios.extend(own.into_iter().map(left_out));
        }
        let error = Score::of(ratios.iter().filter_map(|ratios| ratios.of_steps()));
        let general = self.prior.evidence(&rows[0].case.silicon).bands;
        let mut setups: Vec<Setup> = Vec::new();
        for setup in rows.iter().map(|row| row.launched.serving.setup()) {
            if !setups.contains(&setup) {
                setups.push(setup);
            }
        }
        calibration.support =
            Support { rows: rows.len() as u32, error_pct: error.map(|e| rounded(e.median_pct)) };
        calibration.setups = setups;
        calibration.bands = (cells.len() >= LEAST_BAND_CELLS)
            .then(|| bands(&ratios, LEAST_BAND_CELLS, general).widened(REPEAT_FACTOR));
    }

    fn constants(&self, rows: &[Row<'_>], point: &[f64], random: &mut ChaCha8Rng) -> Vec<FittedConstant> {
        let cells = cells(rows);
        let mut resample = |_| {
            let drawn = (0..cells.len()).filter_map(|_| cells.choose(random)).flatten().cloned();
            self.fit(&drawn.take(MOST_RESAMPLED_ROWS).collect::<Vec<_>>(), point)
        };
        let resampled: Vec<Vec<f64>> = (0..RESAMPLES).map(&mut resample).collect();
        // The prior counts at its full stiffness, wherever the fit has gone.
        let residuals = |moved: &[f64]| {
            let mut residuals = self.residuals(rows, moved, false);
            residuals.iter_mut().zip(point).for_each(|(pull, fitted)| pull.error -= fitted);
            residuals
        };
        let variances = Problem { residuals, bounds: &self.bounds() }.variances(point);
        let has_experts = rows.iter().any(|row| row.case.model.experts.is_some());
        let fitted = |(unknown, &(constant, spread, _)): (usize, &(Constant, f64, bool))| {
            let identifiable = variances[unknown].sqrt() < IDENTIFIED_SPREAD * spread;
            let at = |share: f64| {
                let draws = resampled.iter().map(|point| point[unknown]);
                self.value(unknown, quantile(draws, share).unwrap_or(point[unknown]))
            };
            let value = self.value(unknown, point[unknown]);
            FittedConstant {
                constant,
                prior: self.start[constant],
                value: rounded(value),
                interval: (identifiable && cells.len() >= LEAST_RESAMPLED_CELLS).then(|| {
                    let [least, most] = [-1.0, 1.0]
                        .map(|side| self.value(unknown, point[unknown] + side * REPEAT_FACTOR.ln()));
                    [at(0.025).min(least), at(0.975).max(most)].map(rounded)
                }),
                identifiable,
            }
        };
        let used = |fit: &FittedConstant| has_experts || !matches!(fit.constant, ExpertSpeed | RoutingSpread);
        UNKNOWNS.iter().enumerate().map(fitted).filter(used).collect()
    }
}
