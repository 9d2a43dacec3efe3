//! What one tensor-parallel rank holds of a model, summed over the pipeline's stages.

use berth_catalog::{Model, WeightPart};

use crate::Settings;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Shard {
    /// Attention, dense MLPs, shared experts and routers: what every token passes through.
    pub dense: WeightPart,
    pub experts: WeightPart,
    pub head: WeightPart,
    pub idle_bytes: f64,
    /// Over all attention layers, before any window fills.
    pub kv_bytes_per_token: f64,
    /// The part of that which a sparse-attention indexer keeps.
    pub index_bytes_per_token: f64,
    /// The part of that which is kept only within the window.
    pub window_bytes_per_token: f64,
    pub state_bytes: f64,
}

fn scaled(part: WeightPart, share: f64) -> WeightPart {
    WeightPart {
        params: part.params * share,
        bytes: part.bytes * share,
        low_precision_params: part.low_precision_params * share,
    }
}

impl Shard {
    pub(crate) fn of(model: &Model, settings: &Settings) -> Self {
        let (weights, attention) = (model.weights(), &model.attention);
        let split = f64::from(settings.attention_tp());
        // Past one KV head a rank, the cache and the matrices that make it are copied.
        let kv_split = split.min(f64::from(attention.kv_heads.max(1)));
        let kv_params =
            f64::from(attention.layers()) * f64::from(model.hidden_size) * attention.kv_elements() as f64;
        let kv_share = (kv_params / weights.attention.params.max(1.0)).min(1.0);
        let own = scaled(weights.attention, kv_share / kv_split + (1.0 - kv_share) / split);
        let mlp = scaled(weights.mlp, 1.0 / split);
        let index_bytes_per_token = attention.indexer_bytes_per_token() as f64;
        Self {
            dense: WeightPart {
                params: own.params + mlp.params,
                bytes: own.bytes + mlp.bytes,
                low_precision_params: own.low_precision_params + mlp.low_precision_params,
            },
            experts: scaled(weights.experts, 1.0 / f64::from(settings.tp)),
            head: scaled(weights.head, 1.0 / split),
            idle_bytes: weights.idle_bytes / split,
            kv_bytes_per_token: model.kv_bytes_per_token(settings.kv_dtype) / kv_split
                + index_bytes_per_token,
            index_bytes_per_token,
            window_bytes_per_token: model.window_kv_bytes_per_token(settings.kv_dtype) / kv_split,
            state_bytes: model.state_bytes() / split,
        }
    }
}
