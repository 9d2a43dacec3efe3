//! EvalScope's `benchmark_summary.json`. Each key names its unit, and -1 stands for an unknown value.
//! The model's name is in another file.

use berth_files::Result;
use serde::Deserialize;

use super::run::Run;
use crate::json;

#[derive(Deserialize)]
struct Summary {
    #[serde(rename = "Success Requests")]
    completed: u64,
    #[serde(rename = "Failed Requests")]
    failed: Option<f64>,
    #[serde(rename = "Stream Requests")]
    streamed: Option<f64>,
    #[serde(rename = "Concurrency")]
    concurrency: Option<f64>,
    #[serde(rename = "Request Rate (req/s)")]
    rate_rps: Option<f64>,
    #[serde(rename = "Test Duration (s)")]
    duration_s: Option<f64>,
    #[serde(rename = "Avg Input Tokens")]
    prompt_tokens: Option<f64>,
    #[serde(rename = "Avg Output Tokens")]
    output_tokens: Option<f64>,
    #[serde(rename = "Output Throughput (tok/s)")]
    output_tok_s: Option<f64>,
    #[serde(rename = "Avg TTFT (ms)")]
    ttft_ms: Option<f64>,
    #[serde(rename = "Avg TPOT (ms)")]
    tpot_ms: Option<f64>,
    #[serde(rename = "Avg Latency (s)")]
    latency_s: Option<f64>,
}

pub(super) fn runs(text: &str) -> Result<Vec<Run>> {
    json::each(text, |summary: Summary| Ok(summary.run())).collect()
}

impl Summary {
    fn run(self) -> Run {
        let known = |value: Option<f64>| value.filter(|&value| value != -1.0);
        // Without a stream the first token comes with the last, and neither time is what its name says.
        let if_streamed = |value: Option<f64>| known(value).filter(|_| self.streamed != Some(0.0));
        Run {
            tool: "evalscope",
            completed: self.completed,
            failed: known(self.failed).map(|count| count as u64),
            duration_s: known(self.duration_s),
            mean_prompt_tokens: known(self.prompt_tokens).unwrap_or(0.0),
            mean_output_tokens: known(self.output_tokens).unwrap_or(0.0),
            output_tok_s: known(self.output_tok_s),
            mean_ttft_ms: if_streamed(self.ttft_ms),
            mean_tpot_ms: if_streamed(self.tpot_ms),
            mean_e2e_ms: known(self.latency_s).map(|seconds| seconds * 1e3),
            concurrency_limit: known(self.concurrency).map(|clients| clients as u64),
            offered_rps: known(self.rate_rps),
            ..Run::default()
        }
    }
}
