//! `berth calibrate`.

use std::path::PathBuf;

use berth_fit::{CalibrateOptions, Calibrated};
use berth_measure::record::Source;
use berth_measure::{Given, Measurements};

use super::import::{GivenFlags, LoadFlags};
use crate::estimating::flags::ProfileFlag;
use crate::exit::{Exit, Outcome};
use crate::output;

/// Fit the cost model to your own measurements, and write a profile for --profile
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth calibrate traces.jsonl --out profile.json
  berth calibrate results/*.json --model llama3-70b --silicon h100-sxm --tp 4 --out profile.json")]
pub(crate) struct Calibrate {
    /// Records of `sound`, results that `import` reads, or a `sweep` table with measured columns
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Write the profile
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The share of the measurements that is held out to score the fit; the profile is fitted on all
    #[arg(long, value_name = "SHARE", default_value = "0.25", value_parser = berth_files::parse_number, allow_negative_numbers = true)]
    holdout_frac: f64,
    /// Seed of the held-out choice and of the bootstrap
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// A folder in which a table's model ORG/NAME is ORG--NAME.json
    #[arg(long, value_name = "DIR")]
    models: Option<PathBuf>,
    /// Print one JSON value
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    prior: ProfileFlag,
    #[command(flatten)]
    given: GivenFlags,
    #[command(flatten)]
    load: LoadFlags,
}

#[derive(serde::Serialize)]
struct Answer<'a> {
    source: Source,
    #[serde(flatten)]
    calibrated: &'a Calibrated,
    warnings: &'a [String],
}

impl Calibrate {
    pub(super) fn run(self) -> Outcome {
        berth_files::spare_inputs(&self.files, &self.out)?;
        let prior = self.prior.load()?;
        let read =
            |given: Given| Measurements::read(&self.files, &Given { models: self.models.clone(), ..given });
        let measurements = self.given.measurements(&self.load, read)?;
        if let Some(note) = measurements.tail_note() {
            output::note(note);
        }
        let options = CalibrateOptions { holdout_frac: self.holdout_frac, seed: self.seed };
        let calibrated = measurements.calibrate(&prior, &options, Some(&berth_plan::simulate_cases))?;
        if let Some(out) = &self.out {
            calibrated.profile.save(out).map_err(Exit::failed)?;
        }
        if self.json {
            let Measurements { source, warnings, .. } = &measurements;
            return output::json(&Answer { source: *source, calibrated: &calibrated, warnings });
        }
        let out = self.out.as_ref().map(|out| out.to_string_lossy());
        output::text(berth_report::measuring::calibration(&calibrated, out.as_deref()))
    }
}
