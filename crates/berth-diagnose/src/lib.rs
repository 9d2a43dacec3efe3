//! From an engine's metrics or console log to findings and rehearsed fixes.
//!
//! 1. `source` reads files, a live server or Prometheus.
//! 2. `scrape` turns Prometheus text, and `console` an engine's log, into a [`NeutralTrace`].
//! 3. `window` and `figures` turn a replica's samples into rates and means.
//! 4. [`diagnose`] applies the six `rules` to each replica, and [`check_targets`] adds the latency targets.
//! 5. [`diagnose_and_rehearse`] goes on to try changes in the simulator.

mod compare;
mod console;
mod diagnosis;
mod episode;
mod figures;
mod finding;
mod headline;
mod judge;
mod pace;
mod physics;
mod rehearsal;
mod rehearse;
mod rules;
mod scrape;
mod simulated;
mod source;
mod stats;
mod synthesize;
mod targets;
mod thresholds;
mod trace;
mod window;
mod words;

pub use compare::{Change, Comparison, Row, compare};
pub use console::ConsoleLogs;
pub use diagnosis::{Diagnosis, Period, Point, ReplicaDiagnosis, Status};
pub use figures::{Figures, Quantile};
pub use finding::{Class, Finding, Verdict};
pub use judge::{check_targets, diagnose};
pub use pace::{Explanation, SlowTokens};
pub use physics::Physics;
pub use rehearsal::{Check, Load, Outcome, Rehearsal, Remedy};
pub use rehearse::{Server, diagnose_and_rehearse};
pub use scrape::{DEFAULT_INTERVAL_S, MAX_SCRAPE_BYTES, Scrapes};
pub use simulated::{simulated_scrapes, write_scrapes};
pub use source::{
    Endpoint, Fetcher, LabelFilter, Range, SourceError, query_prometheus, read_files, sample_live,
};
pub use synthesize::{SCENARIOS, synthesize};
pub use targets::{TargetCheck, summary_of_targets};
pub use thresholds::Thresholds;
pub use trace::{Histogram, MIN_INTERVAL_S, NeutralTrace, Replica, Sample, Signal, Source, SourceKind};
