//! `berth import`, and the flags that supply what a file of measurements leaves out.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use berth_measure::import::{self, Run};
use berth_measure::{Given, Measurements};
use berth_physics::Layout;
use berth_scenario::Command;

use crate::estimating::flags;
use crate::exit::{Exit, Outcome};
use crate::options::{OptionFlags, TakesOptions};
use crate::output;

const UNSAID: &str = "What the files do not say";

/// The model, accelerator and layout that were measured. Measurements of other accelerators are left out.
pub(super) type GivenFlags = OptionFlags<Measurements>;

impl TakesOptions for Measurements {
    const COMMAND: Command = Command::Import;
}

#[derive(clap::Args, Default)]
#[command(next_help_heading = UNSAID)]
pub(super) struct LoadFlags {
    /// Replicas that shared a benchmark's load [default: 1]
    #[arg(long, value_name = "N", value_parser = flags::count, allow_negative_numbers = true)]
    replicas: Option<u32>,
    /// A benchmark's clients
    #[arg(long, value_name = "N", value_parser = flags::count, allow_negative_numbers = true)]
    concurrency: Option<u32>,
    /// A benchmark's requests a second
    #[arg(long, value_name = "PER_S", value_parser = super::positive, allow_negative_numbers = true)]
    rate: Option<f64>,
}

impl GivenFlags {
    /// Gives `read` what the flags say, and shows the warnings that come of it.
    pub(super) fn measurements(
        &self,
        load: &LoadFlags,
        read: impl FnOnce(Given) -> berth_files::Result<Measurements>,
    ) -> Outcome<Measurements> {
        let resolved = self.resolve()?;
        let asked = resolved.only_workload()?;
        self.given.layout_over(Layout::default())?;
        // Flags that are sound alone can fail only on a file's layout, which is checked again with its case.
        let over = |layout: Layout| self.given.layout_over(layout).unwrap_or(layout);
        let measurements = read(Given {
            model: asked.model.as_deref().cloned(),
            silicon: asked.silicon()?.cloned(),
            layout: Some(&over),
            states_chips: self.given.states_chips(),
            replicas: load.replicas,
            concurrency: load.concurrency,
            rate_rps: load.rate,
            ..Given::default()
        })?;
        measurements.warnings.iter().for_each(output::warning);
        super::warn_of_mock(measurements.source);
        Ok(measurements)
    }
}

/// Read the results of vllm bench serve, SGLang, GuideLLM, AIPerf and other benchmark tools
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth import results/*.json
  berth import results/*.json --model llama3-70b --silicon h100-sxm --tp 4 --out cases.csv")]
pub(crate) struct Import {
    /// Result files, or logs with a `Serving Benchmark Result` block; `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Write the runs as a table of cases, for `calibrate` and `sweep`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print one JSON value
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    given: GivenFlags,
    #[command(flatten)]
    load: LoadFlags,
}

#[derive(Default, serde::Serialize)]
struct Imported {
    runs: Vec<Run>,
    /// Failed runs in files that have good ones too.
    refused: Vec<String>,
}

impl Import {
    pub(super) fn run(self) -> Outcome {
        berth_files::spare_inputs(&self.files, &self.out)?;
        let mut all = Imported::default();
        for path in &self.files {
            let file = import::read(path)?;
            all.runs.extend(file.runs);
            all.refused.extend(file.refused.iter().map(ToString::to_string));
        }
        all.refused.iter().for_each(output::warning);
        all.runs.iter().flat_map(Run::located_warnings).for_each(output::warning);
        if let Some(out) = &self.out {
            self.write_cases(&all.runs, out)?;
        }
        match self.json {
            true => output::json(&all),
            false => output::text(berth_report::measuring::runs(&all.runs)),
        }
    }

    fn write_cases(&self, runs: &[Run], out: &Path) -> Outcome {
        let mut cases =
            self.given.measurements(&self.load, |given| Measurements::of_runs(runs, &given))?.cases;
        if cases.is_empty() {
            return Err(Exit::bad_input("no run can be written as a case"));
        }
        // A table finds a user's own model and accelerator by their files, so it names them as they were typed.
        let typed = |key| self.given.given.one::<String>(key);
        let (model, silicon) = (typed("model")?, typed("silicon")?);
        for case in &mut cases {
            model.iter().for_each(|name| Arc::make_mut(&mut case.model).name.clone_from(name));
            silicon.iter().for_each(|key| Arc::make_mut(&mut case.silicon).key.clone_from(key));
        }
        berth_files::write(out, berth_fit::cases_csv(&cases)).map_err(Exit::failed)
    }
}
