//! Self-contained pages: no script, no request to any server, and charts as inline SVG.

mod cache;
mod chart;
mod diagnosis;
mod fleet;
mod page;
mod plan;
mod questions;
mod replay;
mod scale;

pub use diagnosis::diagnosis;
pub use plan::plan;
pub use questions::{capacity, pools};
pub use replay::replay;
