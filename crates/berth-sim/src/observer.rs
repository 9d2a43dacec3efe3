//! Watching a run as it goes: streamed results, time series, and stopping early.

use std::ops::ControlFlow;

use crate::CacheUse;

/// Told of a run's progress, warm-up included. `Break` stops the run after the present event.
///
/// A session is named by its serial, or under `arrive trace` by its request's index in the trace.
pub trait Observer {
    /// The first token of a turn that counts is settled.
    fn first_token(&mut self, _serial: u64, _ttft: f64) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// A turn is answered.
    fn answered(&mut self, _answer: &Answer<'_>) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// A session asked a pool for more than its cap, and has ended.
    fn rejected(&mut self, _serial: u64) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// The last request that counts has ended, in a trace of which only a part counts.
    fn counting_ended(&mut self) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// How many members a scaler has ready and pays for, at time 0 and at each change.
    fn scaled(&mut self, _scaler: usize, _time: f64, _ready: usize, _paid: usize) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// The time between snapshots, the first being at 0. Asked once.
    fn interval(&self) -> Option<f64> {
        None
    }

    fn snapshot(&mut self, _snapshot: &Snapshot) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

/// An answered turn. Times are on the run's clock.
#[derive(Clone, Copy, Debug)]
pub struct Answer<'a> {
    /// Under `arrive trace`, the request's index in the trace.
    pub serial: u64,
    /// False for a request that its trace leaves out of the figures.
    pub counts: bool,
    pub start: f64,
    /// When an engine first admitted a request of this turn.
    pub admitted: Option<f64>,
    pub first_token: Option<f64>,
    pub end: f64,
    pub cache_use: CacheUse,
    pub preemptions: u32,
    /// The session's attributes, in the order of `Program::attributes`.
    pub attributes: &'a [f64],
}

/// The state after every event before `time`. Rows are in the order of the report's.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub time: f64,
    pub arrivals: u64,
    pub live: u64,
    pub pools: Vec<PoolSnapshot>,
    pub stages: Vec<StageSnapshot>,
}

/// Levels, and counters since the start.
#[derive(Clone, Copy, Debug, Default)]
pub struct PoolSnapshot {
    pub used: f64,
    pub cached: f64,
    pub queued: usize,
    pub holders: usize,
    pub admissions: u64,
    pub preemptions: u64,
}

/// Levels, and an engine's counters since the start.
#[derive(Clone, Copy, Debug, Default)]
pub struct StageSnapshot {
    pub jobs: usize,
    pub iterations: u64,
    /// Tokens computed by prefills, recomputation included.
    pub prefilled: f64,
    /// Tokens emitted by decodes and finished prefills.
    pub emitted: f64,
    /// The summed durations of its iterations.
    pub busy_time: f64,
}
