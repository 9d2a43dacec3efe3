//! The step's formula, over numbers or over program text. Each term rises with each of its arguments.

use super::code::Number;
use super::{Batch, StepCost, Terms};

/// The decodes' context comes last, so that a simulator can keep the rest of the sum while the batch
/// keeps its shape.
pub(super) fn total<N: Number>(t: Terms<N>) -> N {
    let busy = t.kernels + t.weights + t.compute + t.activations + t.collectives + t.attention + t.kv;
    busy.max(t.launch) + t.host
}

impl StepCost {
    /// Tokens through the layers: prompts', and one for each decode or as many as it verifies.
    pub(super) fn tokens<N: Number>(&self, prefilled: N, decoding: N) -> N {
        prefilled + decoding.times(self.tokens_per_decode)
    }

    /// Tokens through the busiest rank's attention and dense layers. Under data-parallel attention,
    /// decodes spread over the ranks and a prompt stays on one.
    fn own_tokens<N: Number>(&self, prefilled: N, decoding: N) -> N {
        let prompts = if self.ranks > 1.0 {
            prefilled.clone().min(self.rank_tokens.into()).max(prefilled.times(1.0 / self.ranks))
        } else {
            prefilled
        };
        prompts + decoding.times(self.tokens_per_decode / self.ranks)
    }

    /// The dense weights, and the experts that `t` tokens touch: E (1 − (1 − k/E)^t).
    pub(super) fn weights<N: Number>(&self, tokens: N) -> N {
        let touched = N::from(1.0) - tokens.times(self.expert_miss_log).exp();
        N::from(self.dense_read_s) + touched.times(self.experts_read_s)
    }

    /// Two operations for each weight and token; the output matrix sees only the decodes.
    pub(super) fn compute<N: Number>(&self, prefilled: N, decoding: N) -> N {
        self.own_tokens(prefilled.clone(), decoding.clone()).times(self.dense_token_s)
            + self.tokens(prefilled, decoding.clone()).times(self.expert_token_s)
            + decoding.times(self.head_token_s * self.tokens_per_decode / self.ranks)
    }

    pub(super) fn activations<N: Number>(&self, prefilled: N, decoding: N) -> N {
        self.own_tokens(prefilled, decoding).times(self.activation_token_s)
    }

    pub(super) fn collectives<N: Number>(&self, prefilled: N, decoding: N) -> N {
        N::from(self.collective_s) + self.own_tokens(prefilled, decoding).times(self.collective_token_s)
    }

    /// Arithmetic for each pair of query and key, and one read of the prompts' context.
    pub(super) fn attention<N: Number>(&self, prefilled: N, pairs: N, context: N) -> N {
        self.selected(pairs.clone(), prefilled).times(self.pair_s)
            + pairs.times(self.index_pair_s)
            + context.times(self.context_read_s)
    }

    /// Reading each decode's context, or the arithmetic on it where that takes longer, and its state.
    pub(super) fn kv<N: Number>(&self, decoding: N, context: N) -> N {
        let unit_s = self.context_read_s.max(self.decode_pair_s * self.tokens_per_decode);
        self.selected(context.clone(), decoding.clone()).times(unit_s / self.ranks)
            + context.times(self.index_read_s / self.ranks)
            + decoding.times(self.state_s / self.ranks)
    }

    /// Sparse attention reads at most `top_tokens` of the context for each query.
    fn selected<N: Number>(&self, context: N, queries: N) -> N {
        match self.top_tokens {
            Some(top) => context.min(queries.times(top)),
            None => context,
        }
    }

    /// Decodes replay a captured graph; a step with prompt tokens launches every kernel, or
    /// only some while it is small enough for the engine's graphs of single layers.
    pub(super) fn launch<N: Number>(&self, prefilled: N) -> N {
        prefilled.times(1.0 / self.graph_tokens).min(1.0.into()).times(self.launch_s)
    }

    pub(super) fn host<N: Number>(&self, decoding: N) -> N {
        N::from(self.host_s) + decoding.times(self.sequence_s / self.ranks)
    }

    pub(super) fn front_end<N: Number>(&self, prompt: N) -> N {
        N::from(self.request_s) + prompt.times(self.tokenize_s)
    }

    /// The step's parts, before any slowdown.
    pub fn terms(&self, batch: &Batch) -> Terms {
        let &Batch { decoding, prefilled, kv_decode, kv_prefill, attention } = batch;
        Terms {
            kernels: self.kernels_s,
            weights: self.weights(self.tokens(prefilled, decoding)),
            compute: self.compute(prefilled, decoding),
            activations: self.activations(prefilled, decoding),
            collectives: self.collectives(prefilled, decoding),
            attention: self.attention(prefilled, attention, kv_prefill),
            kv: self.kv(decoding, kv_decode),
            launch: self.launch(prefilled),
            host: self.host(decoding),
        }
    }

    /// Under pipeline parallelism, the time through all stages.
    pub fn step_s(&self, batch: &Batch) -> f64 {
        total(self.terms(batch)).times(self.slowdown)
    }

    /// What a request spends outside the engine before its first token arrives.
    pub fn front_end_s(&self, prompt: f64) -> f64 {
        self.front_end(prompt)
    }
}
