//! The server that a rehearsal simulates: what the user says of it, and what its metrics add.

use berth_files::{Error, Result};
use berth_physics::Replica;
use berth_plan::Deployment;

use crate::trace::{NeutralTrace, Signal};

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

/// One serving replica of the deployment, with its memory and step cost.
pub(super) fn serving_replica(deployment: &Deployment) -> Result<Replica> {
    let Deployment { model, serving, profile, .. } = deployment;
    Replica::with_any_context(model, &serving.silicon, &serving.layout, profile).map_err(Error::new)
}

/// Takes the limits that the engine reports, where the user has stated none.
pub(super) fn adopt_reported_limits(deployment: &mut Deployment, trace: &NeutralTrace) -> Result<()> {
    let reported = |signal| {
        let latest = trace.replicas.iter().flat_map(|replica| replica.samples.iter().rev());
        latest.filter_map(|sample| sample.get(signal)).find(|value| (1.0..1e9).contains(value))
    };
    let mut layout = deployment.serving.layout;
    layout.max_num_seqs = layout.max_num_seqs.or(reported(Signal::MaxNumSeqs).map(|it| it as u32));
    layout.max_num_batched_tokens =
        layout.max_num_batched_tokens.or(reported(Signal::MaxNumBatchedTokens).map(|it| it as u32));
    // Blocks times block size is the capacity only where every layer keeps every token.
    let pool = serving_replica(deployment)?.pool;
    if pool.window_share == 0.0 && !pool.has_state() {
        layout.kv_cache_tokens =
            layout.kv_cache_tokens.or(reported(Signal::KvCapacityTokens).map(|it| it as u64));
    }
    deployment.serving.layout = layout;
    Ok(())
}
