//! Ends the run of a fleet that is far too small for its users, without waiting for the warm-up to pass.
//!
//! Users who wait for their answers keep the queue from growing, so such a fleet would otherwise be simulated
//! for thousands of requests, most of them recomputed in full because its cache is thrashing.

use super::testbed::Timeline;
use crate::replay::Served;
use crate::target::Metric;
use crate::workload::Workload;

/// Answers are counted in stretches of this part of the warm-up, and of at least this many.
const STRETCHES_IN_A_WARMUP: usize = 6;
const LEAST_STRETCH: usize = 300;
/// Any fleet may miss its targets in the first stretch, while its caches are cold.
const COLD_STRETCHES: usize = 1;
/// A fleet has collapsed if this share of a stretch waits too long for a target of at least this percentile.
const COLLAPSED_SHARE: f64 = 0.9;
const LEAST_PERCENTILE: f64 = 75.0;

pub(super) struct Collapse<'a> {
    workload: &'a Workload<'a>,
    stretch: usize,
    answered: usize,
    late_in_stretch: usize,
}

impl<'a> Collapse<'a> {
    /// None unless the users' traffic is steady, because a trace may have a bad stretch and still pass.
    pub(super) fn watching(workload: &'a Workload<'a>, timeline: Timeline) -> Option<Self> {
        let warmup = workload.trace.playback.warmup_requests as usize;
        let stretch = (warmup / STRETCHES_IN_A_WARMUP).max(LEAST_STRETCH);
        (matches!(timeline, Timeline::Endless { .. }) && workload.has_users()).then_some(Self {
            workload,
            stretch,
            answered: 0,
            late_in_stretch: 0,
        })
    }

    pub(super) fn is_shown_by(&mut self, served: &Served) -> bool {
        let mut targets = self.workload.targets.iter().enumerate();
        let is_late = targets.any(|(index, target)| {
            let waited_ms = match target.metric {
                Metric::Ttft => served.ttft_ms(),
                Metric::E2e => served.e2e_ms(),
                // Other batch limits may mend slow tokens, and only a longer run can say which.
                Metric::Tpot => return false,
            };
            target.percentile >= LEAST_PERCENTILE
                && waited_ms > target.limit_ms
                && self.workload.holds_for(index, served.request as usize)
        });
        self.late_in_stretch += usize::from(is_late);
        self.answered += 1;
        if !self.answered.is_multiple_of(self.stretch) {
            return false;
        }
        let late_share = std::mem::take(&mut self.late_in_stretch) as f64 / self.stretch as f64;
        self.answered / self.stretch > COLD_STRETCHES && late_share >= COLLAPSED_SHARE
    }
}
