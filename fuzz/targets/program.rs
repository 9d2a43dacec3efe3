//! serQ text and compiled JSON: whatever compiles must survive JSON, and run without a panic.
#![no_main]

use std::cell::Cell;

use berth_lang::{Options, Program, WorkloadSource};
use berth_sim::Run;

/// What follows this line is the workload file of a 0.1.6 pair.
const WORKLOAD_FILE: &str = "// The workload file\n";

libfuzzer_sys::fuzz_target!(|text: &str| {
    let options = Options { horizon: Some(5.0), ..Options::default() };
    let compiled = match text.split_once(WORKLOAD_FILE) {
        Some((deployment, workload)) => {
            let workload = Some(WorkloadSource { text: workload.to_owned(), path: None });
            berth_lang::compile(deployment, &Options { workload, ..options.clone() })
        }
        None => berth_lang::compile(text, &options).or_else(|_| Program::from_json(text, &options)),
    };
    let Ok(mut program) = compiled else { return };
    Program::from_json(&program.to_json().expect("JSON"), &options).expect("a compiled program reads back");
    // A fuzzed path could name any file.
    program.workload.trace = None;
    let polls = Cell::new(0);
    let _ = Run::new(&program)
        .interrupt(&|| polls.replace(polls.get() + 1) > 1)
        .run()
        .map(|report| report.json());
});
