//! Simulation reports and diagrams.

mod cautions;
mod diagram;
mod estimate;
mod replications;
mod tables;

pub use cautions::cautions;
pub use diagram::{Format, diagram};
pub use replications::replications_json;
pub use tables::tables;
