//! The `berth` and `ibl` command lines: arguments in, results printed. The work is in the other crates.

mod diagnosing;
mod estimating;
mod exit;
mod fitting;
mod measuring;
mod options;
mod output;
mod planning;
mod signals;
mod simulating;
mod ui;

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};

pub use diagnosing::ibl;
use exit::Outcome;

/// Find the cheapest fleet that serves a language model within your latency targets.
#[derive(Parser)]
#[command(name = "berth", bin_name = "berth", version, max_term_width = 100, after_help = EXAMPLE)]
struct Berth {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLE: &str = "Example:
  berth plan --model llama3-70b --rate 5 --prompt 1000 --output 200 --ttft p99:2s --tpot p99:60ms";

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Planning(planning::Command),
    Ui(ui::Ui),
    #[command(flatten)]
    Estimating(estimating::Command),
    #[command(flatten)]
    Measuring(measuring::Command),
    #[command(flatten)]
    Fitting(fitting::Command),
    #[command(flatten)]
    Diagnosing(diagnosing::Command),
    #[command(flatten)]
    Simulating(simulating::Command),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(berth completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// Runs `berth` with these arguments, the first being the program's name, and gives its exit status.
pub fn berth(args: impl IntoIterator<Item = OsString>) -> u8 {
    exit::status_of(args, |berth: Berth| match berth.command {
        Command::Planning(command) => command.run(),
        Command::Ui(command) => command.run(),
        Command::Estimating(command) => command.run(),
        Command::Measuring(command) => command.run(),
        Command::Fitting(command) => command.run(),
        Command::Diagnosing(command) => command.run(),
        Command::Simulating(command) => command.run(),
        Command::Completions { shell } => completions(shell),
    })
}

fn completions(shell: clap_complete::Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Berth::command(), "berth", &mut script);
    output::text(String::from_utf8_lossy(&script))
}
