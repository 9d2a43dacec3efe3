//! What engines take of a chip's memory, as `data/memory.toml` states and explains it.

use std::sync::LazyLock;

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Facts {
    pub(crate) driver_gib: f64,
    pub(crate) context_gib: f64,
    pub(crate) workspace_gib: f64,
    pub(crate) collective_gib: f64,
    pub(crate) pcie_collective_gib: f64,
    pub(crate) graphs_gib: f64,
    pub(crate) graphs_from: (u32, u32),
    pub(crate) vllm: VllmFacts,
    pub(crate) sglang: SglangFacts,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct VllmFacts {
    pub(crate) logit_bytes: f64,
    pub(crate) sorted_logit_bytes: f64,
    pub(crate) lean_sampler_from: (u32, u32),
    pub(crate) mxfp4_hidden_step: f64,
    pub(crate) mxfp4_width_step: f64,
    pub(crate) one_group_below: f64,
    pub(crate) block_step_tokens: u32,
    pub(crate) counts_longest_requests_from: (u32, u32),
    pub(crate) every_batch_in_flight_from: (u32, u32),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SglangFacts {
    pub(crate) state_to_kv_ratio: f64,
    pub(crate) slots_per_request: u64,
    pub(crate) window_to_full_tokens: f64,
    pub(crate) compressed_window_to_full_tokens: f64,
}

pub(crate) static FACTS: LazyLock<Facts> =
    LazyLock::new(|| toml::from_str(include_str!("../data/memory.toml")).expect("memory.toml is valid"));
