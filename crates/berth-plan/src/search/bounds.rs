//! Closed-form bounds on what a replica can do. They err on the side of the fleet, so that the search may skip
//! whatever they rule out.

use berth_physics::{Batch, Replica};

use super::demand::{Demand, Load, TailRequest};
use crate::deployment::StartedFleet;
use crate::target::Metric;

/// The bounds take means where the simulator has distributions, so they rule out only loads above this much more.
const MARGIN: f64 = 1.08;
/// The replicas that a load needs are bisected, as a logarithm, between these to a thousandth.
const REPLICA_RANGE: (f64, f64) = (1e-3, 1e7);
const BISECTIONS: u32 = 15;

/// One layout under some demand, with every step `slowdown` times as long as predicted.
#[derive(Clone, Copy)]
pub(super) struct Bounds<'a> {
    pub(super) started: &'a StartedFleet,
    pub(super) demand: &'a Demand,
    pub(super) slowdown: f64,
}

/// The most tokens and the most requests in a step.
#[derive(Clone, Copy)]
pub(super) struct StepLimits {
    pub(super) tokens: u32,
    pub(super) requests: u32,
}

/// How prompts fall into steps.
#[derive(Clone, Copy, PartialEq)]
enum Packing {
    /// In whichever way is fastest, which no real arrivals manage.
    Best,
    /// Each into the step after it arrives, at random.
    AsTheyArrive,
}

impl Bounds<'_> {
    fn replica(&self) -> &Replica {
        &self.started.serving
    }

    /// The time of a step with this many decodes of the mean context and this many prompt tokens.
    pub(super) fn step_s(&self, decodes: f64, prompt_tokens: f64) -> f64 {
        let (replica, position) = (self.replica(), self.demand.mean_prompt_position);
        let attention = prompt_tokens * replica.pool.attention(position, position + 1.0);
        let prompts = Batch { prefilled: prompt_tokens, attention, ..Batch::default() };
        replica.cost.step_s(&(replica.decode_batch(decodes, self.demand.mean_context) + prompts))
            * self.slowdown
    }

    /// Whether one replica keeps up with a load that arrives perfectly evenly.
    ///
    /// The longer the steps, the more work each carries and the less its fixed cost counts. So it is enough to
    /// try the longest step that the TPOT target, the KV cache and the batch limits allow.
    fn sustains(&self, load: Load, limits: StepLimits, packing: Packing) -> bool {
        let replica = self.replica();
        let prompt_tokens_s = if self.started.prefill.is_some() { 0.0 } else { load.prompt_tokens_s };
        let decodes_s = load.output_tokens_s / self.demand.tokens_per_step;
        if prompt_tokens_s + decodes_s == 0.0 {
            return true;
        }
        let most_running =
            replica.pool.requests_that_fit(self.demand.mean_own_context).clamp(1, limits.requests.into());
        // A pipeline has one step in each of its stages.
        let (stages, budget) = (f64::from(replica.settings.pp), f64::from(limits.tokens));
        let longest_s = if decodes_s > 0.0 { self.demand.longest_step_s } else { f64::INFINITY };
        let step_s = longest_s
            .min(most_running as f64 / decodes_s)
            .min(budget * stages / (prompt_tokens_s + decodes_s));
        let (decodes, prompt_tokens) = (decodes_s * step_s / stages, prompt_tokens_s * step_s / stages);

        let mean_step_s = |share_with_prompts: f64| {
            share_with_prompts * self.step_s(decodes, prompt_tokens / share_with_prompts.max(1e-9))
                + (1.0 - share_with_prompts) * self.step_s(decodes, 0.0)
        };
        let share_if_full = prompt_tokens / (budget - decodes).max(prompt_tokens).max(1.0);
        match packing {
            // Prompts may ride along in every step or fill a few. Which is faster depends on the model.
            Packing::Best => {
                self.step_s(decodes, prompt_tokens) <= step_s || mean_step_s(share_if_full) <= step_s
            }
            Packing::AsTheyArrive => {
                let arrivals_in_a_step = prompt_tokens / self.demand.mean_fresh_tokens;
                mean_step_s(share_if_full.max(1.0 - (-arrivals_in_a_step).exp())) <= step_s
            }
        }
    }

    /// The replicas, as a fraction, that the demand would need if it arrived perfectly evenly.
    pub(super) fn replicas_for_even_load(&self, limits: StepLimits) -> f64 {
        self.replicas_to_sustain(limits, Packing::Best)
    }

    /// The same if requests arrived at random. That is no bound, but ranks layouts better.
    pub(super) fn replicas_for_random_load(&self, limits: StepLimits) -> f64 {
        self.replicas_to_sustain(limits, Packing::AsTheyArrive)
    }

    fn replicas_to_sustain(&self, limits: StepLimits, packing: Packing) -> f64 {
        let (mut too_few, mut enough) = REPLICA_RANGE;
        for _ in 0..BISECTIONS {
            let replicas = (too_few * enough).sqrt();
            let is_enough = self
                .demand
                .loads
                .iter()
                .all(|load| self.sustains(load.times(1.0 / replicas), limits, packing));
            *(if is_enough { &mut enough } else { &mut too_few }) = replicas;
        }
        too_few
    }

    /// No fewer replicas than this can pass, given what [`Self::replicas_for_even_load`] returned.
    pub(super) fn least_replicas(&self, for_even_load: f64) -> f64 {
        for_even_load * self.demand.certain_share / MARGIN
    }

    /// False if this many replicas cannot carry the demand under these limits.
    pub(super) fn may_keep_up(&self, replicas: f64, limits: StepLimits) -> bool {
        let share = self.demand.certain_share / MARGIN / replicas;
        self.demand.loads.iter().all(|load| self.sustains(load.times(share), limits, Packing::Best))
    }

    /// The least that a target's percentile can be, as a multiple of its limit, with a replica for each request.
    /// `budget_tokens` is the most prompt tokens in a step.
    pub(super) fn idle_overrun(&self, tail: &TailRequest, budget_tokens: f64) -> f64 {
        let (decoder, prefiller) = (self.replica(), self.started.prefill.as_ref().unwrap_or(self.replica()));
        let first_token_s = || {
            let whole = Batch { kv_prefill: 0.0, ..prefiller.prefill_batch(1.0, tail.fresh_tokens) };
            let chunks = (tail.fresh_tokens / budget_tokens).floor() / f64::from(prefiller.settings.pp);
            let chunk = Batch { prefilled: budget_tokens.min(tail.fresh_tokens), ..Batch::default() };
            let whole_s = prefiller.cost.step_s(&whole) / f64::from(prefiller.settings.pp);
            whole_s.max(chunks * prefiller.cost.step_s(&chunk)) * self.slowdown
        };
        let token_s = |context| {
            decoder.cost.step_s(&decoder.decode_batch(1.0, context)) * self.slowdown
                / self.demand.tokens_per_step
        };
        let least_s = match tail.target.metric {
            Metric::Ttft => first_token_s(),
            Metric::Tpot => token_s(tail.prompt_tokens),
            // The longest prompts need not have the longest outputs.
            Metric::E2e => first_token_s().max(token_s(1.0) * (tail.output_tokens - 1.0)),
        };
        least_s * 1e3 / tail.target.limit_ms
    }

    /// The worst of [`Self::idle_overrun`] over the targets. Above 1, no number of replicas can pass.
    pub(super) fn worst_idle_overrun(&self, budget_tokens: f64) -> f64 {
        self.demand.tails.iter().map(|tail| self.idle_overrun(tail, budget_tokens)).fold(0.0, f64::max)
    }
}
