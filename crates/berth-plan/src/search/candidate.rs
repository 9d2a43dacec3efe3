//! A simulated fleet, its verdict, and the limit that binds it.

use serde::Serialize;

use super::bounds::Bounds;
use super::sizing::Sizing;
use super::testbed::{Timeline, TrialTraffic};
use super::trial::Measurement;
use crate::deployment::Deployment;
use crate::error::Result;
use crate::fleet::Fleet;
use crate::replay::{FULL_KV, Summary};
use crate::target::{Attainment, Metric};

/// Lost hits are the cause of a miss where they are more than this share of the prompt tokens.
const MANY_LOST_HITS: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Keeps up and meets the targets as predicted, and also with steps at the slow end of the error band and
    /// with room for the percentiles' sampling error.
    Passes,
    /// Does so only as predicted.
    Marginal,
    Fails,
}

#[derive(Clone, Debug, Serialize)]
pub struct Candidate {
    pub verdict: Verdict,
    /// Why it is not the pick; empty for the pick.
    pub reason: String,
    #[serde(flatten)]
    pub fleet: Fleet,
    #[serde(flatten)]
    pub summary: Summary,
    /// The figures and the verdict come from a sample of the traffic, not from all of it.
    pub sampled: bool,
    /// Of a batch: the price over its whole duration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_cost: Option<f64>,
    #[serde(skip)]
    pub deployment: Deployment,
}

impl Sizing<'_> {
    /// `measured` is of `traffic`.
    pub(super) fn candidate(
        &self,
        deployment: Deployment,
        measured: Measurement,
        passed_at_slow_end: bool,
        traffic: &TrialTraffic,
    ) -> Result<Candidate> {
        let (given, Measurement { mut summary, falls_behind }) = (&self.testbed.given.workload, measured);
        let started = deployment.start(given)?;
        if traffic.timeline == Timeline::Windows {
            let share_of_time = summary.duration_s / given.trace.duration_s();
            summary = summary.with_rates_times(share_of_time);
        }
        let summary = summary.priced(deployment.price_hr());
        let bounds = Bounds { started: &started, demand: self.demand, slowdown: 1.0 };
        let (verdict, reason) = match summary.tightest().filter(|_| !summary.meets_targets()) {
            Some(missed) => (Verdict::Fails, binding_limit(missed, &summary, &bounds)),
            None if passed_at_slow_end => (Verdict::Passes, ""),
            None if falls_behind || !self.may_keep_up(&deployment, &bounds) => {
                (Verdict::Fails, "it cannot keep up, so its queue grows without end")
            }
            None => (Verdict::Marginal, "inside the error band, measure it"),
        };
        let sampled = !std::ptr::eq(&traffic.workload.trace, &given.trace);
        let fleet = Fleet::new(&deployment, &started, given);
        Ok(Candidate {
            verdict,
            reason: reason.into(),
            fleet,
            summary,
            sampled,
            total_cost: None,
            deployment,
        })
    }

    /// A short draw of endless traffic may end before the KV cache has filled, which the bounds see.
    fn may_keep_up(&self, deployment: &Deployment, bounds: &Bounds) -> bool {
        let settings = &bounds.started.serving.settings;
        let limits = super::bounds::StepLimits {
            tokens: settings.max_num_batched_tokens,
            requests: settings.max_num_seqs,
        };
        let serving = deployment.serving.replicas - deployment.features.spare;
        !self.testbed.is_endless() || bounds.may_keep_up(serving.into(), limits)
    }
}

impl Candidate {
    pub(super) fn price_hr(&self) -> f64 {
        self.fleet.price_hr.unwrap_or(f64::INFINITY)
    }

    /// It passes on the same traffic for no more money or chips, with no wider a band and further inside its
    /// targets.
    pub(super) fn is_better_for_the_price_of(&self, pick: &Self) -> bool {
        self.verdict == Verdict::Passes
            && !self.sampled
            && self.price_hr() <= pick.price_hr()
            && self.deployment.chips() <= pick.deployment.chips()
            && self.fleet.evidence.slowdown() <= pick.fleet.evidence.slowdown()
            && self.overrun() < pick.overrun()
    }

    /// The worst target's value as a multiple of its limit.
    pub(super) fn overrun(&self) -> f64 {
        self.summary.tightest().map_or(0.0, Attainment::ratio)
    }
}

/// What keeps a fleet from doing better on this target.
pub(super) fn binding_limit(missed: &Attainment, summary: &Summary, bounds: &Bounds) -> &'static str {
    let (target, started) = (&missed.target, bounds.started);
    let tail = bounds.demand.tails.iter().find(|tail| tail.target == *target);
    let too_slow_when_idle = tail.is_some_and(|tail| bounds.idle_overrun(tail, f64::INFINITY) > 1.0);
    let cache = summary.prefix_cache.unwrap_or_default();
    match target.metric {
        Metric::Ttft if too_slow_when_idle => "long prompts are too slow even on an idle server",
        _ if too_slow_when_idle => "decoding is too slow even for one request",
        _ if cache.lost_to_eviction > MANY_LOST_HITS => "prefixes are evicted before they are used again",
        _ if cache.lost_to_routing > MANY_LOST_HITS => "requests miss the replica that has their prefix",
        Metric::Tpot if bounds.step_s(summary.peak_running.into(), 0.0) * 1e3 > target.limit_ms => {
            "the batch makes decoding too slow"
        }
        Metric::Tpot if started.prefill.is_none() => "prefill stalls decoding",
        _ if summary.peak_kv_usage > FULL_KV => "the KV cache fills up",
        _ if summary.peak_running >= started.serving.settings.max_num_seqs => {
            "requests queue at the batch limit"
        }
        Metric::Ttft => "prompts queue for prefill",
        Metric::Tpot | Metric::E2e => "the load slows decoding",
    }
}
