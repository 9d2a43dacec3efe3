//! Plans, replays and sweeps as text.

mod fleet;
mod plan;
mod replay;
mod sweep;

pub use plan::plan;
pub use replay::replay;
pub use sweep::{sweep_csv, sweep_rows};
