//! `vllm bench serve` and SGLang's `bench_serving`, which share most of their keys.

use berth_files::Result;
use serde::Deserialize;

use super::run::{Run, Server, Spread};
use crate::json::{self, Loose};
use crate::stats;

#[derive(Default, Deserialize)]
pub(super) struct Summary {
    pub model_id: Option<String>,
    pub num_prompts: Option<u64>,
    pub request_rate: Option<Loose>,
    pub max_concurrency: Option<u64>,
    pub duration: f64,
    pub completed: u64,
    pub failed: Option<u64>,
    pub total_input_tokens: f64,
    pub total_output_tokens: f64,
    /// Only SGLang writes this.
    pub total_output_tokens_retokenized: Option<f64>,
    pub output_throughput: Option<f64>,
    pub mean_ttft_ms: Option<f64>,
    pub p99_ttft_ms: Option<f64>,
    pub mean_tpot_ms: Option<f64>,
    pub median_tpot_ms: Option<f64>,
    pub p99_tpot_ms: Option<f64>,
    pub std_tpot_ms: Option<f64>,
    #[serde(alias = "mean_e2e_latency_ms")]
    pub mean_e2el_ms: Option<f64>,
    pub output_lens: Option<Vec<f64>>,
    pub itls: Option<Vec<Gaps>>,
    pub errors: Option<Vec<Option<String>>>,
    pub server_info: Option<ServerInfo>,
}

/// The sum of one request's gaps between chunks, in seconds.
#[derive(Deserialize)]
#[serde(from = "Vec<f64>")]
pub(super) struct Gaps(f64);

impl From<Vec<f64>> for Gaps {
    fn from(gaps: Vec<f64>) -> Self {
        Self(gaps.iter().sum())
    }
}

/// The few of SGLang's settings that matter here. Its `api_key` is never read.
#[derive(Deserialize)]
pub(super) struct ServerInfo {
    model_path: Option<String>,
    version: Option<String>,
    tp_size: Option<u32>,
    ep_size: Option<u32>,
    dp_size: Option<u32>,
    enable_dp_attention: Option<bool>,
    quantization: Option<String>,
    kv_cache_dtype: Option<String>,
    speculative_algorithm: Option<String>,
}

pub(super) fn runs(text: &str) -> Result<Vec<Run>> {
    json::each(text, |summary: Summary| Ok(summary.run())).collect()
}

impl Summary {
    pub(super) fn run(self) -> Run {
        let completed = self.completed as f64;
        let errors = self.errors.as_ref().map(|all| all.iter().flatten().filter(|e| !e.is_empty()).count());
        let unfinished = self.num_prompts.map(|sent| sent.saturating_sub(self.completed));
        Run {
            tool: if self.total_output_tokens_retokenized.is_some() { "sglang" } else { "vllm" },
            completed: self.completed,
            failed: self.failed.or(unfinished).or(errors.map(|count| count as u64)),
            duration_s: Some(self.duration),
            mean_prompt_tokens: self.total_input_tokens / completed,
            mean_output_tokens: self.total_output_tokens / completed,
            output_tok_s: self.output_throughput.or(Some(self.total_output_tokens / self.duration)),
            mean_ttft_ms: self.mean_ttft_ms,
            p99_ttft_ms: self.p99_ttft_ms,
            mean_tpot_ms: self.mean_tpot_ms,
            mean_e2e_ms: self.mean_e2el_ms,
            concurrency_limit: self.max_concurrency,
            offered_rps: self.request_rate.as_ref().and_then(Loose::number),
            spread: self.spread(),
            model: self.model_id.or_else(|| self.server_info.as_ref()?.model_path.clone()),
            server: self.server_info.map(ServerInfo::server).unwrap_or_default(),
            ..Run::default()
        }
    }

    fn spread(&self) -> Spread {
        let lengths = self.output_lens.as_deref().unwrap_or_default();
        let requests = self.itls.iter().flatten().zip(lengths).filter(|&(gaps, &n)| n > 1.0 && gaps.0 > 0.0);
        // The console block has no deviation; the distance from the median to the tail stands in for it.
        let tail_ms = self.p99_tpot_ms.zip(self.median_tpot_ms).map(|(p99, median)| (p99 - median) / 2.0);
        Spread {
            tpot_std_ms: self.std_tpot_ms.or(tail_ms),
            output_std_tokens: stats::deviation(lengths.iter().copied().filter(|&tokens| tokens > 0.0)),
            recomputed_tpot_ms: stats::mean(requests.map(|(gaps, tokens)| gaps.0 * 1e3 / (tokens - 1.0))),
        }
    }
}

impl ServerInfo {
    fn server(self) -> Server {
        Server {
            engine: Some("sglang".into()),
            engine_version: self.version,
            gpu_name: None,
            tp: self.tp_size,
            ep: self.ep_size,
            // With data-parallel attention the ranks are parts of one replica.
            replicas: self.dp_size.filter(|_| self.enable_dp_attention != Some(true)),
            weight_dtype: self.quantization,
            kv_dtype: self.kv_cache_dtype.filter(|dtype| dtype != "auto"),
            dp_attention: self.enable_dp_attention == Some(true),
            speculative: self.speculative_algorithm.is_some(),
        }
    }
}
