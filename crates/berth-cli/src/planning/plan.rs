//! `berth plan`.

use std::path::PathBuf;

use berth_answers::PlanFiles;
use berth_plan::{Progress, Runner};
use berth_report::text::money;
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
  berth plan --plan plan.json --profile profile.json

Exits with status 3 if no fleet passes.")]
pub(crate) struct Plan {
    /// Save the plan, for other commands to take as --plan
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write the plan as one page that works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print one JSON value
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: OptionFlags<Self>,
}

impl TakesOptions for Plan {
    const COMMAND: Command = Command::Plan;
}

/// Runs a search on this machine's cores, with a progress bar.
struct RunnerWithBar(ProgressBar);

impl Runner for RunnerWithBar {
    fn progress(&self, progress: Progress) {
        match progress {
            Progress::Searching { price_hr, fleets } => {
                self.0.set_message(format!("{fleets} fleets simulated, now at {}/h", money(price_hr)));
            }
            Progress::Stage { name, done } => {
                self.0.set_position(done);
                self.0.set_message(name);
            }
            Progress::Finished => self.0.finish_and_clear(),
        }
    }
}

impl Plan {
    pub(super) fn run(self) -> Outcome {
        let files = PlanFiles { out: self.out, html: self.html, keep_in_memory: false };
        let runner = RunnerWithBar(output::progress(Progress::STAGES));
        let planned = berth_answers::plan(&self.options.resolve()?, &files, &runner, None)?;
        output::answer(&planned.answer, self.json)?;
        if planned.has_pick { Ok(()) } else { Err(Exit::NoFleet) }
    }
}
