//! `berth sound` under a trace: the live server beside its replay.

use std::path::Path;

use berth_measure::sound::{Played, Server};
use berth_plan::{Deployment, Replay, ReplayOptions};
use berth_report::text::{count, duration_s};
use berth_scenario::ResolvedWorkload;

use crate::exit::{Exit, Outcome};
use crate::output;

#[derive(serde::Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    measured: &'a Played,
    predicted: &'a Replay,
}

pub(super) fn play(
    server: &mut Server,
    deployment: &Deployment,
    asked: &ResolvedWorkload,
    out: Option<&Path>,
    json: bool,
) -> Outcome {
    let context = deployment.context_tokens();
    let demand = asked.demand(Some(server.context_tokens.unwrap_or(context).min(context)))?;
    let trace = &demand.traffic.trace;
    let predicted = berth_plan::replay(deployment, &demand.workload(None), &ReplayOptions::default())?;

    let requests = trace.requests.len() as u64;
    output::note(format_args!(
        "sending {} over {}",
        count(requests, "request"),
        duration_s(trace.duration_s())
    ));
    let bar = output::progress(requests);
    let measured = server.play(trace, || bar.inc(1));
    bar.finish_and_clear();
    measured.warnings.iter().for_each(output::warning);

    // The figures are shown even if the file cannot be written, and the file is kept even if they cannot be.
    let written = out.map(|out| berth_files::write_with(out, |csv| measured.write_csv(trace, csv)));
    match json {
        true => output::json(&Answer { measured: &measured, predicted: &predicted })?,
        false => output::text(berth_report::measuring::played(&measured, &predicted))?,
    }
    written.transpose().map_err(Exit::failed)?;
    match &measured.stopped {
        Some(why) => Err(Exit::failed(format!("{why}; the measured figures cover only part of the trace"))),
        None if measured.completed == 0 => Err(Exit::failed("every request failed")),
        None => Ok(()),
    }
}
