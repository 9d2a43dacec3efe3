//! `berth replay`.

use std::path::PathBuf;

use berth_answers::ReplayFiles;
use berth_scenario::Command;

use crate::exit::Outcome;
use crate::options::{OptionFlags, TakesOptions};
use crate::output;

const FILES: &str = "Files to write";

/// Simulate one fleet on your traffic
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth replay --model llama3-70b --silicon h100-sxm --tp 4 --replicas 2 --rate 5 --prompt 1000 --output 200
  berth replay --plan plan.json --rate-scale 1.5 --requests-out requests.csv")]
pub(crate) struct Replay {
    /// Print one JSON value
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: OptionFlags<Self>,
    /// Each request's latencies, as CSV
    #[arg(long, value_name = "FILE", help_heading = FILES)]
    requests_out: Option<PathBuf>,
    /// The serQ program of this replay, with its requests beside it, for `berth simulate`
    #[arg(long, value_name = "FILE.sq", help_heading = FILES)]
    emit_program: Option<PathBuf>,
    /// The scrapes of /metrics that vLLM would have exposed, for `berth diagnose`
    #[arg(long, value_name = "DIR", help_heading = FILES)]
    metrics_out: Option<PathBuf>,
    /// The time between those scrapes
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = berth_files::parse_duration_s, requires = "metrics_out", help_heading = FILES)]
    metrics_interval: f64,
    /// The replay as one page that works offline
    #[arg(long, value_name = "FILE", help_heading = FILES)]
    html: Option<PathBuf>,
}

impl TakesOptions for Replay {
    const COMMAND: Command = Command::Replay;
}

impl Replay {
    pub(super) fn run(self) -> Outcome {
        let files = ReplayFiles {
            requests_out: self.requests_out,
            emit_program: self.emit_program,
            metrics_out: self.metrics_out,
            metrics_interval_s: self.metrics_interval,
            html: self.html,
        };
        let replayed = berth_answers::replay(&self.options.resolve()?, &files, None)?;
        if let Some(path) = &files.emit_program {
            let requests = berth_plan::emitted_trace_name(path);
            output::note(format_args!("{} reads its requests from {requests}, beside it", path.display()));
        }
        output::answer(&replayed.answer, self.json)
    }
}
