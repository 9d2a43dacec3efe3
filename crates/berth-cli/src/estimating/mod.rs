//! `estimate`, `premium`, `list` and `inspect`.

mod estimate;
pub(crate) mod flags;
mod inspect;
mod list;

use crate::exit::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Estimate a steady workload's latency and cost on each accelerator, cheapest first
    #[command(after_help = "Examples:
  berth estimate --model llama3-8b
  berth estimate --model llama3-70b --silicon h100-sxm --batch 32 --price-hr 3.20 --json")]
    Estimate(estimate::Args),
    /// Rank accelerators by how much more than the cheapest each costs
    #[command(after_help = "Example:
  berth premium --model llama3-8b --silicon l40s h100-pcie --prices l40s=0.80 h100-pcie=3.35")]
    Premium(estimate::Args),
    /// Show a model's size, where a replica's memory goes and how many requests fit
    #[command(after_help = "Examples:
  berth inspect --model gemma3-27b
  berth inspect --model llama3-70b --silicon h100-sxm --tp 4")]
    Inspect(inspect::Args),
    /// List the catalog's accelerators and models
    #[command(after_help = "Example:\n  berth list")]
    List(list::Args),
}

impl Command {
    pub(crate) fn run(self) -> Outcome {
        match self {
            Self::Estimate(args) => estimate::estimate(&args),
            Self::Premium(args) => estimate::premium(&args),
            Self::Inspect(args) => inspect::run(&args),
            Self::List(args) => list::run(&args),
        }
    }
}
