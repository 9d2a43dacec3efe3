//! Measures live servers, imports benchmark results and checks them against the model.
//!
//! [`sound`] and [`import`] give figures that never depend on the cost model. [`Measurements`] turns them into
//! the cases that [`Measurements::calibrate`] fits and [`validate`] checks term by term.

pub mod client;
mod error;
pub mod floor;
pub mod import;
mod json;
mod measurements;
pub mod record;
pub mod sound;
mod stats;
mod subject;
pub mod validate;

pub use error::Error;
pub use measurements::{Given, Measurements};
pub use subject::Subject;
