//! Deployments as programs, their replay, and the search for a fleet.
//!
//! A [`Deployment`] is written as a serQ program and simulated on a [`Workload`]: once by [`replay`],
//! for each row of a table by [`sweep`], and hundreds of times by [`plan`].

pub mod autoscale;
mod cache_assumptions;
mod deployment;
mod distribution;
mod error;
mod fallback;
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
    ApiPrice, Batch, BreakEven, Candidate, Capacity, Disaggregation, Doubt, FrontierPoint, FullContext,
    Hardware, Headroom, Hour, LayoutCapacity, Lever, NamedWorkload, OffloadSaving, Plan, PlanJob, Pool,
    Pools, Progress, Runner, Scaling, SearchLimits, Searched, ServedWorkload, Skipped, Threads, Trial,
    TrialResult, Verdict, capacity, cheapest_fleet, frontier, plan, plan_batch, plan_pools,
};
pub use search::{Bill, FixedOrAutoscaled, HOURS_A_MONTH, PolicySearch, WorstHour};
pub use sweep::{Prediction, simulate_case, simulate_cases, simulate_slow_ends, sweep};
pub use target::{Attainment, Metric, Target};
pub use workload::{Interrupt, Workload};
