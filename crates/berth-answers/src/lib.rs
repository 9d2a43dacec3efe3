//! What each command does between its scenario and its output.
//!
//! The command line and Python differ only in how they gather options and show an [`Answer`]. Each function
//! here checks its output paths, does the work, writes the files and renders the result.

mod capacity;
mod commands;
mod diagnose;
mod inspect;
mod levers;
mod metrics_source;
mod plan;
mod plan_files;
mod pools;
mod replay;
mod traffic;

pub use capacity::capacity;
pub use commands::berth_command;
pub use diagnose::{DiagnoseFiles, diagnose};
pub use inspect::inspect;
pub use metrics_source::{MetricsSource, endpoint, source_error};
pub use plan::plan;
pub use plan_files::{Findings, PlanAnswer, PlanFiles};
pub use replay::{ReplayAnswer, ReplayFiles, replay};
pub use traffic::traffic;

/// One result in both of its forms.
pub struct Answer {
    /// Strict JSON, in which NaN and infinities are `null`.
    pub json: String,
    /// For a terminal, with escape codes for colour.
    pub text: String,
}

impl Answer {
    fn new(result: &impl serde::Serialize, text: String) -> Self {
        Self { json: serde_json::to_string_pretty(result).expect("results are plain data"), text }
    }
}
