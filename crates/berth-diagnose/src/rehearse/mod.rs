//! Rehearsal: the observed load in the simulator, first on the server as it is, then with one change at a time.

mod baseline;
mod load;
mod remedies;
mod shape;

use berth_files::{Error, Result};
use berth_physics::{Bands, Replica};
use berth_plan::Deployment;
use serde::Serialize;

pub use baseline::Check;
pub use load::Load;
pub use remedies::{Outcome, Remedy};

use crate::diagnosis::{Diagnosis, between, diagnose};
use crate::rules::Evidence;
use crate::scrape::Adapter;
use crate::thresholds::Thresholds;
use crate::trace::{NeutralTrace, Signal};
use crate::words::number;
use baseline::Baseline;
use load::Rebuilt;

/// What the user says of the server. The metrics fill in the rest.
#[derive(Clone, Debug)]
pub struct Server {
    /// Its number of replicas is replaced by the number seen.
    pub deployment: Deployment,
    /// Mean lengths, for an engine that exports none.
    pub prompt_tokens: Option<u32>,
    pub output_tokens: Option<u32>,
    /// The mean prompt and output of a saved plan, used only if neither the user nor the engine gives any.
    pub planned_tokens: Option<(f64, f64)>,
}

/// Predictions, not measurements.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Rehearsal {
    /// The simulated server behaves as the real one did. Nothing is ranked otherwise.
    pub reproduced: bool,
    /// One sentence: how closely, or why not.
    pub summary: String,
    pub load: Option<Load>,
    /// The one fitted number: how much longer than predicted the steps take.
    pub slowdown: Option<f64>,
    pub checks: Vec<Check>,
    /// The simulated server with no change.
    pub baseline: Option<Outcome>,
    /// Best first.
    pub remedies: Vec<Remedy>,
    /// `MEASURED` or `prior`, and the cost model's error band on this accelerator.
    pub basis: &'static str,
    pub bands: Option<Bands>,
    pub assumptions: Vec<String>,
}

/// [`diagnose`] with the cost model as evidence, then a rehearsal.
pub fn diagnose_and_rehearse(
    trace: &NeutralTrace,
    thresholds: &Thresholds,
    server: &Server,
) -> Result<Diagnosis> {
    let mut server = server.clone();
    adopt_reported_limits(&mut server.deployment, trace)?;
    let hardware = sized(&server.deployment)?;
    let mut diagnosis = diagnose(trace, thresholds, Some(&hardware));
    let mut rehearsal = Rehearsal { basis: hardware.evidence.tag(), ..Rehearsal::default() };
    if let Err(reason) = rehearse(&mut rehearsal, &diagnosis, trace, thresholds, server) {
        rehearsal.summary = format!("Nothing is ranked: {reason}.");
    }
    diagnosis.rehearsal = Some(rehearsal);
    Ok(diagnosis)
}

fn sized(deployment: &Deployment) -> Result<Replica> {
    let Deployment { model, serving, profile, .. } = deployment;
    Replica::with_any_context(model, &serving.silicon, &serving.layout, profile).map_err(Error::new)
}

fn adopt_reported_limits(deployment: &mut Deployment, trace: &NeutralTrace) -> Result<()> {
    let reported = |signal| {
        let latest = trace.replicas.iter().flat_map(|replica| replica.samples.iter().rev());
        latest.filter_map(|sample| sample.get(signal)).find(|value| (1.0..1e9).contains(value))
    };
    let mut layout = deployment.serving.layout;
    layout.max_num_seqs = layout.max_num_seqs.or(reported(Signal::MaxNumSeqs).map(|it| it as u32));
    layout.max_num_batched_tokens =
        layout.max_num_batched_tokens.or(reported(Signal::MaxNumBatchedTokens).map(|it| it as u32));
    // Blocks times block size is the capacity only where every layer keeps every token.
    let pool = sized(deployment)?.pool;
    if pool.window_share == 0.0 && pool.state == 0.0 {
        layout.kv_cache_tokens =
            layout.kv_cache_tokens.or(reported(Signal::KvCapacityTokens).map(|it| it as u64));
    }
    deployment.serving.layout = layout;
    Ok(())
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
    let own = between(replica, diagnosis.period.start_s, diagnosis.period.end_s).expect("it was judged");
    let fixed_slots = adapter.fixed_slots;
    let evidence = Evidence { window: &own, figures: &worst.figures, physics: None, thresholds, fixed_slots };
    let saturated =
        evidence.waiting_persists().ok_or_else(|| Error::new("there are too few samples of the queue"))?;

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
        let default = sized(deployment)?.settings.max_num_seqs;
        deployment.serving.layout.max_num_seqs = (seen > default).then(|| seen.saturating_mul(2));
    }
    let hardware = sized(deployment)?;
    if deployment.serving.layout.max_num_batched_tokens.is_none() && !fixed_slots {
        let budget = number(hardware.settings.max_num_batched_tokens.into());
        rehearsal.assumptions.push(format!(
            "The token budget is the engine's default of {budget}; give --max-num-batched-tokens if not."
        ));
    }
    let rebuilt =
        Rebuilt::new(diagnosis, &windows, saturated, &server, &hardware, &mut rehearsal.assumptions)?;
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
