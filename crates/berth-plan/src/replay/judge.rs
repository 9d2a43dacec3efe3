//! A run that asks only whether the targets are met, and ends as soon as one is lost.

use std::ops::ControlFlow;

use berth_sim::{Answer, Observer};

use super::served::Served;
use crate::distribution::allowance;
use crate::target::{Metric, Target};
use crate::workload::Workload;

pub(super) struct Judge<'a> {
    workload: &'a Workload<'a>,
    tallies: Vec<Tally>,
    pub(super) answered: usize,
    /// Every request that counts has been answered, though others may still run.
    has_seen_all: bool,
    lost: bool,
}

/// One target's requests, by weight.
struct Tally {
    target: Target,
    missed: f64,
    judged: f64,
    /// The misses that it allows if every request of the trace turns out to count.
    most_missed: f64,
}

impl<'a> Judge<'a> {
    pub(super) fn new(workload: &'a Workload<'a>) -> Self {
        let tally = |&target: &Target| {
            let weight = workload.judged(target.metric).map(|(_, _, weight)| weight).sum();
            Tally { target, missed: 0.0, judged: 0.0, most_missed: allowance(weight, target.percentile) }
        };
        let tallies = workload.targets.iter().map(tally).collect();
        Self { workload, tallies, answered: 0, has_seen_all: false, lost: false }
    }

    /// Once the run has ended: every request that counts was answered, and every target met.
    pub(super) fn passed(&self) -> bool {
        let is_met = |tally: &Tally| tally.missed <= allowance(tally.judged, tally.target.percentile);
        !self.lost
            && (self.has_seen_all || self.answered == self.workload.trace.requests.len())
            && self.tallies.iter().all(is_met)
    }

    fn score(&mut self, request: usize, metric: Metric, value_ms: Option<f64>) -> ControlFlow<()> {
        for tally in self.tallies.iter_mut().filter(|tally| tally.target.metric == metric) {
            let Some(value_ms) = value_ms else { continue };
            let weight = self.workload.weight(request);
            tally.judged += weight;
            tally.missed += if value_ms > tally.target.limit_ms { weight } else { 0.0 };
            self.lost |= tally.missed > tally.most_missed;
        }
        if self.lost { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Observer for Judge<'_> {
    fn first_token(&mut self, serial: u64, ttft: f64) -> ControlFlow<()> {
        self.score(serial as usize, Metric::Ttft, Some(ttft * 1e3))
    }

    fn answered(&mut self, answer: &Answer<'_>) -> ControlFlow<()> {
        self.answered += 1;
        if !answer.counts {
            return ControlFlow::Continue(());
        }
        let served = Served::new(answer, &self.workload.trace, 0);
        self.score(served.request as usize, Metric::Tpot, served.tpot_ms())?;
        self.score(served.request as usize, Metric::E2e, Some(served.e2e_ms()))
    }

    fn counting_ended(&mut self) -> ControlFlow<()> {
        self.has_seen_all = true;
        ControlFlow::Break(())
    }

    fn rejected(&mut self, _serial: u64) -> ControlFlow<()> {
        self.lost = true;
        ControlFlow::Break(())
    }
}
