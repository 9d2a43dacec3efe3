//! Prometheus text, console logs and neutral traces, through to their findings.
#![no_main]

use berth_diagnose::{ConsoleLogs, NeutralTrace, Scrapes, SourceKind, Thresholds, diagnose};
use berth_files::{Input, Result};

fn console_trace(text: &str) -> Result<NeutralTrace> {
    let mut logs = ConsoleLogs::default();
    logs.read(Input::from_bytes("file", text.as_bytes())?)?;
    logs.into_trace(None, None)
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut scrapes = Scrapes::new(SourceKind::File);
    let adapted = scrapes.push(text).and_then(|()| scrapes.into_trace(None, Some(2.0)));
    for trace in [adapted, NeutralTrace::parse(text), console_trace(text)].into_iter().flatten() {
        diagnose(&trace, &Thresholds::default(), None);
    }
});
