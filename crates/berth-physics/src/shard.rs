//! What one tensor-parallel rank holds of a model, summed over the pipeline's stages.

use berth_catalog::{LayerGroup, Model, WeightPart};

use crate::Settings;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Shard {
    /// Attention, dense MLPs, shared experts and routers, which every token passes through.
    pub dense: WeightPart,
    pub experts: WeightPart,
    pub head: WeightPart,
    pub idle_bytes: f64,
    /// What a token adds to the caches of all attention layers, before any window fills.
    pub kv_bytes_per_token: f64,
    /// The part of that which the indexers of sparse attention keep.
    pub index_bytes_per_token: f64,
    /// The part of that which is kept only within the window.
    pub window_bytes_per_token: f64,
    pub state_bytes: f64,
}

/// How many ways a group's KV heads are split. With more ranks than heads, each head is copied.
fn kv_split(group: &LayerGroup, settings: &Settings) -> f64 {
    f64::from(settings.attention_tp().min(group.heads.kv_heads.max(1)))
}

/// What a token adds to one rank's cache in one layer of the group.
pub(crate) fn layer_bytes_per_token(model: &Model, group: &LayerGroup, settings: &Settings) -> f64 {
    model.attention.layer_bytes_per_token(group, settings.kv_dtype) / kv_split(group, settings)
}

impl Shard {
    pub(crate) fn of(model: &Model, settings: &Settings) -> Self {
        let (weights, attention) = (model.weights(), &model.attention);
        let split = f64::from(settings.attention_tp());
        let index_bytes_per_token = attention.indexer_bytes_per_token() as f64;
        let (mut kv_bytes_per_token, mut window_bytes_per_token) = (index_bytes_per_token, 0.0);
        // The matrices that make a copied KV head are copied too.
        let mut copied_params = 0.0;
        for group in attention.groups() {
            let layers = f64::from(group.caching_layers);
            let bytes = layers * layer_bytes_per_token(model, &group, settings);
            kv_bytes_per_token += bytes;
            window_bytes_per_token += if group.windowed { bytes } else { 0.0 };
            let kv_params = layers * f64::from(model.hidden_size) * attention.entry_elements(group.heads);
            copied_params += kv_params * (1.0 / kv_split(&group, settings) - 1.0 / split);
        }
        let attention_share = (1.0 / split + copied_params / weights.attention.params.max(1.0)).min(1.0);
        // Every rank holds as many experts, so some are copied where `ep` does not divide them.
        let with_copies = model.experts.map_or(1.0, |experts| {
            f64::from(experts.count.div_ceil(settings.ep)) * f64::from(settings.ep) / f64::from(experts.count)
        });
        Self {
            dense: weights.attention.scaled(attention_share) + weights.mlp.scaled(1.0 / split),
            experts: weights.experts.scaled(with_copies / f64::from(settings.tp)),
            head: weights.head.scaled(1.0 / split),
            idle_bytes: weights.idle_bytes / split,
            kv_bytes_per_token,
            index_bytes_per_token,
            window_bytes_per_token,
            state_bytes: model.state_bytes() / split,
        }
    }
}
