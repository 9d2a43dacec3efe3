//! An engine's statistics.

use super::Batch;
use crate::observer::StageSnapshot;
use crate::report::StageReport;
use crate::stats::{Gaps, Keep, Levels, Mean};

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
    /// `None` in a run that keeps no samples.
    gaps: Option<Gaps>,
    pub(super) idle_with_work: bool,
}

impl Activity {
    pub(super) fn new(keep: Keep) -> Self {
        Self { gaps: (keep != Keep::Nothing).then(Gaps::default), ..Self::default() }
    }

    /// Tokens of all iterations so far.
    pub(super) fn served(&self) -> f64 {
        self.served
    }

    #[inline(always)]
    pub(super) fn start(&mut self, now: f64, batch: &Batch, duration: f64) {
        let (prefills, decodes) = (batch.prefilled > 0.0, batch.decoding > 0.0);
        let [_, was_decoding_only, _, decodes_before] = self.running;
        if prefills || was_decoding_only == 0.0 || batch.decoding != decodes_before {
            self.levels.advance(now, self.running);
            let flag = |is: bool| if is { 1.0 } else { 0.0 };
            self.running = [
                flag(prefills && !decodes),
                flag(decodes && !prefills),
                flag(prefills && decodes),
                batch.decoding,
            ];
        }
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
        self.emitted += jobs as i64 as f64 * tokens;
        if let (Some(gap), Some(gaps)) = (gap, &mut self.gaps) {
            gaps.add(gap, jobs);
        }
    }

    /// Forgets the warm-up.
    pub(crate) fn start_measuring(&mut self, now: f64) {
        (self.levels, self.gaps) = (Levels::from(now), self.gaps.as_ref().map(|_| Gaps::default()));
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
        let mut gaps = self.gaps.take().unwrap_or_default();
        StageReport {
            iterations: self.iterations,
            prefill_only,
            decode_only,
            mixed,
            mean_decodes,
            mean_decode_batch: self.decode_batch.value(),
            mean_decode_step: self.decode_step.value(),
            mean_itl: gaps.mean(),
            itl_p50: gaps.quantile(0.5),
            itl_p99: gaps.quantile(0.99),
            idle_with_work: self.idle_with_work,
            ..stage
        }
    }
}
