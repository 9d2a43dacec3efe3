//! What a replay takes for granted about sessions, caches and routers.

use crate::deployment::{Deployment, StartedFleet};
use crate::features::Routing;
use crate::program::Offload;
use crate::workload::Workload;

/// In sentences, for a fleet's `assumptions`.
pub(crate) fn cache_assumptions(
    deployment: &Deployment,
    started: &StartedFleet,
    workload: &Workload,
) -> Vec<String> {
    let (features, trace, caches) = (&deployment.features, &workload.trace, started.caches_prefixes);
    let mut said = Vec::new();
    let mut say = |holds: bool, sentence: &str| said.extend(holds.then(|| sentence.to_owned()));
    let has_logged_hits =
        trace.cached_tokens.is_some() && workload.prefixes().is_some_and(|all| all.has_logged_hits());
    say(
        caches && has_logged_hits,
        "Where the trace shows nothing better, its logged cached tokens are taken as hits on any replica, \
         whatever the size of its cache.",
    );
    let pool = &started.prefill.as_ref().unwrap_or(&started.serving).pool;
    say(
        caches && (pool.has_state() || pool.window_share > 0.0),
        "This model's sliding or recurrent layers reuse a prefix only up to a saved checkpoint.",
    );
    let (routing, is_alone) =
        (features.routing, deployment.serving.replicas == 1 && deployment.prefill.is_none());
    say(
        routing.is_cache_aware() && !caches && !is_alone,
        &format!("No prefix is cached, so {routing} routing goes by least load."),
    );
    say(
        routing == Routing::Session && trace.turns.is_none() && !is_alone,
        "The traffic has no sessions, so session routing goes round robin.",
    );
    say(
        features.kv_offload_gb.is_some_and(|gb| gb > 0.0) && !caches,
        "The traffic shares no prefix, so nothing is loaded from CPU memory.",
    );
    say(
        workload.has_priorities(),
        "The engine admits and preempts by priority, which each request must carry.",
    );
    if let Some(Offload { link_gb_s, .. }) = Offload::of(deployment, started) {
        say(
            true,
            &format!(
                "Each chip loads KV from CPU memory at {link_gb_s:.0} GB/s, and copying it there is free."
            ),
        );
    }
    said
}
