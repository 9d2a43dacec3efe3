//! What a rule says of one kind of pressure, as plain data.

use std::collections::BTreeMap;

use serde::Serialize;

/// A kind of pressure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Queue,
    Compute,
    Bandwidth,
    Kv,
    Transfer,
    Scheduler,
}

impl Class {
    pub const ALL: [Self; 6] =
        [Self::Queue, Self::Compute, Self::Bandwidth, Self::Kv, Self::Transfer, Self::Scheduler];

    /// Causes before their symptoms. A full cache or a slow transfer caps the batch whatever the hardware
    /// could do; a small batch makes decoding read the weights over and over; any of them makes a queue.
    pub(crate) const DEEPEST_FIRST: [Self; 6] =
        [Self::Kv, Self::Transfer, Self::Compute, Self::Scheduler, Self::Bandwidth, Self::Queue];

    pub fn name(self) -> &'static str {
        match self {
            Self::Queue => "queue",
            Self::Compute => "compute",
            Self::Bandwidth => "bandwidth",
            Self::Kv => "kv",
            Self::Transfer => "transfer",
            Self::Scheduler => "scheduler",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    NotSupported,
    Inconclusive,
    Supported,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::NotSupported => "not supported",
            Self::Inconclusive => "inconclusive",
            Self::Supported => "supported",
        }
    }
}

/// One hypothesis and all that bears on it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub class: Class,
    pub verdict: Verdict,
    pub hypothesis: &'static str,
    /// The conditions that hold, as clauses.
    pub evidence: Vec<String>,
    pub observations: BTreeMap<&'static str, f64>,
    pub derived_signals: BTreeMap<&'static str, f64>,
    pub thresholds: BTreeMap<&'static str, f64>,
    pub counterevidence: Vec<String>,
    pub missing_evidence: Vec<String>,
    pub alternatives: &'static [&'static str],
    /// What would disprove the hypothesis.
    pub experiment: &'static str,
}
