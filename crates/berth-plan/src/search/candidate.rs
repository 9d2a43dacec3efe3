//! A simulated fleet, its verdict, and the limit that binds it.

use serde::Serialize;

use super::bounds::Demand;
use crate::deployment::{Deployment, Running};
use crate::error::Result;
use crate::fleet::Fleet;
use crate::replay::Summary;
use crate::target::{Attainment, Metric};
use crate::workload::Workload;

/// The KV cache counts as full above this share.
const FULL_KV: f64 = 0.97;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Meets the targets as predicted, and with steps at the slow end of the error band.
    Passes,
    /// Meets them only as predicted.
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
    /// The figures come from weighted windows of a long trace, not from all of it.
    pub sampled: bool,
    #[serde(skip)]
    pub deployment: Deployment,
}

impl Candidate {
    /// `held` says whether it met the targets at the slow end.
    pub(super) fn new(
        deployment: Deployment,
        summary: Summary,
        held: bool,
        whole: &Workload,
        demand: &Demand,
    ) -> Result<Self> {
        let running = deployment.start(whole)?;
        let (verdict, reason) = match summary.tightest().filter(|_| !summary.meets_targets()) {
            Some(missed) => (Verdict::Fails, binding_limit(missed, &summary, &running, demand).into()),
            None if held => (Verdict::Passes, String::new()),
            None => (Verdict::Marginal, "inside the error band, measure it".into()),
        };
        let fleet = Fleet::new(&deployment, &running, whole);
        let sampled = summary.requests < whole.trace.requests.len() as u64;
        Ok(Self { verdict, reason, fleet, summary, sampled, deployment })
    }

    pub(super) fn price_hr(&self) -> f64 {
        self.fleet.price_hr.unwrap_or(f64::INFINITY)
    }

    /// It passes on the whole trace for no more money, with no wider a band and further inside its targets.
    pub(super) fn is_better_for_the_price_of(&self, pick: &Self) -> bool {
        self.verdict == Verdict::Passes
            && !self.sampled
            && self.price_hr() <= pick.price_hr()
            && self.fleet.evidence.slowdown() <= pick.fleet.evidence.slowdown()
            && self.overrun() < pick.overrun()
    }

    /// The worst target's value as a multiple of its limit.
    pub(super) fn overrun(&self) -> f64 {
        self.summary.tightest().map_or(0.0, Attainment::ratio)
    }
}

fn binding_limit(missed: &Attainment, summary: &Summary, running: &Running, demand: &Demand) -> &'static str {
    let (target, replica) = (&missed.target, &running.serving);
    let kv_is_full = summary.peak_kv_usage > FULL_KV;
    let peak = replica.decode_batch(summary.peak_running.into(), demand.mean_context);
    match target.metric {
        Metric::Ttft if demand.idle_ratio(running, target) > 1.0 => {
            "long prompts are too slow even on an idle server"
        }
        _ if demand.idle_ratio(running, target) > 1.0 => "decoding is too slow even for one request",
        Metric::Tpot if replica.cost.step_s(&peak) * 1e3 > target.limit_ms => {
            "the batch makes decoding too slow"
        }
        Metric::Tpot if running.prefill.is_none() => "prefill stalls decoding",
        _ if kv_is_full => "the KV cache fills up",
        _ if summary.peak_running >= replica.settings.max_num_seqs => "requests queue at the batch limit",
        Metric::Ttft => "prompts queue for prefill",
        Metric::Tpot | Metric::E2e => "the load slows decoding",
    }
}
