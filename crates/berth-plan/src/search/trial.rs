//! The units of work of a search. They are serialisable, so they can run on other machines.

use std::borrow::Cow;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::autoscaling::Survey;
use super::backlog::Backlog;
use super::batch_limits::{BatchLimits, Effort, LimitChoices};
use super::judge::{Outcome, Rigour};
use super::peak::PeakFirst;
use super::saturation::{self, Saturation};
use super::scale_model;
use super::testbed::{Timeline, TrialTraffic};
use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::replay::{self, ReplayOptions, Summary};
use crate::workload::Workload;

/// A few simulations of one fleet, whose result depends on nothing but this value and the workload.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    fleet: Deployment,
    task: Task,
    effort: Effort,
    /// The multiple of the workload's traffic that the fleet gets.
    load_scale: f64,
    timeline: Timeline,
    scale_model_requests: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Task {
    /// Look for batch limits under which the fleet meets the targets.
    Judge(LimitChoices, Rigour),
    /// Replay it to the end as predicted, for its figures.
    Measure,
    /// Find what it gets through under traffic that keeps it busy.
    Saturate,
    /// Replay it to the end, for its price and for when and how often it misses.
    Survey(Rigour),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TrialResult {
    judgement: Option<Judgement>,
    measurement: Option<Measurement>,
    saturation: Option<Saturation>,
    survey: Option<Survey>,
}

/// The batch limits that passed, or else came closest, and how the fleet fared under them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Judgement {
    pub(super) limits: BatchLimits,
    pub(super) outcome: Outcome,
    /// None if the fleet ran at full size.
    pub(super) scale_model_replicas: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Measurement {
    /// Of a scale model, the rates are those of the full fleet.
    pub(super) summary: Summary,
    pub(super) falls_behind: bool,
}

impl TrialTraffic<'_> {
    fn trial(&self, fleet: Deployment, task: Task, load_scale: f64) -> Trial {
        Trial {
            fleet,
            task,
            effort: Effort::Thorough,
            load_scale,
            timeline: self.timeline,
            scale_model_requests: self.scale_model_requests,
        }
    }

    pub(super) fn judging(
        &self,
        fleet: Deployment,
        choices: LimitChoices,
        rigour: Rigour,
        load_scale: f64,
    ) -> Trial {
        self.trial(fleet, Task::Judge(choices, rigour), load_scale)
    }

    pub(super) fn judge_all(&self, trials: &[Trial], runner: &dyn Runner) -> Result<Vec<Judgement>> {
        self.run_all(trials, runner, |result| result.judgement)
    }

    /// Whether a fleet passes with its batch limits as they are.
    pub(super) fn passes(&self, fleet: &Deployment, load_scale: f64, runner: &dyn Runner) -> Result<bool> {
        let choices = LimitChoices::only(BatchLimits::of(&fleet.serving.layout));
        let trial = self.judging(fleet.clone(), choices, Rigour::SlowEnd, load_scale);
        Ok(self.judge_all(&[trial], runner)?[0].outcome.met_targets())
    }

    pub(super) fn measure_all(&self, fleets: &[Deployment], runner: &dyn Runner) -> Result<Vec<Measurement>> {
        let trials: Vec<_> =
            fleets.iter().map(|fleet| self.trial(fleet.clone(), Task::Measure, 1.0)).collect();
        self.run_all(&trials, runner, |result| result.measurement)
    }

    pub(super) fn saturate_all(&self, fleets: &[Deployment], runner: &dyn Runner) -> Result<Vec<Saturation>> {
        let trials: Vec<_> =
            fleets.iter().map(|fleet| self.trial(fleet.clone(), Task::Saturate, 1.0)).collect();
        self.run_all(&trials, runner, |result| result.saturation)
    }

    pub(super) fn survey(&self, fleet: &Deployment, rigour: Rigour, runner: &dyn Runner) -> Result<Survey> {
        let trial = self.trial(fleet.clone(), Task::Survey(rigour), 1.0);
        Ok(self.run_all(&[trial], runner, |result| result.survey)?.remove(0))
    }

    fn run_all<T>(
        &self,
        trials: &[Trial],
        runner: &dyn Runner,
        part: fn(TrialResult) -> Option<T>,
    ) -> Result<Vec<T>> {
        let results = if trials.is_empty() { Vec::new() } else { runner.run(&self.workload, trials)? };
        let parts: Vec<T> = results.into_iter().filter_map(part).collect();
        if parts.len() == trials.len() {
            Ok(parts)
        } else {
            Err(Error::new("the runner lost a trial's result"))
        }
    }
}

impl Trial {
    pub(super) fn with_effort(self, effort: Effort) -> Self {
        Self { effort, ..self }
    }

    pub fn run(&self, workload: &Workload) -> Result<TrialResult> {
        let workload = match self.load_scale {
            1.0 => Cow::Borrowed(workload),
            factor => Cow::Owned(workload.scaled(factor)?),
        };
        let model =
            self.scale_model_requests.and_then(|requests| scale_model::of(&self.fleet, &workload, requests));
        let (fleet, workload) =
            model.as_ref().map_or((&self.fleet, &*workload), |(fleet, workload)| (fleet, workload));
        Ok(match &self.task {
            Task::Judge(choices, rigour) => {
                let judge = PeakFirst::new(workload, self.timeline, *rigour);
                let (limits, outcome) = choices.tune(self.effort, |limits| {
                    let mut fleet = fleet.clone();
                    fleet.serving.layout = limits.applied_to(fleet.serving.layout);
                    // A larger budget takes memory from the cache, and may leave too little to start.
                    fleet
                        .start(workload)
                        .map_or(Ok(Outcome::NOT_RUN), |started| judge.judge(&fleet, &started))
                })?;
                let judgement = Judgement {
                    limits,
                    outcome,
                    scale_model_replicas: model.as_ref().map(|(fleet, _)| fleet.serving.replicas),
                };
                TrialResult { judgement: Some(judgement), ..TrialResult::default() }
            }
            Task::Measure => {
                TrialResult { measurement: Some(self.measure(fleet, workload)?), ..TrialResult::default() }
            }
            Task::Survey(rigour) => {
                TrialResult { survey: Some(Survey::of(fleet, workload, *rigour)?), ..TrialResult::default() }
            }
            Task::Saturate => TrialResult {
                saturation: Some(saturation::measure(fleet, workload)?),
                ..TrialResult::default()
            },
        })
    }

    fn measure(&self, simulated: &Deployment, workload: &Workload) -> Result<Measurement> {
        let replay = replay::replay(simulated, workload, &ReplayOptions::default())?;
        let mut backlog = Backlog::new(workload);
        replay.served.iter().for_each(|served| backlog.add(served));
        let serving = |fleet: &Deployment| f64::from(fleet.serving.replicas - fleet.features.spare);
        let summary = replay.summary.with_rates_times(serving(&self.fleet) / serving(simulated));
        Ok(Measurement { summary, falls_behind: backlog.keeps_growing(workload, self.timeline) })
    }
}

/// Where a search has got to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// This many fleets have been tried.
    Searching {
        fleets: usize,
    },
    /// A later stage, by name, and how many of [`Progress::STAGES`] are done.
    Stage {
        name: &'static str,
        done: u64,
    },
    Finished,
}

impl Progress {
    pub const STAGES: u64 = 5;
}

/// Runs the trials of a search. The answer does not depend on how.
pub trait Runner: Sync {
    /// [`Trial::run`] of each trial, in order.
    fn run(&self, workload: &Workload, trials: &[Trial]) -> Result<Vec<TrialResult>> {
        trials.par_iter().with_max_len(1).map(|trial| trial.run(workload)).collect()
    }

    fn progress(&self, _progress: Progress) {}
}

/// Runs trials on all the cores of this machine.
#[derive(Clone, Copy, Debug)]
pub struct Threads;

impl Runner for Threads {}
