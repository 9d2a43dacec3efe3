//! The language's rules: how sessions move through pools and stages. One module for each construct.

pub(crate) mod admission;
mod choice;
pub(crate) mod eviction;
pub(crate) mod execution;
pub(crate) mod growth;
pub(crate) mod jobs;
pub(crate) mod latency;
pub(crate) mod leases;
pub(crate) mod preemption;
pub(crate) mod prefixes;
pub(crate) mod publishing;
pub(crate) mod release;
pub(crate) mod requests;
pub(crate) mod scaling;
pub(crate) mod sessions;
pub(crate) mod settling;
pub(crate) mod ticks;
pub(crate) mod trace_arrivals;
