//! `berth validate` and `berth fit-overhead`, which read records alone.

use std::path::PathBuf;

use berth_measure::record::{self, Record};
use berth_measure::validate::{Known, validate};
use berth_measure::{Measurements, floor};

use super::import::{GivenFlags, LoadFlags};
use super::positive;
use crate::estimating::flags::ProfileFlag;
use crate::exit::Outcome;
use crate::output;

#[derive(clap::Args)]
struct RecordFiles {
    /// Records of `berth sound`
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Print one JSON value
    #[arg(long)]
    json: bool,
}

impl RecordFiles {
    fn read(&self) -> Outcome<Vec<Record>> {
        let files: Vec<_> = self.files.iter().map(record::read).collect::<Result<_, _>>()?;
        Ok(files.concat())
    }
}

/// Check each physical term of the cost model against records
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth validate traces.jsonl")]
pub(crate) struct Validate {
    #[command(flatten)]
    records: RecordFiles,
    /// The prefill floor, as `fit-overhead` gives it [default: fitted from the records]
    #[arg(long, value_name = "MS", value_parser = not_negative, allow_negative_numbers = true)]
    prefill_overhead_ms: Option<f64>,
    /// A chip's bandwidth in a microbenchmark [default: the datasheet's]
    #[arg(long, value_name = "GB_S", value_parser = positive, allow_negative_numbers = true)]
    bw_ceiling_gbps: Option<f64>,
    /// A chip's arithmetic in a microbenchmark [default: the datasheet's]
    #[arg(long, value_name = "TFLOPS", value_parser = positive, allow_negative_numbers = true)]
    flops_ceiling_tflops: Option<f64>,
    #[command(flatten)]
    profile: ProfileFlag,
    #[command(flatten)]
    given: GivenFlags,
}

fn not_negative(text: &str) -> Result<f64, String> {
    let number = berth_files::parse_number(text).map_err(|error| error.to_string())?;
    if number >= 0.0 { Ok(number) } else { Err("must be 0 or more".into()) }
}

impl Validate {
    pub(super) fn run(self) -> Outcome {
        let records = self.records.read()?;
        let measurements = self
            .given
            .measurements(&LoadFlags::default(), |given| Measurements::of_records(&records, &given))?;
        let known = Known {
            bandwidth_gb_s: self.bw_ceiling_gbps,
            tflops: self.flops_ceiling_tflops,
            floor_ms: self.prefill_overhead_ms,
        };
        let validation = validate(&measurements, &self.profile.load()?, known)?;
        match self.records.json {
            true => output::json(&validation),
            false => output::text(berth_report::measuring::validation(&validation)),
        }
    }
}

/// Fit the prefill floor, the TTFT of the shortest prompt, from batch-1 records
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth fit-overhead traces.jsonl")]
pub(crate) struct FitOverhead {
    #[command(flatten)]
    records: RecordFiles,
    /// Use only this accelerator's records
    #[arg(long)]
    silicon: Option<String>,
}

impl FitOverhead {
    pub(super) fn run(self) -> Outcome {
        // Records may name an accelerator that the catalog lacks.
        let key =
            self.silicon.map(|name| berth_catalog::Silicon::load(&name).map_or(name, |silicon| silicon.key));
        let floors = floor::fit(&self.records.read()?, key.as_deref())?;
        super::warn_of_mock(floors.provenance);
        match self.records.json {
            true => output::json(&floors),
            false => output::text(berth_report::measuring::floors(&floors)),
        }
    }
}
