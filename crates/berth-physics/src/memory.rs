//! Where a chip's memory goes, and the KV cache that is left.

use std::sync::LazyLock;

use berth_catalog::{EngineKind, Model, Silicon, SiliconClass};
use serde::{Deserialize, Serialize};

use crate::shard::Shard;
use crate::{Settings, Unrunnable};

const GIB: f64 = (1u64 << 30) as f64;
/// A pool's unit for a model that caches nothing for each token, so that its state still has a size.
const SMALLEST_TOKEN_BYTES: f64 = 1.0;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Overheads {
    driver_gib: f64,
    context_gib: f64,
    workspace_gib: f64,
    collective_gib: f64,
    graphs_gib: f64,
    graphs_from: (u32, u32),
    logit_bytes: f64,
    sorted_logit_bytes: f64,
    lean_sampler_from: (u32, u32),
}

static OVERHEADS: LazyLock<Overheads> =
    LazyLock::new(|| toml::from_str(include_str!("../data/memory.toml")).expect("memory.toml is valid"));

/// One chip's memory, of the fullest pipeline stage. The parts add up to `total_bytes`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    pub total_bytes: f64,
    pub weights_bytes: f64,
    pub activations_bytes: f64,
    /// The driver, libraries, collectives' buffers and CUDA graphs.
    pub runtime_bytes: f64,
    pub kv_bytes: f64,
    /// What the memory fraction leaves alone.
    pub unused_bytes: f64,
    /// Of the whole replica, as the engine logs it.
    pub kv_capacity_tokens: u64,
}

/// The replica's KV cache as the simulator's pool: a unit is one token in every attention layer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct KvPool {
    pub capacity: f64,
    pub block: u32,
    /// `window_share` of a token is kept only for the last `window_tokens`; 0 without such layers.
    pub window_tokens: u32,
    pub window_share: f64,
    /// Recurrent state of one request.
    pub state: f64,
    /// Without copies across ranks: what a transfer of one unit moves.
    pub unit_bytes: f64,
}

impl KvPool {
    /// The units that attention reads at this context.
    pub fn attended(&self, tokens: f64) -> f64 {
        (1.0 - self.window_share) * tokens + self.window_share * tokens.min(f64::from(self.window_tokens))
    }

    /// Pairs of query and key in a prefill from position `from` to `to`, counted at its middle token as
    /// the simulator does.
    pub fn attention(&self, from: f64, to: f64) -> f64 {
        (to - from) * self.attended((from + to) / 2.0)
    }

    /// The units that a request of this length takes, in whole blocks and with its state.
    pub fn held(&self, tokens: f64) -> f64 {
        let block = f64::from(self.block);
        self.attended((tokens / block).ceil() * block) + self.state
    }

    /// How many requests of this length fit at once, whatever the batch limit.
    pub fn requests_that_fit(&self, tokens: f64) -> u64 {
        (self.capacity / self.held(tokens.max(1.0))) as u64
    }

    /// The longest request that fits alone.
    pub fn longest_request(&self) -> u64 {
        let room = self.capacity - self.state;
        let window = f64::from(self.window_tokens);
        let tokens = if room <= window { room } else { window + (room - window) / (1.0 - self.window_share) };
        tokens as u64 / u64::from(self.block) * u64::from(self.block)
    }
}

/// The peak of the engine's trial step: the larger of a layer's activations at the token budget and the
/// sampler's copies of the logits at the batch limit.
fn activations_bytes(model: &Model, settings: &Settings) -> f64 {
    let hidden = f64::from(model.hidden_size);
    let tokens = f64::from(settings.max_num_batched_tokens);
    let routed = model.experts.map_or(0.0, |experts| {
        f64::from(experts.per_token) * (3.0 * f64::from(experts.width) / f64::from(settings.tp) + hidden)
    });
    let mlp = 3.0 * f64::from(model.mlp_width) / f64::from(settings.attention_tp());
    let layer = tokens * (6.0 * hidden + mlp.max(routed)) * model.dtype.bytes();
    if settings.engine.kind != EngineKind::Vllm {
        return layer;
    }
    let sorts = settings.engine.version.is_some_and(|version| version < OVERHEADS.lean_sampler_from);
    let logit_bytes = if sorts { OVERHEADS.sorted_logit_bytes } else { OVERHEADS.logit_bytes };
    layer.max(f64::from(settings.max_num_seqs).min(tokens) * f64::from(model.vocab_size) * logit_bytes)
}

pub(crate) fn size(
    model: &Model,
    silicon: &Silicon,
    settings: &Settings,
    stated_tokens: Option<u64>,
) -> Result<(Memory, KvPool), Unrunnable> {
    let shard = Shard::of(model, settings);
    let stage = f64::from(model.layers.div_ceil(settings.pp)) / f64::from(model.layers);
    // The first stage holds the input matrix and the last the output matrix.
    let ends = if settings.pp > 1 {
        shard.head.bytes.max(shard.idle_bytes)
    } else {
        shard.head.bytes + shard.idle_bytes
    };
    let weights_bytes = (shard.dense.bytes + shard.experts.bytes) * stage + ends;
    let activations_bytes = activations_bytes(model, settings);

    let o = &*OVERHEADS;
    let gib = if silicon.class == SiliconClass::Cpu { 0.0 } else { GIB };
    let collectives = if settings.chips() > 1 { o.collective_gib * gib } else { 0.0 };
    let has_graphs = settings.engine.version.is_none_or(|version| version >= o.graphs_from);
    let graphs = if has_graphs { o.graphs_gib * gib } else { 0.0 };
    let libraries = o.workspace_gib * gib + collectives;
    let total_bytes = silicon.memory_bytes();
    let visible = total_bytes - o.driver_gib * gib;
    let free = visible - o.context_gib * gib;
    let share = settings.gpu_memory_utilization;
    let left = match settings.engine.kind {
        EngineKind::Vllm | EngineKind::LlamaCpp => {
            share * visible - weights_bytes - activations_bytes - libraries - graphs
        }
        // SGLang's fraction is of what is free before loading, and covers only weights and KV.
        EngineKind::Sglang => share * (free - collectives) - weights_bytes,
        // TensorRT-LLM's is of what is free after loading.
        EngineKind::Trtllm => share * (free - weights_bytes - activations_bytes - libraries),
    };

    let token_bytes = shard.kv_bytes_per_token.max(SMALLEST_TOKEN_BYTES);
    let chip_bytes_per_token = token_bytes * stage / f64::from(settings.attention_dp());
    let block = u64::from(settings.block_size);
    let kv_capacity_tokens = stated_tokens.unwrap_or((left / chip_bytes_per_token) as u64) / block * block;
    let state = shard.state_bytes / token_bytes;
    if (kv_capacity_tokens as f64) < state + block as f64 {
        return Err(Unrunnable::Memory(match stated_tokens {
            Some(tokens) => format!("a KV cache of {tokens} tokens holds no request"),
            None => format!(
                "no room for a KV cache on {} × {}: the weights take {:.1} GiB of each chip's {:.1} GiB, and the \
                 engine may use {:.0}%",
                settings.chips(),
                silicon.key,
                weights_bytes / GIB,
                total_bytes / GIB,
                share * 100.0
            ),
        }));
    }

    let kv_bytes = kv_capacity_tokens as f64 * chip_bytes_per_token;
    let rest = (total_bytes - weights_bytes - kv_bytes).max(0.0);
    let activations_bytes = activations_bytes.min(rest);
    let runtime_bytes = (total_bytes - free + libraries + graphs).min(rest - activations_bytes);
    let memory = Memory {
        total_bytes,
        weights_bytes,
        activations_bytes,
        runtime_bytes,
        kv_bytes,
        unused_bytes: rest - activations_bytes - runtime_bytes,
        kv_capacity_tokens,
    };
    let pool = KvPool {
        capacity: kv_capacity_tokens as f64,
        block: settings.block_size,
        window_tokens: model.attention.window_tokens,
        window_share: shard.window_bytes_per_token / token_bytes,
        state,
        unit_bytes: (model.kv_bytes_per_token(settings.kv_dtype) + shard.index_bytes_per_token)
            .max(SMALLEST_TOKEN_BYTES),
    };
    Ok((memory, pool))
}
