//! A run that asks only whether the targets are met, and ends as soon as one is lost.

use std::ops::ControlFlow;

use berth_sim::{Answer, Observer};

use super::served::Served;
use crate::distribution::allowance;
use crate::target::{Metric, Target};
use crate::workload::Workload;

pub(super) struct Judge<'a> {
    workload: &'a Workload<'a>,
    /// Each target, and the weight of requests that may still miss it.
    allowances: Vec<(Target, f64)>,
    pub(super) answered: usize,
    pub(super) lost: bool,
}

impl<'a> Judge<'a> {
    pub(super) fn new(workload: &'a Workload<'a>) -> Self {
        let allowed = |target: &Target| {
            let weight = workload.judged(target.metric).map(|(_, _, weight)| weight).sum();
            (*target, allowance(weight, target.percentile))
        };
        Self {
            workload,
            allowances: workload.targets.iter().map(allowed).collect(),
            answered: 0,
            lost: false,
        }
    }

    fn score(&mut self, request: usize, metric: Metric, value_ms: Option<f64>) -> ControlFlow<()> {
        for (target, allowance) in &mut self.allowances {
            if target.metric == metric && value_ms.is_some_and(|ms| ms > target.limit_ms) {
                *allowance -= self.workload.weight(request);
                self.lost |= *allowance < 0.0;
            }
        }
        if self.lost { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Observer for Judge<'_> {
    fn first_token(&mut self, serial: u64, ttft: f64) -> ControlFlow<()> {
        self.score(serial as usize, Metric::Ttft, Some(ttft * 1e3))
    }

    fn answered(&mut self, answer: &Answer<'_>) -> ControlFlow<()> {
        let served = Served::new(answer, &self.workload.trace, 0);
        self.answered += 1;
        self.score(served.request as usize, Metric::Tpot, served.tpot_ms())?;
        self.score(served.request as usize, Metric::E2e, Some(served.e2e_ms()))
    }

    fn rejected(&mut self, _serial: u64) -> ControlFlow<()> {
        self.lost = true;
        ControlFlow::Break(())
    }
}
