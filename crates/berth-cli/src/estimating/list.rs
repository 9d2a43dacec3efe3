//! `berth list`.

use berth_placement::Listing;

use super::flags::ProfileFlag;
use crate::exit::Outcome;
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    #[command(flatten)]
    profile: ProfileFlag,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> Outcome {
    let listing = Listing::of(&args.profile.load()?);
    if args.json { output::json(&listing) } else { output::text(berth_report::estimating::listing(&listing)) }
}
