//! The bounds that turn a runaway program into an error, and the watchdog that polls for an interrupt.

use std::cell::Cell;

use crate::error::{Result, RunError};

/// The tolerance of every comparison of amounts.
pub(crate) const EPSILON: f64 = 1e-9;

/// Times that one session may become ready at one instant.
pub(crate) const WAKES_AT_AN_INSTANT: u32 = 1000;
/// Statements that a session may execute without pausing.
pub(crate) const STATEMENTS_WITHOUT_PAUSE: u32 = 1_000_000;
/// Events and session resumptions at one instant: several for each of a million sessions.
pub(crate) const STEPS_AT_AN_INSTANT: u64 = 10_000_000;
/// Alternatives of a `choose`, and phases of an `~erlang`.
pub(crate) const REPETITIONS: f64 = 1e6;
/// Blocks that one allocation may evict one by one, as it does under a spill or a key that varies.
pub(crate) const EVICTION_STEPS: u32 = 10_000_000;
/// Spills that one eviction may set off, each in the pool that the last one filled.
pub(crate) const SPILL_DEPTH: u32 = 64;
/// Memory of the sessions, events, jobs, cache entries and samples together, as estimated.
pub(crate) const STATE_BYTES: usize = 800 << 20;

/// Units of work between two looks at the interrupt and the memory: about a millisecond.
const WORK_BETWEEN_CHECKS: i64 = 16_384;

pub(crate) struct Watchdog<'a> {
    interrupt: Option<&'a dyn Fn() -> bool>,
    until_check: Cell<i64>,
}

impl<'a> Watchdog<'a> {
    pub(crate) fn new(interrupt: Option<&'a dyn Fn() -> bool>) -> Self {
        Self { interrupt, until_check: Cell::new(WORK_BETWEEN_CHECKS) }
    }

    /// Counts work, and says whether a check is due.
    #[inline]
    pub(crate) fn is_due(&self, work: usize) -> bool {
        self.until_check.set(self.until_check.get() - work as i64);
        self.until_check.get() < 0
    }

    /// A check that costs `work` is followed by that much more work, so checks stay a small share of a run.
    pub(crate) fn check(&self, work: usize) -> Result {
        self.until_check.set(WORK_BETWEEN_CHECKS + 4 * work as i64);
        if self.interrupt.is_some_and(|interrupt| interrupt()) {
            return Err(Box::new(RunError { at: None, message: "interrupted".into(), interrupted: true }));
        }
        Ok(())
    }
}
