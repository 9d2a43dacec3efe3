//! The step's formula, over numbers or over program text. Each term rises with each of its arguments.

use super::code::Number;
use super::reach::Rates;
use super::{Batch, StepCost, Terms};

/// The decodes' context comes last, so that a simulator can keep the rest of the sum while the batch
/// keeps its shape.
pub(super) fn total<N: Number>(t: Terms<N>) -> N {
    let products = t.kernels + t.weights + t.compute - t.overlap;
    let busy = products + t.activations + t.collectives + t.attention + t.kv;
    busy.max(t.launch) + (t.host + t.draft)
}

impl StepCost {
    /// Tokens through the layers: prompts', and one for each decode or as many as it verifies.
    pub(super) fn tokens<N: Number>(&self, prefilled: N, decoding: N) -> N {
        prefilled + decoding.times(self.tokens_per_decode)
    }

    /// Prompt tokens on the busiest rank. Under data-parallel attention a prompt stays on one rank and
    /// ranks work side by side, so that is one prompt's chunk or an even share, whichever is more.
    pub(super) fn rank_prefilled<N: Number>(&self, prefilled: N, pairs: N) -> N {
        if self.ranks == 1.0 {
            return prefilled;
        }
        let prompt = pairs.times(self.prompt_per_pair) / prefilled.clone().max(1.0.into());
        prompt.min(prefilled.clone()).min(self.rank_tokens.into()).max(prefilled.times(1.0 / self.ranks))
    }

    /// Tokens through the busiest rank's attention and dense layers. Decodes spread over the ranks.
    pub(super) fn rank_tokens<N: Number>(&self, rank_prefilled: N, decoding: N) -> N {
        rank_prefilled + decoding.times(self.tokens_per_decode / self.ranks)
    }

    /// The experts that `t` tokens touch: E (1 − (1 − k/E)^t).
    fn touched_experts<N: Number>(&self, tokens: N) -> N {
        (N::from(1.0) - tokens.times(self.expert_miss_log).exp()).times(self.experts_read_s)
    }

    pub(super) fn weights<N: Number>(&self, tokens: N) -> N {
        N::from(self.dense_read_s) + self.touched_experts(tokens)
    }

    /// Two operations for each weight and token; the output matrix sees only the decodes.
    fn dense_compute<N: Number>(&self, rank_tokens: N, decoding: N) -> N {
        rank_tokens.times(self.dense_token_s)
            + decoding.times(self.head_token_s * self.tokens_per_decode / self.ranks)
    }

    pub(super) fn compute<N: Number>(&self, tokens: N, rank_tokens: N, decoding: N) -> N {
        self.dense_compute(rank_tokens, decoding) + tokens.times(self.expert_token_s)
    }

    /// A matrix product reads its weights while it computes, so part of the shorter of the two is hidden.
    pub(super) fn overlap<N: Number>(&self, tokens: N, rank_tokens: N, decoding: N) -> N {
        let dense = self.dense_compute(rank_tokens, decoding).min(self.dense_read_s.into());
        let experts = tokens.clone().times(self.expert_token_s).min(self.touched_experts(tokens));
        (dense + experts).times(self.overlap_share)
    }

    pub(super) fn activations<N: Number>(&self, tokens: N, rank_tokens: N) -> N {
        rank_tokens.times(self.activation_token_s) + tokens.times(self.routed_token_s)
    }

    pub(super) fn collectives<N: Number>(&self, rank_tokens: N) -> N {
        N::from(self.collective_s) + rank_tokens.times(self.collective_token_s)
    }

    /// Arithmetic for each pair of query and key, and one read of the prompts' context.
    pub(super) fn attention<N: Number>(&self, prefilled: N, rank_prefilled: N, pairs: N, context: N) -> N {
        let all_ranks = self.as_near(pairs.clone(), prefilled.clone(), self.pair_s).times(self.pair_s.near)
            + pairs.times(self.index_pair_s)
            + context.times(self.context_read_s.near);
        if self.ranks == 1.0 { all_ranks } else { all_ranks * (rank_prefilled / prefilled.max(1.0.into())) }
    }

    /// Reading each decode's context, or the arithmetic on it where that takes longer, and its state.
    /// Some attention kernels share a read among a KV head's queries only in a step without prompts.
    pub(super) fn kv<N: Number>(&self, prefilled: N, decoding: N, context: N) -> N {
        let unit_s = self.context_read_s.max(self.decode_pair_s.scaled(self.tokens_per_decode));
        let reads = N::from(1.0) + prefilled.min(1.0.into()).times(self.mixed_rereads);
        reads.times(unit_s.near / self.ranks) * self.as_near(context.clone(), decoding.clone(), unit_s)
            + context.times(self.index_read_s / self.ranks)
            + decoding.times(self.state_s / self.ranks)
    }

    /// The units that would cost at the near rate what `context` costs at both rates. Sparse attention,
    /// for one, reads nothing beyond the tokens that it picks, so its far units do not count.
    fn as_near<N: Number>(&self, context: N, queries: N, rates: Rates) -> N {
        let near = context.clone().min(queries.times(self.near_units));
        match rates.far_share() {
            share if share > 1.0 => context.times(share) - near.times(share - 1.0),
            share => near.times(1.0 - share) + context.times(share),
        }
    }

    /// The host's work beside the accelerator's. Decodes replay a captured graph; a step with prompt
    /// tokens launches every kernel, or only some while it is small enough for graphs of single layers.
    pub(super) fn launch<N: Number>(&self, prefilled: N, decoding: N) -> N {
        let any_prompt = prefilled.clone().min(1.0.into());
        let launched = if self.graph_tokens > 1.0 {
            let beyond_graphs = (prefilled + decoding).times(1.0 / self.ranks) - self.graph_tokens.into();
            any_prompt.min(beyond_graphs.max(self.graph_launch_share.max(1e-6).into()))
        } else {
            any_prompt
        };
        N::from(self.floor_s) + launched.times(self.launch_s)
    }

    /// The draft proposes its tokens one after another, in any step that decodes.
    pub(super) fn draft<N: Number>(&self, decoding: N) -> N {
        let one_token = decoding.clone().min(1.0.into()).times(self.draft_s)
            + decoding.times(self.draft_sequence_s / self.ranks);
        one_token.times(self.tokens_per_decode - 1.0)
    }

    pub(super) fn host<N: Number>(&self, decoding: N) -> N {
        N::from(self.host_s) + decoding.times(self.sequence_s / self.ranks)
    }

    pub(super) fn intake<N: Number>(&self, prompt: N) -> N {
        N::from(self.intake_s) + prompt.times(self.tokenize_s)
    }

    /// The step's parts, before any slowdown.
    pub fn terms(&self, batch: &Batch) -> Terms {
        let &Batch { decoding, prefilled, kv_decode, kv_prefill, attention } = batch;
        let rank_prefilled = self.rank_prefilled(prefilled, attention);
        let (tokens, rank_tokens) =
            (self.tokens(prefilled, decoding), self.rank_tokens(rank_prefilled, decoding));
        Terms {
            kernels: self.kernels_s,
            weights: self.weights(tokens),
            compute: self.compute(tokens, rank_tokens, decoding),
            overlap: self.overlap(tokens, rank_tokens, decoding),
            activations: self.activations(tokens, rank_tokens),
            collectives: self.collectives(rank_tokens),
            attention: self.attention(prefilled, rank_prefilled, attention, kv_prefill),
            kv: self.kv(prefilled, decoding, kv_decode),
            launch: self.launch(prefilled, decoding),
            host: self.host(decoding),
            draft: self.draft(decoding),
        }
    }

    /// Under pipeline parallelism, the time through all stages.
    pub fn step_s(&self, batch: &Batch) -> f64 {
        total(self.terms(batch)).times(self.slowdown)
    }

    /// The time to read and tokenise a request, which a server does for one request after another.
    pub fn intake_s(&self, prompt: f64) -> f64 {
        self.intake(prompt)
    }

    /// The rest of a request's time outside the engine, in which it holds up no other.
    pub fn transit_s(&self) -> f64 {
        self.request_s
    }

    /// What a lone request spends outside the engine before its first token arrives.
    pub fn front_end_s(&self, prompt: f64) -> f64 {
        self.intake_s(prompt) + self.transit_s()
    }
}
