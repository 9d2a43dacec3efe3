//! The results of other benchmark tools, recognised by content.

mod aiperf;
mod bench_serve;
mod console;
mod evalscope;
mod genai_bench;
mod guidellm;
mod inference_perf;
mod llmperf;
mod run;

use std::collections::HashMap;
use std::path::Path;

use berth_files::{Error, Input, Result};
use serde::de::IgnoredAny;

pub use run::{Run, Server};

use crate::json;

/// Results with every token's gap, or every request's text, reach a few hundred megabytes.
pub(crate) const MAX_RESULT_BYTES: u64 = 512 << 20;
const FENCE: &str = "```";
const MAX_RESULT_VALUES: u64 = 30_000_000;

/// The runs of one file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Imported {
    /// Never empty.
    pub runs: Vec<Run>,
    /// Why each of the others is no measurement.
    pub refused: Vec<Error>,
}

pub fn read(path: impl AsRef<Path>) -> Result<Imported> {
    parse(Input::open(path, MAX_RESULT_BYTES)?)
}

pub fn parse(input: Input) -> Result<Imported> {
    let file = input.name().to_owned();
    let runs = runs(input.text()?).map_err(|error| error.in_file(&file))?;
    let is_alone = runs.len() == 1;
    let mut imported = Imported::default();
    for (index, run) in runs.into_iter().enumerate() {
        match (Run { file: file.clone(), run: index, ..run }).checked() {
            Ok(run) => imported.runs.push(run),
            Err(cause) if is_alone => imported.refused.push(Error::new(cause).in_file(&file)),
            Err(cause) => imported.refused.push(Error::new(format!("run {index}: {cause}")).in_file(&file)),
        }
    }
    if imported.runs.is_empty() {
        return Err(imported
            .refused
            .pop()
            .unwrap_or_else(|| Error::new("the file has no runs").in_file(&file)));
    }
    Ok(imported)
}

/// Whether a file that starts like this is for [`parse`], and not a table.
pub(crate) fn is_result(head: &str) -> bool {
    is_json(&without_fences(head)) || console::has_block(head) || is_guidellm_yaml(head)
}

/// A log's first line may start with a bracket too.
pub(crate) fn is_json(text: &str) -> bool {
    let text = text.trim_start();
    text.strip_prefix('[').unwrap_or(text).trim_start().starts_with('{')
}

fn is_guidellm_yaml(text: &str) -> bool {
    text.lines().any(|line| line.trim_end() == "benchmarks:")
}

fn runs(text: String) -> Result<Vec<Run>> {
    let text = if text.trim_start().starts_with(FENCE) { without_fences(&text) } else { text };
    match text.trim() {
        "" => Err(Error::new("the file is empty")),
        _ if is_json(&text) => json_runs(&json::strict(text, MAX_RESULT_VALUES)?),
        _ if console::has_block(&text) => console::runs(&text),
        _ if is_guidellm_yaml(&text) => guidellm::yaml_runs(&text),
        _ => Err(unknown_format()),
    }
}

/// A result that was pasted from Markdown. The lines keep their numbers.
fn without_fences(text: &str) -> String {
    text.split_inclusive('\n')
        .map(|line| if line.trim_start().starts_with(FENCE) { "\n" } else { line })
        .collect()
}

fn json_runs(text: &str) -> Result<Vec<Run>> {
    let keys: HashMap<String, IgnoredAny> = json::each(text, Ok).next().transpose()?.unwrap_or_default();
    let has = |key| keys.contains_key(key);
    if has("completed") || has("num_prompts") {
        bench_serve::runs(text)
    } else if has("benchmarks") {
        guidellm::runs(text)
    } else if has("request_throughput") || has("aiperf_version") {
        aiperf::summaries(text)
    } else if has("metadata") && has("metrics") {
        aiperf::requests(text)
    } else if has("load_summary") {
        inference_perf::runs(text)
    } else if has("results_num_completed_requests") {
        llmperf::runs(text)
    } else if has("aggregated_metrics") {
        genai_bench::runs(text)
    } else if has("Success Requests") {
        evalscope::runs(text)
    } else if has("inter_token_latency_s") {
        Err(Error::new("these are LLMPerf's individual responses")
            .remedy("import the `*_summary.json` beside them"))
    } else if has("Percentiles") {
        Err(Error::new("these are EvalScope's percentiles")
            .remedy("import the `benchmark_summary.json` beside them"))
    } else if has("measured_tpot_ms") {
        Err(Error::new("these are berth's own records").remedy("give them straight to `berth calibrate`"))
    } else {
        Err(unknown_format())
    }
}

fn unknown_format() -> Error {
    Error::new("this is not a benchmark result that berth knows").remedy(
        "it reads the JSON or console block of `vllm bench serve` and SGLang, GuideLLM's report, the JSON of \
         AIPerf and genai-perf, inference-perf's lifecycle metrics, the summaries of LLMPerf and EvalScope, \
         and genai-bench's file for one run",
    )
}
