//! A batch as it is formed, and the totals that `forward` reads.

use berth_lang::program::{Phase, Var};

use super::Engine;
use crate::state::footprint::Footprint;
use crate::state::task::{TaskId, Tasks};

/// A resident's place in a batch.
#[derive(Clone, Copy)]
pub(super) struct Grant {
    pub(super) task: TaskId,
    /// What it takes of the budget.
    pub(super) tokens: f64,
    /// What its work falls by: its tokens, or more for a decode under `emits`.
    pub(super) progress: f64,
}

/// One attempt to form a batch.
#[derive(Default)]
pub(super) struct Attempt {
    /// The schedule is running.
    pub(super) open: bool,
    pub(super) number: u64,
    pub(super) budget: f64,
    pub(super) chunk: f64,
    pub(super) left: f64,
    pub(super) stride: f64,
    pub(super) had_residents: bool,
    pub(super) preempted: u64,
    pub(super) admitted: u64,
    /// In the order served. The cohort is not listed.
    pub(super) grants: Vec<Grant>,
    /// What `budget_left` reads while a waiter is selected and tested.
    pub(super) on_offer: Option<f64>,
    /// A prefill was passed over for its granule, so nobody more is admitted.
    pub(super) admission_closed: bool,
    /// Under `exclusive prefill`: whether decodes get nothing.
    pub(super) exclusive: Option<bool>,
    /// An exclusive prefill is the whole batch.
    pub(super) complete: bool,
}

impl Attempt {
    /// Takes a task out of the batch and returns its tokens to the budget.
    pub(super) fn revoke(&mut self, task: TaskId) {
        if let Some(place) = self.grants.iter().rposition(|grant| grant.task == task) {
            self.left += self.grants.remove(place).tokens;
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Batch {
    pub(super) tokens: f64,
    pub(super) prefilled: f64,
    pub(super) decoding: f64,
    pub(super) kv_decode: f64,
    pub(super) kv_prefill: f64,
    pub(super) attention: f64,
}

impl Batch {
    /// The cohort, if it is served, and nothing else.
    #[inline]
    pub(super) fn of_cohort(engine: &Engine<'_>) -> Self {
        let decoding = engine.cohort.len() as i64 as f64;
        Self {
            tokens: decoding,
            decoding,
            kv_decode: engine.shape.context(engine.cohort.held()),
            ..Self::default()
        }
    }

    /// The totals of the attempt's batch, before any position is advanced.
    pub(super) fn of(engine: &Engine<'_>, tasks: &Tasks<'_>) -> Self {
        let (mut batch, mut kv_decode, mut kv_prefill) =
            (Self::default(), Footprint::default(), Footprint::default());
        if engine.cohort.is_served() {
            (batch, kv_decode) = (Self::of_cohort(engine), engine.cohort.held());
        }
        for &Grant { task, tokens, .. } in &engine.attempt.grants {
            batch.tokens += tokens;
            let job = &tasks[task].job;
            if job.phase == Phase::Decode {
                batch.decoding += 1.0;
                kv_decode += engine.held(tasks, task);
            } else {
                batch.prefilled += tokens;
                kv_prefill += engine.held(tasks, task);
                let middle = tasks[task].position(job.growing) + tokens / 2.0;
                batch.attention += tokens * engine.shape.context(engine.shape.hold(middle));
            }
        }
        Self {
            kv_decode: engine.shape.context(kv_decode),
            kv_prefill: engine.shape.context(kv_prefill),
            ..batch
        }
    }

    #[inline]
    pub(crate) fn variable(&self, var: Var) -> Option<f64> {
        Some(match var {
            Var::BatchTokens => self.tokens,
            Var::BatchPrefilled => self.prefilled,
            Var::BatchDecoding => self.decoding,
            Var::BatchKvDecode => self.kv_decode,
            Var::BatchKvPrefill => self.kv_prefill,
            Var::BatchAttention => self.attention,
            _ => return None,
        })
    }
}
