//! Building a finding, so that it lists exactly the figures and thresholds that decided it.

use std::collections::BTreeMap;

use super::{Class, Finding, Verdict};
use crate::thresholds::Thresholds;

/// Whether a condition holds, with the clause that says so.
#[derive(Clone, Debug)]
pub(crate) enum Test {
    Holds(String),
    Fails(String),
    /// Names what is missing.
    Unknown(String),
}

impl Test {
    pub(super) fn of(holds: bool, clause: String) -> Self {
        if holds { Self::Holds(clause) } else { Self::Fails(clause) }
    }

    pub(super) fn unknown(missing: &str) -> Self {
        Self::Unknown(missing.into())
    }

    pub(crate) fn holds(&self) -> bool {
        matches!(self, Self::Holds(_))
    }

    pub(super) fn not(self) -> Self {
        match self {
            Self::Holds(clause) => Self::Fails(clause),
            Self::Fails(clause) => Self::Holds(clause),
            unknown => unknown,
        }
    }

    /// Holds if either does. One that can be judged is enough to judge by.
    pub(super) fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Holds(a), Self::Holds(b)) => Self::Holds(format!("{a}, and {b}")),
            (Self::Fails(a), Self::Fails(b)) => Self::Fails(format!("{a}, and {b}")),
            (Self::Unknown(a), Self::Unknown(b)) => Self::Unknown(format!("{a}, or {b}")),
            (holds @ Self::Holds(_), _) | (_, holds @ Self::Holds(_)) => holds,
            (fails @ Self::Fails(_), _) | (_, fails) => fails,
        }
    }
}

/// What a rule says whatever the evidence.
pub(super) struct Rule {
    pub(super) class: Class,
    pub(super) hypothesis: &'static str,
    pub(super) alternatives: &'static [&'static str],
    pub(super) experiment: &'static str,
}

/// A rule at work: the figures and thresholds that it has looked at, and its conditions so far.
pub(crate) struct Case<'a> {
    all: &'a Thresholds,
    observations: BTreeMap<&'static str, f64>,
    derived_signals: BTreeMap<&'static str, f64>,
    thresholds: BTreeMap<&'static str, f64>,
    required: Vec<Test>,
    doubts: Vec<String>,
}

impl<'a> Case<'a> {
    pub(super) fn new(all: &'a Thresholds) -> Self {
        let none = BTreeMap::new;
        let (observations, derived_signals, thresholds) = (none(), none(), none());
        Self { all, observations, derived_signals, thresholds, required: Vec::new(), doubts: Vec::new() }
    }

    pub(super) fn threshold(&mut self, path: &'static str) -> f64 {
        *self.thresholds.entry(path).or_insert(self.all.get(path))
    }

    pub(super) fn observe(&mut self, name: &'static str, value: Option<f64>) -> Option<f64> {
        self.observations.extend(value.map(|value| (name, rounded(value))));
        value
    }

    pub(super) fn derive(&mut self, name: &'static str, value: Option<f64>) -> Option<f64> {
        self.derived_signals.extend(value.map(|value| (name, rounded(value))));
        value
    }

    pub(super) fn require(&mut self, test: Test) {
        self.required.push(test);
    }

    /// Counterevidence that does not decide.
    pub(super) fn doubt(&mut self, clause: String) {
        self.doubts.push(clause);
    }

    /// Supported if every condition holds; inconclusive if any cannot be judged.
    pub(super) fn close(self, rule: &Rule) -> Finding {
        let (mut evidence, mut counterevidence, mut missing_evidence) = (Vec::new(), Vec::new(), Vec::new());
        for test in self.required {
            match test {
                Test::Holds(clause) => evidence.push(clause),
                Test::Fails(clause) => counterevidence.push(clause),
                Test::Unknown(missing) => missing_evidence.push(missing),
            }
        }
        let verdict = match (missing_evidence.is_empty(), counterevidence.is_empty()) {
            (false, _) => Verdict::Inconclusive,
            (true, false) => Verdict::NotSupported,
            (true, true) => Verdict::Supported,
        };
        counterevidence.extend(self.doubts);
        Finding {
            class: rule.class,
            verdict,
            hypothesis: rule.hypothesis,
            evidence,
            observations: self.observations,
            derived_signals: self.derived_signals,
            thresholds: self.thresholds,
            counterevidence,
            missing_evidence,
            alternatives: rule.alternatives,
            experiment: rule.experiment,
        }
    }
}

/// Six decimals are more than any signal has.
pub(crate) fn rounded(value: f64) -> f64 {
    (value * 1e6).round() / 1e6 + 0.0
}
