//! The bytes and operations of one rank, and the datasheet's rates for them. Nothing here is fitted.

use berth_catalog::{Dtype, Engine, Experts, Model, Silicon, WeightPart};
use serde::Serialize;

use super::Batch;
use super::collectives::Fabric;
use super::reach::Reach;
use crate::shard::Shard;
use crate::{Constant, Constants, KvPool, Settings};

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
    pub(super) reach: Reach,
    pub(super) is_latent: bool,
    pub(super) sparse_layers: f64,
    pub(super) queries_per_kv_head: f64,
    /// The share of a unit of the KV pool that no window limits.
    pub(super) full_layer_share: f64,
    pub(super) ep: f64,
    pub(super) tp: f64,
    pub(super) pp: f64,
    /// Ranks of data-parallel attention, and the prompt tokens that each may take in a step.
    pub(super) ranks: f64,
    pub(super) rank_tokens: f64,
    pub(super) bytes_s: f64,
    /// The 16-bit rate.
    pub(super) flops_s: f64,
    /// How many times faster than in 16 bits the chip multiplies in the KV cache's type.
    pub(super) attention_ratio: f64,
    pub(super) dense_products: Products,
    pub(super) expert_products: Products,
}

/// How a chip multiplies by weights that the checkpoint may have quantised.
#[derive(Clone, Copy, Debug)]
pub(super) struct Products {
    /// How many times faster than in 16 bits the checkpoint's own arithmetic is.
    pub(super) low_precision_ratio: f64,
    /// Quantised weights are unpacked to 16 bits before each product.
    pub(super) unpacks: bool,
}

impl Products {
    /// Outside the routed experts.
    fn dense(model: &Model, silicon: &Silicon, arithmetic: Dtype) -> Self {
        let is_quantized = model.quantizations().any(|format| !format.covers.is_only_routed_experts());
        Self::of(model, silicon, arithmetic, is_quantized)
    }

    /// A checkpoint that has MXFP4 only in its routed experts, as gpt-oss does, was not trained with 4-bit
    /// activations. Chips that take its weights as they are multiply them by 8-bit ones, at the FP8 rate.
    fn experts(model: &Model, silicon: &Silicon, stored: Dtype) -> Self {
        let has_wider_activations = (model.quantizations())
            .any(|format| format.dtype == Dtype::Mxfp4 && format.covers.is_only_routed_experts());
        let arithmetic = match silicon.fp4_tflops {
            Some(_) if has_wider_activations => Dtype::Fp8,
            _ => stored,
        };
        Self::of(model, silicon, arithmetic, model.quantization.is_some())
    }

    fn of(model: &Model, silicon: &Silicon, arithmetic: Dtype, is_quantized: bool) -> Self {
        let low_precision_ratio = low_precision_ratio(model, silicon, arithmetic);
        Self { low_precision_ratio, unpacks: is_quantized && low_precision_ratio == 1.0 }
    }
}

/// How many times faster the chip multiplies in `arithmetic` than in the model's 16-bit type.
fn low_precision_ratio(model: &Model, silicon: &Silicon, arithmetic: Dtype) -> f64 {
    (silicon.peak_flops(arithmetic) / silicon.peak_flops(model.dtype)).max(1.0)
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
    pub(crate) fn of(model: &Model, silicon: &Silicon, settings: &Settings, pool: &KvPool) -> Self {
        let attention = &model.attention;
        let attention_layers = f64::from(attention.layers());
        let weights = model.weights();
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
                // A latent expert takes a narrower copy.
                let width =
                    experts.latent_width.map_or(1.0, |width| f64::from(width) / f64::from(model.hidden_size));
                sent * width / f64::from(settings.ep)
            }),
            hidden_bytes: f64::from(model.hidden_size) * model.dtype.bytes(),
            reach: Reach::of(model, settings, pool),
            is_latent: attention.latent.is_some(),
            sparse_layers: attention.indexers().map_or(0.0, |indexers| f64::from(indexers.sparse_layers)),
            queries_per_kv_head: f64::from(attention.heads) / f64::from(attention.kv_heads.max(1)),
            full_layer_share: 1.0 - pool.window_share,
            ep: f64::from(settings.ep),
            tp: f64::from(settings.tp),
            pp: f64::from(settings.pp),
            ranks: f64::from(settings.attention_dp()),
            rank_tokens: f64::from(settings.chunk_tokens()),
            bytes_s: silicon.bandwidth_bytes_s(),
            flops_s: silicon.peak_flops(model.dtype),
            attention_ratio: low_precision_ratio(model, silicon, settings.kv_dtype),
            dense_products: Products::dense(model, silicon, weights.arithmetic),
            expert_products: Products::experts(model, silicon, weights.expert_arithmetic),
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

    /// Operations for one token through `part`, counting a low-precision one as `1 / speedup`.
    pub(super) fn token_flops(part: WeightPart, speedup: f64) -> f64 {
        2.0 * (part.params - part.low_precision_params + part.low_precision_params / speedup)
    }

    pub(crate) fn work(&self, batch: &Batch, constants: &Constants) -> Work {
        let (shard, tokens) = (&self.shard, batch.decoding + batch.prefilled);
        let reach = &self.reach;
        let attention = reach.cost(reach.pair_flops, batch.attention, batch.prefilled)
            + reach.cost(reach.decode_pair_flops, batch.kv_decode, batch.decoding);
        let flops = |dense_speedup: f64, expert_speedup: f64| {
            let own = tokens * Self::token_flops(shard.dense, dense_speedup)
                + batch.decoding * 2.0 * shard.head.params;
            (own + attention) / self.ranks
                + tokens * self.active_share() * Self::token_flops(shard.experts, expert_speedup)
        };
        let cache = reach.cost(reach.read_bytes, batch.kv_decode, batch.decoding)
            + batch.kv_prefill * reach.read_bytes.near
            + batch.kv_decode * reach.index_read_bytes
            + batch.decoding * shard.state_bytes;
        let kv_bytes = cache / self.ranks;
        let weight_bytes =
            |touched: f64| shard.dense.bytes + shard.head.bytes + touched * shard.experts.bytes;
        let (reached, miss_log) = self.routing(constants);
        Work {
            flops: self.tp * flops(1.0, 1.0),
            weight_bytes: self.tp * weight_bytes(reached * (1.0 - (tokens * miss_log).exp())),
            kv_bytes: self.tp * kv_bytes,
            compute_s: flops(
                self.dense_products.low_precision_ratio,
                self.expert_products.low_precision_ratio,
            ) / self.flops_s,
            memory_s: (weight_bytes(self.active_share()) + kv_bytes) / self.bytes_s,
        }
    }
}
