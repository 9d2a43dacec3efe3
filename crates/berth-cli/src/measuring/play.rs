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
    let workload = demand.workload(None);
    let predicted = berth_plan::replay(deployment, &workload, &ReplayOptions::default())?;

    let requests = trace.requests.len() as u64;
    // Turns and clients wait for their answers, so only the replay can say how long they will take.
    let waits_for_answers = trace.turns.is_some() || workload.concurrency.is_some();
    let length = match waits_for_answers {
        true => {
            format!("about {}", duration_s(predicted.served.iter().map(|it| it.end_s).fold(0.0, f64::max)))
        }
        false => duration_s(trace.duration_s()),
    };
    output::note(format_args!("sending {} over {length}", count(requests, "request")));
    let bar = output::progress(requests);
    let measured = server.play(&workload, || bar.inc(1));
    bar.finish_and_clear();
    let measured = measured.map_err(super::exit)?;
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
