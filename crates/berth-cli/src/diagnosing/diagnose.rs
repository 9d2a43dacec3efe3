//! `berth diagnose`.

use std::path::PathBuf;

use berth_answers::DiagnoseFiles;
use berth_scenario::Command;

use super::ThresholdsFlag;
use super::sources::Sources;
use crate::exit::Outcome;
use crate::options::{OptionFlags, TakesOptions};
use crate::output;

pub(super) const EXAMPLES: &str = "Examples:
  berth diagnose --url http://localhost:8000 --duration 1m
  berth diagnose scrapes/ --interval 15s --model llama3-8b --silicon l40s
  berth diagnose --prometheus http://localhost:9090 --duration 1h --label job=vllm --plan plan.json";

#[derive(clap::Args)]
pub(crate) struct Diagnose {
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    thresholds: ThresholdsFlag,
    /// Print one JSON value
    #[arg(long)]
    json: bool,
    /// Also write the diagnosis as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Save what was read as a neutral trace, for `berth diagnose` and `ibl` to read again
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    options: OptionFlags<Self>,
}

impl TakesOptions for Diagnose {
    const COMMAND: Command = Command::Diagnose;
}

impl Diagnose {
    pub(super) fn run(self) -> Outcome {
        let files = DiagnoseFiles { thresholds: self.thresholds.thresholds, out: self.out, html: self.html };
        let bar = output::progress(0);
        let progress = |elapsed_s: f64, duration_s: f64| {
            bar.set_length(duration_s.ceil() as u64);
            bar.set_position(elapsed_s as u64);
            bar.set_message("seconds sampled");
        };
        let answer =
            berth_answers::diagnose(&self.options.resolve()?, &self.sources.into(), &files, &progress);
        bar.finish_and_clear();
        output::answer(&answer?, self.json)
    }
}
