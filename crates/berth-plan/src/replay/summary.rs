//! The figures of one replay.

use berth_sim::Report;
use serde::{Deserialize, Serialize};

use super::cache::CacheSummary;
use super::samples::Rows;
use super::served::Served;
use crate::autoscale::Autoscaling;
use crate::distribution::{Distribution, Percentiles};
use crate::target::{Attainment, Metric, Target};
use crate::workload::Workload;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// Those that count, which is all but a warm-up and a fade-out. So it is with every figure below.
    pub requests: u64,
    pub completed: u64,
    /// When the first request that counts arrived.
    #[serde(default)]
    pub warmup_s: f64,
    /// From then to the last token.
    pub duration_s: f64,
    /// None, like the next two, if no request has that latency.
    pub ttft_ms: Option<Percentiles>,
    pub tpot_ms: Option<Percentiles>,
    pub e2e_ms: Option<Percentiles>,
    /// From a session's first request to its last token, pauses included, over the sessions that began after
    /// the warm-up. None without such sessions.
    pub session_s: Option<Percentiles>,
    pub targets: Vec<Attainment>,
    /// The share of requests that are under every target's limit; none without targets.
    pub within_targets: Option<f64>,
    pub output_tok_s: f64,
    pub prompt_tok_s: f64,
    /// US$ for a million output tokens at this traffic; none without a price.
    pub cost_per_mtok: Option<f64>,
    /// The cached share of prompt tokens.
    pub prefix_hit_ratio: f64,
    /// None if the traffic shares no prefix, or the engine keeps none.
    pub prefix_cache: Option<CacheSummary>,
    /// Of the replicas that decode, like all that follows: the mean over time and replicas.
    pub mean_kv_usage: f64,
    pub peak_kv_usage: f64,
    /// Requests running on one replica.
    pub mean_running: f64,
    pub peak_running: u32,
    pub preemptions: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub autoscaling: Option<Autoscaling>,
}

impl Summary {
    /// `answered` is in the order of the trace, and has the requests that do not count too.
    pub(super) fn new(answered: &[Served], workload: &Workload, report: &Report, rows: &Rows) -> Self {
        let served = || answered.iter().filter(|served| served.counts);
        let weight = |served: &Served| workload.weight(served.request as usize);
        let total = |of: &dyn Fn(&Served) -> f64| served().map(|s| of(s) * weight(s)).sum::<f64>();

        let latencies = |metric, is_judged: &dyn Fn(usize) -> bool| {
            let judged = served().filter(|served| is_judged(served.request as usize));
            Distribution::new(judged.filter_map(|served| Some((served.latency_ms(metric)?, weight(served)))))
        };
        let [ttft_ms, tpot_ms, e2e_ms] = [Metric::Ttft, Metric::Tpot, Metric::E2e]
            .map(|metric| Some(latencies(metric, &|_| true)?.percentiles()));
        let attainment = |(index, &target): (usize, &Target)| {
            let values = latencies(target.metric, &|request| workload.holds_for(index, request));
            let value_ms = values.map(|mut values| values.percentile(target.percentile));
            Attainment { target, value_ms, met: value_ms.is_none_or(|ms| ms <= target.limit_ms) }
        };
        let targets: Vec<_> = workload.targets.iter().enumerate().map(attainment).collect();
        let within = |served: &Served| {
            let mut own = workload
                .targets
                .iter()
                .enumerate()
                .filter(|&(index, _)| workload.holds_for(index, served.request as usize));
            own.all(|(_, target)| served.latency_ms(target.metric).is_none_or(|ms| ms <= target.limit_ms))
        };
        let offered: f64 = workload.judged(Metric::E2e).map(|(_, _, weight)| weight).sum();
        let left_out = || {
            answered
                .iter()
                .filter(|served| !served.counts && workload.trace.may_count(served.request as usize))
        };
        let offered = offered - left_out().map(weight).sum::<f64>();
        let may_count =
            (0..workload.trace.requests.len()).filter(|&request| workload.trace.may_count(request));

        let duration_s = served().map(|served| served.end_s - report.warmup).fold(0.0, f64::max);
        let per_s = |tokens: f64| if duration_s > 0.0 { tokens / duration_s } else { 0.0 };
        let prompt_tokens = total(&|served| served.prompt_tokens.into());
        let kv = || rows.kv.iter().map(|&row| &report.pools[row]);
        let seats = || rows.seats.iter().map(|&row| &report.pools[row]);
        let replicas = rows.kv.len() as f64;
        Self {
            requests: (may_count.count() - left_out().count()) as u64,
            completed: served().count() as u64,
            warmup_s: report.warmup,
            duration_s,
            ttft_ms,
            tpot_ms,
            e2e_ms,
            session_s: session_times_s(answered, workload),
            within_targets: (!targets.is_empty()).then(|| total(&|served| within(served).into()) / offered),
            targets,
            output_tok_s: per_s(total(&|served| served.output_tokens.into())),
            prompt_tok_s: per_s(prompt_tokens),
            cost_per_mtok: None,
            prefix_hit_ratio: total(&|served| served.cached_tokens.into()) / prompt_tokens.max(1.0),
            prefix_cache: None,
            autoscaling: None,
            mean_kv_usage: kv().map(|pool| pool.mean_used).sum::<f64>() / replicas / rows.kv_capacity,
            peak_kv_usage: kv().map(|pool| pool.peak_used).fold(0.0, f64::max) / rows.kv_capacity,
            mean_running: seats().map(|pool| pool.mean_used).sum::<f64>() / replicas,
            peak_running: seats().map(|pool| pool.peak_used).fold(0.0, f64::max) as u32,
            preemptions: match workload.trace.counts_everything() {
                true => kv().map(|pool| pool.preemptions).sum(),
                false => served().map(|served| u64::from(served.preemptions)).sum(),
            },
        }
    }

    /// When the last request that counts ended, on the replay's clock.
    pub fn end_s(&self) -> f64 {
        self.warmup_s + self.duration_s
    }

    /// Turns the rates of a sample of the traffic into those of all of it.
    pub(crate) fn with_rates_times(self, factor: f64) -> Self {
        Self { output_tok_s: self.output_tok_s * factor, prompt_tok_s: self.prompt_tok_s * factor, ..self }
    }

    /// Turns the means over all of a fleet's `most_replicas` into means over those that were ready.
    pub(super) fn autoscaled(mut self, autoscaling: Autoscaling, most_replicas: u32) -> Self {
        let ready_share = autoscaling.mean_ready / f64::from(most_replicas);
        self.mean_kv_usage /= ready_share;
        self.mean_running /= ready_share;
        Self { autoscaling: Some(autoscaling), ..self }
    }

    /// Sets the cost of a million output tokens from the fleet's price.
    pub(crate) fn priced(self, price_hr: Option<f64>) -> Self {
        let tokens_hr = self.output_tok_s * 3600.0;
        Self { cost_per_mtok: price_hr.filter(|_| tokens_hr > 0.0).map(|usd| usd / tokens_hr * 1e6), ..self }
    }

    /// Every request was answered and every target met.
    pub fn meets_targets(&self) -> bool {
        self.completed == self.requests && self.targets.iter().all(|attainment| attainment.met)
    }

    /// The target that is furthest over its limit, or closest to it.
    pub fn tightest(&self) -> Option<&Attainment> {
        self.targets.iter().max_by(|a, b| a.ratio().total_cmp(&b.ratio()))
    }
}

/// None for a weighted sample of a longer trace, whose sessions are cut short.
fn session_times_s(answered: &[Served], workload: &Workload) -> Option<Percentiles> {
    if workload.trace.turns.is_none() || workload.weights.is_some() {
        return None;
    }
    let served = |request: u32| {
        answered.binary_search_by_key(&request, |served| served.request).ok().map(|at| &answered[at])
    };
    let time_s = |session: &[u32]| {
        let first = served(session[0]).filter(|first| first.counts)?;
        session.iter().try_fold(0.0, |longest: f64, &request| {
            Some(longest.max(served(request)?.end_s - first.arrival_s))
        })
    };
    Percentiles::of(workload.trace.sessions().iter().filter_map(time_s))
}
