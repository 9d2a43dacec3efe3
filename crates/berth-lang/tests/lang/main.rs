//! The compiler, from text to a program or a refusal.

mod json;
mod limits;
mod meaning;
mod refusals;

use berth_lang::{Error, Options, Program};

/// Line 1 of every program here.
const PRELUDE: &str = "use \"std/args\"; use \"std/kvt\"; use \"std/share\"; fn main() { \
    pool m { cap 9; } pool k { cap 64; block 4; } pool a[2] { } stage s : fifo; stage p : ps(1); stage q : ps(1);";

fn options() -> Options {
    Options { horizon: Some(10.0), ..Options::default() }
}

/// The declarations begin on line 2.
fn compile(declarations: &str) -> Result<Program, Error> {
    berth_lang::compile(&format!("{PRELUDE}\n{declarations}\n}}"), &options())
}

fn serving(statements: &str) -> String {
    format!("workload {{ hidden o; turn {{ set o = 2; set n = 4; }} }} server {{ {statements} }}")
}
