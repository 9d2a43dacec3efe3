//! serQ text and compiled JSON: whatever compiles must survive JSON, and run without a panic.
#![no_main]

use std::cell::Cell;

use berth_lang::{Options, Program};
use berth_sim::Run;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let options = Options { horizon: Some(5.0), ..Options::default() };
    let Ok(mut program) = berth_lang::compile(text, &options).or_else(|_| Program::from_json(text, &options))
    else {
        return;
    };
    Program::from_json(&program.to_json().expect("JSON"), &options).expect("a compiled program reads back");
    // A fuzzed path could name any file.
    program.workload.trace = None;
    let polls = Cell::new(0);
    let _ = Run::new(&program)
        .interrupt(&|| polls.replace(polls.get() + 1) > 1)
        .run()
        .map(|report| report.json());
});
