//! What some traffic asks of any fleet, boiled down to the few numbers that the closed-form bounds need.

use super::testbed::{SLOW_STEP_S, Timeline, TrialTraffic};
use crate::distribution::{Distribution, allowance};
use crate::features::{Features, Speculation};
use crate::target::{Metric, Target};
use crate::workload::Workload;

/// The load of a trace is taken over the whole of it and over its quarters, sixteenths and so on.
const WINDOWS_OF_A_TRACE: [usize; 4] = [1, 4, 16, 64];
/// A fleet keeps up with a trace of at least this many requests and seconds, or nearly so.
const LONG_TRACE_REQUESTS: usize = 1_000;
const LONG_TRACE_S: f64 = 600.0;
const LONG_TRACE_SLACK: f64 = 1.25;

/// Work that a fleet must get through each second.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load {
    pub(super) prompt_tokens_s: f64,
    pub(super) output_tokens_s: f64,
}

impl Load {
    pub(super) fn times(self, factor: f64) -> Self {
        Self {
            prompt_tokens_s: self.prompt_tokens_s * factor,
            output_tokens_s: self.output_tokens_s * factor,
        }
    }
}

/// The lengths that a target's percentile of the requests reaches, each taken by itself.
#[derive(Clone, Copy)]
pub(super) struct TailRequest {
    pub(super) target: Target,
    pub(super) prompt_tokens: f64,
    pub(super) fresh_tokens: f64,
    pub(super) output_tokens: f64,
}

#[derive(Clone)]
pub(super) struct Demand {
    /// A fleet that meets the targets sustains each of these, times `certain_share`.
    pub(super) loads: Vec<Load>,
    /// Less than 1 where users wait for their answers, and so send less to a slower fleet.
    pub(super) certain_share: f64,
    pub(super) tails: Vec<TailRequest>,
    /// The mean step cannot be longer than this.
    pub(super) longest_step_s: f64,
    pub(super) tokens_per_step: f64,
    /// Of the requests in a batch, and the part of it that no other request can be holding too.
    pub(super) mean_context: f64,
    pub(super) mean_own_context: f64,
    /// The context at which the mean prompt token is computed.
    pub(super) mean_prompt_position: f64,
    /// The tokens of the mean prompt that no cache can hold.
    pub(super) mean_fresh_tokens: f64,
}

/// The requests that count, as (arrival, prompt tokens that no cache can hold, output tokens).
type Work = [(f64, f64, f64)];

impl Demand {
    pub(super) fn new(traffic: &TrialTraffic, features: &Features) -> Self {
        let (workload, requests) = (&traffic.workload, &traffic.workload.trace.requests);
        let fresh_tokens = fresh_tokens(workload, features.prefix_caching);
        let tokens_per_step = features.speculation.as_ref().map_or(1.0, Speculation::tokens_per_step);

        // A request is in the batch for as many steps as it has output tokens.
        let [mut steps, mut context, mut own_context, mut computed, mut positions] = [0.0; 5];
        let mut work = Vec::with_capacity(requests.len());
        for index in workload.trace.counted_requests() {
            let (request, fresh) = (requests[index], fresh_tokens[index]);
            let (prompt, output) = (f64::from(request.prompt_tokens), f64::from(request.output_tokens));
            steps += output;
            context += output * (prompt + output / 2.0);
            own_context += output * (fresh + output / 2.0);
            computed += fresh;
            positions += fresh * (prompt - fresh / 2.0);
            work.push((request.arrival_s, fresh, output - 1.0));
        }
        let tail = |(nth, &target): (usize, &Target)| {
            let at_percentile = |length: &dyn Fn(usize) -> f64| {
                let lengths = workload.judged_by(nth).map(|(index, weight)| (length(index), weight));
                Distribution::new(lengths).map(|mut lengths| lengths.percentile(target.percentile))
            };
            Some(TailRequest {
                target,
                prompt_tokens: at_percentile(&|index| requests[index].prompt_tokens.into())?,
                fresh_tokens: at_percentile(&|index| fresh_tokens[index])?,
                output_tokens: at_percentile(&|index| requests[index].output_tokens.into())?,
            })
        };
        let limits = Limits::of_every_class(workload);
        let (loads, certain_share) = loads(traffic, &work, limits);
        Self {
            loads,
            certain_share,
            tails: workload.targets.iter().enumerate().filter_map(tail).collect(),
            longest_step_s: limits.tpot_s * tokens_per_step,
            tokens_per_step,
            mean_context: context / steps.max(1.0),
            mean_own_context: own_context / steps.max(1.0),
            mean_prompt_position: positions / computed.max(1.0),
            mean_fresh_tokens: computed.max(1.0) / work.len().max(1) as f64,
        }
    }
}

/// The tightest limit on each latency that at least half of the requests must meet. Infinite if there is none.
#[derive(Clone, Copy)]
struct Limits {
    ttft_s: f64,
    tpot_s: f64,
    e2e_s: f64,
    /// The lowest percentile among them.
    percentile: f64,
}

impl Limits {
    /// Every class shares the same steps, while the least urgent one may put its work off longest.
    fn of_every_class(workload: &Workload) -> Self {
        let of_class = |class: &u8| {
            let own = workload.targets.iter().zip(&workload.target_classes).filter(|(_, of)| *of == class);
            Self::of(&Vec::from_iter(own.map(|(target, _)| *target)))
        };
        workload.target_classes.iter().map(of_class).fold(Self::of(&workload.targets), |all, class| Self {
            ttft_s: all.ttft_s.max(class.ttft_s),
            e2e_s: all.e2e_s.max(class.e2e_s),
            ..all
        })
    }

    fn of(targets: &[Target]) -> Self {
        let binding = || targets.iter().filter(|target| target.percentile >= 50.0);
        let limit_s = |metric| {
            let limits =
                binding().filter(|target| target.metric == metric).map(|target| target.limit_ms / 1e3);
            limits.fold(f64::INFINITY, f64::min)
        };
        let e2e_s = limit_s(Metric::E2e);
        Self {
            ttft_s: limit_s(Metric::Ttft).min(e2e_s),
            tpot_s: limit_s(Metric::Tpot),
            e2e_s,
            percentile: binding().map(|target| target.percentile).fold(100.0, f64::min),
        }
    }

    /// The longest that an answer of this length may take.
    fn answer_s(self, output_tokens: f64) -> f64 {
        let decode_s = if output_tokens > 0.0 { output_tokens * self.tpot_s } else { 0.0 };
        (self.ttft_s + decode_s).min(self.e2e_s)
    }
}

fn loads(traffic: &TrialTraffic, work: &Work, limits: Limits) -> (Vec<Load>, f64) {
    let (workload, count) = (&traffic.workload, work.len().max(1) as f64);
    let per_request = Load {
        prompt_tokens_s: work.iter().map(|request| request.1).sum::<f64>() / count,
        output_tokens_s: work.iter().map(|request| request.2).sum::<f64>() / count,
    };
    let pause_s = workload.mean_pause_s();
    // From one request of a user to the next, on the slowest fleet that passes and on a likely one.
    let slowest_cycle_s = pause_s + limits.answer_s(per_request.output_tokens_s);
    let likely_cycle_s =
        slowest_cycle_s.min(pause_s + 1.0 + per_request.output_tokens_s * limits.tpot_s.min(SLOW_STEP_S));
    if let Some(clients) = workload.concurrency {
        let clients = f64::from(clients).min(count);
        // The requests that may miss a target can take any time, which slows their clients further.
        let certain_share = likely_cycle_s / slowest_cycle_s * limits.percentile / 100.0;
        return (vec![per_request.times(clients / likely_cycle_s)], certain_share);
    }
    let span_s = work.last().zip(work.first()).map_or(0.0, |(last, first)| last.0 - first.0);
    let has_sessions = workload.trace.turns.is_some();
    if let Timeline::Endless { .. } = traffic.timeline {
        // The rate of drawn sessions holds only on average, and the draw is short.
        return (vec![per_request.times(count / span_s.max(1e-9))], if has_sessions { 0.5 } else { 1.0 });
    }
    let mut loads = peak_loads(workload, work, limits, per_request.output_tokens_s);
    let is_long =
        work.len() >= LONG_TRACE_REQUESTS && span_s >= LONG_TRACE_S.max(per_request.output_tokens_s);
    if is_long && traffic.timeline == Timeline::Recorded {
        loads.push(per_request.times(count / span_s / LONG_TRACE_SLACK));
    }
    (loads, if has_sessions { (pause_s / slowest_cycle_s).min(0.5) } else { 1.0 })
}

/// For each length of window, the loads of those with the most prompt and the most output tokens. Requests are
/// served in order, so what arrives in a window is done by its end plus the targets' limits, except for the
/// requests that may miss them.
fn peak_loads(workload: &Workload, work: &Work, limits: Limits, mean_output_tokens: f64) -> Vec<Load> {
    let weight: f64 = workload.judged(Metric::E2e).map(|(_, _, weight)| weight).sum();
    let may_miss = allowance(weight, limits.percentile);
    // A long answer goes on well after the window, so only its start is due.
    let due_tokens = 2.0 * mean_output_tokens;
    let load_of = |window: &Work| {
        let span_s = window[window.len() - 1].0 - window[0].0;
        let on_time_share = (1.0 - may_miss / window.len() as f64).max(0.0);
        let output_tokens: f64 = window.iter().map(|request| request.2.min(due_tokens)).sum();
        let load = Load {
            prompt_tokens_s: window.iter().map(|request| request.1).sum::<f64>() / (span_s + limits.ttft_s),
            output_tokens_s: output_tokens / (span_s + limits.answer_s(due_tokens)),
        };
        load.times(on_time_share)
    };
    let mut loads = Vec::new();
    for windows in WINDOWS_OF_A_TRACE {
        let each: Vec<_> = work.chunks(work.len().div_ceil(windows).max(1)).map(load_of).collect();
        loads.extend(each.iter().max_by(|a, b| a.prompt_tokens_s.total_cmp(&b.prompt_tokens_s)));
        loads.extend(each.iter().max_by(|a, b| a.output_tokens_s.total_cmp(&b.output_tokens_s)));
    }
    loads
}

/// The prompt tokens of each request that no cache can hold, because no other request has them too.
fn fresh_tokens(workload: &Workload, prefix_caching: bool) -> Vec<f64> {
    let reusable = workload.prefixes().filter(|_| prefix_caching).map(|prefixes| prefixes.most_reusable());
    let shared = |index: usize| reusable.as_ref().map_or(0, |tokens| tokens[index]);
    (workload.trace.requests.iter().enumerate())
        .map(|(index, request)| f64::from(request.prompt_tokens.saturating_sub(shared(index)).max(1)))
        .collect()
}
