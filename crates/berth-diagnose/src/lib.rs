//! From an engine's metrics to findings and rehearsed fixes.
//!
//! A source gives [`Scrapes`], an adapter turns them into a [`NeutralTrace`], and [`diagnose`] applies
//! six rules to each replica of it. [`diagnose_and_rehearse`] goes on to try changes in the simulator.

mod compare;
mod diagnosis;
mod headline;
mod physics;
mod rehearse;
mod rules;
mod scrape;
mod simulated;
mod source;
mod synthesize;
mod thresholds;
mod trace;
mod window;
mod words;

pub use compare::{Change, Comparison, Row, compare};
pub use diagnosis::{Diagnosis, Period, Point, ReplicaDiagnosis, Status, diagnose};
pub use physics::Physics;
pub use rehearse::{Check, Load, Outcome, Rehearsal, Remedy, Server, diagnose_and_rehearse};
pub use rules::{Class, Finding, Verdict};
pub use scrape::{DEFAULT_INTERVAL_S, MAX_SCRAPE_BYTES, Scrapes};
pub use simulated::{simulated_scrapes, write_scrapes};
pub use source::{
    Endpoint, Fetcher, LabelFilter, Range, SourceError, query_prometheus, read_files, sample_live,
};
pub use synthesize::{SCENARIOS, synthesize};
pub use thresholds::Thresholds;
pub use trace::{Histogram, MIN_INTERVAL_S, NeutralTrace, Replica, Sample, Signal, Source, SourceKind};
pub use window::{Figures, Quantile};
