//! `plan`.

use std::path::PathBuf;

use berth_plan::{Interrupt, Plan, Progress, Runner, Skipped};
use berth_scenario::{Error, Resolved, ResolvedWorkload, Result, SavedPlan, SavedPool};

use crate::Answer;
use crate::commands::commands_that_settle;

/// Each path is the flag of its name.
#[derive(Default)]
pub struct PlanFiles {
    pub out: Option<PathBuf>,
    pub html: Option<PathBuf>,
    /// Return the saved plan and the page even where no path asks for them.
    pub keep_in_memory: bool,
}

pub struct PlanAnswer {
    pub answer: Answer,
    pub has_pick: bool,
    pub saved: Option<SavedPlan>,
    pub page: Option<String>,
}

pub fn plan(
    resolved: &Resolved,
    files: &PlanFiles,
    runner: &dyn Runner,
    interrupt: Option<Interrupt>,
) -> Result<PlanAnswer> {
    // Planning a saved plan again may well replace it, as it has been read whole by now.
    let replanned = resolved.saved_plan_file.as_ref();
    let inputs = || resolved.inputs.iter().filter(|&input| Some(input) != replanned);
    berth_files::spare_inputs(inputs(), files.out.iter().chain(&files.html))?;
    berth_files::spare_inputs(replanned, &files.html)?;

    let asked = resolved.only_workload()?;
    let job = asked.plan_job()?;
    let demand = asked.demand(Some(job.context_tokens()))?;
    let workload = demand.workload(interrupt);
    let plan = berth_plan::plan(&job, &workload, runner);
    runner.progress(Progress::Finished);
    let mut plan = plan?;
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

    let to_save = plan.pick.as_ref().filter(|_| files.out.is_some() || files.keep_in_memory);
    let pool = to_save.map(|pick| SavedPool::new(vec![asked.name.clone()], pick, &plan.traffic));
    let saved = pool.map(|pool| SavedPlan::new(resolved, vec![pool])).transpose()?;
    match (&files.out, &saved) {
        (Some(path), Some(saved)) => saved.save(path)?,
        (Some(path), None) if path.is_file() => asked.loader.warn(format_args!(
            "no fleet passes, so {} was not written; the earlier plan in it is stale",
            path.display()
        )),
        _ => {}
    }
    let mut page = None;
    if files.html.is_some() || files.keep_in_memory {
        page = Some(berth_report::html::plan(&plan, plan.replay_shown(&workload)?.as_ref()));
    }
    if let Some((path, page)) = files.html.as_ref().zip(page.as_ref()) {
        berth_files::write(path, page).map_err(Error::failed)?;
    }
    let text = berth_report::planning::plan(&plan, files.out.as_deref().filter(|_| saved.is_some()));
    Ok(PlanAnswer { answer: Answer::new(&plan, text), has_pick: plan.pick.is_some(), saved, page })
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
