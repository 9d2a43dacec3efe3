//! Token rates through the cost model: what the hardware must have been doing.

use berth_catalog::SiliconClass;
use berth_physics::{Batch, Replica};
use serde::Serialize;

use crate::figures::Figures;
use crate::stats::ratio;
use crate::trace::Signal;
use crate::window::Window;

/// A server with requests in this share of samples is taken to step without pause.
const ALWAYS_BUSY: f64 = 0.9;

/// A smaller common divisor of a counter's steps may be chance.
const MIN_COMMON_OUTPUT: u64 = 8;

/// Derived for one replica, not measured.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Physics {
    /// The share of the window that the arithmetic for these tokens takes, at the rate that kernels reach.
    pub compute_use: f64,
    /// The same for reading weights, KV cache and activations.
    pub bandwidth_use: f64,
    /// The KV cache's part of those reads. A larger batch shares the rest.
    pub kv_read_share: f64,
    /// Throughput with steps of twice the size, over today's: from 1 (no gain) to 2.
    pub batching_gain: f64,
    pub expected_step_ms: f64,
    pub observed_step_ms: Option<f64>,
    /// Observed over expected.
    pub slowdown: Option<f64>,
    /// Requests of the observed length that the KV cache holds.
    pub requests_that_fit: Option<u64>,
}

impl Physics {
    /// None without token rates, or if nothing ran.
    pub(crate) fn of(window: &Window, figures: &Figures, replica: &Replica) -> Option<Self> {
        let busy = window.share(|sample| Some(sample.get(Signal::Running)? > 0.0)).filter(|it| *it > 0.0)?;
        let running = figures.running? / busy;
        let (prefill_tok_s, output_tok_s) = (figures.prefill_tok_s?, figures.output_tok_s?);
        // vLLM leaves steps without output uncounted, and SGLang counts none.
        let counted = figures.steps_per_s.unwrap_or(output_tok_s / running);
        let steps_per_s = counted.max(prefill_tok_s / replica.chunk_tokens().max(fitting_budget(figures)));
        let prefilled = ratio(Some(prefill_tok_s), Some(steps_per_s))?;
        let decoding = match window.peak(Signal::LongestRequestTokens) {
            // llama.cpp counts output only when a request ends, but every busy slot is in every step.
            Some(_) => (running - window.rate(Signal::PrefillSum).unwrap_or(0.0) / busy).max(0.0),
            None => (output_tok_s / steps_per_s).min(running),
        };
        // Where no request ends, the cache's use shows their lengths, even if the engine does not say its size.
        let capacity = figures.kv_capacity_tokens.unwrap_or(replica.memory.kv_capacity_tokens as f64);
        let with_capacity = Figures { kv_capacity_tokens: Some(capacity), ..figures.clone() };
        let (prompt, output) = lengths(window, figures).or_else(|| lengths(window, &with_capacity))?;
        let context = prompt + output / 2.0;
        let batch =
            replica.decode_batch(decoding, context) + replica.prefill_batch(prefilled / prompt, prompt);

        let terms = replica.cost.terms(&batch);
        // A step with any prompt in it pays for launching its kernels, so prompts are not spread over all steps.
        let mean_step_s = |size: f64| {
            let (decodes, prompts) =
                (replica.decode_batch(size * decoding, context), size * prefilled / prompt);
            let with_prompts =
                prompts.max(size * prefilled / replica.chunk_tokens()).clamp(f64::EPSILON, 1.0);
            let mixed = decodes + replica.prefill_batch(prompts / with_prompts, prompt);
            with_prompts * replica.cost.step_s(&mixed) + (1.0 - with_prompts) * replica.cost.step_s(&decodes)
        };
        let step_s = mean_step_s(1.0);
        let reads_s = terms.weights + terms.kv + terms.activations;
        // On a CPU the host's work for each sequence runs on the same cores as the model's arithmetic.
        let on_cpu = replica.silicon.class == SiliconClass::Cpu;
        let sequences_s = if on_cpu { terms.host - replica.cost.terms(&Batch::default()).host } else { 0.0 };
        // A server that beats the model still has only one second in each second.
        let steps_in_time = steps_per_s.min(1.0 / step_s);
        let observed_step_s = match busy >= ALWAYS_BUSY {
            true => Some(busy / steps_per_s),
            false => figures.token_gap_ms.map(|ms| ms / 1e3),
        };
        Some(Self {
            compute_use: (terms.compute + terms.attention + sequences_s) * steps_in_time,
            bandwidth_use: reads_s * steps_in_time,
            kv_read_share: terms.kv / reads_s,
            batching_gain: 2.0 * step_s / mean_step_s(2.0),
            expected_step_ms: step_s * 1e3,
            observed_step_ms: observed_step_s.map(|seconds| seconds * 1e3),
            slowdown: observed_step_s.map(|seconds| seconds / step_s),
            requests_that_fit: figures.kv_usage.map(|_| replica.pool.requests_that_fit(context)),
        })
    }
}

/// Counted steps that are larger than the assumed token budget show that the real one is larger.
fn fitting_budget(figures: &Figures) -> f64 {
    ratio(figures.prefill_tok_s, figures.steps_per_s).filter(|_| figures.running > Some(2.0)).unwrap_or(0.0)
}

/// Mean prompt and output tokens. Where no request has ended, or none is counted, a request's whole length
/// is split as the token rates are.
pub(crate) fn lengths(window: &Window, figures: &Figures) -> Option<(f64, f64)> {
    if let Some((prompt, output)) = figures.prompt_tokens.zip(figures.output_tokens) {
        return Some((prompt.max(1.0), output.max(1.0)));
    }
    let prompt_share = ratio(figures.prefill_tok_s, Some(figures.prefill_tok_s? + figures.output_tok_s?))?;
    let held = || ratio(Some(figures.kv_usage? * figures.kv_capacity_tokens?), figures.running);
    // Both are upper bounds. The last output token is never in the cache.
    let longest = window.peak(Signal::LongestRequestTokens).map(|tokens| {
        ratio(common_output(window), Some(1.0 - prompt_share)).unwrap_or(f64::MAX).min(tokens + 1.0)
    });
    let Some(whole) = longest.or_else(held) else { return Some((figures.prompt_tokens?.max(1.0), 1.0)) };
    let prompt = figures.prompt_tokens.unwrap_or(whole * prompt_share).max(1.0);
    Some((prompt, (whole - prompt).max(1.0)))
}

/// A counter that moves when a request ends moves by multiples of the output length, if all have the same.
fn common_output(window: &Window) -> Option<f64> {
    fn gcd(a: u64, b: u64) -> u64 {
        if b == 0 { a } else { gcd(b, a % b) }
    }
    let totals: Vec<_> = window.gauge(Signal::OutputTokens).collect();
    let common = totals.windows(2).map(|pair| (pair[1] - pair[0]) as u64).fold(0, gcd);
    (common >= MIN_COMMON_OUTPUT).then_some(common as f64)
}
