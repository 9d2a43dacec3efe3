//! `sound`, `import`, `calibrate`, `validate` and `fit-overhead`.

mod calibrate;
mod import;
mod play;
mod server;
mod sound;
mod validate;

use berth_measure::Error;
use berth_measure::record::Source;

use crate::exit::{Exit, Outcome};
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Sound(Box<sound::Sound>),
    Import(import::Import),
    Calibrate(calibrate::Calibrate),
    Validate(validate::Validate),
    FitOverhead(validate::FitOverhead),
}

impl Command {
    pub(crate) fn run(self) -> Outcome {
        match self {
            Self::Sound(command) => command.run(),
            Self::Import(command) => command.run(),
            Self::Calibrate(command) => command.run(),
            Self::Validate(command) => command.run(),
            Self::FitOverhead(command) => command.run(),
        }
    }
}

fn exit(error: Error) -> Exit {
    match error {
        Error::Input(cause) => Exit::BadInput(cause),
        Error::Failed(cause) => Exit::Failed(cause),
    }
}

fn warn_of_mock(source: Source) {
    if source == Source::Mock {
        output::warning(
            "these are mock records, drawn from berth's own model; they say nothing of any hardware",
        );
    }
}

fn positive(text: &str) -> Result<f64, String> {
    let number = berth_files::parse_number(text).map_err(|error| error.to_string())?;
    if number > 0.0 { Ok(number) } else { Err("must be above 0".into()) }
}
