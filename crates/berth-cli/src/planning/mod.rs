//! `plan`, `replay`, `deploy`, `sweep` and `traffic`.

mod deploy;
mod plan;
mod replay;
mod sweep;
mod traffic;

use crate::exit::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Plan(Box<plan::Plan>),
    Capacity(Box<plan::Capacity>),
    Replay(Box<replay::Replay>),
    Deploy(Box<deploy::Deploy>),
    Sweep(sweep::Sweep),
    Traffic(Box<traffic::Describe>),
}

impl Command {
    pub(crate) fn run(self) -> Outcome {
        match self {
            Self::Plan(command) => command.run(),
            Self::Capacity(command) => command.run(),
            Self::Replay(command) => command.run(),
            Self::Deploy(command) => command.run(),
            Self::Sweep(command) => command.run(),
            Self::Traffic(command) => command.run(),
        }
    }
}
