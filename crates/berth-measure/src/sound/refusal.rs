//! Figures that cannot be what they claim. The cost model only ever refuses a cell; it never changes one.

use berth_physics::Replica;

use super::burst::Burst;

/// A chat template may stay cached between requests; it is shorter than this.
const TEMPLATE_TOKENS: f64 = 64.0;
/// Beyond the template, this share of a prompt may be cached before its TTFT stops meaning a prefill.
const CACHED_SHARE: f64 = 0.1;

/// Why a burst of `batch` prompts of `prompt_tokens` must not be recorded, if it must not.
pub(super) fn of(burst: &Burst, batch: u32, prompt_tokens: f64, replica: &Replica) -> Option<String> {
    if burst.cached_tokens > TEMPLATE_TOKENS.max(CACHED_SHARE * prompt_tokens) {
        return Some(format!(
            "the server took {:.0} of {prompt_tokens:.0} prompt tokens from its prefix cache; turn the cache off",
            burst.cached_tokens
        ));
    }
    let computed = (prompt_tokens - burst.cached_tokens).max(1.0);
    let decode = replica.decode_batch(burst.decoding.floor(), prompt_tokens);
    let prefill = replica.prefill_batch(f64::from(batch), computed);
    let checks = [("TPOT", burst.mean_tpot_ms, decode), ("TTFT", burst.prefill_span_ms, prefill)];
    checks.into_iter().find_map(|(latency, measured_ms, step)| {
        let roofline_ms = replica.work(&step).roofline_s() * 1e3;
        (measured_ms < roofline_ms).then(|| {
            format!(
                "a {latency} of {measured_ms:.2} ms beats the roofline of {roofline_ms:.2} ms on {} × {}; check \
                 --silicon, --model, --tp and --weight-dtype, and that the URL is one replica without \
                 speculative decoding",
                replica.settings.chips(),
                replica.silicon.key,
            )
        })
    })
}
