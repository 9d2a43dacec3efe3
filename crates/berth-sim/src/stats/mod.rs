//! Statistics, each a small accumulator that knows nothing of the simulation.

mod client;
mod estimators;
mod gaps;
mod gauge;
mod levels;
mod observation;

pub use client::CacheUse;
pub(crate) use client::{LastToken, Turn};
pub(crate) use estimators::Estimators;
pub(crate) use gaps::Gaps;
pub(crate) use gauge::Gauge;
pub(crate) use levels::{Levels, Mean};
pub use observation::Keep;
pub(crate) use observation::Observation;
