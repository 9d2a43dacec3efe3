//! `replay`.

use std::path::PathBuf;

use berth_plan::{Interrupt, ReplayOptions, Served};
use berth_scenario::{Error, Resolved, Result};

use crate::Answer;

/// Each field is the flag of its name.
pub struct ReplayFiles {
    pub requests_out: Option<PathBuf>,
    pub emit_program: Option<PathBuf>,
    pub metrics_out: Option<PathBuf>,
    pub metrics_interval_s: f64,
    pub html: Option<PathBuf>,
}

impl ReplayFiles {
    /// The files that would be written, apart from the folder of scrapes.
    fn paths(&self) -> Vec<PathBuf> {
        let beside =
            self.emit_program.as_ref().map(|path| path.with_file_name(berth_plan::emitted_trace_name(path)));
        // The page may go into a folder that `--metrics-out` is about to make.
        let new_folder = self.metrics_out.as_ref().filter(|folder| !folder.exists());
        let has_its_folder = |page: &PathBuf| {
            let folder = page.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.exists());
            !new_folder.zip(folder).is_some_and(|(new, own)| new.starts_with(own))
        };
        let page = self.html.clone().filter(has_its_folder);
        [&self.requests_out, &self.emit_program, &beside, &page].into_iter().flatten().cloned().collect()
    }
}

pub struct ReplayAnswer {
    pub answer: Answer,
    pub served: Vec<Served>,
}

pub fn replay(
    resolved: &Resolved,
    files: &ReplayFiles,
    interrupt: Option<Interrupt>,
) -> Result<ReplayAnswer> {
    berth_files::spare_inputs(&resolved.inputs, files.paths())?;
    if let Some(file) =
        files.metrics_out.as_ref().and_then(|folder| folder.ancestors().find(|path| path.is_file()))
    {
        return Err(Error::invalid(format!("{} is a file; give --metrics-out a folder", file.display())));
    }
    let asked = resolved.only_workload()?;
    let deployment = asked.deployment()?;
    if asked.planned.as_ref().is_some_and(|pool| pool.workloads.len() > 1) {
        asked
            .loader
            .warn("the plan has other workloads on the same replicas, and this replay leaves them out");
    }
    // Too many synthetic requests are refused before they are drawn.
    let traffic = asked.traffic()?;
    if let Some(requests) =
        traffic.requests.filter(|_| traffic.trace.is_none() && traffic.prometheus.is_none())
    {
        berth_plan::check_replay_size(requests, false)?;
    }
    let demand = asked.demand(Some(deployment.context_tokens()))?;
    let workload = demand.workload(interrupt);
    let options = ReplayOptions {
        slowdown: asked.options.one("slowdown")?.unwrap_or(1.0),
        sample_interval_s: files.metrics_out.is_some().then_some(files.metrics_interval_s),
        ..ReplayOptions::default()
    };
    let (deployment, changes) = deployment.nearest_that_starts(&workload);
    let mut replay = berth_plan::replay(&deployment, &workload, &options)?;
    replay.fleet.assumptions.extend(changes);
    let traffic = workload.trace.summary();

    if let Some(path) = &files.requests_out {
        berth_files::write_with(path, |out| berth_plan::write_requests_csv(&replay.served, out))
            .map_err(Error::failed)?;
    }
    if let Some(path) = &files.emit_program {
        berth_plan::emit_program(&deployment, &workload, options.slowdown, path)?;
    }
    if let Some(folder) = &files.metrics_out {
        berth_diagnose::write_scrapes(folder, &replay)?;
    }
    if let Some(path) = &files.html {
        let drawn =
            berth_plan::replay(&deployment, &workload, &options.with_timeline(replay.summary.end_s()))?;
        berth_files::write(path, berth_report::html::replay(&drawn, &traffic)).map_err(Error::failed)?;
    }
    let text = berth_report::planning::replay(&replay, &traffic, workload.concurrency);
    Ok(ReplayAnswer { answer: Answer::new(&replay, text), served: replay.served })
}
