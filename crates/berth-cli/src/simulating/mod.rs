//! `simulate`.

mod flags;
mod simulate;

use crate::exit::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run, check or draw a serQ program
    #[command(after_help = simulate::EXAMPLES)]
    Simulate(simulate::Simulate),
}

impl Command {
    pub(crate) fn run(self) -> Outcome {
        match self {
            Self::Simulate(command) => command.run(),
        }
    }
}
