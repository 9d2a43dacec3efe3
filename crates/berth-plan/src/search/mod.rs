//! The search for the cheapest fleet that meets the targets.
//!
//! A [`PlanJob`] lists layouts, and each becomes a family of fleets. Closed-form `bounds` rule out what cannot
//! pass. `branch_and_bound` tries the rest: each `trial` tunes one fleet's `batch_limits` under a `judge`, on
//! traffic from the `testbed`. `sizing` verifies the winner on all of the traffic, and the other modules work
//! out what is shown beside it. `capacity`, `deadline`, `explore` and `pools` ask other questions of the same parts.

mod advice;
mod alternatives;
mod autoscaling;
mod backlog;
mod batch_limits;
mod bounds;
mod branch_and_bound;
mod break_even;
mod candidate;
mod capacity;
mod collapse;
mod deadline;
mod demand;
mod explore;
mod family;
mod headroom;
mod hourly;
mod job;
mod judge;
mod ladder;
mod least;
mod merged_traffic;
mod peak;
mod pools;
mod saturation;
mod scale_model;
mod sizing;
mod split;
mod testbed;
#[cfg(test)]
mod tests;
mod trial;
mod windows;

use serde::Serialize;

use crate::error::Result;
use crate::replay::{self, Replay, ReplayOptions};
use crate::target::Target;
use crate::workload::Workload;
pub use advice::{Doubt, FullContext, OffloadSaving};
pub use autoscaling::{Bill, FixedOrAutoscaled, HOURS_A_MONTH, PolicySearch, WorstHour};
pub use break_even::{ApiPrice, BreakEven};
pub use candidate::{Candidate, Verdict};
pub use capacity::{Capacity, Hardware, LayoutCapacity, capacity};
pub use deadline::{Batch, plan_batch};
use demand::Demand;
pub use explore::{FrontierPoint, Lever, frontier};
pub use headroom::Headroom;
pub use hourly::{Hour, Scaling};
pub use job::{PlanJob, SearchLimits, Skipped};
use ladder::{Cost, Ladder};
pub use pools::{NamedWorkload, Pool, Pools, ServedWorkload, plan_pools};
use sizing::Sizing;
pub use split::Disaggregation;
use testbed::Testbed;
pub use trial::{Progress, Runner, Threads, Trial, TrialResult};

#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    pub model: String,
    pub traffic: berth_traffic::Summary,
    pub targets: Vec<Target>,
    /// The cheapest fleet that passes.
    pub pick: Option<Candidate>,
    /// Without a pick, the fleet that comes closest; its `reason` names the limit that binds.
    pub closest: Option<Candidate>,
    /// Cheapest first.
    pub alternatives: Vec<Candidate>,
    pub headroom: Option<Headroom>,
    pub disaggregation: Option<Disaggregation>,
    pub break_even: Option<BreakEven>,
    pub scaling: Option<Scaling>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscaling: Option<FixedOrAutoscaled>,
    pub doubt: Option<Doubt>,
    pub full_context: Option<FullContext>,
    pub offload: Option<OffloadSaving>,
    /// Reasons to trust the verdict less, in sentences.
    pub warnings: Vec<String>,
    pub skipped: Vec<Skipped>,
    pub searched: Searched,
    /// What was asked, if it was a batch with a deadline.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch: Option<Batch>,
    /// These two are there if the plan was explored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frontier: Option<Vec<FrontierPoint>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub levers: Option<Vec<Lever>>,
}

impl Plan {
    fn without_fleets(
        job: &PlanJob,
        traffic: berth_traffic::Summary,
        targets: Vec<Target>,
        skipped: Vec<Skipped>,
        searched: Searched,
    ) -> Self {
        Self {
            model: job.model.name.clone(),
            traffic,
            targets,
            pick: None,
            closest: None,
            alternatives: Vec::new(),
            headroom: None,
            disaggregation: None,
            break_even: None,
            scaling: None,
            autoscaling: None,
            doubt: None,
            full_context: None,
            offload: None,
            warnings: Vec::new(),
            skipped,
            searched,
            batch: None,
            frontier: None,
            levers: None,
        }
    }

    /// What to say aloud of the accelerators that were skipped for want of a price.
    pub fn unpriced_note(&self) -> Option<String> {
        let unpriced = self.skipped.iter().filter(|skipped| skipped.reason == Skipped::NO_PRICE);
        match &unpriced.map(|skipped| &*skipped.silicon).collect::<Vec<_>>()[..] {
            [] => None,
            [one] => Some(format!("{one} has no price and is skipped; add --prices {one}=USD")),
            many => Some(format!("{} have no price and are skipped; add --prices KEY=USD", many.join(", "))),
        }
    }

    /// A replay of the pick, or else of the closest fleet, with a timeline to draw.
    pub fn replay_shown(&self, workload: &Workload) -> Result<Option<Replay>> {
        let Some(shown) = self.pick.as_ref().or(self.closest.as_ref()).filter(|_| self.batch.is_none())
        else {
            return Ok(None);
        };
        let end_s = if shown.sampled { self.traffic.duration_s } else { shown.summary.end_s() };
        let workload = Workload { targets: self.targets.clone(), ..workload.borrowed() };
        replay::replay(&shown.deployment, &workload, &ReplayOptions::default().with_timeline(end_s)).map(Some)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Searched {
    /// That the engine can run, and those of them that a closed-form bound ruled out.
    pub layouts: usize,
    pub layouts_ruled_out: usize,
    pub fleets_simulated: usize,
    pub max_replicas: u32,
    /// The size of the sample of a long trace that was searched; the pick is verified on the whole.
    pub sampled_requests: Option<usize>,
    /// For synthetic traffic: the requests of the steady state in which the pick was judged.
    pub steady_requests: Option<usize>,
}

/// Finds the cheapest fleet that keeps up with the workload and meets its targets at the slow end of its error band.
pub fn plan(job: &PlanJob, workload: &Workload, runner: &dyn Runner) -> Result<Plan> {
    job.check()?;
    let testbed = &Testbed::new(workload, job.context_tokens())?;
    let demand = &Demand::new(&testbed.searched, &job.features);
    let sizing = Sizing { job, testbed, demand, runner, floor_hr: 0.0 };
    let stage = |done, name| runner.progress(Progress::Stage { name, done });

    let (layouts, skipped) = job.deployments(testbed.longest_tokens)?;
    let (mut aggregated, search) = sizing.cheapest(layouts.clone(), Cost::UNLIMITED)?;
    let mut full_context = None;
    if let Some(longer) =
        aggregated.as_ref().map(|pick| sizing.with_full_context(pick, &layouts)).transpose()?.flatten()
    {
        match longer {
            Some(longer) if aggregated.as_ref().is_some_and(|pick| longer.price_hr() <= pick.price_hr()) => {
                aggregated = Some(longer)
            }
            _ => full_context = Some(FullContext::new(job, longer.as_ref())),
        }
    }

    stage(1, "splitting prefill from decode");
    let (split, splits_tried) =
        if job.limits.disaggregation { sizing.cheapest_split(&layouts)? } else { (None, 0) };
    let disaggregation =
        job.limits.disaggregation.then(|| Disaggregation::new(aggregated.as_ref(), split.as_ref()));

    stage(2, "simulating alternatives");
    let mut alternatives = sizing.alternatives(aggregated.as_ref(), &search)?;
    let split_wins = disaggregation.as_ref().is_some_and(|compared| compared.split_wins);
    let (mut pick, runner_up) = if split_wins { (split, aggregated) } else { (aggregated, split) };
    alternatives.extend(runner_up);
    // The fleets beside a synthetic workload's pick were judged on a shorter draw, so they cannot take its place.
    if let Some(pick) = pick.as_mut().filter(|_| !testbed.is_endless()) {
        for other in &mut alternatives {
            if other.is_better_for_the_price_of(pick) {
                std::mem::swap(pick, other);
            }
        }
    }
    alternatives.sort_by(|a, b| a.price_hr().total_cmp(&b.price_hr()));
    let closest = if pick.is_none() { take_closest(&mut alternatives) } else { None };

    let searched_requests = testbed.searched.requests();
    let searched = Searched {
        layouts: layouts.len(),
        layouts_ruled_out: search.brackets.iter().filter(|bracket| bracket.ladder.rungs().is_empty()).count(),
        fleets_simulated: search.fleets_tried + splits_tried,
        max_replicas: job.limits.max_replicas,
        sampled_requests: (searched_requests < testbed.whole.requests()).then_some(searched_requests),
        steady_requests: testbed.is_endless().then(|| testbed.whole.requests()),
    };
    let is_cut_short =
        pick.as_ref().is_some_and(|pick| pick.deployment.context_tokens() < job.model.context_tokens);
    let mut plan = Plan {
        warnings: pick.iter().chain(&closest).flat_map(|shown| sizing.warnings(shown)).collect(),
        doubt: pick.as_ref().and_then(|pick| Doubt::new(pick, &alternatives)),
        full_context: full_context.filter(|_| is_cut_short),
        pick,
        closest,
        alternatives,
        disaggregation,
        ..Plan::without_fleets(
            job,
            workload.trace.summary(),
            testbed.given.workload.targets.clone(),
            skipped,
            searched,
        )
    };
    let Some(pick) = &plan.pick else { return Ok(plan) };
    for passing in plan.alternatives.iter_mut().filter(|other| other.verdict == Verdict::Passes) {
        passing.reason = cost_against(passing.price_hr(), pick.price_hr());
    }
    stage(3, "raising the traffic");
    let headroom = sizing.headroom(&pick.deployment)?;
    plan.headroom = Some(headroom);
    let is_closed_loop = workload.concurrency.is_some();
    plan.break_even =
        job.api_price.and_then(|api| BreakEven::new(api, &plan.traffic, pick, headroom, is_closed_loop));
    // The search for headroom stops short of a break-even that is far off.
    if let Some(even) = plan
        .break_even
        .as_mut()
        .filter(|even| headroom.at_least && !even.within_headroom && !workload.has_users())
    {
        even.within_headroom = testbed.searched.passes(&pick.deployment, even.rate_scale, runner)?;
    }
    plan.offload = sizing.offload_saving(pick, &search)?;
    stage(4, "sizing each hour");
    plan.scaling = hourly::scaling(&pick.deployment, &testbed.given.workload)?;
    sizing.consider_autoscaling(&mut plan)?;
    Ok(plan)
}

/// A fleet at the price of [`plan`]'s pick, without all that is shown beside it.
pub fn cheapest_fleet(job: &PlanJob, workload: &Workload, runner: &dyn Runner) -> Result<Option<Candidate>> {
    job.check()?;
    let testbed = &Testbed::new(workload, job.context_tokens())?;
    let demand = &Demand::new(&testbed.searched, &job.features);
    let (layouts, _) = job.deployments(testbed.longest_tokens)?;
    Sizing { job, testbed, demand, runner, floor_hr: 0.0 }.cheapest_of_any_kind(layouts, Cost::UNLIMITED)
}

/// A marginal fleet meets the targets, so among those the cheapest is closest.
fn take_closest(alternatives: &mut Vec<Candidate>) -> Option<Candidate> {
    let distance = |index: usize| (alternatives[index].verdict, alternatives[index].overrun().max(1.0));
    let closest = (0..alternatives.len())
        .min_by(|&a, &b| distance(a).partial_cmp(&distance(b)).expect("overruns are numbers"));
    closest.map(|index| alternatives.remove(index))
}

fn cost_against(usd: f64, picks_usd: f64) -> String {
    match (usd / picks_usd - 1.0) * 100.0 {
        _ if usd <= picks_usd => "costs the same".into(),
        ..0.5 => "costs about the same".into(),
        f64::INFINITY => "is not free".into(),
        more => format!("costs {more:.0}% more"),
    }
}
