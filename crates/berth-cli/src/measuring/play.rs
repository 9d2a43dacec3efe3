//! `berth sound` under a trace: the live server beside its replay.

use std::path::Path;

use berth_measure::sound::{Played, Server};
use berth_plan::{Deployment, Replay, ReplayOptions, Workload};
use berth_report::text::{count, duration_s};

use crate::exit::{Exit, Outcome};
use crate::output;
use crate::planning::traffic::TrafficFlags;

#[derive(serde::Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    measured: &'a Played,
    predicted: &'a Replay,
}

pub(super) fn play(
    server: &mut Server,
    deployment: &Deployment,
    traffic: &TrafficFlags,
    out: Option<&Path>,
    json: bool,
) -> Outcome {
    berth_files::spare_inputs(traffic.traffic().trace, out)?;
    let context = deployment.serving.layout.max_model_len.unwrap_or(deployment.model.context_tokens);
    let trace = traffic.load(Some(server.context_tokens.unwrap_or(context).min(context)))?.trace;
    let predicted = berth_plan::replay(deployment, &Workload::new(&trace), &ReplayOptions::default())?;

    let requests = trace.requests.len() as u64;
    output::note(format_args!(
        "sending {} over {}",
        count(requests, "request"),
        duration_s(trace.duration_s())
    ));
    let bar = output::progress(requests);
    let measured = server.play(&trace, || bar.inc(1));
    bar.finish_and_clear();
    measured.warnings.iter().for_each(output::warning);

    // The figures are shown even if the file cannot be written, and the file is kept even if they cannot be.
    let written = out.map(|out| berth_files::write_with(out, |csv| measured.write_csv(&trace, csv)));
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
