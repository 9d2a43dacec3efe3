//! `berth inspect`.

use berth_scenario::Command;

use super::flags::count;
use crate::exit::Outcome;
use crate::options::{OptionFlags, TakesOptions};
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// Request lengths, prompt and output together, for which to count the requests that fit
    #[arg(long, value_name = "N", num_args = 1.., value_parser = count, allow_negative_numbers = true)]
    tokens: Vec<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: OptionFlags<Self>,
}

impl TakesOptions for Args {
    const COMMAND: Command = Command::Inspect;
}

pub(super) fn run(args: &Args) -> Outcome {
    output::answer(&berth_answers::inspect(&args.options.resolve()?, &args.tokens)?, args.json)
}
