//! Building a finding, so that it lists exactly the figures and thresholds that decided it.

use std::collections::BTreeMap;

use crate::finding::{Class, Finding, Verdict};
use crate::stats::rounded;
use crate::thresholds::Thresholds;

/// Whether a condition holds, with the clause that says so.
#[derive(Clone, Debug)]
pub(crate) enum Condition {
    Holds(String),
    Fails(String),
    /// Names what is missing.
    Unknown(String),
}

impl Condition {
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

/// A finding under construction: the figures and thresholds that its rule has read, and its conditions so far.
pub(crate) struct FindingBuilder<'a> {
    all_thresholds: &'a Thresholds,
    observations: BTreeMap<&'static str, f64>,
    derived_signals: BTreeMap<&'static str, f64>,
    thresholds: BTreeMap<&'static str, f64>,
    required: Vec<Condition>,
    undeciding_counterevidence: Vec<String>,
}

impl<'a> FindingBuilder<'a> {
    pub(super) fn new(all_thresholds: &'a Thresholds) -> Self {
        let none = BTreeMap::new;
        let (observations, derived_signals, thresholds) = (none(), none(), none());
        Self {
            all_thresholds,
            observations,
            derived_signals,
            thresholds,
            required: Vec::new(),
            undeciding_counterevidence: Vec::new(),
        }
    }

    pub(super) fn threshold(&mut self, path: &'static str) -> f64 {
        *self.thresholds.entry(path).or_insert(self.all_thresholds.get(path))
    }

    pub(super) fn observe(&mut self, name: &'static str, value: Option<f64>) -> Option<f64> {
        self.observations.extend(value.map(|value| (name, rounded(value))));
        value
    }

    pub(super) fn derive(&mut self, name: &'static str, value: Option<f64>) -> Option<f64> {
        self.derived_signals.extend(value.map(|value| (name, rounded(value))));
        value
    }

    pub(super) fn require(&mut self, condition: Condition) {
        self.required.push(condition);
    }

    /// Counterevidence that does not decide.
    pub(super) fn note_counterevidence(&mut self, clause: String) {
        self.undeciding_counterevidence.push(clause);
    }

    /// Supported if every condition holds; inconclusive if any cannot be judged.
    pub(super) fn finish(self, rule: &Rule) -> Finding {
        let (mut evidence, mut counterevidence, mut missing_evidence) = (Vec::new(), Vec::new(), Vec::new());
        for condition in self.required {
            match condition {
                Condition::Holds(clause) => evidence.push(clause),
                Condition::Fails(clause) => counterevidence.push(clause),
                Condition::Unknown(missing) => missing_evidence.push(missing),
            }
        }
        let verdict = match (missing_evidence.is_empty(), counterevidence.is_empty()) {
            (false, _) => Verdict::Inconclusive,
            (true, false) => Verdict::NotSupported,
            (true, true) => Verdict::Supported,
        };
        counterevidence.extend(self.undeciding_counterevidence);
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
