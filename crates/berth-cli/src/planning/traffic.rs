//! `berth traffic`.

use std::path::PathBuf;

use berth_scenario::Command;

use crate::exit::Outcome;
use crate::options::{OptionFlags, TakesOptions};
use crate::output;

/// Describe a trace or synthetic traffic, or convert it to plain CSV
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth traffic --trace conv.csv --window busiest:10m --out peak.csv")]
pub(crate) struct Describe {
    /// Write the requests as plain CSV
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print one JSON value
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: OptionFlags<Self>,
}

impl TakesOptions for Describe {
    const COMMAND: Command = Command::Traffic;
}

impl Describe {
    pub(super) fn run(self) -> Outcome {
        output::answer(&berth_answers::traffic(&self.options.resolve()?, self.out.as_deref())?, self.json)
    }
}
