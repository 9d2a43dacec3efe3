//! Measures live servers, imports benchmark results and checks them against the model.

pub mod client;
mod error;
pub mod import;
mod stats;

pub use error::Error;
