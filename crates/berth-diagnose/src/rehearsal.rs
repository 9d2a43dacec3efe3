//! The result of a rehearsal, as plain data. The module `rehearse` computes it.

use berth_physics::Bands;
use berth_plan::Percentiles;
use serde::Serialize;

/// Predictions, not measurements.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Rehearsal {
    /// The simulated server behaves as the real one did. Nothing is ranked otherwise.
    pub reproduced: bool,
    /// One sentence: how closely, or why not.
    pub summary: String,
    pub load: Option<Load>,
    /// The one fitted number: how much longer than predicted the steps take.
    pub slowdown: Option<f64>,
    pub checks: Vec<Check>,
    /// The simulated server with no change.
    pub baseline: Option<Outcome>,
    /// Best first.
    pub remedies: Vec<Remedy>,
    /// `MEASURED` or `prior`, and the cost model's error band on this accelerator.
    pub basis: &'static str,
    pub bands: Option<Bands>,
    pub assumptions: Vec<String>,
}

/// The load that was rebuilt from the metrics.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Load {
    /// A queue that neither grows nor drains is taken as this many clients, each waiting for its answer.
    pub concurrency: Option<u32>,
    /// Otherwise requests arrive at random at this rate.
    pub arrival_rps: Option<f64>,
    /// How long arrivals have outrun the server, if they do. Its latencies grow with that time.
    pub overload_s: Option<f64>,
    /// Means.
    pub prompt_tokens: f64,
    pub output_tokens: f64,
    pub shared_prefix_tokens: Option<u32>,
    pub requests: usize,
}

/// One figure, seen and simulated.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Check {
    /// A field of the figures.
    pub metric: &'static str,
    pub observed: f64,
    pub simulated: f64,
    /// The most that they may differ by, in their unit.
    pub tolerance: f64,
    pub matches: bool,
}

/// How a simulated server does under the rebuilt load.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outcome {
    pub ttft_ms: Percentiles,
    pub tpot_ms: Option<Percentiles>,
    pub e2e_ms: Percentiles,
    pub output_tok_s: f64,
    pub chips: u32,
    pub price_hr: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Remedy {
    /// In words.
    pub change: String,
    /// The engine's flag; none for more replicas.
    pub flag: Option<String>,
    /// What it risks beyond these figures.
    pub caveat: Option<String>,
    /// It takes a tenth or more off the p99 of whole requests, or off TTFT's without slowing the tokens.
    pub helps: bool,
    #[serde(flatten)]
    pub outcome: Outcome,
}
