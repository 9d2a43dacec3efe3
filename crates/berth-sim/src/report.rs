//! What a run gives. A statistic of nothing is NaN.

use serde::{Deserialize, Serialize};

/// The dialect of serQ whose numbers a report reproduces.
pub const SERQ_VERSION: &str = "0.1.5";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub horizon: f64,
    pub end: f64,
    pub warmup: f64,
    pub seed: u64,
    pub events: u64,
    pub arrivals: u64,
    pub ended: u64,
    pub turns: u64,
    pub mean_live: f64,
    pub observes: Vec<ObserveReport>,
    /// `ttft`, `tpot` and `response`.
    pub client: Vec<ObserveReport>,
    pub gauges: Vec<GaugeReport>,
    pub claims: Vec<ClaimReport>,
    pub stages: Vec<StageReport>,
    pub pools: Vec<PoolReport>,
    /// The observer ended the run early.
    pub stopped: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObserveReport {
    pub name: String,
    pub count: u64,
    pub mean: f64,
    /// Half the width of the mean's 95% interval, by batch means.
    pub ci: f64,
    pub cv2: f64,
    pub p99: f64,
    /// This and the three lists parallel to it are filled as [`Keep`](crate::Keep) says.
    pub samples: Vec<f64>,
    pub times: Vec<f64>,
    pub sessions: Vec<u64>,
    pub turns: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GaugeReport {
    pub name: String,
    pub mean: f64,
    pub ci: f64,
    pub min: f64,
    pub max: f64,
    pub times: Vec<f64>,
    pub values: Vec<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClaimReport {
    pub name: String,
    /// `every_iteration`, `some_iteration` or `at_end`.
    pub kind: String,
    /// `holds`, `fails`, `witnessed`, `not_witnessed`, `not_evaluated` or `out_of_scope`.
    pub result: String,
    pub checked: u64,
    pub failures: u64,
    pub first: Option<f64>,
    pub note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StageReport {
    pub name: String,
    pub index: Option<usize>,
    pub mean_number: f64,
    pub utilization: f64,
    pub completed: u64,
    pub throughput: f64,
    pub mean_wait: f64,
    pub mean_service: f64,
    pub iterations: u64,
    pub prefill_only: f64,
    pub decode_only: f64,
    pub mixed: f64,
    pub mean_decodes: f64,
    pub mean_decode_batch: f64,
    pub mean_decode_step: f64,
    pub mean_itl: f64,
    pub itl_p50: f64,
    pub itl_p99: f64,
    pub idle_with_work: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PoolReport {
    pub name: String,
    pub index: Option<usize>,
    pub mean_used: f64,
    pub mean_cached: f64,
    pub mean_queue: f64,
    pub mean_holders: f64,
    pub mean_wait: f64,
    pub admissions: u64,
    pub evicted_entries: u64,
    pub evicted_units: f64,
    pub preemptions: u64,
    pub spills: u64,
    pub rejected: u64,
    pub stuck: u64,
    /// The queue whose next waiter can never fit this pool, and what that waiter needs.
    pub over_cap: Option<(String, f64)>,
    pub growing_at_end: u64,
    pub growing_stalled: bool,
    /// The most that was ever in use. It is not part of [`Report::json`].
    pub peak_used: f64,
}
