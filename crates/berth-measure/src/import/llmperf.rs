//! LLMPerf's `*_summary.json`, whose keys are flat and whose times are in seconds.
//!
//! It reports no TPOT: its `inter_token_latency_s` includes the wait for the first token. Its `mean_*_tokens` are
//! the lengths that were asked for, and only the `results_*` keys were measured.

use berth_files::Result;
use serde::Deserialize;

use super::run::Run;
use crate::json;

/// A run in which every request failed has no statistics.
#[derive(Deserialize)]
struct Summary {
    model: Option<String>,
    num_concurrent_requests: Option<u64>,
    results_num_completed_requests: u64,
    results_number_errors: Option<u64>,
    results_num_completed_requests_per_min: Option<f64>,
    results_number_input_tokens_mean: Option<f64>,
    results_number_output_tokens_mean: Option<f64>,
    results_mean_output_throughput_token_per_s: Option<f64>,
    results_ttft_s_mean: Option<f64>,
    results_ttft_s_quantiles_p99: Option<f64>,
    results_end_to_end_latency_s_mean: Option<f64>,
}

pub(super) fn runs(text: &str) -> Result<Vec<Run>> {
    json::each(text, |summary: Summary| Ok(summary.run())).collect()
}

impl Summary {
    fn run(self) -> Run {
        let ms = |seconds: Option<f64>| seconds.map(|seconds| seconds * 1e3);
        let (mean_ttft_ms, mean_e2e_ms) =
            (ms(self.results_ttft_s_mean), ms(self.results_end_to_end_latency_s_mean));
        let mean_output_tokens = self.results_number_output_tokens_mean.unwrap_or(0.0);
        let decode_ms = mean_e2e_ms.zip(mean_ttft_ms).map(|(e2e_ms, ttft_ms)| e2e_ms - ttft_ms);
        let completed = self.results_num_completed_requests;
        Run {
            tool: "llmperf",
            model: self.model,
            completed,
            failed: self.results_number_errors,
            duration_s: self.results_num_completed_requests_per_min.map(|rate| 60.0 * completed as f64 / rate),
            mean_prompt_tokens: self.results_number_input_tokens_mean.unwrap_or(0.0),
            mean_output_tokens,
            output_tok_s: self.results_mean_output_throughput_token_per_s,
            mean_ttft_ms,
            p99_ttft_ms: ms(self.results_ttft_s_quantiles_p99),
            mean_tpot_ms: decode_ms.filter(|_| mean_output_tokens > 1.0).map(|ms| ms / (mean_output_tokens - 1.0)),
            mean_e2e_ms,
            concurrency_limit: self.num_concurrent_requests,
            warnings: vec!["LLMPerf counts every model's tokens with one tokenizer, so the lengths and the TPOT may be off".into()],
            ..Run::default()
        }
    }
}
