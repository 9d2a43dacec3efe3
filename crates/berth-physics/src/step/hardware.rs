//! The bytes and operations of one rank, and the datasheet's rates for them. Nothing here is fitted.

use berth_catalog::{Engine, Experts, Model, Silicon, WeightPart};
use serde::Serialize;

use super::Batch;
use super::collectives::Fabric;
use crate::shard::Shard;
use crate::{Constant, Constants, Settings};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Hardware {
    pub(super) shard: Shard,
    pub(super) fabric: Fabric,
    pub(super) engine: Engine,
    pub(super) layers: f64,
    /// Layers with latent attention or recurrent state, which take several more kernels.
    pub(super) latent_layers: f64,
    pub(super) experts: Option<Experts>,
    /// The slice of an expert's width on one rank; infinite without experts.
    pub(super) expert_slice: f64,
    /// Copies of a token's hidden state that a rank's experts take, over all layers.
    pub(super) routed_copies: f64,
    /// One token's hidden state.
    pub(super) hidden_bytes: f64,
    /// Operations for one pair of query and key over all layers: in a prompt, in a decode, in an indexer.
    pub(super) pair_flops: f64,
    pub(super) decode_pair_flops: f64,
    pub(super) index_pair_flops: f64,
    pub(super) top_tokens: Option<f64>,
    pub(super) is_latent: bool,
    pub(super) sparse_layers: f64,
    pub(super) queries_per_kv_head: f64,
    /// The share of the attention layers that have no window.
    pub(super) full_layer_share: f64,
    pub(super) ep: f64,
    pub(super) tp: f64,
    pub(super) pp: f64,
    /// Ranks of data-parallel attention, and the prompt tokens that each may take in a step.
    pub(super) ranks: f64,
    pub(super) rank_tokens: f64,
    pub(super) bytes_s: f64,
    /// The 16-bit rate, and how many times faster the checkpoint's own arithmetic is.
    pub(super) flops_s: f64,
    pub(super) low_precision_ratio: f64,
    /// Quantised weights are unpacked to 16 bits before each product.
    pub(super) unpacks: bool,
    /// Bytes of a weight that is stored in 4 bits or fewer.
    pub(super) packed_bytes: Option<f64>,
}

/// What a step asks of the whole replica.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Work {
    pub flops: f64,
    /// With the experts that the batch is expected to touch.
    pub weight_bytes: f64,
    pub kv_bytes: f64,
    /// The arithmetic at the datasheet's rate.
    pub compute_s: f64,
    /// The bytes at the datasheet's rate, if every token picked the same experts.
    pub memory_s: f64,
}

impl Work {
    /// No real step is faster.
    pub fn roofline_s(&self) -> f64 {
        self.compute_s.max(self.memory_s)
    }
}

impl Hardware {
    pub(crate) fn of(model: &Model, silicon: &Silicon, settings: &Settings) -> Self {
        let attention = &model.attention;
        let attention_layers = f64::from(attention.layers());
        let heads = attention_layers * f64::from(attention.heads) / f64::from(settings.attention_tp());
        let pair_flops = 2.0 * heads * (f64::from(attention.head_dim) + f64::from(attention.value_head_dim));
        // A latent decode multiplies every head by the latent itself, as key and again as value.
        let latent_width =
            attention.latent.map(|l| 2.0 * f64::from(l.kv_lora_rank) + f64::from(l.rope_head_dim));
        let decode_pair_flops = latent_width.map_or(pair_flops, |width| 2.0 * heads * width);
        let index_width =
            attention.sparse.map_or(0.0, |s| f64::from(s.index_heads) * f64::from(s.index_head_dim));
        let flops_s = silicon.peak_flops(model.dtype);
        Self {
            shard: Shard::of(model, settings),
            fabric: Fabric::of(silicon, settings),
            engine: settings.engine,
            layers: f64::from(model.layers),
            latent_layers: attention.latent.map_or(0.0, |_| attention_layers)
                + model.recurrent.map_or(0.0, |recurrent| f64::from(recurrent.layers)),
            experts: model.experts,
            expert_slice: model.experts.map_or(f64::INFINITY, |experts| {
                f64::from(experts.width) / f64::from(settings.tp / settings.ep)
            }),
            routed_copies: model.experts.map_or(0.0, |experts| {
                let sent = f64::from(experts.layers) * f64::from(experts.per_token);
                sent / f64::from(settings.ep)
            }),
            hidden_bytes: f64::from(model.hidden_size) * model.dtype.bytes(),
            // Sparse attention gathers latents for each query, so its prompts are computed as decodes are.
            pair_flops: if attention.sparse.is_some() { decode_pair_flops } else { pair_flops },
            decode_pair_flops,
            is_latent: attention.latent.is_some(),
            sparse_layers: attention.sparse.map_or(0.0, |_| attention_layers),
            queries_per_kv_head: f64::from(attention.heads) / f64::from(attention.kv_heads.max(1)),
            full_layer_share: f64::from(attention.full_layers) / attention_layers.max(1.0),
            ep: f64::from(settings.ep),
            index_pair_flops: 2.0 * attention_layers * index_width,
            top_tokens: attention.sparse.map(|sparse| f64::from(sparse.top_tokens)),
            tp: f64::from(settings.tp),
            pp: f64::from(settings.pp),
            ranks: f64::from(settings.attention_dp()),
            rank_tokens: f64::from(settings.chunk_tokens()),
            bytes_s: silicon.bandwidth_bytes_s(),
            flops_s,
            low_precision_ratio: (silicon.peak_flops(model.weights().arithmetic) / flops_s).max(1.0),
            unpacks: model.quantization.is_some()
                && silicon.peak_flops(model.weights().arithmetic) <= flops_s,
            packed_bytes: model
                .quantization
                .as_ref()
                .filter(|q| q.dtype.bits() <= 4)
                .map(|q| q.bytes_per_weight),
        }
    }

    pub(super) fn expert_layers(&self) -> f64 {
        self.experts.map_or(0.0, |experts| f64::from(experts.layers))
    }

    /// The share of the routed experts that one token uses.
    pub(super) fn active_share(&self) -> f64 {
        self.experts.map_or(0.0, |experts| f64::from(experts.per_token) / f64::from(experts.count))
    }

    /// The share of the experts that routing reaches, and the logarithm of the chance that a token
    /// misses a given one of them.
    pub(super) fn routing(&self, constants: &Constants) -> (f64, f64) {
        /// Keeps the logarithm finite where every token uses every expert.
        const LEAST_MISS: f64 = 1e-12;
        let reached = constants[Constant::RoutingSpread].max(self.active_share());
        (reached, (1.0 - self.active_share() / reached).max(LEAST_MISS).ln())
    }

    /// The bytes of `part` that are packed in 4 bits; the rest of it is 16-bit.
    pub(super) fn packed(&self, part: WeightPart) -> f64 {
        self.packed_bytes
            .map_or(0.0, |each| ((2.0 * part.params - part.bytes) / (2.0 - each) * each).max(0.0))
    }

    /// Operations for one token through `part`, counting a low-precision one as `1 / speedup`.
    pub(super) fn token_flops(part: WeightPart, speedup: f64) -> f64 {
        2.0 * (part.params - part.low_precision_params + part.low_precision_params / speedup)
    }

    pub(crate) fn work(&self, batch: &Batch, constants: &Constants) -> Work {
        let (shard, tokens) = (&self.shard, batch.decoding + batch.prefilled);
        let selected =
            |context: f64, queries: f64| self.top_tokens.map_or(context, |top| context.min(top * queries));
        let context = selected(batch.kv_decode, batch.decoding);
        let attention =
            self.pair_flops * selected(batch.attention, batch.prefilled) + self.decode_pair_flops * context;
        let flops = |speedup: f64| {
            let own =
                tokens * Self::token_flops(shard.dense, speedup) + batch.decoding * 2.0 * shard.head.params;
            (own + attention) / self.ranks
                + tokens * self.active_share() * Self::token_flops(shard.experts, speedup)
        };
        let cache = (context + batch.kv_prefill) * (shard.kv_bytes_per_token - shard.index_bytes_per_token)
            + batch.kv_decode * shard.index_bytes_per_token
            + batch.decoding * shard.state_bytes;
        let kv_bytes = cache / self.ranks;
        let weight_bytes =
            |touched: f64| shard.dense.bytes + shard.head.bytes + touched * shard.experts.bytes;
        let (reached, miss_log) = self.routing(constants);
        Work {
            flops: self.tp * flops(1.0),
            weight_bytes: self.tp * weight_bytes(reached * (1.0 - (tokens * miss_log).exp())),
            kv_bytes: self.tp * kv_bytes,
            compute_s: flops(self.low_precision_ratio) / self.flops_s,
            memory_s: (weight_bytes(self.active_share()) + kv_bytes) / self.bytes_s,
        }
    }
}
