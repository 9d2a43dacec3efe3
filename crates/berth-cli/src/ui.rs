//! `berth ui`.

use berth_ui::{Server, Start};

use crate::exit::{Exit, Outcome};
use crate::output;

/// Plan in a browser, on a page that only this machine can reach
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth ui
  berth ui --scenario chat.toml
  berth ui --no-open --port 9000")]
pub(crate) struct Ui {
    /// The port on 127.0.0.1; 0 takes any free one [default: 8642, or a free one if that is taken]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Print the address, but open no browser
    #[arg(long)]
    no_open: bool,
    /// Start with this scenario file
    #[arg(long, value_name = "FILE")]
    scenario: Option<String>,
    /// Start with the question of this saved plan
    #[arg(long, value_name = "FILE", conflicts_with = "scenario")]
    plan: Option<String>,
}

impl Ui {
    pub(crate) fn run(self) -> Outcome {
        let start = self.scenario.map(Start::Scenario).or(self.plan.map(Start::Plan));
        let server = Server::bind(self.port, start)?;
        let address = server.address();
        output::text(&address)?;
        output::note("the planner is at this address until you press Ctrl-C");
        if !self.no_open
            && let Err(error) = open::that_detached(&address)
        {
            output::note(format_args!("no browser could be opened ({error}), so open the address yourself"));
        }
        server.run().map_err(Exit::failed)
    }
}
