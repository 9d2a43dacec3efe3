//! Closed-form bounds. Each errs on the side of the fleet, so what they discard cannot pass.

use berth_physics::{Batch, Replica};

use crate::deployment::Running;
use crate::distribution::{Distribution, allowance};
use crate::features::{Features, Speculation};
use crate::target::{Metric, Target};
use crate::workload::Workload;

/// The work bound is taken over the whole trace and over its quarters, sixteenths and so on.
const WORK_WINDOW_SHARES: [usize; 4] = [1, 4, 16, 64];

/// What the traffic asks of any fleet.
pub(super) struct Demand<'a> {
    pub(super) workload: &'a Workload<'a>,
    /// The prompt tokens of each request that no cache can hold.
    fresh_tokens: Vec<f64>,
    /// The prompt tokens a second that must be computed at some time, however the misses fall.
    prefill_tokens_s: f64,
    tokens_per_step: f64,
    pub(super) mean_context: f64,
}

impl<'a> Demand<'a> {
    pub(super) fn new(workload: &'a Workload<'a>, features: &Features) -> Self {
        let requests = &workload.trace.requests;
        // A request is in the batch for as many steps as it has output tokens.
        let (mut context, mut steps) = (0.0, 0.0);
        for request in requests {
            let output = f64::from(request.output_tokens);
            context += output * (f64::from(request.prompt_tokens) + output / 2.0);
            steps += output;
        }
        let mut demand = Self {
            workload,
            fresh_tokens: fresh_tokens(workload, features.prefix_caching),
            prefill_tokens_s: 0.0,
            tokens_per_step: features.speculation.as_ref().map_or(1.0, Speculation::tokens_per_step),
            mean_context: context / steps,
        };
        let deadlines = workload.targets.iter().filter(|target| target.metric != Metric::Tpot);
        demand.prefill_tokens_s = deadlines.map(|target| demand.prefill_rate(target)).fold(0.0, f64::max);
        demand
    }

    /// The prompts that arrive in a window are computed by its end plus the limit, but for those that
    /// may miss it, which at best are the longest.
    fn prefill_rate(&self, target: &Target) -> f64 {
        let judged = || self.workload.judged(target.metric);
        let due =
            |(index, _, weight): (usize, _, f64)| if weight > 0.0 { self.fresh_tokens[index] } else { 0.0 };
        let tokens: Vec<f64> = judged().map(due).collect();
        let mut longest_first = tokens.clone();
        longest_first.sort_unstable_by(|a, b| b.total_cmp(a));
        let may_miss = allowance(judged().map(|(_, _, weight)| weight).sum(), target.percentile) as usize;
        let excused: f64 = longest_first.iter().take(may_miss).sum();
        let requests = &self.workload.trace.requests;
        let windows = WORK_WINDOW_SHARES.into_iter().flat_map(|share| {
            let length = requests.len().div_ceil(share);
            requests.chunks(length).zip(tokens.chunks(length))
        });
        let rates = windows.map(|(window, tokens)| {
            let span_s = window[window.len() - 1].arrival_s - window[0].arrival_s;
            (tokens.iter().sum::<f64>() - excused) / (span_s + target.limit_ms / 1e3)
        });
        rates.fold(0.0, f64::max)
    }

    /// A prompt token costs least in a full step with no attention and no decodes.
    pub(super) fn least_replicas(&self, replica: &Replica, slowdown: f64) -> u32 {
        let prefilled = f64::from(replica.settings.max_num_batched_tokens);
        let step_s = replica.cost.step_s(&Batch { prefilled, ..Batch::default() }) * slowdown;
        let token_s = step_s / prefilled / f64::from(replica.settings.pp);
        (self.prefill_tokens_s * token_s).ceil().max(1.0) as u32
    }

    /// Whether every target could be met if each request had a replica to itself.
    pub(super) fn idle_passes(&self, running: &Running, slowdown: f64) -> bool {
        self.workload.targets.iter().all(|target| {
            let (mut missed, mut all) = (0.0, 0.0);
            for (ms, weight) in self.idle_latencies_ms(running, slowdown, target.metric) {
                all += weight;
                missed += if ms > target.limit_ms { weight } else { 0.0 };
            }
            missed <= allowance(all, target.percentile)
        })
    }

    /// The least that the target's percentile can be, as a multiple of its limit.
    pub(super) fn idle_ratio(&self, running: &Running, target: &Target) -> f64 {
        let latencies = Distribution::new(self.idle_latencies_ms(running, 1.0, target.metric));
        latencies.map_or(0.0, |mut latencies| latencies.percentile(target.percentile) / target.limit_ms)
    }

    /// With the prompt in one step, and every decode at the context of the first.
    fn idle_latencies_ms(
        &self,
        running: &Running,
        slowdown: f64,
        metric: Metric,
    ) -> impl Iterator<Item = (f64, f64)> {
        let (decoder, prefiller) = (&running.serving, running.prefill.as_ref().unwrap_or(&running.serving));
        self.workload.judged(metric).map(move |(index, request, weight)| {
            let (prompt, fresh) = (f64::from(request.prompt_tokens), self.fresh_tokens[index]);
            let ttft_s = || {
                let batch = Batch { kv_prefill: 0.0, ..prefiller.prefill_batch(1.0, fresh) };
                decoder.cost.front_end_s(prompt) + prefiller.cost.step_s(&batch) * slowdown
            };
            let tpot_s =
                || decoder.cost.step_s(&decoder.decode_batch(1.0, prompt)) * slowdown / self.tokens_per_step;
            let seconds = match metric {
                Metric::Ttft => ttft_s(),
                Metric::Tpot => tpot_s(),
                Metric::E2e => ttft_s() + tpot_s() * f64::from(request.output_tokens - 1),
            };
            (seconds * 1e3, weight)
        })
    }
}

/// A token can be cached only if another request has it too.
fn fresh_tokens(workload: &Workload, prefix_caching: bool) -> Vec<f64> {
    let reusable = workload.prefixes().filter(|_| prefix_caching).map(|prefixes| prefixes.most_reusable());
    let shared = |index: usize| reusable.as_ref().map_or(0, |tokens| tokens[index]);
    (workload.trace.requests.iter().enumerate())
        .map(|(index, request)| f64::from(request.prompt_tokens.saturating_sub(shared(index)).max(1)))
        .collect()
}
