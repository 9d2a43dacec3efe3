//! The search for the cheapest fleet that meets the targets.

mod alternatives;
mod bounds;
mod candidate;
mod capacity;
mod family;
mod frontier;
mod job;
mod least;
mod peak;
mod split;
#[cfg(test)]
mod tests;
mod trial;
mod windows;

use rayon::prelude::*;
use serde::Serialize;

use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::replay::{self, Replay, ReplayOptions};
use crate::target::{Metric, Target};
use crate::workload::Workload;
use bounds::Demand;
pub use candidate::{Candidate, Verdict};
pub use capacity::{ApiPrice, BreakEven, Headroom, Hour, Scaling};
use family::Family;
use frontier::Frontier;
pub use job::{PlanJob, SearchLimits, Skipped};
pub use split::Disaggregation;
pub use trial::{Finding, Progress, Runner, Threads, Trial};

/// Added when no target bounds waiting, as a fleet whose queue only grows can still decode quickly.
const IMPLIED_TTFT: Target = Target { metric: Metric::Ttft, percentile: 99.0, limit_ms: 10_000.0 };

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
    pub skipped: Vec<Skipped>,
    pub searched: Searched,
}

impl Plan {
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
        let Some(shown) = self.pick.as_ref().or(self.closest.as_ref()) else { return Ok(None) };
        let options =
            ReplayOptions::default().with_timeline(shown.summary.end_s().max(self.traffic.duration_s));
        replay::replay(&shown.deployment, &with_bounded_wait(workload)?, &options).map(Some)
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
}

struct Search<'a> {
    job: &'a PlanJob,
    whole: &'a Workload<'a>,
    /// `whole`, or the busiest windows of a long one.
    sample: &'a Workload<'a>,
    demand: &'a Demand<'a>,
    longest_tokens: u32,
    runner: &'a dyn Runner,
}

/// Finds the cheapest fleet that meets the workload's targets at the slow end of its error band.
pub fn plan(job: &PlanJob, workload: &Workload, runner: &dyn Runner) -> Result<Plan> {
    job.check()?;
    let whole = &with_bounded_wait(workload)?;
    let windows =
        windows::busiest(&whole.trace).map(|(trace, weights)| whole.with_trace(trace, Some(weights)));
    let sample = windows.as_ref().unwrap_or(whole);
    let traffic = whole.trace.summary();
    let (demand, longest_tokens) = (&Demand::new(sample, &job.features), whole.longest_tokens());
    let search = Search { job, whole, sample, demand, longest_tokens, runner };
    let stage = |done, name| runner.progress(Progress::Stage { name, done });

    let (layouts, skipped) = job.deployments(longest_tokens)?;
    let (families, hopeless) = search.families(layouts.clone(), demand);
    let mut frontier = Frontier::new(families, sample, runner);
    let aggregated = search.pick(&mut frontier, usize::MAX)?;

    stage(1, "splitting prefill from decode");
    let (split, splits_simulated) =
        if job.limits.disaggregation { search.cheapest_split(&layouts)? } else { (None, 0) };
    let disaggregation =
        job.limits.disaggregation.then(|| Disaggregation::new(aggregated.as_ref(), split.as_ref()));

    stage(2, "simulating alternatives");
    let mut alternatives = search.alternatives(aggregated.as_ref(), &mut frontier, &hopeless)?;
    let split_wins = disaggregation.as_ref().is_some_and(|compared| compared.split_wins);
    let (mut pick, runner_up) = if split_wins { (split, aggregated) } else { (aggregated, split) };
    alternatives.extend(runner_up);
    if let Some(pick) = &mut pick {
        for other in &mut alternatives {
            if other.is_better_for_the_price_of(pick) {
                std::mem::swap(pick, other);
            }
        }
    }
    alternatives.sort_by(|a, b| a.price_hr().total_cmp(&b.price_hr()));

    let mut plan = Plan {
        model: job.model.name.clone(),
        traffic,
        targets: whole.targets.clone(),
        pick,
        closest: None,
        alternatives,
        headroom: None,
        disaggregation,
        break_even: None,
        scaling: None,
        skipped,
        searched: Searched {
            layouts: layouts.len(),
            layouts_ruled_out: hopeless.len(),
            fleets_simulated: frontier.screened + splits_simulated,
            max_replicas: job.limits.max_replicas,
            sampled_requests: windows.as_ref().map(|sample| sample.trace.requests.len()),
        },
    };
    let Some(pick) = &plan.pick else {
        // A marginal fleet meets the targets, so among those the cheapest is closest.
        let overrun = |index: &usize| plan.alternatives[*index].overrun().max(1.0);
        let closest = (0..plan.alternatives.len()).min_by(|a, b| overrun(a).total_cmp(&overrun(b)));
        plan.closest = closest.map(|index| plan.alternatives.remove(index));
        return Ok(plan);
    };
    for passing in plan.alternatives.iter_mut().filter(|other| other.verdict == Verdict::Passes) {
        passing.reason = match (passing.price_hr() / pick.price_hr() - 1.0) * 100.0 {
            ..0.5 => "costs about the same".into(),
            more => format!("costs {more:.0}% more"),
        };
    }
    stage(3, "raising the traffic");
    let headroom = capacity::headroom(&pick.deployment, sample)?;
    plan.headroom = Some(headroom);
    plan.break_even =
        job.api_price.and_then(|api| BreakEven::new(api, &plan.traffic, pick.price_hr(), headroom));
    // The search for headroom stops short of a break-even that is far off.
    if let Some(even) = plan.break_even.as_mut().filter(|even| headroom.at_least && !even.within_headroom) {
        even.within_headroom = capacity::passes_at(&pick.deployment, sample, even.rate_scale)?;
    }
    stage(4, "sizing each hour");
    plan.scaling = capacity::scaling(&pick.deployment, whole)?;
    Ok(plan)
}

fn with_bounded_wait<'a>(workload: &'a Workload<'a>) -> Result<Workload<'a>> {
    workload.check()?;
    if workload.targets.is_empty() {
        return Err(Error::new("a plan needs a target, such as --ttft p99:2s --tpot p99:60ms"));
    }
    if workload.concurrency.is_some() {
        return Err(Error::new("a plan needs arrival times, not a number of clients"));
    }
    let mut bounded = Workload {
        targets: workload.targets.clone(),
        shared_prefix_tokens: workload.shared_prefix_tokens,
        interrupt: workload.interrupt,
        ..Workload::new(&workload.trace)
    };
    if bounded.targets.iter().all(|target| target.metric == Metric::Tpot) {
        bounded.targets.insert(0, IMPLIED_TTFT);
    }
    Ok(bounded)
}

impl Search<'_> {
    /// Those that may pass and those that cannot. Of two at one price, the better known comes first.
    fn families(&self, layouts: Vec<Deployment>, demand: &Demand) -> (Vec<Family>, Vec<Family>) {
        let (longest_tokens, most_replicas) = (self.longest_tokens, self.job.limits.max_replicas);
        let family = |layout| Family::new(layout, demand, longest_tokens, most_replicas).ok();
        let mut families: Vec<_> = layouts.into_par_iter().filter_map(family).collect();
        families.sort_by(|a, b| a.slowdown.total_cmp(&b.slowdown));
        families
            .into_iter()
            .partition(|family| family.idle_passes && family.least_replicas <= family.most_replicas)
    }

    /// The cheapest fleet of the frontier that passes on the whole trace.
    fn pick(&self, frontier: &mut Frontier, most_trials: usize) -> Result<Option<Candidate>> {
        while let Some(fleet) = frontier.next_passing(most_trials)? {
            let sampled = self.sample.weights.is_some();
            if !sampled || replay::at_slow_end(&fleet.deployment, self.whole)?.passed {
                let summary =
                    replay::replay(&fleet.deployment, self.whole, &ReplayOptions::default())?.summary;
                if summary.meets_targets() {
                    return Candidate::new(fleet.deployment, summary, true, self.whole, self.demand)
                        .map(Some);
                }
            }
            frontier.reject(fleet);
        }
        Ok(None)
    }
}
