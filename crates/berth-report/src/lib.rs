//! Results as tables, Markdown and HTML. Every function takes plain data and returns text; only
//! [`ReplayFiles`] writes.

pub mod diagnosing;
pub mod estimating;
pub mod fitting;
pub mod html;
pub mod measuring;
pub mod planning;
mod replay_files;
pub mod simulating;
pub mod text;

pub use replay_files::ReplayFiles;
