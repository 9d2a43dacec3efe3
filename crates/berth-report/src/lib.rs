//! Results as tables, Markdown and HTML. Every function takes plain data and returns text.

pub mod diagnosing;
pub mod estimating;
pub mod fitting;
pub mod html;
pub mod measuring;
pub mod planning;
pub mod simulating;
pub mod text;
