//! `estimate`, `premium`, `list` and `inspect`.

pub(crate) mod flags;

use crate::exit::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {}

impl Command {
    pub(crate) fn run(self) -> Outcome {
        match self {}
    }
}
