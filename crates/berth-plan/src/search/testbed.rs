//! The traffic that fleets are tried on: all of it for the pick, and less where less will do.

use berth_traffic::{TooLong, Trace, Traffic};
use serde::{Deserialize, Serialize};

use super::windows;
use crate::error::{Error, Result};
use crate::target::{Metric, Target};
use crate::workload::Workload;

/// Added when no target bounds waiting, as a fleet with a long queue can still decode quickly.
const IMPLIED_TTFT: Target = Target { metric: Metric::Ttft, percentile: 99.0, limit_ms: 10_000.0 };

const SEARCHED: SampleSize = SampleSize { whole_up_to: 60_000, otherwise: 30_000 };
const PREVIEWED: SampleSize = SampleSize { whole_up_to: 8_000, otherwise: 2_500 };

/// A steady state is judged on at least this many requests, and on enough that a target allows this many misses.
const STEADY_REQUESTS: f64 = 10_000.0;
const STEADY_MISSES: f64 = 40.0;
/// A preview of a steady state has this share of them.
const PREVIEW_SHARE: f64 = 0.3;
const MAX_STEADY_REQUESTS: f64 = 3e6;
/// In lifetimes of a request: how long the batch takes to fill and at the end to empty, and the least time between.
const UNSTEADY_LIFETIMES: f64 = 3.0;
const STEADY_LIFETIMES: f64 = 2.0;
const LEAST_LIFETIME_S: f64 = 5.0;
/// About the step of a saturated engine, which sizes a request's lifetime where no target does.
pub(super) const SLOW_STEP_S: f64 = 0.15;

/// In requests: the longest trace that is run whole, and the sample that stands for a longer one.
#[derive(Clone, Copy)]
struct SampleSize {
    whole_up_to: usize,
    otherwise: usize,
}

/// What a run of some traffic can show about the time after it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Timeline {
    /// A trace from its start to its end.
    Recorded,
    /// Separate windows of a trace, in which a queue that builds over hours cannot show.
    Windows,
    /// A draw of traffic that lasts for ever. This share of its requests sees the steady state.
    Endless { steady_share: f64 },
}

/// Some traffic, as trials run it.
#[derive(Clone)]
pub(super) struct TrialTraffic<'a> {
    pub(super) workload: Workload<'a>,
    pub(super) timeline: Timeline,
    /// A large fleet is tried as a scale model: fewer replicas, and about this many of the requests.
    pub(super) scale_model_requests: Option<usize>,
}

impl TrialTraffic<'_> {
    pub(super) fn requests(&self) -> usize {
        self.workload.trace.requests.len()
    }

    /// The most requests that a trial of a large fleet simulates.
    pub(super) fn requests_simulated(&self) -> usize {
        self.scale_model_requests.unwrap_or(usize::MAX).min(self.requests())
    }
}

#[derive(Clone)]
pub(super) struct Testbed<'a> {
    /// What the user gave, with the targets completed. The figures that are shown come from it.
    pub(super) given: TrialTraffic<'a>,
    /// What the pick must pass on: the given trace, or a long draw of synthetic traffic.
    pub(super) whole: TrialTraffic<'a>,
    /// What the search for the pick runs on.
    pub(super) searched: TrialTraffic<'a>,
    /// What the fleets beside the pick are sized on.
    pub(super) preview: TrialTraffic<'a>,
    pub(super) longest_tokens: u32,
}

impl<'a> Testbed<'a> {
    /// Synthetic requests are drawn no longer than `context_tokens`.
    pub(super) fn new(workload: &'a Workload<'a>, context_tokens: u32) -> Result<Self> {
        workload.check()?;
        if workload.targets.is_empty() {
            return Err(Error::new("a plan needs a target, such as --ttft p99:2s --tpot p99:60ms"));
        }
        let mut given = workload.borrowed();
        if given.targets.iter().all(|target| target.metric == Metric::Tpot) {
            given.targets.insert(0, IMPLIED_TTFT);
        }
        let given =
            TrialTraffic { workload: given, timeline: Timeline::Recorded, scale_model_requests: None };
        let Some(traffic) = &workload.synthetic else { return Ok(Self::of(given)) };
        let searched = steady_draw(&given.workload, traffic, context_tokens, 1.0)?;
        let whole = TrialTraffic { scale_model_requests: None, ..searched.clone() };
        let preview = steady_draw(&given.workload, traffic, context_tokens, PREVIEW_SHARE)?;
        let longest = [&given, &whole, &preview].map(|traffic| traffic.workload.longest_tokens());
        Ok(Self { given, whole, searched, preview, longest_tokens: longest.into_iter().max().unwrap_or(0) })
    }

    /// For traffic that is ready to be judged as it is.
    pub(super) fn of(whole: TrialTraffic<'a>) -> Self {
        let sample = |size: SampleSize| match whole.timeline {
            Timeline::Endless { steady_share } => TrialTraffic {
                scale_model_requests: Some((size.otherwise as f64 / steady_share) as usize),
                ..whole.clone()
            },
            _ => sample(&whole, size),
        };
        let (searched, preview) = (sample(SEARCHED), sample(PREVIEWED));
        Self {
            longest_tokens: whole.workload.longest_tokens(),
            given: whole.clone(),
            whole,
            searched,
            preview,
        }
    }

    pub(super) fn is_endless(&self) -> bool {
        matches!(self.whole.timeline, Timeline::Endless { .. })
    }

    /// What the figures of the fleets beside the pick come from.
    pub(super) fn shown_for_alternatives(&self) -> &TrialTraffic<'a> {
        let is_short = self.given.requests() <= PREVIEWED.whole_up_to;
        if is_short || self.given.requests() <= self.preview.requests_simulated() {
            &self.given
        } else {
            &self.preview
        }
    }
}

/// All of a short trace, and otherwise windows of it, on a scale model if need be.
fn sample<'a>(whole: &TrialTraffic<'a>, size: SampleSize) -> TrialTraffic<'a> {
    if whole.requests() <= size.whole_up_to {
        return whole.clone();
    }
    let scale_model_requests = Some(size.otherwise);
    let windows = windows::busiest(&whole.workload.trace, size.otherwise);
    match windows.filter(|_| whole.workload.concurrency.is_none()) {
        Some((trace, weights)) => TrialTraffic {
            workload: whole.workload.with_trace(trace, Some(weights)),
            timeline: Timeline::Windows,
            scale_model_requests,
        },
        None => TrialTraffic { scale_model_requests, ..whole.clone() },
    }
}

/// A draw of synthetic traffic that is long enough to show its steady state, with `share` of the usual number of
/// requests. It ignores the user's seed and count of requests, so that neither chooses the fleet.
fn steady_draw<'a>(
    given: &Workload<'a>,
    stated: &Traffic,
    context_tokens: u32,
    share: f64,
) -> Result<TrialTraffic<'a>> {
    let answer_s = slowest_answer_s(given, stated);
    let mut traffic = Traffic {
        seed: None,
        requests: None,
        window: None,
        warmup: None,
        too_long: Some(TooLong::Clip),
        slowest_answer_s: Some(answer_s),
        ..stated.clone()
    };
    let allowed_share = |target: &Target| 1.0 - target.percentile / 100.0;
    let rarest = given.targets.iter().map(allowed_share).filter(|&share| share > 0.0).fold(1.0, f64::min);
    let wanted = (STEADY_REQUESTS.max(STEADY_MISSES / rarest) * share).min(MAX_STEADY_REQUESTS);

    // Sessions and closed loops are drawn in their steady state already, with a warm-up of their own.
    let mut steady_share = 1.0;
    if let Some(rate) = stated.rate.filter(|_| given.concurrency.is_none() && given.trace.turns.is_none()) {
        let growth = stated.grow.unwrap_or(1.0);
        let in_a_lifetime = rate * growth * stated.rate_scale.unwrap_or(1.0) * answer_s.max(LEAST_LIFETIME_S);
        let steady = wanted.max(STEADY_LIFETIMES * in_a_lifetime);
        let all = steady + UNSTEADY_LIFETIMES * in_a_lifetime;
        steady_share = steady / all;
        traffic.rate = Some(rate * growth);
        traffic.grow = None;
        traffic.requests = Some(all.min(MAX_STEADY_REQUESTS) as u64);
    }
    let mut trace = traffic.load(Some(context_tokens)).map_err(Error::new)?.trace;
    if trace.turns.is_some() && share < 1.0 {
        trace = first_sessions(&trace, wanted.max(share * trace.counted_range().len() as f64) as usize);
    }
    Ok(TrialTraffic {
        workload: given.with_trace(trace, None),
        timeline: Timeline::Endless { steady_share },
        scale_model_requests: Some((wanted / steady_share) as usize),
    })
}

/// The sessions that open before this many requests have counted.
fn first_sessions(trace: &Trace, counted_requests: usize) -> Trace {
    let (sessions, end) = (trace.sessions(), trace.counted_range().start + counted_requests);
    let early =
        (0..sessions.count()).map(|session| sessions.of(session)).filter(|turns| (turns[0] as usize) < end);
    let mut kept: Vec<usize> = early.flatten().map(|&request| request as usize).collect();
    kept.sort_unstable();
    trace.select(kept.iter().copied())
}

/// About the longest that a request of the mean length decodes on a fleet that passes.
fn slowest_answer_s(given: &Workload, stated: &Traffic) -> f64 {
    let output_tokens = stated.output.map_or_else(|| given.trace.summary().output_tokens.mean, f64::from);
    let step_s = |target: &Target| match target.metric {
        Metric::Ttft => f64::INFINITY,
        Metric::Tpot => target.limit_ms / 1e3,
        Metric::E2e => target.limit_ms / 1e3 / output_tokens,
    };
    output_tokens * given.targets.iter().map(step_s).fold(SLOW_STEP_S, f64::min)
}
