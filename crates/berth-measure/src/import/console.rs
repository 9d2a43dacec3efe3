//! The `Serving Benchmark Result` block that vLLM and SGLang print, alone or inside a log.

use std::collections::HashMap;

use berth_files::{Error, Result, parse_number};

use super::bench_serve::Summary;
use super::run::Run;
use crate::json::Loose;

const TITLE: &str = "serving benchmark result";
const RATE: &str = "traffic request rate";
/// No block is longer.
const MAX_BLOCK_LINES: usize = 200;
const MAX_BLOCKS: usize = 100_000;

pub(super) fn has_block(text: &str) -> bool {
    text.lines().any(|line| line.to_lowercase().contains(TITLE))
}

/// Lower-case labels with their values and line numbers.
#[derive(Default)]
struct Block {
    title_line: u64,
    values: HashMap<String, (String, u64)>,
}

pub(super) fn runs(text: &str) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    let mut block = Block::default();
    // What a logger puts before each line is as long as what it puts before the title.
    let mut margin = 0;
    // A progress bar ends its lines with a carriage return.
    let lines =
        text.lines().zip(1..).flat_map(|(line, number)| line.split('\r').map(move |part| (part, number)));
    for (line, number) in lines {
        let line = anstream::adapter::strip_str(line).to_string();
        let is_title = line.to_lowercase().contains(TITLE);
        let is_open = block.title_line > 0;
        if is_open && (is_title || line.contains("==========") || block.values.len() > MAX_BLOCK_LINES) {
            runs.push(std::mem::take(&mut block).run()?);
            margin = 0;
        }
        if runs.len() > MAX_BLOCKS {
            return Err(Error::new(format!("the file has more than {MAX_BLOCKS} results")));
        }
        if is_title {
            block.title_line = number;
            margin = line.find("==").filter(|&at| !line[..at].trim().is_empty()).unwrap_or(0);
        } else if let Some((label, value)) = line.get(margin..).and_then(|line| line.rsplit_once(':')) {
            let label = label.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
            // vLLM prints the rate before the run starts.
            let label = if label.ends_with(RATE) { RATE.to_owned() } else { label };
            if block.title_line > 0 || label == RATE {
                block.values.insert(label, (value.trim().to_owned(), number));
            }
        }
    }
    if block.title_line > 0 {
        let mut run = block.run()?;
        run.warnings.push("the block has no closing line, so it may be cut short".into());
        runs.push(run);
    }
    Ok(runs)
}

impl Block {
    fn number(&self, label: &str) -> Result<Option<f64>> {
        let Some((value, line)) = self.values.get(label) else { return Ok(None) };
        match value.to_lowercase().as_str() {
            "not set" | "none" | "nan" => Ok(None),
            "inf" => Ok(Some(f64::INFINITY)),
            _ => parse_number(value).map(Some).map_err(|error| error.about(label).at_line(*line)),
        }
    }

    fn required(&self, label: &str) -> Result<f64> {
        let missing = Error::new(format!("the block has no line for {label}")).at_line(self.title_line);
        self.number(label)?.ok_or_else(|| missing.remedy("copy the whole block"))
    }

    fn run(self) -> Result<Run> {
        let either = |one, other| Ok::<_, Error>(self.number(one)?.or(self.number(other)?));
        let limit = either("maximum request concurrency", "max request concurrency")?;
        let summary = Summary {
            completed: self.required("successful requests")? as u64,
            failed: self.number("failed requests")?.map(|count| count as u64),
            max_concurrency: limit.map(|limit| limit as u64),
            request_rate: either("request rate configured (rps)", RATE)?.map(Loose::Number),
            duration: self.required("benchmark duration (s)")?,
            total_input_tokens: self.required("total input tokens")?,
            total_output_tokens: self.required("total generated tokens")?,
            total_output_tokens_retokenized: self.number("total generated tokens (retokenized)")?,
            output_throughput: self.number("output token throughput (tok/s)")?,
            mean_ttft_ms: self.number("mean ttft (ms)")?,
            p99_ttft_ms: self.number("p99 ttft (ms)")?,
            mean_tpot_ms: self.number("mean tpot (ms)")?,
            median_tpot_ms: self.number("median tpot (ms)")?,
            p99_tpot_ms: self.number("p99 tpot (ms)")?,
            mean_e2el_ms: either("mean e2el (ms)", "mean e2e latency (ms)")?,
            ..Summary::default()
        };
        Ok(summary.run())
    }
}
