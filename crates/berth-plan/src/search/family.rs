//! One layout on one accelerator, at any number of replicas and under a few batch limits.

use berth_catalog::Schedule;
use berth_physics::Layout;

use super::bounds::Demand;
use crate::deployment::{Deployment, Running};
use crate::target::Metric;

/// Token budgets are powers of two from this.
const LEAST_BUDGET_TOKENS: u32 = 256;
/// The decodes that a step is taken to carry when a budget is sized to the TPOT target.
const TYPICAL_DECODES: f64 = 16.0;
/// A capped batch leaves this share of the TPOT target to its decodes, and the rest to prompts.
const DECODE_SHARE: f64 = 0.8;
const SEQS_STEP: u32 = 8;
/// Data-parallel attention divides the budget among ranks, so a larger one is worth trying.
const DP_BUDGET_FACTOR: u32 = 4;

pub(super) struct Family {
    /// One for each choice of batch limits, the engine's defaults first. Never empty.
    variants: Vec<Deployment>,
    /// Spares included. No fewer can pass.
    pub(super) least_replicas: u32,
    pub(super) most_replicas: u32,
    /// False if no number of replicas can pass.
    pub(super) idle_passes: bool,
    pub(super) measured: bool,
    /// The slow end of its error band.
    pub(super) slowdown: f64,
}

impl Family {
    /// `longest_tokens` is of the whole trace, of which `demand` may describe a sample.
    pub(super) fn new(
        mut deployment: Deployment,
        demand: &Demand,
        longest_tokens: u32,
        most_replicas: u32,
    ) -> crate::Result<Self> {
        let spare = deployment.features.spare;
        let serving = deployment.replica(&deployment.serving, longest_tokens)?;
        deployment.serving.layout.max_model_len = Some(serving.settings.max_model_len);
        if let Some(group) = &mut deployment.prefill {
            group.layout.max_model_len = Some(serving.settings.max_model_len);
        }
        let prefill = deployment.prefill.as_ref().map(|group| deployment.replica(group, longest_tokens));
        let running = Running::new(serving, prefill.transpose()?, &deployment.features, demand.workload);
        let slowdown = running.evidence.slowdown();

        let (mut variants, mut least_replicas) = (Vec::new(), u32::MAX);
        for layout in batch_limits(&deployment, &running, demand) {
            let mut variant = deployment.clone();
            variant.serving.layout = layout;
            // A larger budget takes memory from the cache.
            let Ok(replica) = variant.replica(&variant.serving, longest_tokens) else { continue };
            let needed = demand.least_replicas(&replica, slowdown);
            least_replicas = least_replicas.min(if running.prefill.is_some() { 1 } else { needed });
            variants.push(variant);
        }
        Ok(Self {
            variants,
            least_replicas: least_replicas.saturating_add(spare),
            most_replicas,
            idle_passes: demand.idle_passes(&running, slowdown),
            measured: running.serving.evidence.is_measured(),
            slowdown,
        })
    }

    pub(super) fn silicon(&self) -> &str {
        &self.variants[0].serving.silicon.key
    }

    pub(super) fn deployment(&self, replicas: u32, limits: usize) -> Deployment {
        self.variants[limits].with_replicas(replicas)
    }

    pub(super) fn deployments(&self, replicas: u32) -> Vec<Deployment> {
        self.variants.iter().map(|variant| variant.with_replicas(replicas)).collect()
    }

    pub(super) fn price_hr(&self, replicas: u32) -> f64 {
        self.deployment(replicas, 0).price_hr().unwrap_or(f64::INFINITY)
    }

    /// The most replicas that the price of `replicas` pays for, as whole instances may hold more.
    /// None past the limit.
    pub(super) fn paid_for(&self, replicas: u32) -> Option<u32> {
        let price_hr = (replicas <= self.most_replicas).then(|| self.price_hr(replicas))?;
        (replicas..=self.most_replicas).take_while(|&count| self.price_hr(count) <= price_hr).last()
    }
}

/// The engine's defaults; then, where the user left them open, limits that keep a step within the TPOT
/// target at some cost in TTFT.
fn batch_limits(deployment: &Deployment, running: &Running, demand: &Demand) -> Vec<Layout> {
    let (stated, replica) = (deployment.serving.layout, &running.serving);
    let settings = &replica.settings;
    let mut layouts = vec![stated];
    let budget_is_open = stated.max_num_batched_tokens.is_none() && running.prefill.is_none();
    if budget_is_open && settings.dp_attention {
        let tokens = settings.max_num_batched_tokens * DP_BUDGET_FACTOR;
        layouts.push(Layout { max_num_batched_tokens: Some(tokens), ..stated });
    }
    let tpots = demand.workload.targets.iter().filter(|target| target.metric == Metric::Tpot);
    let Some(limit_ms) = tpots.map(|target| target.limit_ms).reduce(f64::min) else { return layouts };
    let step_ms = |decodes: f64, prompt_tokens: u32| {
        let batch = replica.decode_batch(decodes, demand.mean_context)
            + replica.prefill_batch(1.0, prompt_tokens.into());
        replica.cost.step_s(&batch) * running.evidence.slowdown() * 1e3
    };

    let fit = replica.requests_that_fit(demand.mean_context) as u32;
    let too_slow = |seqs: u32| step_ms(seqs.into(), 0) > DECODE_SHARE * limit_ms;
    let counts = (1..SEQS_STEP).chain((SEQS_STEP..fit).step_by(SEQS_STEP as usize));
    let capped = counts.take_while(|&seqs| !too_slow(seqs)).last().filter(|_| too_slow(fit));
    let max_num_seqs = stated.max_num_seqs.or(capped);

    let mut budgets = Vec::new();
    // A smaller budget shields decodes only where they share steps with chunks of prompts.
    if budget_is_open && settings.schedule != Schedule::PrefillFirst && replica.chunk_tokens().is_finite() {
        let powers = std::iter::successors(Some(LEAST_BUDGET_TOKENS), |tokens| Some(tokens * 2));
        let within = powers
            .take_while(|&tokens| {
                tokens <= settings.max_num_batched_tokens && step_ms(TYPICAL_DECODES, tokens) <= limit_ms
            })
            .last()
            .unwrap_or(LEAST_BUDGET_TOKENS);
        budgets.extend(
            [2 * within, within].into_iter().filter(|&tokens| tokens < settings.max_num_batched_tokens),
        );
    }
    if budgets.is_empty() && max_num_seqs != stated.max_num_seqs {
        layouts.push(Layout { max_num_seqs, ..stated });
    }
    layouts.extend(budgets.into_iter().map(|tokens| Layout {
        max_num_batched_tokens: Some(tokens),
        // Engines refuse more requests than tokens in a step.
        max_num_seqs: stated.max_num_seqs.or(Some(max_num_seqs.unwrap_or(settings.max_num_seqs).min(tokens))),
        ..stated
    }));
    layouts
}
