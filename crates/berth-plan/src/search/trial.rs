//! The units of work of a search. They are serialisable, so they can run on other machines.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::peak::PeakFirst;
use crate::deployment::Deployment;
use crate::error::Result;
use crate::replay::{self, Held, ReplayOptions, Summary};
use crate::workload::Workload;

/// A few simulations whose result depends on nothing but this value and the workload.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial(Task);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Task {
    /// One fleet under each of several batch limits, until one passes at the slow end of its band.
    Screen(Vec<Deployment>),
    /// A whole replay as predicted.
    Measure(Box<Deployment>),
}

/// What a [`Trial`] found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding(Found);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Found {
    Screened(Screening),
    Measured(Box<Summary>),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Screening {
    /// The batch limits that passed, or else survived longest.
    pub(super) limits: usize,
    pub(super) held: Held,
}

impl Trial {
    pub(super) fn screen(deployments: Vec<Deployment>) -> Self {
        Self(Task::Screen(deployments))
    }

    pub(super) fn measure(deployment: Deployment) -> Self {
        Self(Task::Measure(Box::new(deployment)))
    }

    pub fn run(&self, workload: &Workload) -> Result<Finding> {
        Ok(Finding(match &self.0 {
            Task::Screen(deployments) => Found::Screened(screen(deployments, workload)?),
            Task::Measure(deployment) => Found::Measured(Box::new(
                replay::replay(deployment, workload, &ReplayOptions::default())?.summary,
            )),
        }))
    }
}

fn screen(deployments: &[Deployment], workload: &Workload) -> Result<Screening> {
    let mut best =
        Screening { limits: 0, held: Held { passed: false, survived: 0.0, had_idle_replica: true } };
    let peak_first = PeakFirst::new(workload);
    for (limits, deployment) in deployments.iter().enumerate() {
        let held = peak_first.judge(deployment)?;
        if held.passed {
            return Ok(Screening { limits, held });
        }
        best.held.had_idle_replica &= held.had_idle_replica;
        if held.survived > best.held.survived {
            (best.limits, best.held.survived) = (limits, held.survived);
        }
    }
    Ok(best)
}

impl Finding {
    pub(super) fn screening(self) -> Option<Screening> {
        match self.0 {
            Found::Screened(screening) => Some(screening),
            Found::Measured(_) => None,
        }
    }

    pub(super) fn summary(self) -> Option<Summary> {
        match self.0 {
            Found::Measured(summary) => Some(*summary),
            Found::Screened(_) => None,
        }
    }
}

/// Where a search has got to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// Nothing cheaper than `price_hr` is left, after simulating this many fleets.
    Searching {
        price_hr: f64,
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

/// Runs the trials of a search. The answer does not depend on how, or on the number of workers.
pub trait Runner: Sync {
    /// How many trials can run at once.
    fn workers(&self) -> usize {
        rayon::current_num_threads()
    }

    /// [`Trial::run`] of each trial, in order.
    fn run(&self, workload: &Workload, trials: &[Trial]) -> Result<Vec<Finding>> {
        trials.par_iter().with_max_len(1).map(|trial| trial.run(workload)).collect()
    }

    fn progress(&self, _progress: Progress) {}
}

/// Runs trials on all the cores of this machine.
#[derive(Clone, Copy, Debug)]
pub struct Threads;

impl Runner for Threads {}
