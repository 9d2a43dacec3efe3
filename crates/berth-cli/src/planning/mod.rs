//! `plan`, `replay`, `sweep` and `traffic`.

mod flags;
mod plan;
mod replay;
mod sweep;
pub(crate) mod traffic;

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

/// A file that cannot be written is a failure, not bad input.
fn exit(error: berth_plan::Error) -> Exit {
    match error {
        berth_plan::Error::Invalid(cause) => Exit::BadInput(cause),
        other => Exit::failed(other),
    }
}
