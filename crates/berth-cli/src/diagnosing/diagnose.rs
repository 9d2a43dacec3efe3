//! `berth diagnose`.

use super::ThresholdsFlag;
use super::sources::Sources;
use crate::exit::Outcome;
use crate::output;

pub(super) const EXAMPLES: &str = "Examples:
  berth diagnose --url http://localhost:8000 --duration 1m";

#[derive(clap::Args)]
pub(crate) struct Diagnose {
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    thresholds: ThresholdsFlag,
    /// Print one JSON value
    #[arg(long)]
    json: bool,
}

impl Diagnose {
    pub(super) fn run(self) -> Outcome {
        let thresholds = self.thresholds.load()?;
        let trace = self.sources.read(None)?;
        let diagnosis = berth_diagnose::diagnose(&trace, &thresholds, None);
        if self.json {
            output::json(&diagnosis)
        } else {
            output::text(berth_report::diagnosing::diagnosis(&diagnosis))
        }
    }
}
