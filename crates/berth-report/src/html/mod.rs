//! Self-contained pages: no script, no request to any server, and charts as inline SVG.

mod chart;
mod diagnosis;
mod page;
mod scale;

pub use diagnosis::diagnosis;
