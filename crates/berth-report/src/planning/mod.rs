//! Plans, replays and sweeps as text.

pub(crate) mod advice;
pub(crate) mod autoscaling;
mod cache;
mod fleet;
mod launch;
mod plan;
pub(crate) mod questions;
mod replay;
mod sweep;

pub(crate) use cache::{fine_percent, losses};
pub use plan::plan;
pub use questions::{capacity, pools};
pub use replay::replay;
pub use sweep::{sweep_csv, sweep_rows};
