//! A run that asks only whether a fleet meets its targets, and ends as soon as one is lost.

use std::ops::ControlFlow;

use berth_sim::{Answer, Observer};
use serde::{Deserialize, Serialize};

use super::backlog::Backlog;
use super::collapse::Collapse;
use super::testbed::Timeline;
use crate::deployment::{Deployment, StartedFleet};
use crate::distribution::allowance;
use crate::error::Result;
use crate::replay::{self, Served};
use crate::target::{Metric, Target};
use crate::workload::Workload;

/// The requests that were simulated are a sample of those to come. A fleet passes if its share of misses is
/// this many standard errors below the target's, which is a confidence of 95%.
const STANDARD_ERRORS: f64 = 1.645;
/// Misses come in bursts, so in a steady state their standard error is estimated from this many stretches.
const STRETCHES: usize = 20;
/// A steady run is given up once a request has waited for this share of it, and for at least this long.
const HOPELESS_WAIT_SHARE: f64 = 0.1;
const HOPELESS_WAIT_S: f64 = 60.0;
/// The requests that count between a warm-up and a fade-out depend on the fleet's speed, by up to this factor.
const MOST_COUNTED_OVER_NOMINAL: f64 = 1.15;

/// How strictly a fleet is judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Rigour {
    /// With steps at the slow end of their error band, and with room for the percentiles' sampling error.
    /// A fleet that meets this `passes`.
    SlowEnd,
    /// With steps and percentiles as predicted. A fleet that meets only this is `marginal`.
    AsPredicted,
}

impl Rigour {
    pub(super) fn slowdown(self, started: &StartedFleet) -> f64 {
        match self {
            Self::SlowEnd => started.evidence.slowdown(),
            Self::AsPredicted => 1.0,
        }
    }
}

/// Which way a fleet fell short, and so which way its batch limits should move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Shortfall {
    /// Requests wait too long, or the queue only grows.
    Waiting,
    /// Tokens come too slowly.
    Decoding,
}

/// How a fleet fared in one run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Outcome {
    /// None if it met every target.
    pub(super) shortfall: Option<Shortfall>,
    /// How far the run got before a target was lost, from 0 to 1.
    pub(super) progress: f64,
    /// The share of the misses allowed for each kind of target that it had used by then.
    pub(super) waiting_strain: f64,
    pub(super) decoding_strain: f64,
    pub(super) peak_running: u32,
    pub(super) ran_out_of_kv: bool,
    /// Its last replica never got a request, so any larger fleet would have run just the same.
    pub(super) had_idle_replica: bool,
}

impl Outcome {
    /// Of a fleet that was ruled out without a run.
    pub(super) const NOT_RUN: Self = Self {
        shortfall: Some(Shortfall::Waiting),
        progress: 0.0,
        waiting_strain: 0.0,
        decoding_strain: 0.0,
        peak_running: 0,
        ran_out_of_kv: false,
        had_idle_replica: false,
    };

    pub(super) fn met_targets(&self) -> bool {
        self.shortfall.is_none()
    }
}

/// The weight of requests that may miss each of the workload's targets.
pub(super) fn allowed_misses(workload: &Workload, timeline: Timeline, rigour: Rigour) -> Vec<f64> {
    let counted_share = match timeline {
        Timeline::Endless { .. } if workload.has_users() => {
            let nominal = workload.trace.counted_range().len() as f64 / workload.trace.requests.len() as f64;
            (nominal * MOST_COUNTED_OVER_NOMINAL).min(1.0)
        }
        _ => 1.0,
    };
    let allowed = |(index, target): (usize, &Target)| {
        let mut tally = Tally::new(*target, f64::INFINITY);
        tally.judged = workload.judged_by(index).map(|(_, weight)| weight).sum::<f64>() * counted_share;
        tally.allowed(timeline, rigour)
    };
    workload.targets.iter().enumerate().map(allowed).collect()
}

/// Runs a fleet until it has missed a target more often than `most_misses` allows, or to the end. In the end it
/// is judged on the requests that turned out to count, unless it is only a `peak` of a longer trace.
pub(super) struct Run<'a> {
    pub(super) workload: &'a Workload<'a>,
    pub(super) timeline: Timeline,
    pub(super) rigour: Rigour,
    pub(super) most_misses: Vec<f64>,
    pub(super) is_peak: bool,
}

impl Run<'_> {
    pub(super) fn judge(&self, fleet: &Deployment, started: &StartedFleet) -> Result<Outcome> {
        let workload = self.workload;
        let hopeless_wait_s = match self.timeline {
            Timeline::Endless { .. } if workload.concurrency.is_none() => {
                (HOPELESS_WAIT_SHARE * workload.trace.duration_s()).max(HOPELESS_WAIT_S)
            }
            _ => f64::INFINITY,
        };
        let tallies =
            workload.targets.iter().zip(&self.most_misses).map(|(&target, &most)| Tally::new(target, most));
        let mut judge = Judge {
            workload,
            tallies: tallies.collect(),
            backlog: Backlog::new(workload),
            collapse: Collapse::watching(workload, self.timeline),
            has_collapsed: false,
            hopeless_wait_s,
            answered: 0,
            has_seen_all: false,
            shortfall: None,
        };
        let usage = replay::observe(fleet, started, workload, self.rigour.slowdown(started), &mut judge)?;

        let requests = workload.trace.requests.len();
        let shortfall = judge.shortfall.or_else(|| {
            if !judge.has_seen_all && judge.answered < requests {
                return Some(Shortfall::Waiting);
            }
            if self.is_peak {
                return None;
            }
            let lost =
                judge.tallies.iter().find(|tally| tally.missed > tally.allowed(self.timeline, self.rigour));
            let falls_behind = judge.backlog.keeps_growing(workload, self.timeline);
            falls_behind.then_some(Shortfall::Waiting).or(lost.map(Tally::shortfall))
        });
        let strain = |way| {
            let tallies = judge.tallies.iter().filter(|tally| tally.shortfall() == way);
            let strains = tallies.map(|tally| tally.missed / tally.most_misses.max(1.0));
            strains.fold(if shortfall == Some(way) { 1.0 } else { 0.0 }, f64::max)
        };
        Ok(Outcome {
            shortfall,
            progress: if shortfall.is_some() { self.progress(&judge) } else { 1.0 },
            waiting_strain: strain(Shortfall::Waiting),
            // A run that collapsed in its warm-up has shown nothing to spare.
            decoding_strain: if judge.has_collapsed { 1.0 } else { strain(Shortfall::Decoding) },
            peak_running: usage.peak_running,
            ran_out_of_kv: usage.ran_out_of_kv,
            had_idle_replica: usage.had_idle_replica,
        })
    }

    /// How far a run that failed got. Users who wait make it unknown beforehand how many requests will count, so
    /// their run goes on past a lost target. In a steady state, the rate of misses tells when it was lost.
    fn progress(&self, judge: &Judge) -> f64 {
        if judge.collapse.is_some() {
            let tallies = judge.tallies.iter();
            let shares =
                tallies.map(|tally| tally.allowed(self.timeline, self.rigour) / tally.missed.max(1.0));
            return shares.fold(1.0, f64::min);
        }
        if judge.has_seen_all {
            1.0
        } else {
            judge.answered as f64 / self.workload.trace.requests.len() as f64
        }
    }
}

/// One target's requests, by weight.
struct Tally {
    target: Target,
    /// The run ends above this.
    most_misses: f64,
    missed: f64,
    missed_by_stretch: [f64; STRETCHES],
    judged: f64,
}

impl Tally {
    fn new(target: Target, most_misses: f64) -> Self {
        Self { target, most_misses, missed: 0.0, missed_by_stretch: [0.0; STRETCHES], judged: 0.0 }
    }

    fn shortfall(&self) -> Shortfall {
        if self.target.metric == Metric::Tpot { Shortfall::Decoding } else { Shortfall::Waiting }
    }

    /// While a steady run fills and empties, requests have it easy. They can miss, but earn no allowance.
    fn allowed(&self, timeline: Timeline, rigour: Rigour) -> f64 {
        let (steady_share, burst_variance) = match timeline {
            Timeline::Endless { steady_share } => (steady_share, self.variance_between_stretches()),
            Timeline::Recorded | Timeline::Windows => (1.0, 0.0),
        };
        let expected = allowance(self.judged * steady_share, self.target.percentile);
        if rigour == Rigour::AsPredicted {
            return expected;
        }
        let miss_share = 1.0 - self.target.percentile / 100.0;
        let binomial_variance = self.judged * steady_share * miss_share * (1.0 - miss_share);
        (expected - STANDARD_ERRORS * binomial_variance.max(burst_variance).sqrt()).max(0.0)
    }

    /// The variance of the total of misses, by the method of batch means.
    fn variance_between_stretches(&self) -> f64 {
        let (count, mean) = (STRETCHES as f64, self.missed / STRETCHES as f64);
        self.missed_by_stretch.iter().map(|missed| (missed - mean).powi(2)).sum::<f64>() * count
            / (count - 1.0)
    }
}

struct Judge<'a> {
    workload: &'a Workload<'a>,
    tallies: Vec<Tally>,
    backlog: Backlog,
    collapse: Option<Collapse<'a>>,
    has_collapsed: bool,
    hopeless_wait_s: f64,
    answered: usize,
    /// Every request that counts has been answered, though others may still run.
    has_seen_all: bool,
    shortfall: Option<Shortfall>,
}

impl Judge<'_> {
    fn score(&mut self, request: usize, metric: Metric, value_ms: f64) -> ControlFlow<()> {
        let weight = self.workload.weight(request);
        for (index, tally) in self.tallies.iter_mut().enumerate() {
            if tally.target.metric != metric || !self.workload.holds_for(index, request) {
                continue;
            }
            tally.judged += weight;
            if value_ms > tally.target.limit_ms {
                tally.missed += weight;
                tally.missed_by_stretch[request * STRETCHES / self.workload.trace.requests.len()] += weight;
                if tally.missed > tally.most_misses {
                    self.shortfall.get_or_insert(tally.shortfall());
                    return ControlFlow::Break(());
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn give_up(&mut self) -> ControlFlow<()> {
        self.shortfall.get_or_insert(Shortfall::Waiting);
        ControlFlow::Break(())
    }
}

impl Observer for Judge<'_> {
    fn first_token(&mut self, serial: u64, ttft_s: f64) -> ControlFlow<()> {
        if ttft_s > self.hopeless_wait_s {
            return self.give_up();
        }
        self.score(serial as usize, Metric::Ttft, ttft_s * 1e3)
    }

    fn answered(&mut self, answer: &Answer<'_>) -> ControlFlow<()> {
        self.answered += 1;
        let served = Served::new(answer, &self.workload.trace, 0);
        if self.collapse.as_mut().is_some_and(|collapse| collapse.is_shown_by(&served)) {
            self.has_collapsed = true;
            return self.give_up();
        }
        if !answer.counts {
            return ControlFlow::Continue(());
        }
        self.backlog.add(&served);
        if let Some(tpot_ms) = served.tpot_ms() {
            self.score(served.request as usize, Metric::Tpot, tpot_ms)?;
        }
        self.score(served.request as usize, Metric::E2e, served.e2e_ms())
    }

    fn counting_ended(&mut self) -> ControlFlow<()> {
        self.has_seen_all = true;
        ControlFlow::Break(())
    }

    fn rejected(&mut self, _serial: u64) -> ControlFlow<()> {
        self.give_up()
    }
}
