//! Replays and plans through the public API. One test binary keeps linking short.

mod autoscaling;
mod engines;
mod features;
mod launch;
mod routers;
mod scaling_policy;
mod search;
mod sessions;
mod setup;
mod sweep;
mod verdicts;
