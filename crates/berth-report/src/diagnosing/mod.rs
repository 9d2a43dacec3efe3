//! Diagnoses and comparisons, for the terminal and as Markdown.

mod markdown;
mod rehearsal;
mod terminal;

pub use markdown::{analysis_markdown, comparison_markdown};
pub use terminal::diagnosis;
