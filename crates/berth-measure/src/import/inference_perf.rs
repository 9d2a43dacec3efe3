//! inference-perf's lifecycle metrics, of one stage or of all. Its times are in seconds.

use berth_files::{Error, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::run::{Run, Spread};
use crate::json;

#[derive(Deserialize)]
struct Lifecycle {
    benchmark_time_seconds: Option<f64>,
    load_summary: LoadSummary,
    successes: Successes,
    failures: Option<Failures>,
}

#[derive(Deserialize)]
struct LoadSummary {
    requested_rate: Option<f64>,
    concurrency: Option<u64>,
}

#[derive(Deserialize)]
struct Successes {
    count: u64,
    latency: Option<Latency>,
    throughput: Option<Throughput>,
    /// Release 0.7 calls it `prompt_tokens`.
    prompt_len: Option<Statistics>,
    prompt_tokens: Option<Statistics>,
    /// The client's count.
    output_len: Option<Statistics>,
    /// The server's count, which is the one that the engine worked for.
    output_tokens: Option<Statistics>,
    /// Only the server-side companion file has this.
    queue_len: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Failures {
    count: Option<u64>,
}

#[derive(Default, Deserialize)]
struct Latency {
    request_latency: Option<Statistics>,
    time_to_first_token: Option<Statistics>,
    time_per_output_token: Option<Statistics>,
}

#[derive(Clone, Copy, Deserialize)]
struct Throughput {
    output_tokens_per_sec: Option<f64>,
    requests_per_sec: Option<f64>,
}

/// A statistic without samples is null or absent.
#[derive(Clone, Copy, Deserialize)]
struct Statistics {
    mean: Option<f64>,
    p99: Option<f64>,
    min: Option<f64>,
    max: Option<f64>,
}

impl Statistics {
    /// The most that the standard deviation can be, by the Bhatia–Davis inequality.
    fn deviation_bound(self) -> Option<f64> {
        Some(((self.max? - self.mean?) * (self.mean? - self.min?)).max(0.0).sqrt())
    }
}

pub(super) fn runs(text: &str) -> Result<Vec<Run>> {
    json::each(text, Lifecycle::run).collect()
}

impl Lifecycle {
    fn run(self) -> Result<Run> {
        let Successes {
            count,
            latency,
            throughput,
            prompt_len,
            prompt_tokens,
            output_len,
            output_tokens,
            queue_len,
        } = self.successes;
        if latency.is_none() && queue_len.is_some() {
            return Err(Error::new(
                "these are inference-perf's server-side metrics, which do not give the load",
            )
            .remedy("import the `*_lifecycle_metrics.json` beside them"));
        }
        let latency = latency.unwrap_or_default();
        let ms = |seconds: f64| seconds * 1e3;
        let mean_ms = |time: Option<Statistics>| time?.mean.map(ms);
        let counted = |lengths: &Statistics| lengths.mean.is_some_and(|mean| mean > 0.0);
        let (prompts, outputs) =
            (prompt_tokens.filter(counted).or(prompt_len), output_tokens.filter(counted).or(output_len));
        let mean = |lengths: Option<Statistics>| lengths.and_then(|lengths| lengths.mean).unwrap_or(0.0);
        let concurrency_limit = self.load_summary.concurrency.filter(|&clients| clients > 0);
        Ok(Run {
            tool: "inference-perf",
            completed: count,
            failed: self.failures.and_then(|failures| failures.count),
            duration_s: self
                .benchmark_time_seconds
                .or_else(|| Some(count as f64 / throughput?.requests_per_sec?)),
            mean_prompt_tokens: mean(prompts),
            mean_output_tokens: mean(outputs),
            output_tok_s: throughput.and_then(|rates| rates.output_tokens_per_sec),
            mean_ttft_ms: mean_ms(latency.time_to_first_token),
            p99_ttft_ms: latency.time_to_first_token.and_then(|time| time.p99).map(ms),
            mean_tpot_ms: mean_ms(latency.time_per_output_token),
            mean_e2e_ms: mean_ms(latency.request_latency),
            concurrency_limit,
            // In a closed loop `requested_rate` holds the number of requests, and no rate.
            offered_rps: self.load_summary.requested_rate.filter(|_| concurrency_limit.is_none()),
            spread: Spread {
                tpot_std_ms: latency.time_per_output_token.and_then(Statistics::deviation_bound).map(ms),
                output_std_tokens: outputs.and_then(Statistics::deviation_bound),
                recomputed_tpot_ms: None,
            },
            ..Run::default()
        })
    }
}
