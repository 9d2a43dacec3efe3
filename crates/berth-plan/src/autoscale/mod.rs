//! Fleets whose number of replicas follows the load.

pub mod policy;
