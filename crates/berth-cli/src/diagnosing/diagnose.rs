//! `berth diagnose`.

use std::path::PathBuf;

use super::ThresholdsFlag;
use super::server::ServerFlags;
use super::sources::Sources;
use crate::exit::Outcome;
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
    server: ServerFlags,
}

impl Diagnose {
    pub(super) fn run(self) -> Outcome {
        let inputs = self.sources.scrapes.iter().chain(&self.server.plan).chain(&self.thresholds.thresholds);
        berth_files::spare_inputs(inputs, self.out.iter().chain(&self.html))?;
        let thresholds = self.thresholds.load()?;
        // A mistyped model is refused before the server is sampled.
        let server = self.server.load()?;
        let trace = self.sources.read(self.server.engine())?;
        if let Some(path) = &self.out {
            berth_files::write_with(path, |out| Ok(serde_json::to_writer(out, &trace)?))?;
        }
        let diagnosis = match server {
            Some(server) => {
                let server = self.server.running(server, trace.source.adapter.as_deref());
                berth_diagnose::diagnose_and_rehearse(&trace, &thresholds, &server)?
            }
            None => berth_diagnose::diagnose(&trace, &thresholds, None),
        };
        if let Some(path) = &self.html {
            berth_files::write(path, berth_report::html::diagnosis(&diagnosis, &trace))?;
        }
        match self.json {
            true => output::json(&diagnosis),
            false => output::text(berth_report::diagnosing::diagnosis(&diagnosis)),
        }
    }
}
