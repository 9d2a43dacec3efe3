//! The simulator against formulas, hand-worked runs, and its own plain path.

mod extensions;
mod fast_paths;
mod observing;
mod publishing;
mod queueing;
mod runaways;
mod scaling;
mod traces;

use berth_lang::{Options, Program};
use berth_sim::{Report, Run};
use berth_traffic::{Request, Trace};

/// The program with these items in its `main`.
fn compile(items: &str, horizon: Option<f64>) -> Program {
    let source = format!("fn main() {{ {items} }}");
    berth_lang::compile(&source, &Options { horizon, ..Options::default() })
        .unwrap_or_else(|error| panic!("{error}"))
}

fn run(items: &str, horizon: f64) -> Report {
    berth_sim::run(&compile(items, Some(horizon))).unwrap()
}

/// Requests by arrival, prompt and output.
fn trace(rows: &[(f64, u32, u32)]) -> Trace {
    let request =
        |&(arrival_s, prompt_tokens, output_tokens)| Request { arrival_s, prompt_tokens, output_tokens };
    Trace::new(rows.iter().map(request).collect())
}

fn replay(items: &str, trace: &Trace) -> Report {
    Run::new(&compile(items, None)).trace(trace).run().unwrap()
}

/// The samples of `ttft`, `tpot`, `response` or an observation.
fn samples<'r>(report: &'r Report, name: &str) -> &'r [f64] {
    &report.client.iter().chain(&report.observes).find(|row| row.name == name).unwrap().samples
}
