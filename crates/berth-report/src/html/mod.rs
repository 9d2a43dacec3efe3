//! Self-contained pages: no script, no request to any server, and charts as inline SVG.

mod autoscaling;
mod cache;
mod chart;
mod comparison;
mod diagnosis;
mod fleet;
pub mod live;
mod memory;
mod page;
mod plan;
mod questions;
mod relax;
mod replay;
mod scale;

pub use diagnosis::diagnosis;
pub use plan::plan;
pub use questions::{capacity, pools};
pub use replay::replay;
