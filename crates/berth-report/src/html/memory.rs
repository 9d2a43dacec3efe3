//! Where the memory of a fleet's chips goes.

use berth_physics::{Layout, Replica};
use berth_plan::{Deployment, Fleet};

use super::page::{Section, Share};
use crate::text::{bytes, percent, thousands};

pub(super) fn memory(deployment: &Deployment, fleet: &Fleet) -> Option<Section> {
    let Deployment { model, serving, profile, features, .. } = deployment;
    let layout = Layout {
        without_prefix_cache: !features.prefix_caching,
        max_model_len: Some(fleet.serving.settings.max_model_len),
        ..serving.layout
    };
    let memory = Replica::with_any_context(model, &serving.silicon, &layout, profile).ok()?.memory;
    let parts = [
        ("Weights", memory.weights_bytes),
        ("KV cache", memory.kv_bytes),
        ("Activations", memory.activations_bytes),
        ("Runtime", memory.runtime_bytes),
        ("Unused", memory.unused_bytes),
    ];
    let state_pool = (memory.state_pool_bytes > 0.0).then_some(("State pool", memory.state_pool_bytes));
    let shares = parts.into_iter().chain(state_pool).map(|(name, size)| {
        let share = size / memory.total_bytes;
        let amount = format!("{} ({})", bytes(size), percent(share));
        Share { name, amount, percent: (share * 1000.0).round() / 10.0 }
    });
    let intro = format!(
        "Each {}{} has {}. The KV cache of one replica holds {} tokens.",
        fleet.serving.silicon,
        if fleet.prefill.is_some() { " that decodes" } else { "" },
        bytes(memory.total_bytes),
        thousands(fleet.serving.kv_capacity_tokens)
    );
    Some(Section::new("Where the memory goes", intro).shares(shares))
}
