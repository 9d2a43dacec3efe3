//! AIPerf's summary and its per-request records, and the summary of genai-perf, its predecessor.
//!
//! Their `inter_token_latency` is what berth calls TPOT. Every metric names its unit.

use berth_files::{Error, Result, excerpt};
use berth_plan::Percentiles;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::run::{Run, Server, Spread};
use crate::json;
use crate::stats;

/// A summary is held in memory whole. Real ones are under 100 kB.
const MAX_SUMMARY_BYTES: usize = 8 << 20;

#[derive(Deserialize)]
struct Summary {
    request_throughput: Option<Metric>,
    request_count: Option<Metric>,
    error_request_count: Option<Metric>,
    benchmark_duration: Option<Metric>,
    output_token_throughput: Option<Metric>,
    #[serde(flatten)]
    metrics: Metrics,
    #[serde(default)]
    input_config: Value,
    #[serde(default)]
    telemetry_data: Value,
    is_complete: Option<bool>,
    was_cancelled: Option<bool>,
}

/// What the summary has of all requests, and a record of one.
#[derive(Default, Deserialize)]
struct Metrics {
    #[serde(alias = "num_input_token")]
    input_sequence_length: Option<Metric>,
    #[serde(alias = "num_output_token")]
    output_sequence_length: Option<Metric>,
    time_to_first_token: Option<Metric>,
    inter_token_latency: Option<Metric>,
    request_latency: Option<Metric>,
}

#[derive(Deserialize)]
struct Metric {
    unit: Option<String>,
    #[serde(alias = "value")]
    avg: f64,
    p99: Option<f64>,
    std: Option<f64>,
}

impl Metric {
    fn unit_ms(&self) -> Result<f64> {
        match self.unit.as_deref().unwrap_or_default().to_lowercase().as_str() {
            "ns" | "nanoseconds" => Ok(1e-6),
            "us" | "µs" | "microseconds" => Ok(1e-3),
            "ms" | "milliseconds" => Ok(1.0),
            "s" | "sec" | "seconds" => Ok(1e3),
            other => Err(Error::new(format!("{} is not a unit of time", excerpt(other)))),
        }
    }
}

/// One statistic of a time, in milliseconds.
fn ms(metric: &Option<Metric>, statistic: impl Fn(&Metric) -> Option<f64>) -> Result<Option<f64>> {
    let Some(metric) = metric else { return Ok(None) };
    let unit_ms = metric.unit_ms()?;
    Ok(statistic(metric).map(|value| value * unit_ms))
}

fn mean_ms(metric: &Option<Metric>) -> Result<Option<f64>> {
    ms(metric, |metric| Some(metric.avg))
}

fn mean(metric: &Option<Metric>) -> Option<f64> {
    metric.as_ref().map(|metric| metric.avg)
}

pub(super) fn summaries(text: &str) -> Result<Vec<Run>> {
    if text.len() > MAX_SUMMARY_BYTES {
        return Err(Error::new(format!("a summary may be {} MiB at most", MAX_SUMMARY_BYTES >> 20)));
    }
    json::each(text, Summary::run).collect()
}

impl Summary {
    fn run(self) -> Result<Run> {
        let Self { metrics, input_config: config, .. } = &self;
        let setting =
            |places: &[&str]| places.iter().find_map(|at| config.pointer(at).filter(|v| !v.is_null()));
        let stimulus = |name: &str| {
            setting(&[
                &format!("/loadgen/{name}"),
                &format!("/perf_analyzer/stimulus/{name}"),
                &format!("/{name}"),
            ])
        };
        let count = mean(&self.request_count).or_else(|| stimulus("request_count")?.as_f64());
        // A run in which every request failed has only the count of its errors.
        let count = count.or(self.error_request_count.as_ref().map(|_| 0.0));
        let count = count.ok_or_else(|| Error::new("the summary has no `request_count`"))?;
        let duration_s = mean_ms(&self.benchmark_duration)?.map(|ms| ms / 1e3);
        let (load, warning) = match config["phases"].as_array() {
            Some(phases) => measured_load(phases),
            None => {
                let concurrency = stimulus("concurrency").and_then(Value::as_u64);
                (PhaseLoad { concurrency, rate_rps: stimulus("request_rate").and_then(Value::as_f64) }, None)
            }
        };
        let is_broken = self.is_complete == Some(false) || self.was_cancelled == Some(true);
        let model =
            setting(&["/models/items/0/name", "/endpoint/model_names/0", "/model_names/0", "/model/0"]);
        Ok(Run {
            tool: if self.benchmark_duration.is_some() || config["phases"].is_array() {
                "aiperf"
            } else {
                "genai-perf"
            },
            model: model.and_then(Value::as_str).map(str::to_owned),
            completed: count as u64,
            failed: Some(mean(&self.error_request_count).unwrap_or(0.0) as u64),
            duration_s: duration_s.or(mean(&self.request_throughput).map(|rps| count / rps)),
            mean_prompt_tokens: mean(&metrics.input_sequence_length).unwrap_or(0.0),
            mean_output_tokens: mean(&metrics.output_sequence_length).unwrap_or(0.0),
            output_tok_s: mean(&self.output_token_throughput),
            mean_ttft_ms: mean_ms(&metrics.time_to_first_token)?,
            p99_ttft_ms: ms(&metrics.time_to_first_token, |metric| metric.p99)?,
            mean_tpot_ms: mean_ms(&metrics.inter_token_latency)?,
            mean_e2e_ms: mean_ms(&metrics.request_latency)?,
            concurrency_limit: load.concurrency,
            offered_rps: load.rate_rps,
            is_broken,
            warnings: warning.into_iter().map(String::from).collect(),
            server: Server { gpu_name: self.gpu_name(), ..Server::default() },
            spread: Spread {
                tpot_std_ms: ms(&metrics.inter_token_latency, |metric| metric.std)?,
                output_std_tokens: metrics.output_sequence_length.as_ref().and_then(|length| length.std),
                recomputed_tpot_ms: None,
            },
            ..Run::default()
        })
    }

    fn gpu_name(&self) -> Option<String> {
        let endpoints = self.telemetry_data["endpoints"].as_object()?.values();
        let mut gpus = endpoints.filter_map(|endpoint| endpoint["gpus"].as_object()).flatten();
        gpus.find_map(|(_, gpu)| gpu["gpu_name"].as_str()).map(str::to_owned)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
struct PhaseLoad {
    /// The clients of a closed loop, or the cap on an open one.
    concurrency: Option<u64>,
    rate_rps: Option<f64>,
}

/// The load of the phases that the figures cover, from AIPerf 0.13 on, and a warning if they differ.
/// A phase's `name` is free text, so only its `kind` marks a warm-up.
fn measured_load(phases: &[Value]) -> (PhaseLoad, Option<&'static str>) {
    let measured =
        phases.iter().filter(|phase| phase["kind"] != "warmup" && phase["exclude_from_results"] != true);
    let mut loads = measured.map(|phase| match phase["type"].as_str() {
        // It replays the times of a file, so a cap on its concurrency is not its load.
        Some("fixed_schedule") => PhaseLoad::default(),
        _ => PhaseLoad { concurrency: phase["concurrency"].as_u64(), rate_rps: phase["rate"].as_f64() },
    });
    let first = loads.next().unwrap_or_default();
    if loads.all(|load| load == first) {
        (first, None)
    } else {
        (
            PhaseLoad::default(),
            Some("the figures cover several phases with different loads, so no load is given"),
        )
    }
}

#[derive(Deserialize)]
struct Request {
    metadata: Metadata,
    #[serde(default)]
    metrics: Metrics,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Metadata {
    benchmark_phase: Option<String>,
    was_cancelled: Option<bool>,
}

/// `profile_export.jsonl` is one run. It may hold only some of the requests, so it gives no duration or load.
pub(super) fn requests(text: &str) -> Result<Vec<Run>> {
    let [mut prompts, mut outputs, mut ttfts, mut tpots, mut latencies] = [const { Vec::new() }; 5];
    let (mut completed, mut failed) = (0, 0);
    for request in json::each(text, Ok) {
        let Request { metadata, metrics, error } = request?;
        if metadata.benchmark_phase.as_deref() == Some("warmup") {
            continue;
        }
        if error.is_some() || metadata.was_cancelled == Some(true) {
            failed += 1;
            continue;
        }
        completed += 1;
        prompts.extend(mean(&metrics.input_sequence_length));
        outputs.extend(mean(&metrics.output_sequence_length));
        ttfts.extend(mean_ms(&metrics.time_to_first_token)?);
        tpots.extend(mean_ms(&metrics.inter_token_latency)?);
        latencies.extend(mean_ms(&metrics.request_latency)?);
    }
    Ok(vec![Run {
        tool: "aiperf",
        completed,
        failed: Some(failed),
        spread: Spread {
            tpot_std_ms: stats::deviation(tpots.iter().copied()),
            output_std_tokens: stats::deviation(outputs.iter().copied()),
            recomputed_tpot_ms: None,
        },
        mean_prompt_tokens: stats::mean(prompts).unwrap_or(0.0),
        mean_output_tokens: stats::mean(outputs).unwrap_or(0.0),
        p99_ttft_ms: Percentiles::of(ttfts.iter().copied()).map(|ttft| ttft.p99),
        mean_ttft_ms: stats::mean(ttfts),
        mean_tpot_ms: stats::mean(tpots),
        mean_e2e_ms: stats::mean(latencies),
        ..Run::default()
    }])
}
