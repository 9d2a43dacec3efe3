//! GuideLLM's reports, in the layouts of 2025 and of today.
//!
//! Its `inter_token_latency_ms` is what berth calls TPOT. Its `time_per_output_token_ms` includes the wait for
//! the first token, and is not read.

use berth_files::{Error, Result};
use serde::Deserialize;

use super::run::{Run, Spread};
use crate::json;

/// YAML is held in memory many times over while it is parsed.
const MAX_YAML_BYTES: usize = 32 << 20;

#[derive(Deserialize)]
struct Report {
    benchmarks: Vec<Benchmark>,
}

#[derive(Deserialize)]
struct Benchmark {
    #[serde(default)]
    config: Config,
    #[serde(default)]
    args: Config,
    worker: Option<Worker>,
    request_totals: Option<Totals>,
    duration: Option<f64>,
    metrics: Metrics,
}

#[derive(Default, Deserialize)]
struct Config {
    strategy: Option<Strategy>,
    backend: Option<Backend>,
}

#[derive(Default, Deserialize)]
struct Strategy {
    #[serde(alias = "kind")]
    type_: String,
    rate: Option<f64>,
    streams: Option<u64>,
    max_concurrency: Option<u64>,
}

#[derive(Deserialize)]
struct Backend {
    model: Option<String>,
}

#[derive(Deserialize)]
struct Worker {
    backend_model: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
struct Totals {
    successful: u64,
    errored: u64,
}

#[derive(Deserialize)]
struct Metrics {
    request_totals: Option<Totals>,
    prompt_token_count: Metric,
    output_token_count: Metric,
    output_tokens_per_second: Metric,
    time_to_first_token_ms: Metric,
    inter_token_latency_ms: Metric,
    /// In seconds.
    request_latency: Metric,
}

#[derive(Deserialize)]
struct Metric {
    successful: Statistics,
}

#[derive(Deserialize)]
struct Statistics {
    mean: f64,
    count: Option<u64>,
    std_dev: Option<f64>,
    percentiles: Option<Percentiles>,
}

#[derive(Deserialize)]
struct Percentiles {
    p99: Option<f64>,
}

pub(super) fn runs(text: &str) -> Result<Vec<Run>> {
    let reports: Vec<Report> = json::each(text, Ok).collect::<Result<_>>()?;
    Ok(reports.into_iter().flat_map(|report| report.benchmarks).map(Benchmark::run).collect())
}

pub(super) fn yaml_runs(text: &str) -> Result<Vec<Run>> {
    if text.len() > MAX_YAML_BYTES {
        let cause = format!("a YAML report may be {} MiB at most", MAX_YAML_BYTES >> 20);
        return Err(Error::new(cause).remedy("import the JSON report"));
    }
    let report: Report = serde_norway::from_str(text).map_err(Error::new)?;
    Ok(report.benchmarks.into_iter().map(Benchmark::run).collect())
}

impl Benchmark {
    fn run(self) -> Run {
        let Self { config, args, worker, request_totals, duration, metrics } = self;
        let totals = metrics.request_totals.or(request_totals);
        let strategy = config.strategy.or(args.strategy).unwrap_or_default();
        let (concurrency_limit, offered_rps) = match strategy.type_.as_str() {
            "synchronous" => (Some(1), None),
            "concurrent" => (strategy.streams.or(strategy.max_concurrency), None),
            "throughput" => (strategy.max_concurrency, Some(f64::INFINITY)),
            _ => (None, strategy.rate),
        };
        let [ttft, tpot, latency, output] = [
            metrics.time_to_first_token_ms,
            metrics.inter_token_latency_ms,
            metrics.request_latency,
            metrics.output_token_count,
        ]
        .map(|metric| metric.successful);
        Run {
            tool: "guidellm",
            model: config.backend.and_then(|backend| backend.model).or_else(|| worker?.backend_model),
            completed: totals.map(|totals| totals.successful).or(latency.count).unwrap_or(0),
            failed: totals.map(|totals| totals.errored),
            duration_s: duration,
            mean_prompt_tokens: metrics.prompt_token_count.successful.mean,
            mean_output_tokens: output.mean,
            output_tok_s: Some(metrics.output_tokens_per_second.successful.mean),
            mean_ttft_ms: Some(ttft.mean),
            p99_ttft_ms: ttft.percentiles.and_then(|percentiles| percentiles.p99),
            mean_tpot_ms: Some(tpot.mean),
            mean_e2e_ms: Some(latency.mean * 1e3),
            concurrency_limit,
            offered_rps,
            spread: Spread {
                tpot_std_ms: tpot.std_dev,
                output_std_tokens: output.std_dev,
                ..Spread::default()
            },
            ..Run::default()
        }
    }
}
