//! The flags that say what traffic to serve, and the command that describes it.

use std::path::PathBuf;

use berth_traffic::{Loaded, Origin, Summary, TimeUnit, TooLong, Traffic};

use crate::exit::{Exit, Outcome};
use crate::output;

const TRAFFIC: &str = "Traffic";
const COLUMNS: &str = "A trace in a format of your own";

#[derive(clap::Args, Clone, Debug)]
pub(crate) struct TrafficFlags {
    /// Requests as CSV or JSON Lines, gzipped or not; `-` is standard input
    #[arg(long, value_name = "FILE", help_heading = TRAFFIC)]
    trace: Option<PathBuf>,
    /// Requests a second; a trace is sped up or slowed down to it
    #[arg(long, value_name = "PER_S", value_parser = berth_files::parse_number, allow_negative_numbers = true, help_heading = TRAFFIC)]
    rate: Option<f64>,
    /// Mean prompt length of synthetic traffic
    #[arg(long, value_name = "TOKENS", value_parser = tokens, allow_negative_numbers = true, help_heading = TRAFFIC)]
    prompt: Option<u32>,
    /// Mean output length of synthetic traffic
    #[arg(long, value_name = "TOKENS", value_parser = tokens, allow_negative_numbers = true, help_heading = TRAFFIC)]
    output: Option<u32>,
    /// Standard deviation of synthetic lengths over their mean; real traffic has about 1 [default: 0]
    #[arg(long, value_name = "RATIO", value_parser = berth_files::parse_number, allow_negative_numbers = true, help_heading = TRAFFIC)]
    spread: Option<f64>,
    /// As in `vllm bench serve`: 1 is Poisson, less is burstier, more is steadier [default: 1]
    #[arg(long, value_name = "SHAPE", value_parser = berth_files::parse_number, allow_negative_numbers = true, help_heading = TRAFFIC)]
    burstiness: Option<f64>,
    /// How many synthetic requests, or how many of a trace's first
    #[arg(long, value_name = "N", value_parser = berth_files::parse_whole, allow_negative_numbers = true, help_heading = TRAFFIC)]
    requests: Option<u64>,
    /// Seed of synthetic arrivals and lengths [default: 0]
    #[arg(long, value_name = "N", help_heading = TRAFFIC)]
    seed: Option<u64>,
    /// A part of the trace, in time since its start: 10m..20m, 1h.., 10m or busiest:10m
    #[arg(long, value_name = "START..END", help_heading = TRAFFIC)]
    window: Option<String>,
    /// Make the same requests arrive this many times as fast
    #[arg(long, value_name = "FACTOR", value_parser = berth_files::parse_number, allow_negative_numbers = true, help_heading = TRAFFIC)]
    rate_scale: Option<f64>,
    /// What to do with requests longer than the context, which are otherwise an error
    #[arg(long, value_name = "clip|drop", help_heading = TRAFFIC)]
    too_long: Option<TooLong>,
    /// The column or key with arrival times; nested keys are joined by dots
    #[arg(long, value_name = "NAME", help_heading = COLUMNS)]
    time_column: Option<String>,
    /// The unit of times that are plain numbers
    #[arg(long, value_name = "s|ms|us|ns", help_heading = COLUMNS)]
    time_unit: Option<TimeUnit>,
    /// The column or key with prompt tokens
    #[arg(long, value_name = "NAME", help_heading = COLUMNS)]
    prompt_column: Option<String>,
    /// The column or key with output tokens
    #[arg(long, value_name = "NAME", help_heading = COLUMNS)]
    output_column: Option<String>,
    /// Tokens that each of `hash_ids` stands for [default: inferred from their count]
    #[arg(long, value_name = "TOKENS", value_parser = tokens, allow_negative_numbers = true, help_heading = COLUMNS)]
    block_tokens: Option<u32>,
}

fn tokens(text: &str) -> berth_files::Result<u32> {
    berth_files::parse_whole(text)?.try_into().map_err(|_| berth_files::Error::new("no request is that long"))
}

impl TrafficFlags {
    pub(crate) fn traffic(&self) -> Traffic {
        let flags = self.clone();
        Traffic {
            trace: flags.trace,
            rate: flags.rate,
            prompt: flags.prompt,
            output: flags.output,
            spread: flags.spread,
            burstiness: flags.burstiness,
            requests: flags.requests,
            seed: flags.seed,
            window: flags.window,
            rate_scale: flags.rate_scale,
            too_long: flags.too_long,
            time_column: flags.time_column,
            time_unit: flags.time_unit,
            prompt_column: flags.prompt_column,
            output_column: flags.output_column,
            block_tokens: flags.block_tokens,
            ..Traffic::default()
        }
    }

    /// The requests, none longer than the context. Says aloud what was dropped or changed.
    pub(crate) fn load(&self, context_tokens: Option<u32>) -> Outcome<Loaded> {
        let loaded = self.traffic().load(context_tokens)?;
        loaded.notes.iter().for_each(output::note);
        Ok(loaded)
    }
}

/// Describe a trace or synthetic traffic, or convert it to plain CSV
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth traffic --trace conv.csv --window busiest:10m --out peak.csv")]
pub(crate) struct Describe {
    /// The context that every request must fit
    #[arg(long, value_name = "TOKENS", value_parser = tokens, allow_negative_numbers = true)]
    max_model_len: Option<u32>,
    /// Write the requests as plain CSV
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print one JSON value
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    traffic: TrafficFlags,
}

#[derive(serde::Serialize)]
struct Description {
    #[serde(flatten)]
    origin: Origin,
    #[serde(flatten)]
    summary: Summary,
}

impl Describe {
    pub(crate) fn run(self) -> Outcome {
        berth_files::spare_inputs(self.traffic.traffic().trace, &self.out)?;
        let Loaded { trace, origin, .. } = self.traffic.load(self.max_model_len)?;
        if let Some(path) = &self.out {
            berth_files::write_with(path, |out| trace.write_csv(out)).map_err(Exit::failed)?;
        }
        let summary = trace.summary();
        match self.json {
            true => output::json(&Description { origin, summary }),
            false => output::text(berth_report::text::traffic(&origin, &summary)),
        }
    }
}
