//! From layouts to the cheapest fleet that passes on all of the traffic.

use rayon::prelude::*;

use super::branch_and_bound::{Bracket, BranchAndBound, FIRST_OVERHEAD, Passing};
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
use crate::workload::Workload;

/// The router that suits the traffic is found on this many of the most promising layouts.
const LAYOUTS_TO_CHOOSE_A_ROUTER: usize = 6;
/// If a fleet that was sized on a sample turns out to cost this much more, the search looks at the others again.
const SAMPLE_TOLERANCE: f64 = 1.03;
const MOST_FINALISTS: usize = 3;
const LEAST_REPLICAS_TO_PREVIEW: u32 = 20;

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
        if !self.job.chooses_router(&self.testbed.whole.workload) {
            let mut search = self.search_on(&self.testbed.searched, self.ladders(layouts));
            self.aim_by_preview(&mut search, ceiling)?;
            return Ok((self.verified(&mut search, ceiling)?, search));
        }
        let (router, overhead) = self.likeliest_router(layouts.clone(), ceiling)?;
        layouts.iter_mut().for_each(|layout| layout.features.routing = router);
        let mut search = self.search_on(&self.testbed.searched, self.ladders(layouts));
        search.overhead = overhead;
        search.cheapest(ceiling)?;
        self.add_other_routers(&mut search);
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

    /// A large fleet takes several passing runs to size, so its first guess comes from runs that are shorter.
    fn aim_by_preview(&self, search: &mut FleetSearch<'a>, ceiling: Cost) -> Result<()> {
        let Some(bracket) = most_promising(search).first().map(|&index| &mut search.brackets[index]) else {
            return Ok(());
        };
        if !self.testbed.is_endless() || bracket.least < LEAST_REPLICAS_TO_PREVIEW {
            return Ok(());
        }
        let ladder = bracket.ladder.clone();
        let most = ladder.cost(bracket.least.saturating_mul(2).min(*ladder.rungs().end()));
        let mut preview = self.search_on(&self.testbed.preview, vec![ladder]).quick();
        if let Some(found) = preview.cheapest(if most < ceiling { most } else { ceiling })? {
            (bracket.first_guess, bracket.hint) = (Some(found.rung), Some(found.judgement.limits));
            search.overhead = preview.overhead;
        }
        Ok(())
    }

    /// The router behind which every layout will be sized, and the overhead that a fleet had behind it.
    fn likeliest_router(&self, mut layouts: Vec<Deployment>, ceiling: Cost) -> Result<(Routing, f64)> {
        let usual = usual_router(&self.testbed.whole.workload);
        layouts.iter_mut().for_each(|layout| layout.features.routing = usual);
        let mut search = self.search_on(&self.testbed.preview, self.ladders(layouts)).quick();
        let promising = most_promising(&search).into_iter().take(LAYOUTS_TO_CHOOSE_A_ROUTER).collect();
        search.keep_only(&promising);
        let Some(first) = search.cheapest(ceiling)? else { return Ok((usual, FIRST_OVERHEAD)) };
        self.add_other_routers(&mut search);
        let better = search.cheapest(Cost::below(first.cost.objective))?;
        let router =
            |found: Passing| search.brackets[found.bracket].ladder.family.template().features.routing;
        Ok((better.map_or(usual, router), search.overhead))
    }

    /// Adds the most promising layout once more for each router that it does not have.
    fn add_other_routers(&self, search: &mut FleetSearch<'a>) {
        let Some(sized) = most_promising(search).first().map(|&index| &search.brackets[index]) else {
            return;
        };
        let (template, hint) = (sized.ladder.family.template().clone(), sized.hint);
        let first_guess = Some(sized.passing.map_or(sized.guess(search.overhead), |(rung, _)| rung));
        let has_sessions = self.testbed.whole.workload.trace.turns.is_some();
        let routers = ROUTERS.into_iter().filter(|&router| {
            router != template.features.routing && (router != Routing::Session || has_sessions)
        });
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

    /// The cheapest fleet of a search that also passes on the whole traffic and meets the targets as it is shown.
    pub(super) fn verified(
        &self,
        search: &mut FleetSearch<'a>,
        mut ceiling: Cost,
    ) -> Result<Option<Candidate>> {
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

/// The router that most often does best on this kind of traffic, and which the others have to beat.
pub(super) fn usual_router(workload: &Workload) -> Routing {
    if workload.trace.turns.is_some() { Routing::Session } else { Routing::Sglang }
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
