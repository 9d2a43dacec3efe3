//! Where a chip's memory goes, and the KV cache that is left.

use berth_catalog::{Dtype, EngineKind, Link, Model, Silicon, SiliconClass};
use serde::{Deserialize, Serialize};

use crate::memory_facts::FACTS;
use crate::paging::Paging;
use crate::pool::TokenCount;
use crate::shard::Shard;
use crate::{KvPool, Layout, Settings, Unrunnable};

const GIB: f64 = (1u64 << 30) as f64;

/// One chip's memory, in the fullest pipeline stage. The parts add up to `total_bytes`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    pub total_bytes: f64,
    /// The weights as the engine loads them, with its padding and its table of rotary positions.
    pub weights_bytes: f64,
    pub activations_bytes: f64,
    /// The driver, libraries, collectives' buffers and CUDA graphs.
    pub runtime_bytes: f64,
    pub kv_bytes: f64,
    /// A pool of recurrent states beside the KV cache, which only SGLang has.
    #[serde(default)]
    pub state_pool_bytes: f64,
    /// What the memory fraction leaves alone.
    pub unused_bytes: f64,
    /// The count that the engine logs. Each rank of data-parallel attention logs its own, and this is their sum.
    pub kv_capacity_tokens: u64,
}

/// The share of the model's layers in the fullest pipeline stage.
fn stage_share(model: &Model, settings: &Settings) -> f64 {
    f64::from(model.layers.div_ceil(settings.pp)) / f64::from(model.layers)
}

/// The bytes that vLLM's MXFP4 kernels add to a rank's experts by rounding their sides up.
fn expert_padding_bytes(model: &Model, settings: &Settings) -> f64 {
    let Some(experts) = model.experts.filter(|_| settings.engine.kind == EngineKind::Vllm) else {
        return 0.0;
    };
    let growth = |side: f64, step: f64| (side / step).ceil() * step / side;
    let hidden = f64::from(experts.latent_width.unwrap_or(model.hidden_size));
    let width = f64::from(experts.width) / f64::from(settings.tp / settings.ep);
    let growth = growth(hidden, FACTS.vllm.mxfp4_hidden_step) * growth(width, FACTS.vllm.mxfp4_width_step);
    let formats = model.quantizations().filter(|format| format.dtype == Dtype::Mxfp4);
    let bytes_per_param: f64 =
        formats.map(|format| format.covers.routed_experts * format.bytes_per_weight).sum();
    (growth - 1.0) * bytes_per_param * model.params.routed_experts as f64 / f64::from(settings.tp)
}

fn weights_bytes(model: &Model, shard: &Shard, settings: &Settings) -> f64 {
    let layers = shard.dense.bytes + shard.experts.bytes + expert_padding_bytes(model, settings);
    // The first stage holds the input matrix and the last the output matrix.
    let ends = if settings.pp > 1 {
        shard.head.bytes.max(shard.idle_bytes)
    } else {
        shard.head.bytes + shard.idle_bytes
    };
    let rotary_table = match settings.engine.kind {
        EngineKind::Vllm | EngineKind::Sglang => model.rotary_table_bytes as f64,
        EngineKind::Trtllm | EngineKind::LlamaCpp => 0.0,
    };
    layers * stage_share(model, settings) + ends + rotary_table
}

/// A draft's weights over the model's. A draft is at least one more layer. A dearer one is a small dense
/// model, whose share of a step's time is its share of the weights that a token uses.
fn draft_share(model: &Model, draft_cost: f64) -> f64 {
    let active_share = model.active_params() as f64 / model.total_params().max(1) as f64;
    (draft_cost * active_share).max(1.0 / f64::from(model.layers))
}

/// The peak of the engine's trial step. That is a layer's activations at the token budget or, in vLLM, the
/// sampler's copies of the logits at the batch limit together with the experts' workspace, which stays.
fn activations_bytes(model: &Model, settings: &Settings) -> f64 {
    let hidden = f64::from(model.hidden_size);
    // Under data-parallel attention a rank has its share of the tokens and of the sequences.
    let tokens = f64::from(settings.chunk_tokens());
    let sequences = f64::from(settings.max_num_seqs.div_ceil(settings.attention_dp()));
    let bytes = |numbers_per_token: f64| tokens * numbers_per_token * model.dtype.bytes();
    let routed = model.experts.map_or(0.0, |experts| {
        let input = experts.latent_width.map_or(hidden, f64::from);
        f64::from(experts.per_token)
            * (3.0 * f64::from(experts.width) / f64::from(settings.attention_tp()) + input)
    });
    let mlp = 3.0 * f64::from(model.mlp_width) / f64::from(settings.attention_tp());
    let layer = bytes(6.0 * hidden + mlp.max(routed));
    if settings.engine.kind != EngineKind::Vllm {
        return layer;
    }
    let facts = &FACTS.vllm;
    let sorts = settings.engine.version.is_some_and(|version| version < facts.lean_sampler_from);
    let logit_bytes = if sorts { facts.sorted_logit_bytes } else { facts.logit_bytes };
    let logits = sequences.min(tokens) * f64::from(model.vocab_size) * logit_bytes;
    layer.max(logits + bytes(routed))
}

/// A chip's memory before the cache is made.
struct Budget {
    total_bytes: f64,
    weights_bytes: f64,
    activations_bytes: f64,
    runtime_bytes: f64,
    /// What the engine's memory fraction leaves for the cache. It is negative if the weights do not fit.
    cache_bytes: f64,
}

impl Budget {
    fn of(
        model: &Model,
        shard: &Shard,
        silicon: &Silicon,
        settings: &Settings,
        draft_cost: Option<f64>,
    ) -> Self {
        let draft_share = draft_cost.map_or(0.0, |cost| draft_share(model, cost));
        let weights_bytes = weights_bytes(model, shard, settings) * (1.0 + draft_share);
        let activations_bytes = activations_bytes(model, settings);
        // A CPU has none of a GPU's overheads.
        let gib = if silicon.class == SiliconClass::Cpu { 0.0 } else { GIB };
        let collectives = gib
            * match (settings.chips(), silicon.link_for(settings.chips()).0) {
                (1, _) => 0.0,
                (_, Link::Pcie) => FACTS.pcie_collective_gib,
                _ => FACTS.collective_gib,
            };
        let has_graphs = settings.engine.version.is_none_or(|version| version >= FACTS.graphs_from);
        let graphs = if has_graphs { FACTS.graphs_gib * gib } else { 0.0 };
        let libraries = FACTS.workspace_gib * gib + collectives;
        let total_bytes = silicon.memory_bytes();
        let visible = total_bytes - FACTS.driver_gib * gib;
        let free = visible - FACTS.context_gib * gib;
        let fraction = settings.gpu_memory_utilization;
        let cache_bytes = match settings.engine.kind {
            // vLLM's fraction is of all the memory that it sees, but it can use only what is free.
            EngineKind::Vllm | EngineKind::LlamaCpp => {
                (fraction * visible).min(free) - weights_bytes - activations_bytes - libraries - graphs
            }
            // SGLang's is of what is free before loading, and covers only the weights and the cache.
            EngineKind::Sglang => fraction * (free - collectives) - weights_bytes,
            // TensorRT-LLM's is of what is free after loading.
            EngineKind::Trtllm => fraction * (free - weights_bytes - activations_bytes - libraries),
        };
        let runtime_bytes = total_bytes - free + libraries + graphs;
        Self { total_bytes, weights_bytes, activations_bytes, runtime_bytes, cache_bytes }
    }

    fn no_room(&self, silicon: &Silicon, settings: &Settings) -> String {
        format!(
            "no room for a KV cache on {} × {}: the weights take {:.1} GiB of each chip's {:.1} GiB, and the \
             engine may use {:.0}%",
            settings.chips(),
            silicon.key,
            self.weights_bytes / GIB,
            self.total_bytes / GIB,
            settings.gpu_memory_utilization * 100.0
        )
    }
}

/// The units of one rank's pool, from the count of tokens that a server logged for it.
fn stated_units(pool: &KvPool, tokens: u64, settings: &Settings) -> f64 {
    // A server that started holds one request of its longest length, so that length is at most its count.
    let longest = tokens.min(settings.max_model_len.into()) as u32;
    let (units, block) = (tokens as f64 * pool.units_per_logged_token(longest), f64::from(pool.block));
    match pool.token_count {
        // The logged count was rounded down from whole blocks.
        TokenCount::LongestRequests => (units / block).ceil() * block,
        TokenCount::Units(_) => (units / block).floor() * block,
    }
}

/// Divides a chip's memory, and lowers the limits in `settings` to what the cache allows: the batch limit
/// to the state pool's, and the longest request, unless the layout states it, to the longest that fits.
pub(crate) fn size(
    model: &Model,
    silicon: &Silicon,
    layout: &Layout,
    settings: &mut Settings,
    draft: Option<(u32, f64)>,
) -> Result<(Memory, KvPool), Unrunnable> {
    let (draft_tokens, draft_cost) = (draft.map_or(0, |(tokens, _)| tokens), draft.map(|(_, cost)| cost));
    let shard = Shard::of(model, settings);
    let budget = Budget::of(model, &shard, silicon, settings, draft_cost);
    let Paging { mut pool, unit_bytes, slot_bytes } =
        Paging::of(model, &shard, silicon, settings, layout).with_draft(draft_tokens, settings);
    let stage = stage_share(model, settings);
    // A draft keeps a cache of its own, of about one layer.
    let unit_bytes = unit_bytes * (stage + draft_cost.map_or(0.0, |_| 1.0 / f64::from(model.layers)));
    let stated_units = layout.kv_cache_tokens.map(|tokens| stated_units(&pool, tokens, settings));

    let mut state_pool_bytes = 0.0;
    if let (Some(state_pool), Some(slot_bytes)) = (&mut pool.state_pool, slot_bytes) {
        let ratio = FACTS.sglang.state_to_kv_ratio;
        let kv_bytes = stated_units.map_or(budget.cache_bytes / (1.0 + ratio), |units| units * unit_bytes);
        state_pool.slots = (ratio * kv_bytes / (slot_bytes * stage)) as u64;
        if layout.without_prefix_cache {
            // Without a prefix cache SGLang makes a slot for each request that may run, and no more.
            state_pool.slots = state_pool.slots.min(settings.max_num_seqs.div_ceil(pool.ranks).into());
        }
        state_pool_bytes = state_pool.slots as f64 * slot_bytes * stage;
    }
    let block = f64::from(pool.block);
    let rank_units = stated_units
        .unwrap_or(((budget.cache_bytes - state_pool_bytes) / unit_bytes / block).floor() * block);
    pool.capacity = rank_units * f64::from(pool.ranks);
    if pool.requests_that_fit(1.0) == 0 {
        return Err(Unrunnable::Memory(match layout.kv_cache_tokens {
            Some(tokens) => format!("a KV cache of {tokens} tokens holds no request"),
            None => budget.no_room(silicon, settings),
        }));
    }
    if let Some(most_running) = pool.most_running() {
        settings.max_num_seqs = most_running.min(settings.max_num_seqs.into()) as u32;
    }
    if layout.max_model_len.is_none() {
        settings.max_model_len = pool.longest_request().min(settings.max_model_len.into()) as u32;
    }

    // A stated cache may leave less room than the estimates of the other parts ask for.
    let kv_bytes = rank_units * unit_bytes;
    let rest = (budget.total_bytes - budget.weights_bytes - kv_bytes - state_pool_bytes).max(0.0);
    let activations_bytes = budget.activations_bytes.min(rest);
    let runtime_bytes = budget.runtime_bytes.min(rest - activations_bytes);
    let memory = Memory {
        total_bytes: budget.total_bytes,
        weights_bytes: budget.weights_bytes,
        activations_bytes,
        runtime_bytes,
        kv_bytes,
        state_pool_bytes,
        unused_bytes: rest - activations_bytes - runtime_bytes,
        kv_capacity_tokens: pool.logged_tokens(settings.max_model_len) * u64::from(pool.ranks),
    };
    Ok((memory, pool))
}
