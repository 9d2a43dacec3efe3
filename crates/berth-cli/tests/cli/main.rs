//! The command lines, run as a user runs them. One test binary keeps linking short.

mod diagnosing;
mod estimating;
mod fitting;
mod measuring;
mod planning;
mod run;
mod simulating;
mod streams;

use run::{answer, refusal};

#[test]
fn completions_name_the_commands() {
    assert!(answer(&["completions", "bash"]).contains("completions"));
}

#[test]
fn an_unknown_command_gets_a_suggestion() {
    assert!(refusal(&["completion"]).contains("'completions'"));
}
