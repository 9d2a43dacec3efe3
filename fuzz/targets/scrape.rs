//! Prometheus text and neutral traces, through to their findings.
#![no_main]

use berth_diagnose::{NeutralTrace, Scrapes, SourceKind, Thresholds, diagnose};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut scrapes = Scrapes::new(SourceKind::File);
    let adapted = scrapes.push(text).and_then(|()| scrapes.into_trace(None, Some(2.0)));
    if let Ok(trace) = adapted.or_else(|_| NeutralTrace::parse(text)) {
        diagnose(&trace, &Thresholds::default(), None);
    }
});
