//! The cheapest way to finish a batch of requests in time.
//!
//! Replicas share a batch without getting in each other's way. So one saturated replica of each layout is
//! simulated, and the size of the batch enters only the arithmetic.

use serde::Serialize;

use super::batch_limits::BatchLimits;
use super::candidate::{Candidate, Verdict};
use super::demand::Demand;
use super::job::PlanJob;
use super::judge::Rigour;
use super::ladder::{Ladder, ReplicaCount};
use super::saturation::{Saturation, saturating};
use super::sizing::Sizing;
use super::testbed::{Testbed, Timeline, TrialTraffic};
use super::trial::Runner;
use super::{Plan, Searched};
use crate::autoscale::policy::default_cold_start_s;
use crate::error::{Error, Result, within};
use crate::fleet::Fleet;
use crate::target::Metric;
use crate::workload::Workload;

const HOUR_S: f64 = 3600.0;
const YEAR_S: f64 = 366.0 * 86_400.0;
const MAX_BATCH_REQUESTS: f64 = 1e12;
/// The fleets shown beside the pick. Layouts are simulated until no other could be among them.
const ALTERNATIVES: usize = 5;

/// A batch of requests that are all there from the start.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Batch {
    pub requests: u64,
    pub deadline_s: f64,
    /// From renting the machines to their first request. It is paid for, and counts against the deadline.
    pub start_up_s: f64,
}

/// Finds the fleet with the lowest total cost that finishes `requests` like the workload's within `deadline_s`,
/// even at the slow end of its error band.
pub fn plan_batch(
    job: &PlanJob,
    workload: &Workload,
    requests: u64,
    deadline_s: f64,
    runner: &dyn Runner,
) -> Result<Plan> {
    job.check()?;
    workload.check()?;
    within("--deadline, in seconds,", deadline_s, 1.0..=YEAR_S)?;
    within("--requests", requests as f64, 1.0..=MAX_BATCH_REQUESTS)?;
    if workload.targets.iter().any(|target| target.metric != Metric::Tpot) || job.limits.disaggregation {
        return Err(Error::new(
            "a batch waits in one queue, so --deadline cannot go with --ttft, --e2e or --disaggregation",
        ));
    }
    // At one request a second, the replicas that the bounds ask for are the seconds that a request costs.
    let mut paced = workload.trace.as_ref().clone();
    (0..).zip(&mut paced.requests).for_each(|(second, request)| request.arrival_s = f64::from(second));
    let timeline = Timeline::Endless { steady_share: 1.0 };
    let paced = Workload { concurrency: None, ..workload.with_trace(paced, None) };
    let testbed = &Testbed::of(TrialTraffic { workload: paced, timeline, scale_model_requests: None });
    let demand = &Demand::new(&testbed.searched, &job.features);
    let sizing = Sizing { job, testbed, demand, runner, floor_hr: 0.0 };
    let (layouts, skipped) = job.deployments(testbed.longest_tokens)?;
    let mut ladders = sizing.ladders(layouts.clone());
    ladders.retain(|ladder| ladder.idle_overrun <= 1.0);

    let start_up_s = default_cold_start_s(job.model.weights().bytes());
    let batch = Batch { requests, deadline_s, start_up_s };
    ladders.sort_by(|a, b| batch.least_total_cost(a).total_cmp(&batch.least_total_cost(b)));
    let (mut fleets, mut simulated) = (Vec::<Candidate>::new(), 0);
    for ladder in &ladders {
        let is_beaten = |fleet: &Candidate| {
            fleet.verdict == Verdict::Passes && fleet.total_cost <= Some(batch.least_total_cost(ladder))
        };
        if fleets.first().is_some_and(is_beaten) && fleets.len() > ALTERNATIVES {
            break;
        }
        simulated += 1;
        if let Some((limits, saturation)) = fastest_limits(&sizing, ladder)? {
            fleets.push(batch.fleet(&sizing, ladder, limits, saturation)?);
            fleets.sort_by(|a, b| rank(a).partial_cmp(&rank(b)).expect("costs are numbers"));
        }
    }
    fleets.truncate(1 + ALTERNATIVES);
    let first = (!fleets.is_empty()).then(|| fleets.remove(0));
    let (pick, closest) = if first.as_ref().is_some_and(|first| first.verdict == Verdict::Passes) {
        (first, None)
    } else {
        (None, first)
    };
    for other in fleets.iter_mut().filter(|other| other.verdict == Verdict::Passes) {
        other.reason = super::cost_against(
            other.total_cost.unwrap_or_default(),
            pick.as_ref().and_then(|pick| pick.total_cost).unwrap_or_default(),
        );
    }
    let searched = Searched {
        layouts: layouts.len(),
        layouts_ruled_out: layouts.len() - simulated,
        fleets_simulated: simulated,
        max_replicas: job.limits.max_replicas,
        sampled_requests: None,
        steady_requests: None,
    };
    let traffic = berth_traffic::Summary {
        rate_rps: None,
        peak_rate_rps: None,
        gap_cv: None,
        ..workload.trace.summary()
    };
    let plan = Plan::without_fleets(job, traffic, workload.targets.clone(), skipped, searched);
    Ok(Plan { pick, closest, alternatives: fleets, batch: Some(batch), ..plan })
}

/// Those that pass come first, by their cost, and the others by how late they are.
fn rank(fleet: &Candidate) -> (Verdict, f64, u32) {
    let figure = if fleet.verdict == Verdict::Passes {
        fleet.total_cost.unwrap_or(f64::INFINITY)
    } else {
        fleet.summary.duration_s
    };
    (fleet.verdict, figure, fleet.deployment.chips())
}

/// The batch limits that get most done within the TPOT target, if there is one. None if none meet it.
fn fastest_limits(sizing: &Sizing, ladder: &ReplicaCount) -> Result<Option<(BatchLimits, Saturation)>> {
    let (family, whole) = (&ladder.family, &sizing.testbed.whole);
    let one_replica = |limits| family.fleet(1 + family.template().features.spare, limits);
    let workload = saturating(&one_replica(ladder.stated_limits()), &whole.workload)?;
    let saturated = TrialTraffic { workload, ..*whole };
    let mut choices = vec![ladder.stated_limits()];
    if saturated.workload.targets.is_empty() {
        choices.extend(
            family.limits.budgets.last().map(|&(_, widest)| widest).filter(|widest| *widest != choices[0]),
        );
    } else {
        let trial = saturated.judging(one_replica(choices[0]), family.limits.clone(), Rigour::SlowEnd, 1.0);
        let judgement = saturated.judge_all(&[trial], sizing.runner)?[0];
        choices = Vec::from_iter(judgement.outcome.met_targets().then_some(judgement.limits));
    }
    choices.retain(|&limits| one_replica(limits).start(&saturated.workload).is_ok());
    let fleets: Vec<_> = choices.iter().map(|&limits| one_replica(limits)).collect();
    let measured = choices.into_iter().zip(saturated.saturate_all(&fleets, sizing.runner)?);
    Ok(measured
        .reduce(|best, other| if other.1.requests_per_s > best.1.requests_per_s { other } else { best }))
}

impl Batch {
    /// No fleet of this layout can do the batch for less.
    fn least_total_cost(&self, ladder: &ReplicaCount) -> f64 {
        let at_slow_end_s = ladder.least_fraction() * self.requests as f64;
        let work_s = at_slow_end_s / ladder.family.started.evidence.slowdown();
        let replicas = ((at_slow_end_s / self.deadline_s).ceil() as u32).clamp(1, *ladder.rungs().end());
        let fleet = ladder.fleet(replicas, ladder.stated_limits());
        fleet.price_hr().unwrap_or(f64::INFINITY)
            * (self.start_up_s + work_s / f64::from(fleet.serving.replicas))
            / HOUR_S
    }

    /// The fewest replicas that are in time, since every further one pays for another start-up.
    fn fleet(
        &self,
        sizing: &Sizing,
        ladder: &ReplicaCount,
        limits: BatchLimits,
        saturation: Saturation,
    ) -> Result<Candidate> {
        let (slowdown, spare) = (ladder.family.started.evidence.slowdown(), sizing.job.features.spare);
        let work_s = self.requests as f64 / saturation.requests_per_s;
        let duration_s = |serving: u32, slowdown: f64| {
            self.start_up_s + (work_s / f64::from(serving) + saturation.tail_s) * slowdown
        };
        let working_s = (self.deadline_s - self.start_up_s) / slowdown - saturation.tail_s;
        let wanted = (work_s / working_s.max(saturation.tail_s.min(1.0))).ceil().max(1.0) as u32;
        let deployment = ladder.fleet(wanted.saturating_add(spare).min(*ladder.rungs().end()), limits);
        let serving = deployment.serving.replicas - spare;

        let is_in_time = |slowdown| duration_s(serving, slowdown) <= self.deadline_s;
        let (verdict, reason) = match deployment.price_hr() {
            None => (Verdict::Fails, "it needs more chips than are owned, and they have no price"),
            _ if is_in_time(slowdown) => (Verdict::Passes, ""),
            _ if is_in_time(1.0) => (Verdict::Marginal, "inside the error band, measure it"),
            _ if working_s <= 0.0 => {
                (Verdict::Fails, "starting up and one answer take longer than the deadline")
            }
            _ => (Verdict::Fails, "it needs more replicas than --max-replicas allows"),
        };
        let workload = &sizing.testbed.whole.workload;
        let fleet = Fleet::new(&deployment, &deployment.start(workload)?, workload);
        let mut summary = saturation.summary.clone();
        let sampled_rate = summary.completed as f64 / summary.duration_s;
        summary.duration_s = duration_s(serving, 1.0);
        (summary.requests, summary.completed) = (self.requests, self.requests);
        let rate = self.requests as f64 / summary.duration_s;
        let summary = summary.with_rates_times(rate / sampled_rate).priced(fleet.price_hr);
        let total_cost = fleet.price_hr.map(|price_hr| price_hr * summary.duration_s / HOUR_S);
        Ok(Candidate {
            verdict,
            reason: reason.into(),
            fleet,
            summary,
            sampled: true,
            total_cost,
            deployment,
        })
    }
}
