//! From a rank's bytes and operations, and the fitted constants, to the coefficients of the formula.

use berth_catalog::WeightPart;

use super::collectives::Exchange;
use super::hardware::Products;
use super::reach::Rates;
use super::{Batch, Hardware};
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
    pub(super) overlap_share: f64,
    pub(super) activation_token_s: f64,
    pub(super) routed_token_s: f64,
    pub(super) collective_s: f64,
    pub(super) collective_token_s: f64,
    pub(super) pair_s: Rates,
    pub(super) decode_pair_s: Rates,
    pub(super) index_pair_s: f64,
    pub(super) context_read_s: Rates,
    pub(super) index_read_s: f64,
    /// How many more times a step with a prompt reads the decodes' context.
    pub(super) mixed_rereads: f64,
    /// The units of a query's context to which the near rates apply.
    pub(super) near_units: f64,
    pub(super) state_s: f64,
    pub(super) launch_s: f64,
    pub(super) graph_tokens: f64,
    pub(super) graph_launch_share: f64,
    pub(super) floor_s: f64,
    pub(super) host_s: f64,
    pub(super) sequence_s: f64,
    pub(super) request_s: f64,
    pub(super) intake_s: f64,
    pub(super) tokenize_s: f64,
    pub(super) ranks: f64,
    pub(super) rank_tokens: f64,
    /// A prompt's length over the pairs of query and key for each of its tokens.
    pub(super) prompt_per_pair: f64,
    pub(super) tokens_per_decode: f64,
    /// The time to draft one token: for the step, and for each sequence.
    pub(super) draft_s: f64,
    pub(super) draft_sequence_s: f64,
    slow_request_s: f64,
    handover_s: f64,
    gather_steps: f64,
    pub(super) slowdown: f64,
    lookahead: bool,
}

impl StepCost {
    /// What an EAGLE head or a prediction layer costs beside a large model.
    pub const USUAL_DRAFT_COST: f64 = 0.05;

    pub(crate) fn new(hardware: &Hardware, c: &Constants) -> Self {
        let (h, shard) = (hardware, &hardware.shard);
        let bytes_s = h.bytes_s * c[BandwidthEfficiency];
        let kv_bytes_s = (bytes_s * c[KvReadSpeed]).min(h.bytes_s);
        let flops_s = h.flops_s * c[ComputeEfficiency];
        let attention_flops_s = flops_s * c[AttentionSpeed] * h.attention_ratio.powf(c[Fp8AttentionGain]);
        // The time for one token to pass through some weights.
        let token_s = |part: WeightPart, products: Products| {
            let speedup = products.low_precision_ratio.powf(c[LowPrecisionGain]);
            Hardware::token_flops(part, speedup)
                / (flops_s * if products.unpacks { c[WeightOnlySpeed] } else { 1.0 })
        };
        let (reached, expert_miss_log) = h.routing(c);
        let read_s =
            |part: WeightPart| (part.bytes + part.packed_bytes * (1.0 / c[FourBitReadSpeed] - 1.0)) / bytes_s;
        let quantizes = shard.dense.low_precision_params > 0.0 && h.dense_products.low_precision_ratio > 1.0;
        let kernels_us = h.layers * (c[LayerUs] + f64::from(quantizes) * c[QuantizeUs])
            + h.expert_layers() * c[ExpertLayerUs]
            + h.latent_layers * c[LatentLayerUs]
            + h.sparse_layers * c[SparseLayerUs];
        let launch_us = h.layers * c[LaunchUs]
            + h.expert_layers() * c[ExpertLaunchUs]
            + h.latent_layers * c[LatentLaunchUs]
            + h.sparse_layers * c[SparseLaunchUs];
        // Routing is uneven, and a layer ends when the rank with the most tokens has done.
        let busiest = 1.0 + c[ExpertImbalance] * h.ep.log2();
        let decode_flops_s = if h.is_latent {
            (attention_flops_s * c[LatentDecodeSpeed]).min(h.flops_s)
        } else {
            attention_flops_s
        };
        let exchanges = exchanges(h, c);
        Self {
            kernels_s: kernels_us * c[VendorKernelFactor] * 1e-6,
            dense_read_s: read_s(shard.dense) + shard.head.bytes / bytes_s,
            experts_read_s: reached * read_s(shard.experts) * (1.0 + c[ExpertHalfWidth] / h.expert_slice),
            expert_miss_log: expert_miss_log * busiest,
            dense_token_s: token_s(shard.dense, h.dense_products),
            expert_token_s: busiest * h.active_share() * token_s(shard.experts, h.expert_products)
                / c[ExpertSpeed],
            head_token_s: 2.0 * shard.head.params / flops_s,
            overlap_share: c[ComputeOverlap],
            activation_token_s: h.layers * c[ActivationPasses] * h.hidden_bytes / bytes_s,
            routed_token_s: busiest * h.routed_copies * c[RoutedPasses] * h.hidden_bytes / bytes_s,
            collective_s: exchanges.latency_s,
            collective_token_s: exchanges.byte_s * h.hidden_bytes,
            pair_s: h.reach.pair_flops.scaled(1.0 / attention_flops_s),
            decode_pair_s: h.reach.decode_pair_flops.scaled(1.0 / decode_flops_s),
            index_pair_s: h.reach.index_pair_flops / flops_s,
            context_read_s: h.reach.read_bytes.scaled(1.0 / kv_bytes_s),
            index_read_s: h.reach.index_read_bytes / kv_bytes_s,
            mixed_rereads: if h.is_latent { 0.0 } else { c[MixedKvShare] * (h.queries_per_kv_head - 1.0) },
            near_units: h.reach.near_units,
            // A decode reads its state and writes it back.
            state_s: 2.0 * shard.state_bytes / kv_bytes_s,
            launch_s: launch_us * c[VendorKernelFactor] * 1e-6,
            graph_tokens: c[GraphTokens],
            graph_launch_share: c[GraphLaunchShare],
            floor_s: c[HostFloorUs] * 1e-6,
            // Each stage has a host of its own to wait for.
            host_s: c[HostStepUs] * h.pp * 1e-6,
            sequence_s: c[SequenceUs] * 1e-6,
            request_s: c[FrontEndMs] * 1e-3,
            intake_s: c[IntakeUs] * 1e-6,
            tokenize_s: c[TokenizeUs] * 1e-6,
            ranks: h.ranks,
            rank_tokens: h.rank_tokens,
            prompt_per_pair: if h.full_layer_share > 0.0 { 2.0 / h.full_layer_share } else { 2.0 },
            tokens_per_decode: 1.0,
            draft_s: c[DraftUs] * 1e-6,
            draft_sequence_s: c[DraftSequenceUs] * 1e-6,
            slow_request_s: c[SlowFrontEndMs] * 1e-3,
            handover_s: c[HandoverMs] * 1e-3,
            gather_steps: if h.ranks > 1.0 { c[GatherSteps] } else { 0.0 },
            slowdown: 1.0,
            lookahead: crate::constants::plans_ahead(h.engine),
        }
    }

    /// With every step's time multiplied by `factor`. A host that slows steps also pauses now and
    /// then, which decides the tail of TTFT at a light load, so the front end gets slower too.
    pub fn slowed(self, factor: f64) -> Self {
        /// Steps that are slower than by this factor are so for another reason than the host.
        const MOST_HOST_FACTOR: f64 = 1.5;
        let pause_s = self.slow_request_s * (factor.clamp(1.0, MOST_HOST_FACTOR) - 1.0);
        Self { slowdown: self.slowdown * factor, request_s: self.request_s + pause_s, ..self }
    }

    /// With each decode drafting `draft_tokens` and verifying them beside its own. The draft's step
    /// for one token takes `draft_cost` of the model's step for one request.
    pub fn speculating(self, draft_tokens: u32, draft_cost: f64) -> Self {
        let lone_s = self.step_s(&Batch { decoding: 1.0, ..Batch::default() }) / self.slowdown;
        Self {
            tokens_per_decode: 1.0 + f64::from(draft_tokens),
            draft_s: self.draft_s + draft_cost * lone_s,
            ..self
        }
    }

    /// The fixed time from the end of a prompt on a prefill replica until its KV starts to move.
    pub fn handover_s(&self) -> f64 {
        self.handover_s
    }

    /// For how many steps the engine holds prompts back so that every rank of data-parallel attention
    /// gets one, if it does.
    pub fn gather_steps(&self) -> Option<f64> {
        (self.gather_steps > 0.0).then_some(self.gather_steps)
    }

    /// On a replica that is sent its prompts' KV. The one token that it computes of each runs as a decode does.
    pub fn behind_prefill(self) -> Self {
        Self { launch_s: 0.0, mixed_rereads: 0.0, prompt_per_pair: 0.0, gather_steps: 0.0, ..self }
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
