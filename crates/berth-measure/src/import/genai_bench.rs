//! genai-bench's file for one run. The model's name is in another file.

use berth_files::{Error, Result, excerpt};
use serde::Deserialize;

use super::run::{Run, Spread};
use crate::json;

#[derive(Deserialize)]
struct Report {
    aggregated_metrics: Aggregated,
    /// Of the latencies. Releases that lack the key write seconds.
    #[serde(rename = "_time_unit")]
    time_unit: Option<String>,
}

#[derive(Deserialize)]
struct Aggregated {
    num_concurrency: Option<u64>,
    num_completed_requests: u64,
    num_error_requests: Option<u64>,
    /// In seconds, whatever the unit of the latencies.
    run_duration: Option<f64>,
    mean_output_throughput_tokens_per_s: Option<f64>,
    #[serde(default)]
    stats: Stats,
}

#[derive(Default, Deserialize)]
struct Stats {
    ttft: Option<Statistics>,
    tpot: Option<Statistics>,
    e2e_latency: Option<Statistics>,
    num_input_tokens: Option<Statistics>,
    num_output_tokens: Option<Statistics>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Statistics {
    mean: Option<f64>,
    p99: Option<f64>,
    stddev: Option<f64>,
}

pub(super) fn runs(text: &str) -> Result<Vec<Run>> {
    json::each(text, Report::run).collect()
}

impl Report {
    fn run(self) -> Result<Run> {
        let unit_ms = match self.time_unit.as_deref().unwrap_or("s").to_lowercase().as_str() {
            "s" => 1e3,
            "ms" => 1.0,
            other => return Err(Error::new(format!("`_time_unit` is {}, not `s` or `ms`", excerpt(other)))),
        };
        let ms = |time: Option<f64>| time.map(|time| time * unit_ms);
        let run = self.aggregated_metrics;
        let Stats { ttft, tpot, e2e_latency, num_input_tokens, num_output_tokens } = run.stats;
        let [ttft, tpot, e2e, prompt, output] =
            [ttft, tpot, e2e_latency, num_input_tokens, num_output_tokens].map(Option::unwrap_or_default);
        Ok(Run {
            tool: "genai-bench",
            completed: run.num_completed_requests,
            failed: run.num_error_requests,
            duration_s: run.run_duration,
            mean_prompt_tokens: prompt.mean.unwrap_or(0.0),
            mean_output_tokens: output.mean.unwrap_or(0.0),
            output_tok_s: run.mean_output_throughput_tokens_per_s,
            mean_ttft_ms: ms(ttft.mean),
            p99_ttft_ms: ms(ttft.p99),
            mean_tpot_ms: ms(tpot.mean),
            mean_e2e_ms: ms(e2e.mean),
            concurrency_limit: run.num_concurrency,
            spread: Spread {
                tpot_std_ms: ms(tpot.stddev),
                output_std_tokens: output.stddev,
                recomputed_tpot_ms: None,
            },
            ..Run::default()
        })
    }
}
