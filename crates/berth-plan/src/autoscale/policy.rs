//! The policy of an autoscaler, and the constants of the algorithm that carries it out.
//!
//! The algorithm is that of Kubernetes' Horizontal Pod Autoscaler, and the constants are its defaults
//! (`pkg/apis/autoscaling/v2/defaults.go`). The manifests of `berth deploy` state these same constants,
//! so that a cluster runs the policy that was simulated.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::deployment::MAX_REPLICAS;
use crate::error::{Result, within};

/// The autoscaler decides this often.
pub const SYNC_PERIOD_S: u32 = 15;
/// The count stays as it is while the signal is within this share of its threshold.
pub const TOLERANCE: f64 = 0.1;
/// The fleet grows only to the least count that was recommended within this window.
pub const SCALE_UP_WINDOW_S: u32 = 0;
/// The fleet shrinks only to the greatest count that was recommended within this window.
pub const SCALE_DOWN_WINDOW_S: u32 = 300;
/// The rate limits below count from the replicas that there were this long ago.
pub const RATE_LIMIT_PERIOD_S: u32 = 15;
/// In one period the fleet may grow by this many replicas, or by [`SCALE_UP_PERCENT`] if that is more.
pub const SCALE_UP_REPLICAS: u32 = 4;
pub const SCALE_UP_PERCENT: u32 = 100;
/// In one period the fleet may shrink by this much.
pub const SCALE_DOWN_PERCENT: u32 = 100;
/// Prometheus scrapes each replica this often, so the autoscaler reads a value that is up to this old.
pub const SCRAPE_INTERVAL_S: u32 = 15;

/// The stages of a cold start that do not depend on the model: a new node takes 2 to 5 minutes, pulling a
/// 10 GB image took 113, 245 and 319 s in published events, and Python's imports take 15 to 30 s.
const NEW_NODE_S: f64 = 210.0;
const IMAGE_PULL_S: f64 = 245.0;
const PROCESS_START_S: f64 = 25.0;
/// From Anyscale's measurements of Llama-3-70B and Qwen3-235B: the rate from the hub, and from disk to GPUs.
const DOWNLOAD_GB_S: f64 = 0.7;
const LOAD_GB_S: f64 = 9.0;
/// Compiling and capturing graphs took 39, 92 and 171 s for 16, 141 and 470 GB of weights.
const WARM_UP_S: f64 = 42.0;
const WARM_UP_S_PER_GB: f64 = 0.28;
const MAX_COLD_START_S: f64 = 86_400.0;

/// How the replicas that decode are scaled. The autoscaler wants `ceil(signal / threshold)` of them, where
/// the signal is summed over the fleet.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScalingPolicy {
    /// At least 1, because a fleet of no replicas exports no metric that could wake it.
    pub min_replicas: u32,
    pub max_replicas: u32,
    pub signal: ScalingSignal,
    /// The value of the signal that one replica should carry.
    pub threshold: f64,
    /// From asking for a replica to its first request; [`default_cold_start_s`] if absent.
    #[serde(default)]
    pub cold_start_s: Option<f64>,
}

/// What the autoscaler reads from each replica.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ScalingSignal {
    /// Requests that are running or waiting.
    #[default]
    InFlight,
    /// Requests that are waiting.
    Queue,
    /// The share of the KV cache that is in use, from 0 to 1.
    Kv,
}

impl fmt::Display for ScalingSignal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::InFlight => "in-flight",
            Self::Queue => "queue",
            Self::Kv => "kv",
        })
    }
}

impl ScalingPolicy {
    /// Refuses a policy that no autoscaler could carry out.
    pub fn check(&self) -> Result<()> {
        within("the least replicas of --autoscale", self.min_replicas, 1..=MAX_REPLICAS)?;
        within("the most replicas of --autoscale", self.max_replicas, self.min_replicas..=MAX_REPLICAS)?;
        let highest = if self.signal == ScalingSignal::Kv { 1.0 } else { 1e6 };
        within(&format!("the threshold of --scale-on {}", self.signal), self.threshold, 0.01..=highest)?;
        self.cold_start_s.map_or(Ok(()), |seconds| within("--cold-start", seconds, 0.0..=MAX_COLD_START_S))
    }

    /// The stated cold start, or the default one for a checkpoint of this size.
    pub fn cold_start_s_for(&self, weights_bytes: f64) -> f64 {
        self.cold_start_s.unwrap_or_else(|| default_cold_start_s(weights_bytes))
    }
}

/// The time to start a replica on a new node, with the weights from the hub, to the nearest 10 s.
///
/// An autoscaler saves money only if it gives nodes back, so nothing is taken to be cached.
pub fn default_cold_start_s(weights_bytes: f64) -> f64 {
    let weights_gb = weights_bytes / 1e9;
    let fetch_s = weights_gb / DOWNLOAD_GB_S + weights_gb / LOAD_GB_S;
    let warm_up_s = WARM_UP_S + WARM_UP_S_PER_GB * weights_gb;
    ((NEW_NODE_S + IMAGE_PULL_S + PROCESS_START_S + fetch_s + warm_up_s) / 10.0).round() * 10.0
}
