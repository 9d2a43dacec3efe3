//! The crate from scrapes to rehearsals. One test binary keeps linking short.

mod adapters;
mod captures;
mod console;
mod rehearsal;
mod rules;
mod targets;

use std::path::PathBuf;

use berth_diagnose::{Class, Diagnosis, NeutralTrace, Scrapes, SourceKind, Thresholds, Verdict, diagnose};

fn fixture(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(name)
}

/// Scrapes ten seconds apart.
fn trace_of<S: AsRef<str>>(texts: impl IntoIterator<Item = S>) -> NeutralTrace {
    let mut scrapes = Scrapes::new(SourceKind::File);
    texts.into_iter().for_each(|text| scrapes.push(text.as_ref()).unwrap());
    scrapes.into_trace(None, Some(10.0)).unwrap()
}

fn judged(trace: &NeutralTrace) -> Diagnosis {
    diagnose(trace, &Thresholds::default(), None)
}

fn read<S: AsRef<str>>(texts: impl IntoIterator<Item = S>) -> Diagnosis {
    judged(&trace_of(texts))
}

fn supported(diagnosis: &Diagnosis) -> Vec<Class> {
    diagnosis.findings.iter().filter(|it| it.verdict == Verdict::Supported).map(|it| it.class).collect()
}
