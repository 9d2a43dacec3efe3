//! Deployments as programs, their replay, and the search for a fleet.
//!
//! A [`Deployment`] is written as a serQ program and simulated on a [`Workload`]: once by [`replay`],
//! for each row of a table by [`sweep`], and hundreds of times by [`plan`].

pub mod autoscale;
mod deployment;
mod distribution;
mod error;
mod features;
mod fleet;
pub mod launch;
mod program;
mod replay;
mod replay_args;
mod search;
mod sweep;
mod target;
mod workload;

pub use deployment::{Deployment, Group, MAX_REPLICAS};
pub use distribution::Percentiles;
pub use error::{Error, Result};
pub use features::{Features, Routing, Speculation};
pub use fleet::{Fleet, FleetGroup};
pub use program::{emit_program, emitted_trace_name};
pub use replay::{
    CacheCurve, CachePoint, CacheSummary, Replay, ReplayOptions, ReplicaSample, Sample, Served, Summary,
    check_replay_size, replay, write_requests_csv,
};
pub use search::{
    ApiPrice, BreakEven, Candidate, Disaggregation, Doubt, FullContext, Headroom, Hour, OffloadSaving, Plan,
    PlanJob, Progress, Runner, Scaling, SearchLimits, Searched, Skipped, Threads, Trial, TrialResult,
    Verdict, plan,
};
pub use sweep::{Prediction, simulate_case, simulate_cases, sweep};
pub use target::{Attainment, Metric, Target};
pub use workload::{Interrupt, Workload};
