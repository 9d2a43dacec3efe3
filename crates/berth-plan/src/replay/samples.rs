//! The state of each replica over time.

use berth_sim::{Report, Snapshot};

use crate::program::{PREFILL_QUEUE, SERVING_QUEUE};

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub time_s: f64,
    /// The replicas that decode.
    pub replicas: Vec<ReplicaSample>,
    /// The prefill replicas of a split deployment.
    pub prefill: Vec<ReplicaSample>,
}

/// Three levels, then counters since the start.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ReplicaSample {
    pub running: u32,
    pub waiting: u32,
    /// From 0 to 1; blocks that are only cached count as free.
    pub kv_usage: f64,
    pub preemptions: u64,
    pub steps: u64,
    /// Computed, so with recomputation and without cache hits.
    pub prefilled_tokens: f64,
    pub output_tokens: f64,
}

/// Where one group's pools and engines stand among the simulator's rows.
pub(super) struct Rows {
    pub(super) seats: Vec<usize>,
    pub(super) kv: Vec<usize>,
    pub(super) engines: Vec<usize>,
    pub(super) kv_capacity: f64,
}

impl Rows {
    pub(super) fn serving(report: &Report, kv_capacity: f64) -> Self {
        Self::of(report, SERVING_QUEUE, kv_capacity)
    }

    pub(super) fn prefill(report: &Report, kv_capacity: f64) -> Self {
        Self::of(report, PREFILL_QUEUE, kv_capacity)
    }

    fn of(report: &Report, queue: &str, kv_capacity: f64) -> Self {
        let pools = |pool: &str| {
            let name = format!("{queue}.{pool}");
            (0..report.pools.len()).filter(|&row| report.pools[row].name == name).collect()
        };
        let engines = (0..report.stages.len()).filter(|&row| report.stages[row].name == queue).collect();
        Self { seats: pools("seats"), kv: pools("kv"), engines, kv_capacity }
    }

    pub(super) fn read(&self, snapshot: &Snapshot) -> Vec<ReplicaSample> {
        let read = |replica: usize| {
            let (seats, kv) = (snapshot.pools[self.seats[replica]], snapshot.pools[self.kv[replica]]);
            let engine = snapshot.stages[self.engines[replica]];
            ReplicaSample {
                running: seats.holders as u32,
                waiting: seats.queued as u32,
                kv_usage: kv.used / self.kv_capacity,
                preemptions: kv.preemptions,
                steps: engine.iterations,
                prefilled_tokens: engine.prefilled,
                output_tokens: engine.emitted,
            }
        };
        (0..self.engines.len()).map(read).collect()
    }
}
