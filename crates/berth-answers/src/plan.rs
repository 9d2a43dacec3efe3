//! `plan`.

use berth_plan::{Interrupt, Plan, Progress, Runner, Skipped};
use berth_scenario::{Demand, Error, Resolved, ResolvedWorkload, Result, SavedPlan, SavedPool};

use crate::commands::commands_that_settle;
use crate::levers::levers;
use crate::pools::plan_pools;
use crate::{Answer, Findings, PlanAnswer, PlanFiles};

/// The lengths of a batch of synthetic requests are drawn this many times, however large it is.
const BATCH_SAMPLE_REQUESTS: u64 = 16_000;

pub fn plan(
    resolved: &Resolved,
    files: &PlanFiles,
    runner: &dyn Runner,
    interrupt: Option<Interrupt>,
) -> Result<PlanAnswer> {
    files.check(resolved)?;
    let [asked] = &resolved.workloads[..] else { return plan_pools(resolved, files, runner, interrupt) };
    let searched = match asked.options.one::<String>("deadline")? {
        Some(deadline) => {
            search_for_batch(asked, berth_files::parse_duration_s(&deadline)?, runner, interrupt)
        }
        None => search(asked, runner, interrupt),
    };
    runner.progress(Progress::Finished);
    let (mut plan, demand) = searched?;
    let workload = demand.workload(interrupt);
    if plan.targets != workload.targets {
        asked.loader.note("no target bounds the wait for a first token, so --ttft p99:10s is assumed");
    }
    tell_of_skipped(asked, &plan);
    for candidate in plan.pick.iter_mut().chain(&mut plan.closest).chain(&mut plan.alternatives) {
        asked.name_files_in(&mut candidate.fleet.replay_args)?;
    }

    plan.warnings.iter().for_each(|warning| asked.loader.warn(warning));
    if let Some(doubt) = &mut plan.doubt {
        doubt.commands =
            commands_that_settle(&plan.alternatives[doubt.alternative], asked, files.out.as_deref())?;
    }

    for point in plan.frontier.iter_mut().flatten() {
        asked.name_files_in(&mut point.replay_args)?;
    }

    let to_save = plan.pick.as_ref().filter(|_| files.wants_saved_plan());
    let pool = to_save.map(|pick| SavedPool::new(vec![asked.name.clone()], pick, &plan.traffic));
    let saved = pool.map(|pool| SavedPlan::new(&resolved.workloads, vec![pool])).transpose()?;
    let mut page = None;
    if files.wants_page() {
        page = Some(berth_report::html::plan(&plan, plan.replay_shown(&workload)?.as_ref()));
    }
    let text = berth_report::planning::plan(&plan, files.out.as_deref().filter(|_| saved.is_some()));
    files.write(
        PlanAnswer {
            answer: Answer::new(&plan, text),
            has_pick: plan.pick.is_some(),
            saved,
            page,
            findings: Findings::Plan(Box::new(plan)),
        },
        asked.loader,
    )
}

fn search(
    asked: &ResolvedWorkload,
    runner: &dyn Runner,
    interrupt: Option<Interrupt>,
) -> Result<(Plan, Demand)> {
    let job = asked.plan_job()?;
    if job.autoscale.is_some() && asked.options.one("explore")? == Some(true) {
        return Err(Error::invalid("--explore compares fixed fleets; run it without --autoscale"));
    }
    let demand = asked.demand(Some(job.context_tokens()))?;
    let workload = demand.workload(interrupt);
    let mut plan = berth_plan::plan(&job, &workload, runner)?;
    if asked.options.one("explore")? == Some(true) {
        plan.frontier = Some(berth_plan::frontier(&job, &workload, plan.pick.as_ref(), runner)?);
        plan.levers = Some(levers(asked, &plan, &workload, runner)?);
    }
    Ok((plan, demand))
}

/// `--requests` is the size of the batch. Without it, the batch is the trace.
fn search_for_batch(
    asked: &ResolvedWorkload,
    deadline_s: f64,
    runner: &dyn Runner,
    interrupt: Option<Interrupt>,
) -> Result<(Plan, Demand)> {
    if let Some(key) =
        ["rate", "concurrency", "explore", "autoscale"].iter().find(|key| asked.options.has(key))
    {
        return Err(Error::invalid(format!(
            "a batch is all there from the start, so --deadline cannot go with --{key}"
        )));
    }
    let (job, mut traffic) = (asked.plan_job()?, asked.traffic()?);
    let stated_requests = traffic.requests.take();
    if traffic.trace.is_none() {
        stated_requests
            .ok_or_else(|| Error::Usage("--deadline needs --requests, or a --trace of the batch".into()))?;
        traffic.requests = Some(BATCH_SAMPLE_REQUESTS);
    }
    // A file of lengths needs no times, as one client takes them in turn.
    traffic.concurrency = Some(1);
    let demand = asked.demand_of(&traffic, Some(job.context_tokens()))?;
    let requests = stated_requests.unwrap_or(demand.traffic.trace.requests.len() as u64);
    let plan = berth_plan::plan_batch(&job, &demand.workload(interrupt), requests, deadline_s, runner)?;
    Ok((plan, demand))
}

fn tell_of_skipped(asked: &ResolvedWorkload, plan: &Plan) {
    plan.unpriced_note().iter().for_each(|note| asked.loader.note(note));
    // Of the whole catalog, many chips are too small for a model, and that is no news.
    if !asked.silicons.is_empty() && plan.searched.layouts > 0 {
        for Skipped { silicon, reason } in plan.skipped.iter().filter(|it| it.reason != Skipped::NO_PRICE) {
            asked.loader.note(format_args!("{silicon} is skipped: {reason}"));
        }
    }
}
