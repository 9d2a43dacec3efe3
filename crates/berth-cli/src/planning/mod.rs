//! `plan`, `replay`, `sweep` and `traffic`.

mod flags;
mod plan;
mod replay;
mod sweep;
pub(crate) mod traffic;

use std::path::{Path, PathBuf};

use crate::exit::{Exit, Outcome};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Plan(Box<plan::Plan>),
    Replay(Box<replay::Replay>),
    Sweep(sweep::Sweep),
    Traffic(Box<traffic::Describe>),
}

impl Command {
    pub(crate) fn run(self) -> Outcome {
        match self {
            Self::Plan(command) => command.run(),
            Self::Replay(command) => command.run(),
            Self::Sweep(command) => command.run(),
            Self::Traffic(command) => command.run(),
        }
    }
}

/// Refuses to write over a file that the command reads.
fn spare_inputs(inputs: &[Option<PathBuf>], outputs: &[Option<PathBuf>]) -> Outcome {
    let real = |path: &Path| path.canonicalize().ok();
    let read: Vec<_> = inputs.iter().flatten().filter_map(|path| real(path)).collect();
    match outputs.iter().flatten().find(|path| real(path).is_some_and(|path| read.contains(&path))) {
        Some(path) => Err(Exit::bad_input(format!(
            "{} is an input and would be overwritten; write to another name",
            path.display()
        ))),
        None => Ok(()),
    }
}

/// A file that cannot be written is a failure, not bad input.
fn exit(error: berth_plan::Error) -> Exit {
    match error {
        berth_plan::Error::Invalid(cause) => Exit::BadInput(cause),
        other => Exit::failed(other),
    }
}
