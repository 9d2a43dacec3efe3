//! What came of playing a trace.
//!
//! A request that failed or timed out has no latency, and leaving it out would flatter the server: with half of
//! the streams stalled, the rest look fast. It therefore counts as infinitely slow, which JSON shows as `null`.

use std::collections::HashMap;
use std::io::{self, Write};

use berth_plan::{Metric, Percentiles, Target, Workload};
use berth_traffic::Trace;
use serde::Serialize;

use super::schedule::Departure;
use crate::client::{Failure, Failures, Timing};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Played {
    /// All of the trace's, like `completed` and `failed`. The other figures leave out a warm-up and a fade-out.
    pub requests: usize,
    pub completed: usize,
    pub failed: u64,
    pub failures: Failures,
    pub targets: Vec<PlayedTarget>,
    #[serde(flatten)]
    pub latencies: Latencies,
    /// The latencies of the answered requests alone. None if every request was answered.
    pub completed_only: Option<Latencies>,
    /// From a session's first request to the end of its last answer. None without sessions.
    pub session_s: Option<Percentiles>,
    /// The share of prompt tokens that the server says it found cached. None if it does not say.
    pub prefix_hit_ratio: Option<f64>,
    /// The most that the client ran behind its own schedule.
    pub late_ms: f64,
    /// Why the trace was not played to its end.
    pub stopped: Option<String>,
    pub warnings: Vec<String>,
    /// In the order of sending.
    #[serde(skip)]
    pub(super) sent: Vec<Sent>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Latencies {
    pub ttft_ms: Option<Percentiles>,
    pub tpot_ms: Option<Percentiles>,
    pub e2e_ms: Option<Percentiles>,
}

/// A target, and what the server made of it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct PlayedTarget {
    #[serde(flatten)]
    pub target: Target,
    /// The target's percentile: infinite if that request got no answer, and none if no request has the metric.
    pub value_ms: Option<f64>,
    pub met: bool,
    /// The requests that the target applies to, and those of them that were late or got no answer.
    pub requests: usize,
    pub misses: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Sent {
    pub(super) departure: Departure,
    /// None if the play stopped before the request ended.
    pub(super) result: Option<Result<Timing, Failure>>,
}

impl Sent {
    fn timing(&self) -> Option<&Timing> {
        self.result.as_ref()?.as_ref().ok()
    }

    fn failure(&self) -> Option<&Failure> {
        self.result.as_ref()?.as_ref().err()
    }

    /// None for the TPOT of a request with one output token.
    fn latency_ms(&self, metric: Metric, trace: &Trace) -> Option<f64> {
        match (self.timing(), metric) {
            (Some(timing), Metric::Ttft) => Some(timing.ttft_ms),
            (Some(timing), Metric::Tpot) => timing.tpot_ms(),
            (Some(timing), Metric::E2e) => Some(timing.last_token_ms),
            (None, Metric::Tpot) if trace.requests[self.departure.request].output_tokens < 2 => None,
            (None, _) => Some(f64::INFINITY),
        }
    }
}

impl Played {
    /// Works out every figure from the requests that were sent. `never_sent` of the trace's count as misses too.
    pub(super) fn sum_up(&mut self, workload: &Workload, never_sent: usize) {
        let trace = &*workload.trace;
        self.sent.iter().filter_map(Sent::failure).for_each(|failure| self.failures.add(failure));
        self.failed = self.failures.total();
        self.completed = self.sent.iter().filter_map(Sent::timing).count();

        let counted: Vec<_> = self.sent.iter().filter(|sent| sent.departure.counts).collect();
        let values_ms = |metric| {
            let sent = counted.iter().filter_map(move |sent| sent.latency_ms(metric, trace));
            sent.chain(std::iter::repeat_n(f64::INFINITY, never_sent))
        };
        let latencies = |keep: fn(&f64) -> bool| {
            let [ttft_ms, tpot_ms, e2e_ms] = [Metric::Ttft, Metric::Tpot, Metric::E2e]
                .map(|metric| Percentiles::of(values_ms(metric).filter(keep)));
            Latencies { ttft_ms, tpot_ms, e2e_ms }
        };
        self.latencies = latencies(|_| true);
        self.completed_only =
            values_ms(Metric::E2e).any(f64::is_infinite).then(|| latencies(|ms| ms.is_finite()));
        self.targets = workload.targets.iter().map(|&it| judge(it, values_ms(it.metric).collect())).collect();
        self.prefix_hit_ratio = prefix_hit_ratio(counted.iter().filter_map(|sent| sent.timing()));
        self.session_s = session_times_s(&self.sent, trace);
        self.warn(trace);
    }

    fn warn(&mut self, trace: &Trace) {
        if let Some(failure) = self.sent.iter().filter_map(Sent::failure).next_back() {
            self.warnings.push(format!(
                "{} requests failed ({}) and count as misses; the last: {failure}",
                self.failed, self.failures
            ));
        }
        if let unfinished @ 1.. = self.sent.iter().filter(|sent| sent.result.is_none()).count() {
            self.warnings.push(format!("{unfinished} requests were still unanswered, and count as misses"));
        }
        let is_short = |sent: &&Sent| {
            sent.timing()
                .is_some_and(|it| it.output_tokens < trace.requests[sent.departure.request].output_tokens)
        };
        if let count @ 1.. = self.sent.iter().filter(is_short).count() {
            self.warnings
                .push(format!("{count} replies were shorter than the trace's, which lightened the load"));
        }
    }

    /// One row for each finished request, with the time at which it was due and the server's own token counts.
    pub fn write_csv(&self, trace: &Trace, out: &mut dyn Write) -> io::Result<()> {
        let shares_prefixes = trace.shares_prefixes();
        write!(out, "arrival_s,prompt_tokens,output_tokens,ttft_ms,e2e_ms,failure")?;
        write!(out, "{}", if shares_prefixes { ",cached_tokens" } else { "" })?;
        writeln!(out, "{}", if trace.turns.is_some() { ",session_id" } else { "" })?;
        for sent in &self.sent {
            let Some(result) = &sent.result else { continue };
            let asked = trace.requests[sent.departure.request];
            write!(out, "{},", sent.departure.due.as_nanos() as f64 / 1e9)?;
            match result {
                Ok(Timing { prompt_tokens, output_tokens, ttft_ms, last_token_ms, .. }) => {
                    let prompt_tokens = prompt_tokens.unwrap_or(asked.prompt_tokens);
                    write!(out, "{prompt_tokens},{output_tokens},{ttft_ms:.3},{last_token_ms:.3},")?;
                }
                Err(failure) => {
                    write!(out, "{},{},,,{}", asked.prompt_tokens, asked.output_tokens, failure.kind)?
                }
            }
            if shares_prefixes {
                let cached = sent.timing().and_then(|timing| timing.cached_tokens);
                write!(out, ",{}", cached.map(|tokens| tokens.to_string()).unwrap_or_default())?;
            }
            if let Some(turns) = &trace.turns {
                write!(out, ",{}", turns[sent.departure.request].session)?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}

/// By the nearest rank, as in a replay. With no request to judge, nothing has shown that the target is met.
fn judge(target: Target, mut values_ms: Vec<f64>) -> PlayedTarget {
    /// Keeps a rank such as 99.9% of 1,000 from being rounded up to the next.
    const RANK_TOLERANCE: f64 = 1e-6;
    values_ms.sort_by(f64::total_cmp);
    let rank = (values_ms.len() as f64 * target.percentile / 100.0 - RANK_TOLERANCE).ceil() as usize;
    let value_ms = values_ms.get(rank.saturating_sub(1)).copied();
    PlayedTarget {
        target,
        value_ms,
        met: value_ms.is_some_and(|ms| ms <= target.limit_ms),
        requests: values_ms.len(),
        misses: values_ms.iter().filter(|&&ms| ms > target.limit_ms).count(),
    }
}

fn prefix_hit_ratio<'a>(timings: impl Iterator<Item = &'a Timing> + Clone) -> Option<f64> {
    // Some servers leave the count out when it is 0.
    let cached =
        timings.clone().filter_map(|timing| timing.cached_tokens).map(f64::from).reduce(|a, b| a + b)?;
    let prompts: f64 = timings.filter_map(|timing| timing.prompt_tokens).map(f64::from).sum();
    (prompts > 0.0).then(|| cached / prompts)
}

/// Of the sessions whose first request counts. One with an unanswered request takes for ever.
fn session_times_s(sent: &[Sent], trace: &Trace) -> Option<Percentiles> {
    let turns = trace.turns.as_ref()?;
    let mut sessions: HashMap<u32, (Departure, f64)> = HashMap::new();
    for sent in sent {
        let latency_s = sent.timing().map_or(f64::INFINITY, |timing| timing.last_token_ms / 1e3);
        let (_, end_s) =
            sessions.entry(turns[sent.departure.request].session).or_insert((sent.departure, 0.0));
        *end_s = end_s.max(sent.departure.due.as_secs_f64() + latency_s);
    }
    let counted = sessions.into_values().filter(|(first, _)| first.counts);
    Percentiles::of(counted.map(|(first, end_s)| end_s - first.due.as_secs_f64()))
}
