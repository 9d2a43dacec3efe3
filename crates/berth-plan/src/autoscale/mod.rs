//! Fleets whose number of replicas follows the load.

mod history;
pub mod policy;
mod spelling;

pub(crate) use history::assumptions;
pub use history::{Autoscaling, ReplicaCounts};
pub use spelling::{parse_replica_range, parse_scale_on};
