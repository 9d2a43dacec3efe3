//! Each command's answer as its `--json` prints it.

use berth_answers::{Answer, PlanFiles, ReplayFiles};
use berth_plan::{Interrupt, Threads};
use berth_scenario::{Command, Resolved, Result};

/// The command of this name, if the API has it.
pub(crate) fn command(name: &str) -> Option<Command> {
    match name {
        "plan" => Some(Command::Plan),
        "capacity" => Some(Command::Capacity),
        "replay" => Some(Command::Replay),
        "traffic" => Some(Command::Traffic),
        _ => None,
    }
}

pub(crate) fn answer(command: Command, resolved: &Resolved, interrupt: Interrupt) -> Result<Answer> {
    match command {
        Command::Replay => {
            let no_files = ReplayFiles {
                requests_out: None,
                emit_program: None,
                metrics_out: None,
                metrics_interval_s: 0.0,
                html: None,
            };
            Ok(berth_answers::replay(resolved, &no_files, Some(interrupt))?.answer)
        }
        Command::Capacity => {
            Ok(berth_answers::capacity(resolved, &PlanFiles::default(), &Threads, Some(interrupt))?.answer)
        }
        Command::Traffic => berth_answers::traffic(resolved, None),
        _ => Ok(berth_answers::plan(resolved, &PlanFiles::default(), &Threads, Some(interrupt))?.answer),
    }
}
