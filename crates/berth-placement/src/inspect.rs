//! What `inspect` and `list` show: a model's size, how it fits a replica, and the catalog.

use berth_catalog::{Attention, Dtype, Experts, Model, Params, Silicon};
use berth_physics::{Memory, Profile, Replica, Settings, StatePool};
use serde::Serialize;

/// The request lengths for which a replica's capacity is shown, as far as its context goes.
const SHOWN_LENGTHS: [u32; 5] = [1024, 4096, 8192, 32768, 131072];

#[derive(Clone, Debug, Serialize)]
pub struct Inspection {
    pub model: String,
    pub architecture: String,
    pub total_params: u64,
    pub active_params: u64,
    pub params: Params,
    pub layers: u32,
    pub hidden_size: u32,
    pub context_tokens: u32,
    pub attention: Attention,
    pub experts: Option<Experts>,
    pub recurrent_layers: u32,
    pub weight_dtype: Dtype,
    /// Over all chips.
    pub weight_bytes: u64,
    /// In a 2-byte cache, over all attention layers, before any window fills; then its two parts.
    pub kv_bytes_per_token: u64,
    pub kv_bytes_per_token_full: u64,
    pub kv_bytes_per_token_window: u64,
    pub indexer_bytes_per_token: u64,
    pub state_elements_per_seq: u64,
    pub state_bytes_per_seq: u64,
    pub assumptions: Vec<String>,
    #[serde(flatten)]
    pub fit: Option<Fit>,
}

/// The model on one replica.
#[derive(Clone, Debug, Serialize)]
pub struct Fit {
    pub silicon: String,
    pub layout: Settings,
    /// Of each chip.
    pub memory: Memory,
    /// The count that the engine logs, summed over the ranks of data-parallel attention.
    pub kv_capacity_tokens: u64,
    /// The count that one of those ranks logs, which is what `--kv-cache-tokens` takes.
    pub kv_logged_tokens: u64,
    /// The tokens in one block of the cache, which vLLM enlarges for a model with recurrent layers.
    pub kv_block_tokens: u32,
    /// SGLang's pool of recurrent states, on each rank of data-parallel attention.
    pub state_pool: Option<StatePool>,
    pub requests_that_fit: Vec<Holding>,
}

/// How many requests of one length a replica holds at once.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Holding {
    pub tokens: u32,
    /// By the KV cache and any state pool.
    pub requests: u64,
    /// Within `max_num_seqs` too.
    pub running: u64,
}

impl Inspection {
    pub fn of_model(model: &Model) -> Self {
        Self {
            model: model.name.clone(),
            architecture: model.architecture.clone(),
            total_params: model.total_params(),
            active_params: model.active_params(),
            params: model.params,
            layers: model.layers,
            hidden_size: model.hidden_size,
            context_tokens: model.context_tokens,
            attention: model.attention.clone(),
            experts: model.experts,
            recurrent_layers: model.recurrent.map_or(0, |recurrent| recurrent.layers),
            weight_dtype: model.weight_dtype(),
            weight_bytes: model.weights().bytes() as u64,
            kv_bytes_per_token: model.kv_bytes_per_token(Dtype::Bf16) as u64,
            kv_bytes_per_token_full: model.full_kv_bytes_per_token(Dtype::Bf16) as u64,
            kv_bytes_per_token_window: model.window_kv_bytes_per_token(Dtype::Bf16) as u64,
            indexer_bytes_per_token: model.attention.indexer_bytes_per_token(),
            state_elements_per_seq: model.recurrent.map_or(0, |recurrent| recurrent.state_elements),
            state_bytes_per_seq: model.state_bytes() as u64,
            assumptions: model.assumptions.clone(),
            fit: None,
        }
    }

    /// With the capacity for requests of each of `lengths`, or else of some usual ones.
    pub fn of_replica(replica: &Replica, lengths: &[u32]) -> Self {
        let longest = replica.settings.max_model_len;
        let usual: Vec<_> =
            SHOWN_LENGTHS.into_iter().filter(|tokens| *tokens < longest).chain([longest]).collect();
        let holding = |&tokens: &u32| Holding {
            tokens,
            requests: replica.pool.requests_that_fit(tokens.into()),
            running: replica.requests_that_fit(tokens.into()),
        };
        let fit = Fit {
            silicon: replica.silicon.key.clone(),
            layout: replica.settings,
            memory: replica.memory,
            kv_capacity_tokens: replica.memory.kv_capacity_tokens,
            kv_logged_tokens: replica.memory.kv_capacity_tokens / u64::from(replica.pool.ranks),
            kv_block_tokens: replica.pool.block,
            state_pool: replica.pool.state_pool,
            requests_that_fit: if lengths.is_empty() { &usual } else { lengths }
                .iter()
                .map(holding)
                .collect(),
        };
        Self { fit: Some(fit), ..Self::of_model(&replica.model) }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Listing {
    pub silicon: Vec<SiliconRow>,
    pub models: Vec<ModelRow>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SiliconRow {
    #[serde(flatten)]
    pub silicon: Silicon,
    pub measured: bool,
    pub provenance: &'static str,
    /// The measurements behind its predictions, and their median error when left out of the fit.
    pub rows: u32,
    pub error_pct: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ModelRow {
    pub key: String,
    pub checkpoint: Option<String>,
    pub total_params: u64,
    pub active_params: u64,
    pub weight_dtype: Dtype,
    pub context_tokens: u32,
}

impl Listing {
    pub fn of(profile: &Profile) -> Self {
        let silicon_row = |silicon: &Silicon| {
            let evidence = profile.evidence(silicon);
            SiliconRow {
                silicon: silicon.clone(),
                measured: evidence.is_measured(),
                provenance: evidence.tag(),
                rows: evidence.support.rows,
                error_pct: evidence.support.error_pct,
            }
        };
        let model_row = |model: Model| ModelRow {
            total_params: model.total_params(),
            active_params: model.active_params(),
            weight_dtype: model.weight_dtype(),
            context_tokens: model.context_tokens,
            key: model.name,
            checkpoint: model.checkpoint,
        };
        Self {
            silicon: Silicon::catalog().iter().map(silicon_row).collect(),
            models: Model::catalog().into_iter().map(model_row).collect(),
        }
    }
}
