//! What attention costs for each unit of context.
//!
//! A step knows its context in units of the KV pool, which weigh layers by the memory that they take.
//! Layers differ in how far back they read, and what they cost need not follow their memory. So each cost
//! has two rates: one up to the longest window or selection of tokens, and one for the context beyond it,
//! which only some layers read.

use berth_catalog::{LayerGroup, Model};

use crate::shard::layer_bytes_per_token;
use crate::{KvPool, Settings};

/// Two rates that differ by less than this share count as one, which keeps a step's formula short.
const NEGLIGIBLE_DIFFERENCE: f64 = 0.005;

/// A cost for each unit of a query's context.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Rates {
    pub(super) near: f64,
    pub(super) far: f64,
}

impl Rates {
    pub(super) fn scaled(self, factor: f64) -> Self {
        Self { near: self.near * factor, far: self.far * factor }
    }

    pub(super) fn max(self, other: Self) -> Self {
        Self { near: self.near.max(other.near), far: self.far.max(other.far) }
    }

    /// The far rate over the near one.
    pub(super) fn far_share(self) -> f64 {
        let differ = (self.far - self.near).abs() > NEGLIGIBLE_DIFFERENCE * self.near;
        if differ { self.far / self.near } else { 1.0 }
    }
}

/// The work of one rank's attention over all layers, for each unit of context.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reach {
    /// The units of a query's context to which the near rates apply.
    pub(super) near_units: f64,
    /// Operations for one pair of query and key, in a prompt and in a decode.
    pub(super) pair_flops: Rates,
    pub(super) decode_pair_flops: Rates,
    pub(super) read_bytes: Rates,
    /// An indexer scores the whole context, so it has one rate.
    pub(super) index_pair_flops: f64,
    pub(super) index_read_bytes: f64,
}

impl Reach {
    pub(super) fn of(model: &Model, settings: &Settings, pool: &KvPool) -> Self {
        let (attention, groups) = (&model.attention, model.attention.groups());
        let near_tokens = f64::from(groups.iter().filter_map(|group| group.reach_tokens).max().unwrap_or(1));
        let near_units = pool.attended(near_tokens);
        // Beyond the window, a token adds only the part of a unit that is kept for good.
        let tokens_per_far_unit = if pool.window_share < 1.0 { 1.0 / (1.0 - pool.window_share) } else { 1.0 };
        let rates = |layer_cost_per_token: &dyn Fn(&LayerGroup) -> f64| {
            let (mut near_cost, mut far_cost) = (0.0, 0.0);
            for group in &groups {
                let cost = f64::from(group.layers) * layer_cost_per_token(group);
                near_cost += cost * group.reach_tokens.map_or(near_tokens, f64::from);
                far_cost += if group.reach_tokens.is_none() { cost } else { 0.0 };
            }
            let near = near_cost / near_units;
            Rates { near, far: if pool.window_share < 1.0 { far_cost * tokens_per_far_unit } else { near } }
        };

        // Each head multiplies and adds `width` numbers for every entry that it reads.
        let flops = |group: &LayerGroup, width: f64| {
            let heads = f64::from(group.heads.heads) / f64::from(settings.attention_tp());
            2.0 * heads * width / f64::from(group.tokens_per_entry)
        };
        let head_width =
            |group: &LayerGroup| f64::from(group.heads.head_dim) + f64::from(group.heads.value_head_dim);
        // A latent decode multiplies every head by the latent itself, as key and again as value.
        let latent_width = attention
            .latent
            .map(|latent| 2.0 * f64::from(latent.kv_lora_rank) + f64::from(latent.rope_head_dim));
        let decode_pair_flops = rates(&|group| flops(group, latent_width.unwrap_or(head_width(group))));
        let index_flops_per_token =
            attention.sparse.zip(attention.indexers()).map_or(0.0, |(sparse, indexers)| {
                let width = f64::from(sparse.index_heads) * f64::from(sparse.index_head_dim);
                2.0 * f64::from(indexers.layers) * width / f64::from(indexers.tokens_per_entry)
            });
        Self {
            near_units,
            // Sparse attention gathers latents for each query, so its prompts are computed as decodes are.
            pair_flops: match attention.sparse {
                Some(_) => decode_pair_flops,
                None => rates(&|group| flops(group, head_width(group))),
            },
            decode_pair_flops,
            read_bytes: rates(&|group| layer_bytes_per_token(model, group, settings)),
            index_pair_flops: index_flops_per_token * tokens_per_far_unit,
            index_read_bytes: attention.indexer_bytes_per_token() as f64 * tokens_per_far_unit,
        }
    }

    /// The cost of `units` of context in all, which belong to so many `queries`.
    pub(super) fn cost(&self, rates: Rates, units: f64, queries: f64) -> f64 {
        let near_units = units.min(queries * self.near_units);
        near_units * rates.near + (units - near_units) * rates.far
    }
}
