//! Several workloads: which of them share replicas, and who gets the accelerators that are owned.

use std::sync::Arc;

use berth_catalog::{EngineKind, Prices};
use serde::Serialize;

use super::candidate::{Candidate, Verdict};
use super::demand::Demand;
use super::job::PlanJob;
use super::ladder::Cost;
use super::sizing::Sizing;
use super::testbed::Testbed;
use super::trial::Runner;
use crate::distribution::Percentiles;
use crate::error::{Error, Result};
use crate::replay::{self, ReplayOptions};
use crate::target::{Attainment, Metric};
use crate::workload::Workload;

pub struct NamedWorkload<'a> {
    pub name: String,
    pub job: PlanJob,
    pub workload: Workload<'a>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Pools {
    /// Of all the pools. None unless every workload passes.
    pub price_hr: Option<f64>,
    /// What they would cost if no two workloads shared replicas and no accelerator were owned.
    pub separate_price_hr: Option<f64>,
    pub pools: Vec<Pool>,
    /// The workloads that no layout can run at all.
    pub unserved: Vec<String>,
    pub warnings: Vec<String>,
}

/// One fleet. Where no fleet passes, it is the closest.
#[derive(Clone, Debug, Serialize)]
pub struct Pool {
    #[serde(flatten)]
    pub pick: Candidate,
    /// The most urgent first.
    pub workloads: Vec<ServedWorkload>,
    #[serde(skip)]
    pub traffic: berth_traffic::Summary,
}

#[derive(Clone, Debug, Serialize)]
pub struct ServedWorkload {
    pub name: String,
    pub verdict: Verdict,
    /// What its requests must carry as `priority` in a shared pool. The lowest number is served first.
    pub priority: Option<u8>,
    pub ttft_ms: Option<Percentiles>,
    pub tpot_ms: Option<Percentiles>,
    pub e2e_ms: Option<Percentiles>,
    pub targets: Vec<Attainment>,
}

/// Some workloads on one fleet, the most urgent first, and the cheapest such fleet that passes.
struct Share<'a> {
    members: Vec<&'a NamedWorkload<'a>>,
    pick: Option<Candidate>,
}

/// Finds the cheapest pools in which every workload passes. Every job has the same owned accelerators.
pub fn plan_pools(workloads: &[NamedWorkload], runner: &dyn Runner) -> Result<Pools> {
    let mut by_urgency: Vec<_> = workloads.iter().collect();
    by_urgency.sort_by(|a, b| longest_wait_ms(&a.workload).total_cmp(&longest_wait_ms(&b.workload)));
    let (mut shares, mut separate_price_hr) = (Vec::<Share>::new(), Some(0.0));
    for named in by_urgency {
        let alone =
            Share::sized(vec![named], |prices| prices.clone().with_nothing_owned(), f64::INFINITY, runner)?;
        separate_price_hr =
            separate_price_hr.zip(alone.pick.as_ref()).map(|(sum, pick)| sum + pick.price_hr());
        match best_to_join(&shares, &alone, runner)? {
            Some((index, joined)) => shares[index] = joined,
            None => shares.push(alone),
        }
    }
    hand_out_owned(&mut shares, runner)?;

    let order = |share: &Share| {
        share
            .members
            .iter()
            .filter_map(|member| workloads.iter().position(|other| other.name == member.name))
            .min()
    };
    shares.sort_by_key(order);
    let price_hr = shares.iter().map(|share| share.pick.as_ref().map(Candidate::price_hr)).sum();
    let mut pools =
        Pools { price_hr, separate_price_hr, pools: Vec::new(), unserved: Vec::new(), warnings: Vec::new() };
    for share in shares {
        share.report_to(&mut pools, runner)?;
    }
    Ok(pools)
}

fn longest_wait_ms(workload: &Workload) -> f64 {
    let waits = workload.targets.iter().filter(|target| target.metric != Metric::Tpot);
    waits.map(|target| target.limit_ms).fold(f64::INFINITY, f64::min)
}

/// The pool with which a workload saves most, if any saves anything, and the pool that they make together.
fn best_to_join<'a>(
    shares: &[Share<'a>],
    alone: &Share<'a>,
    runner: &dyn Runner,
) -> Result<Option<(usize, Share<'a>)>> {
    let (mut best, mut best_saving_hr) = (None, 0.0);
    for (index, share) in shares.iter().enumerate() {
        let Some(apart_hr) =
            share.pick.as_ref().zip(alone.pick.as_ref()).map(|(a, b)| a.price_hr() + b.price_hr())
        else {
            continue;
        };
        let members = [&share.members[..], &alone.members].concat();
        if !can_share(&members) {
            continue;
        }
        let joined = Share::sized(
            members,
            |prices| prices.clone().with_nothing_owned(),
            apart_hr - best_saving_hr,
            runner,
        )?;
        if let Some(price_hr) = joined.pick.as_ref().map(Candidate::price_hr) {
            (best, best_saving_hr) = (Some((index, joined)), apart_hr - price_hr);
        }
    }
    Ok(best)
}

/// Workloads can share replicas if they ask for the same fleet, of an engine that schedules by priority.
fn can_share(members: &[&NamedWorkload]) -> bool {
    let job = &members[0].job;
    let has_priorities = |kind| matches!(kind, EngineKind::Vllm | EngineKind::Sglang);
    members.iter().all(|member| member.job == *job)
        && job.engines.iter().chain([&job.layout.engine]).all(|engine| has_priorities(engine.kind))
        && Testbed::can_merge(&Vec::from_iter(members.iter().map(|member| &member.workload)))
}

/// Owned accelerators go first to the pool that saves most with each of them.
fn hand_out_owned(shares: &mut [Share], runner: &dyn Runner) -> Result<()> {
    let Some(mut left) = shares.first().map(|share| share.members[0].job.prices.owned().clone()) else {
        return Ok(());
    };
    if left.is_empty() {
        return Ok(());
    }
    let mut offers = Vec::new();
    for (index, share) in shares.iter().enumerate() {
        let Some(with_all) = Share::sized(share.members.clone(), Prices::clone, f64::INFINITY, runner)?.pick
        else {
            continue;
        };
        let used = with_all.fleet.owned_chips().map(|(_, chips)| chips).sum::<u32>().max(1);
        let rented_hr = share.pick.as_ref().map_or(f64::MAX, Candidate::price_hr);
        offers.push(((rented_hr - with_all.price_hr()) / f64::from(used), index, with_all));
    }
    offers.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (_, index, with_all) in offers {
        let share = &mut shares[index];
        let pick = match *with_all.deployment.prices.owned() == left {
            true => Some(with_all),
            false => {
                Share::sized(
                    share.members.clone(),
                    |prices| prices.clone().with_owned(left.clone()),
                    f64::INFINITY,
                    runner,
                )?
                .pick
            }
        };
        share.pick = pick.or(share.pick.take());
        for (silicon, chips) in share.pick.iter().flat_map(|pick| pick.fleet.owned_chips()) {
            left.entry(silicon.into()).and_modify(|left| *left -= chips);
        }
    }
    Ok(())
}

impl<'a> Share<'a> {
    fn sized(
        members: Vec<&'a NamedWorkload<'a>>,
        prices: impl Fn(&Prices) -> Prices,
        below_hr: f64,
        runner: &dyn Runner,
    ) -> Result<Self> {
        let mut job = members[0].job.clone();
        job.prices = Arc::new(prices(&job.prices));
        job.features.priority_scheduling |= members.len() > 1;
        let named = |error: Error| match error {
            Error::Invalid(cause) => Error::new(format!("{}: {cause}", members[members.len() - 1].name)),
            other => other,
        };
        job.check().map_err(named)?;
        let testbed = &testbed(&members).map_err(named)?;
        let demand = &Demand::new(&testbed.searched, &job.features);
        let sizing = Sizing { job: &job, testbed, demand, runner, floor_hr: 0.0 };
        // Without the owned accelerators there may be none that has a price.
        let pick = match job.deployments(testbed.longest_tokens) {
            Ok((layouts, _)) => sizing.cheapest_of_any_kind(layouts, Cost::below(below_hr))?,
            Err(_) if !members[0].job.prices.owned().is_empty() => None,
            Err(error) => return Err(named(error)),
        };
        Ok(Self { members, pick })
    }

    fn report_to(self, pools: &mut Pools, runner: &dyn Runner) -> Result<()> {
        let (first, testbed) = (self.members[0], &testbed(&self.members)?);
        let rented_only = || PlanJob {
            prices: Arc::new(Prices::clone(&first.job.prices).with_nothing_owned()),
            ..first.job.clone()
        };
        let closest = || super::plan(&rented_only(), &first.workload, runner).map(|plan| plan.closest);
        let Some(pick) = self.pick.map_or_else(closest, |pick| Ok(Some(pick)))? else {
            pools.unserved.push(first.name.clone());
            return Ok(());
        };
        let workload = &testbed.given.workload;
        let replay = replay::replay(&pick.deployment, workload, &ReplayOptions::default())?;
        let served_workload =
            |(class, member): (u8, &&NamedWorkload)| {
                let own = || {
                    replay.served.iter().filter(|served| {
                        workload.class_for_targets(served.request as usize).is_none_or(|of| of == class)
                    })
                };
                let [ttft_ms, tpot_ms, e2e_ms] = [Metric::Ttft, Metric::Tpot, Metric::E2e]
                    .map(|metric| Percentiles::of(own().filter_map(|served| served.latency_ms(metric))));
                let targets =
                    replay.summary.targets.iter().enumerate().filter(|&(index, _)| {
                        workload.target_classes.get(index).is_none_or(|&of| of == class)
                    });
                ServedWorkload {
                    name: member.name.clone(),
                    verdict: pick.verdict,
                    priority: (self.members.len() > 1).then_some(class),
                    ttft_ms,
                    tpot_ms,
                    e2e_ms,
                    targets: targets.map(|(_, attainment)| *attainment).collect(),
                }
            };
        let workloads = (0..).zip(&self.members).map(served_workload).collect();
        let demand = &Demand::new(&testbed.searched, &first.job.features);
        let warnings = Sizing { job: &first.job, testbed, demand, runner, floor_hr: 0.0 }.warnings(&pick);
        pools.warnings.extend(warnings.into_iter().map(|warning| format!("{}: {warning}", first.name)));
        pools.pools.push(Pool { pick, workloads, traffic: workload.trace.summary() });
        Ok(())
    }
}

fn testbed<'a>(members: &[&'a NamedWorkload<'a>]) -> Result<Testbed<'a>> {
    let context_tokens = members[0].job.context_tokens();
    match members {
        [only] => Testbed::new(&only.workload, context_tokens),
        several => {
            Testbed::merged(&Vec::from_iter(several.iter().map(|member| &member.workload)), context_tokens)
        }
    }
}
