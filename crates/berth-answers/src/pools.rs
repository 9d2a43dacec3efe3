//! `plan` for a scenario of several workloads.

use berth_plan::{Interrupt, NamedWorkload, Progress, Runner};
use berth_scenario::{Error, Resolved, ResolvedWorkload, Result, SavedPlan, SavedPool};

use crate::{Answer, Findings, PlanAnswer, PlanFiles};

/// The questions that are asked of one workload at a time.
const FOR_ONE_WORKLOAD: [&str; 3] = ["deadline", "explore", "autoscale"];

pub(crate) fn plan_pools(
    resolved: &Resolved,
    files: &PlanFiles,
    runner: &dyn Runner,
    interrupt: Option<Interrupt>,
) -> Result<PlanAnswer> {
    let (mut jobs, mut demands) = (Vec::new(), Vec::new());
    let first = &resolved.workloads[0];
    for asked in &resolved.workloads {
        let named = |error: Error| error.about(&asked.name);
        if let Some(key) = FOR_ONE_WORKLOAD.iter().find(|key| asked.options.has(key)) {
            return Err(Error::invalid(format!(
                "--{key} plans one workload at a time; choose one with --name"
            )));
        }
        if asked.prices.owned() != first.prices.owned() {
            return Err(Error::invalid(
                "all workloads draw on the same accelerators; put `own` at the top of the file",
            ));
        }
        let job = asked.plan_job().map_err(named)?;
        demands.push(asked.demand(Some(job.context_tokens())).map_err(named)?);
        jobs.push(job);
    }
    let workloads: Vec<_> = (resolved.workloads.iter().zip(jobs).zip(&demands))
        .map(|((asked, job), demand)| NamedWorkload {
            name: asked.name.clone(),
            job,
            workload: demand.workload(interrupt),
        })
        .collect();
    let pools = berth_plan::plan_pools(&workloads, runner);
    runner.progress(Progress::Finished);
    let mut pools = pools?;
    pools.warnings.iter().for_each(|warning| first.loader.warn(warning));

    let mut saved_pools = Vec::new();
    for pool in &mut pools.pools {
        let names: Vec<_> = pool.workloads.iter().map(|served| served.name.clone()).collect();
        let is_served = |asked: &&ResolvedWorkload| asked.name == names[0];
        resolved
            .workloads
            .iter()
            .find(is_served)
            .unwrap_or(first)
            .name_files_in(&mut pool.pick.fleet.replay_args)?;
        saved_pools.push(SavedPool::new(names, &pool.pick, &pool.traffic));
    }
    let has_pick = pools.price_hr.is_some();
    let saved = (has_pick && files.wants_saved_plan())
        .then(|| SavedPlan::new(&resolved.workloads, saved_pools))
        .transpose()?;
    let page = files.wants_page().then(|| berth_report::html::pools(&pools));
    let answer = Answer::new(&pools, berth_report::planning::pools(&pools));
    files.write(
        PlanAnswer { answer, has_pick, saved, page, findings: Findings::Pools(Box::new(pools)) },
        first.loader,
    )
}
