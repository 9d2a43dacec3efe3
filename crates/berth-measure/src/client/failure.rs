//! Why a request gave no latency.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

/// Characters of a server's message that are shown.
const MAX_MESSAGE_CHARS: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FailureKind {
    Unreachable,
    Timeout,
    /// The connection ended before the reply did.
    Reset,
    Http(u16),
    /// An error event inside a 200.
    ErrorEvent,
    /// Not a stream of tokens that can be timed.
    BadStream,
}

impl fmt::Display for FailureKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable => f.write_str("no connection"),
            Self::Timeout => f.write_str("timeout"),
            Self::Reset => f.write_str("reset mid-stream"),
            Self::Http(status) => write!(f, "HTTP {status}"),
            Self::ErrorEvent => f.write_str("error inside a 200"),
            Self::BadStream => f.write_str("unusable stream"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{kind}: {message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

impl Failure {
    pub(crate) fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// The server refused this request in particular, and may well serve another.
    pub(crate) fn is_rejection(&self) -> bool {
        matches!(self.kind, FailureKind::Http(400 | 413 | 422))
    }

    /// No later request can do better.
    pub(crate) fn is_final(&self) -> bool {
        matches!(self.kind, FailureKind::Unreachable | FailureKind::Http(300..=399 | 401 | 403 | 404 | 405))
    }
}

/// A server's text as one short line that is safe on a terminal.
pub(super) fn printable(text: &str) -> String {
    text.trim().chars().take(MAX_MESSAGE_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// Failed requests, counted by kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Failures(BTreeMap<String, u64>);

impl Failures {
    pub(crate) fn add(&mut self, failure: &Failure) {
        *self.0.entry(failure.kind.to_string()).or_default() += 1;
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }
}

impl fmt::Display for Failures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts: Vec<_> = self.0.iter().map(|(kind, count)| format!("{count} × {kind}")).collect();
        f.write_str(&counts.join(", "))
    }
}
