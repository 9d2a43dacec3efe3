//! What a steady workload costs on each accelerator, in closed form, and where to place it.

mod accelerator;
mod backend;
mod client;
mod error;
mod estimate;
mod inspect;
pub mod queueing;
mod workload;

pub use accelerator::{Accelerator, Rating};
pub use backend::{Backend, Fleet, SimBackend, SimOptions};
pub use client::{Placement, PlacementClient, PlacementPolicy, min_cost, min_tpot};
pub use error::{Error, Result};
pub use estimate::{Bound, Estimate, Estimator, estimate, rank};
pub use inspect::{Fit, Holding, Inspection, Listing, ModelRow, SiliconRow};
pub use workload::{Signature, Workload};
