//! `diagnose` and `ibl`.

mod diagnose;
mod ibl;
mod sources;

use std::path::PathBuf;

use berth_diagnose::Thresholds;

pub use ibl::ibl;

use crate::exit::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Say why a server is slow, from its metrics, and rehearse the fixes
    #[command(after_help = diagnose::EXAMPLES)]
    Diagnose(Box<diagnose::Diagnose>),
}

impl Command {
    pub(crate) fn run(self) -> Outcome {
        match self {
            Self::Diagnose(command) => command.run(),
        }
    }
}

#[derive(clap::Args)]
struct ThresholdsFlag {
    /// A JSON file that replaces some of the rules' thresholds
    #[arg(long, value_name = "FILE")]
    thresholds: Option<PathBuf>,
}

impl ThresholdsFlag {
    fn load(&self) -> Outcome<Thresholds> {
        Ok(Thresholds::load(self.thresholds.as_deref())?)
    }
}
