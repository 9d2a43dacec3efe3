//! From layouts to the cheapest fleet that passes on all of the traffic.

use rayon::prelude::*;

use super::branch_and_bound::{Bracket, BranchAndBound};
use super::candidate::Candidate;
use super::demand::Demand;
use super::family::Family;
use super::job::PlanJob;
use super::judge::Rigour;
use super::ladder::{Cost, Ladder, ROUTERS, ReplicaCount};
use super::testbed::{Testbed, TrialTraffic};
use super::trial::Runner;
use crate::deployment::Deployment;
use crate::error::Result;
use crate::features::Routing;

/// Every layout is first sized behind the router that sees the most. The other routers are then tried on this
/// many of the most promising layouts.
pub(super) const FIRST_ROUTER: Routing = Routing::Dynamo;
const LAYOUTS_FOR_EVERY_ROUTER: usize = 2;
/// If a fleet that was sized on a sample turns out to cost this much more, the search looks at the others again.
const SAMPLE_TOLERANCE: f64 = 1.03;
const MOST_FINALISTS: usize = 3;

/// A search for the number of replicas.
pub(super) type FleetSearch<'a> = BranchAndBound<'a, ReplicaCount<'a>>;

/// What every part of one plan shares.
#[derive(Clone, Copy)]
pub(super) struct Sizing<'a> {
    pub(super) job: &'a PlanJob,
    pub(super) testbed: &'a Testbed<'a>,
    pub(super) demand: &'a Demand,
    pub(super) runner: &'a dyn Runner,
    /// An earlier search has shown that no fleet under this price passes.
    pub(super) floor_hr: f64,
}

impl<'a> Sizing<'a> {
    pub(super) fn ladder(&self, family: Family, rigour: Rigour) -> ReplicaCount<'a> {
        ReplicaCount::new(family, self.demand, rigour, self.job.limits.max_replicas)
    }

    /// A layout that cannot start with this traffic is left out.
    pub(super) fn ladders(&self, layouts: Vec<Deployment>) -> Vec<ReplicaCount<'a>> {
        let ladder =
            |layout| Some(self.ladder(Family::new(layout, self.testbed, self.demand).ok()?, Rigour::SlowEnd));
        layouts.into_par_iter().filter_map(ladder).collect()
    }

    pub(super) fn search_on(
        &self,
        traffic: &'a TrialTraffic<'a>,
        ladders: Vec<ReplicaCount<'a>>,
    ) -> FleetSearch<'a> {
        let mut search = BranchAndBound::new(ladders, traffic, self.runner);
        search.brackets.iter_mut().for_each(|bracket| bracket.rule_out_below(Cost::below(self.floor_hr)));
        search
    }

    /// The cheapest of these layouts that passes and costs less than `ceiling`, and all that was learnt on the way.
    pub(super) fn cheapest(
        &self,
        mut layouts: Vec<Deployment>,
        ceiling: Cost,
    ) -> Result<(Option<Candidate>, FleetSearch<'a>)> {
        let chooses_router = self.job.chooses_router(&self.testbed.whole.workload);
        if chooses_router {
            layouts.iter_mut().for_each(|layout| layout.features.routing = FIRST_ROUTER);
        }
        let mut search = self.search_on(&self.testbed.searched, self.ladders(layouts));
        if chooses_router {
            search.cheapest(ceiling)?;
            self.add_other_routers(&mut search);
        }
        let pick = self.verified(&mut search, ceiling)?;
        Ok((pick, search))
    }

    /// [`Self::cheapest`], or a split if the job allows one and it costs less.
    pub(super) fn cheapest_of_any_kind(
        &self,
        layouts: Vec<Deployment>,
        ceiling: Cost,
    ) -> Result<Option<Candidate>> {
        let split = if self.job.limits.disaggregation { self.cheapest_split(&layouts)?.0 } else { None };
        let split = split.filter(|split| split.price_hr() < ceiling.objective);
        let fleets = self.cheapest(layouts, ceiling)?.0.into_iter().chain(split);
        Ok(fleets.reduce(|best, other| if other.price_hr() < best.price_hr() { other } else { best }))
    }

    fn add_other_routers(&self, search: &mut FleetSearch<'a>) {
        for index in most_promising(search).into_iter().take(LAYOUTS_FOR_EVERY_ROUTER) {
            let sized = &search.brackets[index];
            let (template, hint) = (sized.ladder.family.template().clone(), sized.hint);
            let first_guess = Some(sized.passing.map_or(sized.guess(search.overhead), |(rung, _)| rung));
            let has_sessions = self.testbed.whole.workload.trace.turns.is_some();
            let routers = ROUTERS
                .into_iter()
                .filter(|&router| router != FIRST_ROUTER && (router != Routing::Session || has_sessions));
            let routed = routers.map(|routing| {
                let mut layout = template.clone();
                layout.features.routing = routing;
                layout
            });
            for ladder in self.ladders(routed.collect()) {
                let mut bracket = Bracket::new(ladder);
                bracket.rule_out_below(Cost::below(self.floor_hr));
                (bracket.first_guess, bracket.hint) = (first_guess, hint);
                search.brackets.push(bracket);
            }
        }
    }

    /// The cheapest fleet of a search that also passes on the whole traffic and meets the targets as it is shown.
    fn verified(&self, search: &mut FleetSearch<'a>, mut ceiling: Cost) -> Result<Option<Candidate>> {
        let (mut pick, mut finalists) = (None, 0);
        while let Some(found) = search.cheapest(ceiling)? {
            let sized = search.again_on(&self.testbed.whole, found, ceiling)?;
            let bracket = &mut search.brackets[found.bracket];
            let Some(sized) = sized else {
                bracket.reject(*bracket.ladder.rungs().end(), found.judgement);
                continue;
            };
            let fleet = bracket.ladder.fleet(sized.rung, sized.judgement.limits);
            let measured =
                self.testbed.given.measure_all(std::slice::from_ref(&fleet), self.runner)?.remove(0);
            if !measured.summary.meets_targets() {
                bracket.reject(sized.rung.max(found.rung), sized.judgement);
                continue;
            }
            pick = Some(self.candidate(fleet, measured, true, &self.testbed.given)?);
            finalists += 1;
            if sized.cost.objective <= found.cost.objective * SAMPLE_TOLERANCE || finalists == MOST_FINALISTS
            {
                (bracket.passing, bracket.least) = (Some((sized.rung, sized.judgement)), sized.rung);
                break;
            }
            bracket.reject(sized.rung, sized.judgement);
            ceiling = Cost::below(sized.cost.objective / SAMPLE_TOLERANCE);
        }
        Ok(pick)
    }
}

/// The brackets that may hold a fleet that passes, by the cost that is known or expected of it.
pub(super) fn most_promising(search: &FleetSearch) -> Vec<usize> {
    let cost = |bracket: &Bracket<ReplicaCount>| match bracket.passing {
        Some((rung, _)) => Some(bracket.ladder.cost(rung)),
        None => bracket.is_open().then(|| bracket.ladder.cost(bracket.guess(search.overhead))),
    };
    let mut ranked: Vec<_> = search
        .brackets
        .iter()
        .enumerate()
        .filter_map(|(index, bracket)| Some((cost(bracket)?, index)))
        .collect();
    ranked.sort_by(|a, b| a.partial_cmp(b).expect("costs are numbers"));
    ranked.into_iter().map(|(_, index)| index).collect()
}
