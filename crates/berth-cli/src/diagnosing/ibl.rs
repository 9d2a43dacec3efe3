//! `ibl`: the Inference Bottleneck Lab's commands, over the same rules as `berth diagnose`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use berth_diagnose::{Fetcher, MAX_SCRAPE_BYTES, NeutralTrace, SCENARIOS, Scrapes, SourceKind};
use berth_files::Input;
use berth_report::diagnosing::{analysis_markdown, comparison_markdown};
use clap::builder::PossibleValuesParser;
use clap::{Args, Parser, ValueEnum};

use super::ThresholdsFlag;
use crate::exit::{self, Exit, Outcome};
use crate::output;

const MAX_TIMEOUT_S: f64 = 3600.0;

/// Turn a trace of an inference server into a bottleneck hypothesis and a next experiment.
#[derive(Parser)]
#[command(name = "ibl", bin_name = "ibl", version, max_term_width = 100)]
#[command(after_help = "Example:
  ibl synthesize --scenario queue --samples 5 --seed 7 | ibl analyze --input - --format markdown")]
enum Ibl {
    /// Write a synthetic trace, for learning and tests
    #[command(after_help = "Example:\n  ibl synthesize --scenario kv --samples 5 --seed 7 --output kv.json")]
    Synthesize(Synthesize),
    /// Apply the six rules to a neutral trace
    #[command(after_help = "Example:\n  ibl analyze --input kv.json --format markdown")]
    Analyze(Analyze),
    /// Compare two neutral traces, metric by metric
    #[command(after_help = "Example:\n  ibl compare --baseline before.json --candidate after.json")]
    Compare(Compare),
    /// Turn an engine's Prometheus metrics into a neutral trace
    #[command(after_help = "Example:\n  ibl adapt --runtime vllm --input tests/fixtures/vllm.prom")]
    Adapt(Adapt),
}

/// Runs `ibl` with these arguments, the first being the program's name, and gives its exit status.
pub fn ibl(args: impl IntoIterator<Item = OsString>) -> u8 {
    exit::status_of(args, |ibl: Ibl| match ibl {
        Ibl::Synthesize(it) => {
            it.output.json(&berth_diagnose::synthesize(&it.scenario, it.samples, it.seed)?)
        }
        Ibl::Analyze(it) => {
            berth_files::spare_inputs([&it.input], it.report.output.file())?;
            let diagnosis = berth_diagnose::diagnose(&trace(&it.input)?, &it.thresholds.load()?, None);
            it.report.write(&diagnosis, analysis_markdown)
        }
        Ibl::Compare(it) => {
            if it.baseline == Path::new("-") && it.candidate == it.baseline {
                return Err(Exit::bad_input("only one of --baseline and --candidate can be standard input"));
            }
            berth_files::spare_inputs([&it.baseline, &it.candidate], it.report.output.file())?;
            let (baseline, candidate) = (trace(&it.baseline)?, trace(&it.candidate)?);
            it.report.write(
                &berth_diagnose::compare(&baseline, &candidate, &it.thresholds.load()?),
                comparison_markdown,
            )
        }
        Ibl::Adapt(it) => it.run(),
    })
}

#[derive(Args)]
struct Synthesize {
    /// The pressure to show
    #[arg(long, value_parser = PossibleValuesParser::new(SCENARIOS))]
    scenario: String,
    /// How many samples; at least 3
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    samples: usize,
    /// The same seed gives the same bytes
    #[arg(long, value_name = "N", value_parser = seed, allow_negative_numbers = true)]
    seed: u64,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
struct Analyze {
    /// A neutral trace, or - for standard input
    #[arg(long, value_name = "FILE")]
    input: PathBuf,
    #[command(flatten)]
    thresholds: ThresholdsFlag,
    #[command(flatten)]
    report: Report,
}

#[derive(Args)]
struct Compare {
    /// The neutral trace before a change
    #[arg(long, value_name = "FILE")]
    baseline: PathBuf,
    /// The neutral trace after it
    #[arg(long, value_name = "FILE")]
    candidate: PathBuf,
    #[command(flatten)]
    thresholds: ThresholdsFlag,
    #[command(flatten)]
    report: Report,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("source").required(true).args(["input", "stdin", "url"]))]
struct Adapt {
    /// vllm, sglang, llamacpp, tgi or trtllm
    #[arg(long)]
    runtime: String,
    /// Recorded in the trace; metrics are recognised by name, never by version
    #[arg(long, value_name = "TEXT")]
    runtime_version: Option<String>,
    /// Saved Prometheus text: one scrape, or several appended
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Read standard input
    #[arg(long)]
    stdin: bool,
    /// Fetch this HTTP(S) URL once, following no redirect
    #[arg(long)]
    url: Option<String>,
    /// The longest wait for the whole reply
    #[arg(long, value_name = "S", default_value = "5", value_parser = timeout, allow_negative_numbers = true)]
    timeout_seconds: Duration,
    /// The most bytes to read
    #[arg(long, value_name = "N", default_value_t = 16 << 20, allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=MAX_SCRAPE_BYTES))]
    max_bytes: u64,
    /// The time between appended scrapes [default: 2s]
    #[arg(long, value_name = "TIME", value_parser = berth_answers::MetricsSource::seconds, allow_hyphen_values = true)]
    interval: Option<f64>,
    #[command(flatten)]
    output: Output,
}

impl Adapt {
    fn run(self) -> Outcome {
        berth_files::spare_inputs(&self.input, self.output.file())?;
        let (kind, name, text) = match &self.url {
            Some(url) => {
                let endpoint = berth_answers::endpoint("--url", url)?;
                let fetcher = Fetcher::new(self.timeout_seconds, self.max_bytes, None);
                let text = fetcher
                    .and_then(|fetcher| fetcher.get(&endpoint))
                    .map_err(berth_answers::source_error)?;
                (SourceKind::Url, endpoint.to_string(), text)
            }
            None => {
                let path = self.input.as_deref().unwrap_or(Path::new("-"));
                let input = Input::open(path, self.max_bytes)?;
                let kind = if path == Path::new("-") { SourceKind::Stdin } else { SourceKind::File };
                (kind, input.name().to_owned(), input.text()?)
            }
        };
        let mut scrapes = Scrapes::new(kind);
        scrapes.push(&text).map_err(|error| error.in_file(&name))?;
        let mut trace = scrapes.into_trace(Some(&self.runtime), self.interval)?;
        if trace.source.mapped_fields.is_empty() {
            output::warning(format_args!("{name} has no metric that this adapter reads"));
        }
        trace.source.runtime_version = self.runtime_version;
        self.output.json(&trace)
    }
}

#[derive(Args)]
struct Output {
    /// Write to this file in place of standard output
    #[arg(long, visible_alias = "out", value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Output {
    /// None for standard output.
    fn file(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| *path != Path::new("-"))
    }

    fn json(&self, value: &impl serde::Serialize) -> Outcome {
        self.text(serde_json::to_string_pretty(value).map_err(Exit::failed)? + "\n")
    }

    fn text(&self, text: String) -> Outcome {
        match self.file() {
            Some(path) => Ok(berth_files::write(path, text)?),
            None => output::text(text),
        }
    }
}

#[derive(Args)]
struct Report {
    /// The report's form
    #[arg(long, default_value = "json")]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Markdown,
}

impl Report {
    fn write<T: serde::Serialize>(&self, value: &T, markdown: fn(&T) -> String) -> Outcome {
        match self.format {
            Format::Json => self.output.json(value),
            Format::Markdown => self.output.text(markdown(value)),
        }
    }
}

fn trace(path: &Path) -> Outcome<NeutralTrace> {
    let input = Input::open(path, berth_files::MAX_DOCUMENT_BYTES)?;
    let name = input.name().to_owned();
    Ok(NeutralTrace::parse(&input.text()?).map_err(|error| error.in_file(name))?)
}

/// A negative seed is as good as any.
fn seed(text: &str) -> Result<u64, std::num::ParseIntError> {
    text.parse().or_else(|_| text.parse().map(i64::cast_unsigned))
}

fn timeout(text: &str) -> Result<Duration, String> {
    let seconds = berth_files::parse_number(text).map_err(|error| error.to_string())?;
    let valid = seconds > 0.0 && seconds <= MAX_TIMEOUT_S;
    valid
        .then(|| Duration::from_secs_f64(seconds))
        .ok_or(format!("must be above 0 and at most {MAX_TIMEOUT_S}"))
}
