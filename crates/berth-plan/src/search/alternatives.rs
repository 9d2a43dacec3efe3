//! The fleets that are shown beside the pick, or in its place.

use std::collections::BTreeSet;

use super::Search;
use super::candidate::Candidate;
use super::family::Family;
use super::frontier::{Frontier, Tried};
use super::trial::{Finding, Trial};
use crate::deployment::Deployment;
use crate::error::Result;

/// Accelerators shown besides the pick's, and how many of those that pass may be without measurements.
const OTHER_ACCELERATORS: usize = 5;
const MOST_PRIORS: usize = 2;
/// Cheaper fleets on other accelerators that came closest to passing.
const NEAR_MISSES: usize = 3;
/// Fleets simulated after the pick in search of others that pass.
const MOST_TRIALS: usize = 200;
/// With no more accelerators than this to choose from, the alternatives are other layouts of them.
const FEW_ACCELERATORS: usize = 2;
/// A layout that is too slow even when idle is shown with this many times the replicas that its prompts need.
const LIGHT_LOAD: u32 = 4;

fn silicon(deployment: &Deployment) -> &str {
    &deployment.serving.silicon.key
}

fn price_hr(deployment: &Deployment) -> f64 {
    deployment.price_hr().unwrap_or(f64::INFINITY)
}

impl Search<'_> {
    /// What came closest for less, and what the next accelerators would cost. `hopeless` are the families
    /// that the bounds discarded.
    pub(super) fn alternatives(
        &self,
        pick: Option<&Candidate>,
        frontier: &mut Frontier,
        hopeless: &[Family],
    ) -> Result<Vec<Candidate>> {
        let mut chosen: Vec<(Deployment, bool)> = Vec::new();
        if let Some(pick) = pick {
            let cheaper =
                || frontier.misses.iter().filter(|miss| price_hr(&miss.deployment) < pick.price_hr());
            let (own, others): (Vec<_>, Vec<_>) = (closest_of_each(cheaper()).into_iter())
                .partition(|miss| silicon(miss) == silicon(&pick.deployment));
            let fewer =
                Some(pick.deployment.with_replicas(pick.deployment.serving.replicas - 1)).filter(|fewer| {
                    fewer.serving.replicas > fewer.features.spare && price_hr(fewer) < pick.price_hr()
                });
            let near =
                own.into_iter().next().or(fewer).into_iter().chain(others.into_iter().take(NEAR_MISSES));
            chosen.extend(near.map(|miss| (miss, false)));
            chosen.extend(
                self.next_that_pass(&pick.deployment, frontier)?.into_iter().map(|passing| (passing, true)),
            );
        }
        let mut shown: BTreeSet<String> = chosen.iter().map(|(fleet, _)| silicon(fleet).to_owned()).collect();
        shown.extend(pick.map(|pick| silicon(&pick.deployment).to_owned()));
        if shown.len() <= OTHER_ACCELERATORS {
            let wanted = OTHER_ACCELERATORS + 1 - shown.len();
            let rest =
                closest_of_each(frontier.misses.iter()).into_iter().chain(self.fastest_first(hopeless));
            let unshown = rest.filter(|fleet| shown.insert(silicon(fleet).to_owned()));
            chosen.extend(unshown.take(wanted).map(|fleet| (fleet, false)));
        }

        let trials: Vec<_> = chosen.iter().map(|(fleet, _)| Trial::measure(fleet.clone())).collect();
        let summaries = self.runner.run(self.sample, &trials)?.into_iter().filter_map(Finding::summary);
        let candidates = chosen.into_iter().zip(summaries).map(|((fleet, held), summary)| {
            let summary = summary.spread_over(self.whole, self.sample).priced(fleet.price_hr());
            Candidate::new(fleet, summary, held, self.whole, self.demand)
        });
        candidates.collect()
    }

    /// The cheapest passing fleet of each of the next accelerators.
    fn next_that_pass(&self, pick: &Deployment, frontier: &mut Frontier) -> Result<Vec<Deployment>> {
        let one_each = self.job.silicons.len() > FEW_ACCELERATORS;
        let most_trials = frontier.screened + MOST_TRIALS;
        let (mut passing, mut priors) = (Vec::<Deployment>::new(), 0);
        while passing.len() < OTHER_ACCELERATORS {
            let last = silicon(passing.last().unwrap_or(pick));
            frontier.close(|family| {
                one_each && (family.silicon() == last || priors == MOST_PRIORS && !family.measured)
            });
            let Some(Tried { deployment, .. }) = frontier.next_passing(most_trials)? else { break };
            priors += usize::from(!deployment.profile.evidence(&deployment.serving.silicon).is_measured());
            passing.push(deployment);
        }
        Ok(passing)
    }

    /// Lightly loaded fleets, by how near an idle one comes to the targets.
    fn fastest_first(&self, families: &[Family]) -> Vec<Deployment> {
        let overrun = |family: &Family| {
            let replicas = family.least_replicas.saturating_mul(LIGHT_LOAD).min(family.most_replicas);
            let deployment = family.deployment(replicas, 0);
            let running = deployment.start(self.sample).ok()?;
            let idle = self.sample.targets.iter().map(|target| self.demand.idle_ratio(&running, target));
            let overload = f64::from(family.least_replicas) / f64::from(family.most_replicas);
            Some((idle.fold(overload, f64::max), deployment))
        };
        let mut ranked: Vec<_> = families.iter().filter_map(overrun).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranked.into_iter().map(|(_, deployment)| deployment).collect()
    }
}

/// The miss of each accelerator that survived longest, longest first.
fn closest_of_each<'m>(misses: impl Iterator<Item = &'m Tried>) -> Vec<Deployment> {
    let mut misses: Vec<_> = misses.collect();
    misses.sort_by(|a, b| b.survived.total_cmp(&a.survived));
    let mut seen = BTreeSet::new();
    let fleets = misses.into_iter().map(|miss| &miss.deployment);
    fleets.filter(|fleet| seen.insert(silicon(fleet))).cloned().collect()
}
