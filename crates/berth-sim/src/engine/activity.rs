//! An engine's statistics.

use super::Batch;
use crate::observer::StageSnapshot;
use crate::report::StageReport;
use crate::stats::{Gaps, Levels, Mean};

#[derive(Default)]
pub(crate) struct Activity {
    iterations: u64,
    served: f64,
    prefilled: f64,
    emitted: f64,
    busy_time: f64,
    /// Of the running iteration: prefill only, decode only, mixed, and its decodes.
    running: [f64; 4],
    levels: Levels<4>,
    decode_batch: Mean,
    decode_step: Mean,
    gaps: Gaps,
    pub(super) idle_with_work: bool,
}

impl Activity {
    /// Tokens of all iterations so far.
    pub(super) fn served(&self) -> f64 {
        self.served
    }

    #[inline]
    pub(super) fn start(&mut self, now: f64, batch: &Batch, duration: f64) {
        self.levels.advance(now, self.running);
        let (prefills, decodes) = (batch.prefilled > 0.0, batch.decoding > 0.0);
        let flag = |is: bool| if is { 1.0 } else { 0.0 };
        self.running = [
            flag(prefills && !decodes),
            flag(decodes && !prefills),
            flag(prefills && decodes),
            batch.decoding,
        ];
        self.iterations += 1;
        self.served += batch.tokens;
        self.prefilled += batch.prefilled;
        self.busy_time += duration;
        self.idle_with_work = false;
        if decodes {
            self.decode_batch.add(batch.decoding);
            self.decode_step.add(duration);
        }
    }

    #[inline]
    pub(super) fn idle(&mut self, now: f64) {
        self.levels.advance(now, std::mem::take(&mut self.running));
    }

    /// Each of `jobs` jobs emits `tokens`, after this gap if it counts.
    #[inline(always)]
    pub(super) fn emit(&mut self, jobs: usize, tokens: f64, gap: Option<f64>) {
        self.emitted += jobs as f64 * tokens;
        if let Some(gap) = gap {
            self.gaps.add(gap, jobs);
        }
    }

    /// Forgets the warm-up.
    pub(crate) fn start_measuring(&mut self, now: f64) {
        (self.levels, self.gaps) = (Levels::from(now), Gaps::default());
        (self.decode_batch, self.decode_step) = (Mean::default(), Mean::default());
    }

    pub(crate) fn snapshot(&self, jobs: usize) -> StageSnapshot {
        let Self { iterations, prefilled, emitted, busy_time, .. } = *self;
        StageSnapshot { jobs, iterations, prefilled, emitted, busy_time }
    }

    /// Adds an engine's fields to its stage's row.
    pub(crate) fn report(&mut self, stage: StageReport, end: f64, span: f64) -> StageReport {
        self.idle(end);
        let [prefill_only, decode_only, mixed, mean_decodes] = self.levels.means(span);
        StageReport {
            iterations: self.iterations,
            prefill_only,
            decode_only,
            mixed,
            mean_decodes,
            mean_decode_batch: self.decode_batch.value(),
            mean_decode_step: self.decode_step.value(),
            mean_itl: self.gaps.mean(),
            itl_p50: self.gaps.quantile(0.5),
            itl_p99: self.gaps.quantile(0.99),
            idle_with_work: self.idle_with_work,
            ..stage
        }
    }
}
