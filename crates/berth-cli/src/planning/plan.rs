//! `berth plan` and `berth capacity`.

use std::path::PathBuf;

use berth_answers::{PlanAnswer, PlanFiles};
use berth_plan::{Progress, Runner};
use berth_scenario::Command;
use indicatif::ProgressBar;

use crate::exit::{Exit, Outcome};
use crate::options::{OptionFlags, TakesOptions};
use crate::output;

/// Find the cheapest fleet that meets latency targets on your traffic
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth plan --model llama3-70b --rate 5 --prompt 1000 --output 200 --ttft p99:2s --tpot p99:60ms
  berth plan --scenario chat.toml --out plan.json
  berth plan --model llama3-8b --requests 2000000 --prompt 1500 --output 250 --deadline 12h
  berth plan --plan plan.json --profile profile.json

Exits with status 3 if no fleet passes.")]
pub(crate) struct Plan {
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    options: OptionFlags<Self>,
}

impl TakesOptions for Plan {
    const COMMAND: Command = Command::Plan;
}

/// Find the highest rate and number of users that your accelerators can serve within latency targets
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth capacity --model llama3-70b --silicon h100-sxm --gpus 8 --prompt 1000 --output 200 --ttft p99:2s --tpot p99:60ms
  berth capacity --plan plan.json

Exits with status 3 if nothing passes at any rate.")]
pub(crate) struct Capacity {
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    options: OptionFlags<Self>,
}

impl TakesOptions for Capacity {
    const COMMAND: Command = Command::Capacity;
}

#[derive(clap::Args)]
struct Outputs {
    /// Save the plan, for other commands to take as --plan
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write the answer as one page that works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print one JSON value
    #[arg(long)]
    json: bool,
}

/// Runs a search on this machine's cores, with a progress bar.
struct RunnerWithBar(ProgressBar);

impl Runner for RunnerWithBar {
    fn progress(&self, progress: Progress) {
        match progress {
            Progress::Searching { fleets } => self.0.set_message(format!("{fleets} fleets simulated")),
            Progress::Stage { name, done } => {
                self.0.set_position(done);
                self.0.set_message(name);
            }
            Progress::Finished => self.0.finish_and_clear(),
        }
    }
}

impl Outputs {
    fn show(
        self,
        search: impl FnOnce(&PlanFiles, &dyn Runner) -> berth_scenario::Result<PlanAnswer>,
    ) -> Outcome {
        let files =
            PlanFiles { out: self.out, html: self.html, keep_in_memory: false, keep_saved_plan: false };
        let found = search(&files, &RunnerWithBar(output::progress(Progress::STAGES)))?;
        output::answer(&found.answer, self.json)?;
        if found.has_pick { Ok(()) } else { Err(Exit::NoFleet) }
    }
}

impl Plan {
    pub(super) fn run(self) -> Outcome {
        let resolved = self.options.resolve()?;
        self.outputs.show(|files, runner| berth_answers::plan(&resolved, files, runner, None))
    }
}

impl Capacity {
    pub(super) fn run(self) -> Outcome {
        let resolved = self.options.resolve()?;
        self.outputs.show(|files, runner| berth_answers::capacity(&resolved, files, runner, None))
    }
}
