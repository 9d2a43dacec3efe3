//! The walk through fleets in order of price.
//!
//! Trials are pure, and the walk reads their results one at a time in its own order. Running more of
//! them ahead of need therefore changes the time that a search takes, never its answer.

use std::collections::HashMap;

use super::family::Family;
use super::trial::{Finding, Progress, Runner, Screening, Trial};
use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::workload::Workload;

/// Every count below this is tried. Larger fleets grow by a quarter and are then bisected, which takes
/// it that a layout that fails with some replicas also fails with fewer.
const EVERY_COUNT_BELOW: u32 = 8;
/// How far down the price order to look for trials to run ahead, for each worker.
const LOOKAHEAD_PER_WORKER: usize = 4;

/// A fleet that was screened at the slow end of its error band.
#[derive(Clone, Debug)]
pub(super) struct Tried {
    family: usize,
    pub(super) deployment: Deployment,
    /// The share of the requests that it answered before a target was lost.
    pub(super) survived: f64,
}

/// What is known of one family.
struct Open {
    family: usize,
    /// No smaller count passes.
    replicas: u32,
    price_hr: f64,
    /// The least count known to pass, with its batch limits' index.
    passing: Option<(u32, usize)>,
}

pub(super) struct Frontier<'a> {
    families: Vec<Family>,
    workload: &'a Workload<'a>,
    runner: &'a dyn Runner,
    /// Cheapest first; ties in the order of `families`.
    open: Vec<Open>,
    ahead: HashMap<(usize, u32), Screening>,
    pub(super) misses: Vec<Tried>,
    pub(super) screened: usize,
}

impl<'a> Frontier<'a> {
    pub(super) fn new(families: Vec<Family>, workload: &'a Workload<'a>, runner: &'a dyn Runner) -> Self {
        let (open, ahead, misses) = Default::default();
        let mut frontier = Self { families, workload, runner, open, ahead, misses, screened: 0 };
        for family in 0..frontier.families.len() {
            frontier.reopen(family, frontier.families[family].least_replicas, None);
        }
        frontier
    }

    /// The cheapest fleet still open that passes, found within `most_trials` screenings in all.
    pub(super) fn next_passing(&mut self, most_trials: usize) -> Result<Option<Tried>> {
        while let Some(cheapest) = self.open.first() {
            let Open { family, replicas, passing, .. } = *cheapest;
            if let Some((_, limits)) = passing.filter(|&(count, _)| count <= replicas) {
                self.open.remove(0);
                let deployment = self.families[family].deployment(replicas, limits);
                return Ok(Some(Tried { family, deployment, survived: 1.0 }));
            }
            if self.screened >= most_trials {
                break;
            }
            let count = self.probe(cheapest);
            let Screening { limits, held } = self.screening(family, count)?;
            self.screened += 1;
            self.open.remove(0);
            if held.passed {
                self.reopen(family, replicas, Some((count, limits)));
            } else {
                let deployment = self.families[family].deployment(count, limits);
                self.misses.push(Tried { family, deployment, survived: held.survived });
                if passing.is_some() || !held.had_idle_replica {
                    self.reopen(family, count + 1, passing);
                }
            }
        }
        Ok(None)
    }

    /// Takes back a fleet that passed here but failed a fuller test.
    pub(super) fn reject(&mut self, fleet: Tried) {
        self.reopen(fleet.family, fleet.deployment.serving.replicas + 1, None);
        self.misses.push(fleet);
    }

    /// Stops looking at some families.
    pub(super) fn close(&mut self, unwanted: impl Fn(&Family) -> bool) {
        self.open.retain(|open| !unwanted(&self.families[open.family]));
    }

    fn reopen(&mut self, family: usize, replicas: u32, passing: Option<(u32, usize)>) {
        let Some(replicas) = self.families[family].paid_for(replicas) else { return };
        let price_hr = self.families[family].price_hr(replicas);
        let place = self.open.partition_point(|open| (open.price_hr, open.family) < (price_hr, family));
        self.open.insert(place, Open { family, replicas, price_hr, passing });
    }

    /// The count whose trial tells most about the family next.
    fn probe(&self, open: &Open) -> u32 {
        let family = &self.families[open.family];
        let count = match open.passing {
            Some((passes, _)) => open.replicas.midpoint(passes - 1),
            None if open.replicas < EVERY_COUNT_BELOW => open.replicas,
            None => open.replicas + open.replicas / 4,
        };
        let count = family.paid_for(count).unwrap_or(family.most_replicas);
        // Whole instances may round the count up to the one that is known to pass.
        if open.passing.is_some_and(|(passes, _)| count >= passes) { open.replicas } else { count }
    }

    fn screening(&mut self, family: usize, replicas: u32) -> Result<Screening> {
        if !self.ahead.contains_key(&(family, replicas)) {
            let wanted = self.next_trials();
            let trials: Vec<_> = (wanted.iter())
                .map(|&(family, replicas)| Trial::screen(self.families[family].deployments(replicas)))
                .collect();
            self.runner
                .progress(Progress::Searching { price_hr: self.open[0].price_hr, fleets: self.screened });
            let findings = self.runner.run(self.workload, &trials)?;
            self.ahead.extend(wanted.into_iter().zip(findings.into_iter().filter_map(Finding::screening)));
        }
        self.ahead.remove(&(family, replicas)).ok_or_else(|| Error::new("the runner lost a trial's result"))
    }

    /// The cheapest trials not yet run. One pass settles an accelerator, so a second trial of the same
    /// one is only run ahead to keep a worker from idling.
    fn next_trials(&self) -> Vec<(usize, u32)> {
        let workers = self.runner.workers().max(1);
        let (mut firsts, mut seconds) = (Vec::<(usize, u32)>::new(), Vec::new());
        for open in self.open.iter().take(workers * LOOKAHEAD_PER_WORKER) {
            let settled = open.passing.is_some_and(|(count, _)| count <= open.replicas);
            let trial = (open.family, self.probe(open));
            if settled || self.ahead.contains_key(&trial) {
                continue;
            }
            let silicon = self.families[open.family].silicon();
            let taken = firsts.iter().any(|&(family, _)| self.families[family].silicon() == silicon);
            if taken { &mut seconds } else { &mut firsts }.push(trial);
        }
        seconds.truncate(workers.saturating_sub(firsts.len()));
        firsts.extend(seconds);
        firsts
    }
}
