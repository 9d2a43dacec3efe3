//! From a rank's bytes and operations, and the fitted constants, to the coefficients of the formula.

use berth_catalog::WeightPart;

use super::Hardware;
use super::collectives::Exchange;
use crate::Constant::*;
use crate::Constants;

/// The time of a step as a function of its batch. Coefficients are seconds on the busiest rank.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepCost {
    pub(super) kernels_s: f64,
    pub(super) dense_read_s: f64,
    /// Reading every expert that routing reaches.
    pub(super) experts_read_s: f64,
    pub(super) expert_miss_log: f64,
    pub(super) dense_token_s: f64,
    pub(super) expert_token_s: f64,
    pub(super) head_token_s: f64,
    pub(super) activation_token_s: f64,
    pub(super) collective_s: f64,
    pub(super) collective_token_s: f64,
    pub(super) pair_s: f64,
    pub(super) decode_pair_s: f64,
    pub(super) index_pair_s: f64,
    pub(super) context_read_s: f64,
    pub(super) index_read_s: f64,
    pub(super) top_tokens: Option<f64>,
    pub(super) state_s: f64,
    pub(super) launch_s: f64,
    pub(super) graph_tokens: f64,
    pub(super) host_s: f64,
    pub(super) sequence_s: f64,
    pub(super) request_s: f64,
    pub(super) tokenize_s: f64,
    pub(super) ranks: f64,
    pub(super) rank_tokens: f64,
    pub(super) tokens_per_decode: f64,
    pub(super) slowdown: f64,
    lookahead: bool,
}

impl StepCost {
    pub(crate) fn new(hardware: &Hardware, c: &Constants) -> Self {
        let (h, shard) = (hardware, &hardware.shard);
        let bytes_s = h.bytes_s * c[BandwidthEfficiency];
        let kv_bytes_s = (bytes_s * c[KvReadSpeed]).min(h.bytes_s);
        let flops_s = h.flops_s * c[ComputeEfficiency];
        let attention_flops_s = flops_s * c[AttentionSpeed];
        let speedup = h.low_precision_ratio.powf(c[LowPrecisionGain]);
        let (reached, expert_miss_log) = h.routing(c);
        let read_s =
            |part: WeightPart| (part.bytes + h.packed(part) * (1.0 / c[FourBitReadSpeed] - 1.0)) / bytes_s;
        let quantizes = shard.dense.low_precision_params > 0.0 && h.low_precision_ratio > 1.0;
        let kernels_us = h.layers * (c[LayerUs] + f64::from(quantizes) * c[QuantizeUs])
            + h.expert_layers() * c[ExpertLayerUs]
            + h.latent_layers * c[LatentLayerUs];
        let passes = h.layers * c[ActivationPasses] + h.routed_copies * c[RoutedPasses];
        let exchanges = exchanges(h, c);
        Self {
            kernels_s: kernels_us * c[VendorKernelFactor] * 1e-6,
            dense_read_s: read_s(shard.dense) + shard.head.bytes / bytes_s,
            experts_read_s: reached * read_s(shard.experts) * (1.0 + c[ExpertHalfWidth] / h.expert_slice),
            expert_miss_log,
            dense_token_s: Hardware::token_flops(shard.dense, speedup) / flops_s,
            expert_token_s: h.active_share() * Hardware::token_flops(shard.experts, speedup)
                / (flops_s * c[ExpertSpeed]),
            head_token_s: 2.0 * shard.head.params / flops_s,
            activation_token_s: passes * h.hidden_bytes / bytes_s,
            collective_s: exchanges.latency_s,
            collective_token_s: exchanges.byte_s * h.hidden_bytes,
            pair_s: h.pair_flops / attention_flops_s,
            decode_pair_s: h.decode_pair_flops / attention_flops_s,
            index_pair_s: h.index_pair_flops / flops_s,
            context_read_s: (shard.kv_bytes_per_token - shard.index_bytes_per_token) / kv_bytes_s,
            index_read_s: shard.index_bytes_per_token / kv_bytes_s,
            top_tokens: h.top_tokens,
            // A decode reads its state and writes it back.
            state_s: 2.0 * shard.state_bytes / kv_bytes_s,
            launch_s: h.layers * c[LaunchUs] * c[VendorKernelFactor] * 1e-6,
            graph_tokens: c[GraphTokens],
            // Each stage has a host of its own to wait for.
            host_s: c[HostStepUs] * h.pp * 1e-6,
            sequence_s: c[SequenceUs] * 1e-6,
            request_s: c[FrontEndMs] * 1e-3,
            tokenize_s: c[TokenizeUs] * 1e-6,
            ranks: h.ranks,
            rank_tokens: h.rank_tokens,
            tokens_per_decode: 1.0,
            slowdown: 1.0,
            lookahead: crate::constants::plans_ahead(h.engine),
        }
    }

    /// With every step's time multiplied by `factor`.
    pub fn slowed(self, factor: f64) -> Self {
        Self { slowdown: self.slowdown * factor, ..self }
    }

    /// With each decode verifying `draft_tokens` beside its own. The draft's own cost is not included.
    pub fn verifying(self, draft_tokens: u32) -> Self {
        Self { tokens_per_decode: 1.0 + f64::from(draft_tokens), ..self }
    }

    /// Whether the engine plans the next step while this one runs, so that an arrival waits a step more.
    pub fn lookahead(&self) -> bool {
        self.lookahead
    }
}

/// All of a step's traffic between chips: two all-reduces a layer, or under data-parallel attention a
/// dispatch and a combine for each layer of experts; and a hand-over between stages.
fn exchanges(h: &Hardware, constants: &Constants) -> Exchange {
    let (count, each) = match h.experts {
        Some(experts) if h.ranks > 1.0 => {
            (2.0 * h.expert_layers(), h.fabric.all_to_all(constants, f64::from(experts.per_token)))
        }
        _ => (2.0 * h.layers, h.fabric.all_reduce(constants)),
    };
    let hand_over = h.fabric.hand_over(constants);
    Exchange {
        latency_s: count * each.latency_s + (h.pp - 1.0) * hand_over.latency_s,
        byte_s: count * each.byte_s + (h.pp - 1.0) * hand_over.byte_s,
    }
}
