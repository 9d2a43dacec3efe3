//! Rehearsal: the observed load in the simulator, first on the server as it is, then with one change at a time.

mod baseline;
mod lengths;
mod load;
mod remedies;
mod server;

use berth_files::{Error, Result};

pub use server::Server;

use crate::diagnosis::Diagnosis;
use crate::judge::diagnose;
use crate::rehearsal::Rehearsal;
use crate::rules::{Evidence, MemoryPool};
use crate::scrape::Adapter;
use crate::thresholds::Thresholds;
use crate::trace::NeutralTrace;
use crate::window::Window;
use crate::words::number;
use baseline::Baseline;
use load::RebuiltLoad;
use server::{adopt_reported_limits, serving_replica};

/// [`diagnose`] with the cost model as evidence, then a rehearsal.
pub fn diagnose_and_rehearse(
    trace: &NeutralTrace,
    thresholds: &Thresholds,
    server: &Server,
) -> Result<Diagnosis> {
    let mut server = server.clone();
    adopt_reported_limits(&mut server.deployment, trace)?;
    let hardware = serving_replica(&server.deployment)?;
    let mut diagnosis = diagnose(trace, thresholds, Some(&hardware));
    let mut rehearsal = Rehearsal { basis: hardware.evidence.tag(), ..Rehearsal::default() };
    if let Err(reason) = rehearse(&mut rehearsal, &diagnosis, trace, thresholds, server) {
        rehearsal.summary = format!("Nothing is ranked: {reason}.");
    }
    diagnosis.rehearsal = Some(rehearsal);
    Ok(diagnosis)
}

/// Fills in the rehearsal as far as it gets; the error says what stopped it.
fn rehearse(
    rehearsal: &mut Rehearsal,
    diagnosis: &Diagnosis,
    trace: &NeutralTrace,
    thresholds: &Thresholds,
    mut server: Server,
) -> Result<()> {
    let worst = &diagnosis.replicas[0];
    let replica = &trace.replicas[worst.index];
    let role = replica.labels.get("engine_type").map(String::as_str);
    if server.deployment.prefill.is_some() || matches!(role, Some("prefill" | "decode")) {
        return Err(Error::new("a prefill/decode split is not rehearsed; try changes with `berth replay`"));
    }
    let adapter = Adapter::engine(diagnosis.engine.as_deref().unwrap_or("vllm"))?;
    let windows = diagnosis.windows(trace);
    let own =
        Window::between(replica, diagnosis.period.start_s, diagnosis.period.end_s).expect("it was judged");
    let fixed_slots = adapter.fixed_slots;
    let evidence = Evidence::new(&own, &worst.figures, None, thresholds, &trace.source);
    let saturated =
        evidence.waiting_persists().ok_or_else(|| Error::new("there are too few samples of the queue"))?;

    if let Some(pool) = evidence.full_pool().filter(|pool| *pool != MemoryPool::Attention) {
        // The changes that are tried enlarge the attention cache or the batch, and neither would help.
        return Err(Error::new(format!("the size of the {} is not rehearsed", pool.name())));
    }

    let deployment = &mut server.deployment;
    (deployment.serving.replicas, deployment.features.spare) = (windows.len() as u32, 0);
    let layout = &mut deployment.serving.layout;
    if let Some(limit) = evidence.evident_batch_limit().filter(|_| layout.max_num_seqs.is_none()) {
        layout.max_num_seqs = Some(limit as u32);
        rehearsal
            .assumptions
            .push(format!("The batch limit is {}, since the batch stays there.", number(limit)));
    } else if layout.max_num_seqs.is_none() {
        // A batch above the engine's default limit shows that the limit was raised.
        let seen = worst.figures.peak_running.unwrap_or(0.0) as u32;
        let default = serving_replica(deployment)?.settings.max_num_seqs;
        deployment.serving.layout.max_num_seqs = (seen > default).then(|| seen.saturating_mul(2));
    }
    let hardware = serving_replica(deployment)?;
    if deployment.serving.layout.max_num_batched_tokens.is_none() && !fixed_slots {
        let budget = number(hardware.settings.max_num_batched_tokens.into());
        rehearsal.assumptions.push(format!(
            "The token budget is the engine's default of {budget}; give --max-num-batched-tokens if not."
        ));
    }
    let rebuilt =
        RebuiltLoad::new(diagnosis, &windows, saturated, &server, &hardware, &mut rehearsal.assumptions)?;
    rehearsal.load = Some(rebuilt.load);

    let baseline = Baseline::fit(&server.deployment, &rebuilt, &diagnosis.figures, &hardware, fixed_slots)?;
    rehearsal.slowdown = Some(baseline.slowdown);
    rehearsal.checks = baseline.checks.clone();
    rehearsal.summary = baseline.verdict()?;
    rehearsal.reproduced = true;
    rehearsal.bands = Some(hardware.evidence.bands);
    let (unchanged, remedies) = remedies::rank(&server.deployment, &hardware, &rebuilt, &baseline, adapter);
    (rehearsal.baseline, rehearsal.remedies) = (unchanged, remedies);
    Ok(())
}
