//! `berth sweep`.

use std::path::PathBuf;

use berth_fit::CaseTable;
use berth_report::planning;
use berth_report::text::count;

use crate::estimating::flags::ProfileFlag;
use crate::exit::{Exit, Outcome};
use crate::output;

/// Predict a table of benchmark cases: bursts, closed loops and open loops
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth sweep examples/cases.csv --out predicted.csv")]
pub(crate) struct Sweep {
    /// A CSV with model, silicon, prompt_tokens and output_tokens, a load, and any layout flags as columns
    cases: PathBuf,
    /// A folder in which a model ORG/NAME is looked up first, as ORG--NAME.json
    #[arg(long, value_name = "DIR")]
    models: Option<PathBuf>,
    #[command(flatten)]
    profile: ProfileFlag,
    /// The share of real runs that the slow end is to cover, from 0.5 to 0.99
    #[arg(long, value_name = "SHARE", default_value_t = berth_physics::DEFAULT_CONFIDENCE, value_parser = berth_files::parse_number)]
    confidence: f64,
    /// Write the table to this file instead of standard output
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    out: Option<PathBuf>,
    /// Print one JSON value, with error bands
    #[arg(long)]
    json: bool,
}

impl Sweep {
    pub(super) fn run(self) -> Outcome {
        // The output is the table with more columns, so it may take the table's place.
        berth_files::spare_inputs(None::<PathBuf>, &self.out)?;
        let table = CaseTable::read(&self.cases, self.models.as_deref())?;
        let profile = self.profile.load()?;
        let bar = output::progress(table.rows.len() as u64);
        let predictions = berth_plan::sweep(&table.rows, &profile, self.confidence, &|| bar.inc(1))?;
        bar.finish_and_clear();
        let unpredicted = predictions.iter().filter(|prediction| prediction.figures.is_empty()).count();
        if unpredicted > 0 {
            output::warning(format_args!(
                "no prediction for {}; see the note column",
                count(unpredicted as u64, "row")
            ));
        }
        match &self.out {
            _ if self.json => output::json(&planning::sweep_rows(&table, &predictions)),
            Some(path) => {
                berth_files::write(path, planning::sweep_csv(&table, &predictions)).map_err(Exit::failed)
            }
            None => output::text(planning::sweep_csv(&table, &predictions)),
        }
    }
}
