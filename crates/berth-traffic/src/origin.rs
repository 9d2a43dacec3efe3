//! Where traffic came from, and what was left out of it.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use berth_files::thousands;
use serde::{Deserialize, Serialize};

/// Models that a message lists.
pub(crate) const MAX_LISTED_MODELS: usize = 8;

/// The counts of models and of skipped calls are those of the whole file, before any window is cut from it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// None for synthetic traffic.
    pub file: Option<String>,
    /// The trace's format, or how synthetic traffic was drawn.
    pub format: String,
    /// Requests by the name of their model, if the rows name any.
    pub models: BTreeMap<String, u64>,
    /// Calls that are no generation that a model served.
    pub skipped: u64,
    pub skipped_by_reason: BTreeMap<Skipped, u64>,
    /// The skipped calls that failed, or that have no prompt or no output.
    pub failed_rows: u64,
    pub failed_prompt_tokens: u64,
    pub clipped_requests: u64,
    pub dropped_requests: u64,
    /// The session numbers that were given to requests outside any session.
    #[serde(skip)]
    pub lone_sessions: Range<u32>,
}

impl Origin {
    /// `` `a` (10), `b` (8) ``
    pub fn listed_models(&self) -> String {
        listed_models(&self.models)
    }

    /// What to tell the user if the requests are for several models.
    pub fn merged_models_note(&self) -> Option<String> {
        (self.models.len() > 1).then(|| {
            let (count, listed) = (self.models.len(), self.listed_models());
            format!("the requests of {count} models are merged: {listed}; a fleet serves one, so pick it with `--only-model NAME`")
        })
    }

    /// `2 failed, 1 had no prompt or no output`
    pub fn listed_skips(&self) -> String {
        let listed: Vec<_> = self
            .skipped_by_reason
            .iter()
            .map(|(reason, &count)| format!("{} {reason}", thousands(count)))
            .collect();
        listed.join(", ")
    }
}

/// The models with their counts, the most used first. Names are whole, so that they can be copied.
pub(crate) fn listed_models(served: &BTreeMap<String, u64>) -> String {
    let mut models: Vec<_> = served.iter().collect();
    models.sort_by_key(|&(_, &requests)| std::cmp::Reverse(requests));
    let shown = models.iter().take(MAX_LISTED_MODELS);
    let mut listed: Vec<_> =
        shown.map(|&(name, &count)| format!("`{name}` ({})", thousands(count))).collect();
    if models.len() > MAX_LISTED_MODELS {
        listed.push(format!("and {} more", models.len() - MAX_LISTED_MODELS));
    }
    listed.join(", ")
}

/// Why a logged call is no request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Skipped {
    Failed,
    NoTokens,
    NotAGeneration,
    CachedReply,
}

impl fmt::Display for Skipped {
    /// Words that follow a count.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Failed => "failed",
            Self::NoTokens => "had no prompt or no output",
            Self::NotAGeneration => "generated nothing (embeddings and the like)",
            Self::CachedReply => "came from the gateway's response cache",
        })
    }
}
