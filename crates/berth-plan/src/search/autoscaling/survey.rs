//! A whole run of one fleet: its price, and when and how often it missed its targets.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::deployment::Deployment;
use crate::distribution::Distribution;
use crate::error::Result;
use crate::replay::{self, ReplayOptions, Served, Summary};
use crate::search::judge::Rigour;
use crate::target::{Attainment, Metric, Target};
use crate::workload::Workload;

const HOUR_S: f64 = 3600.0;
/// An hour with fewer requests than this has no tail to speak of.
const LEAST_REQUESTS_IN_AN_HOUR: usize = 100;
const SAMPLED_REQUESTS: usize = 20_000;
pub(super) const METRICS: [Metric; 3] = [Metric::Ttft, Metric::Tpot, Metric::E2e];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::search) struct Survey {
    pub(super) summary: Summary,
    pub(super) price_hr: Option<f64>,
    /// For each target, the share of the requests that were over its limit.
    pub(super) missed_shares: Vec<f64>,
    pub(super) worst_hour: WorstHour,
    /// The latencies of evenly spaced requests, for each of [`METRICS`].
    pub(super) sampled_latencies_ms: [Vec<f64>; 3],
}

/// The hour in which a target's percentile was highest, as a multiple of its limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorstHour {
    /// None if only a stretch of the traffic was replayed, whose figures these are.
    pub start_s: Option<f64>,
    pub targets: Vec<Attainment>,
}

impl Survey {
    pub(in crate::search) fn of(fleet: &Deployment, workload: &Workload, rigour: Rigour) -> Result<Self> {
        let started = fleet.start(workload)?;
        let options = ReplayOptions { slowdown: rigour.slowdown(&started), ..ReplayOptions::default() };
        let replay = replay::replay_started(fleet, &started, workload, &options)?;
        let (served, unanswered) = (&replay.served, replay.summary.requests - replay.summary.completed);
        let missed_share = |target: &Target| {
            let latencies_ms = || served.iter().filter_map(|served| served.latency_ms(target.metric));
            let missed = latencies_ms().filter(|&ms| ms > target.limit_ms).count() as u64 + unanswered;
            missed as f64 / (latencies_ms().count() as u64 + unanswered).max(1) as f64
        };
        let sampled = || served.iter().step_by(served.len().div_ceil(SAMPLED_REQUESTS).max(1));
        Ok(Self {
            price_hr: replay.fleet.price_hr,
            missed_shares: workload.targets.iter().map(missed_share).collect(),
            worst_hour: WorstHour::of(served, &workload.targets),
            sampled_latencies_ms: METRICS
                .map(|metric| sampled().filter_map(|it| it.latency_ms(metric)).collect()),
            summary: replay.summary,
        })
    }
}

impl WorstHour {
    fn of(served: &[Served], targets: &[Target]) -> Self {
        let mut hours = BTreeMap::<u64, Vec<&Served>>::new();
        for served in served {
            hours.entry((served.arrival_s / HOUR_S) as u64).or_default().push(served);
        }
        let least_requests = hours.values().map(Vec::len).max().unwrap_or(0).min(LEAST_REQUESTS_IN_AN_HOUR);
        let judged =
            hours.iter().filter(|(_, served)| served.len() >= least_requests).map(|(&hour, served)| {
                let attained = |target: &Target| {
                    attainment(
                        *target,
                        served.iter().filter_map(|it| Some((it.latency_ms(target.metric)?, 1.0))),
                    )
                };
                Self { start_s: Some(hour as f64 * HOUR_S), targets: targets.iter().map(attained).collect() }
            });
        Self::worst_of(judged)
    }

    pub(super) fn worst_of(hours: impl Iterator<Item = Self>) -> Self {
        let overrun = |hour: &Self| hour.targets.iter().map(Attainment::ratio).fold(0.0, f64::max);
        hours.max_by(|a, b| overrun(a).total_cmp(&overrun(b))).unwrap_or_default()
    }
}

/// `latencies_ms` are values with their weights.
pub(super) fn attainment(target: Target, latencies_ms: impl Iterator<Item = (f64, f64)>) -> Attainment {
    let value_ms = Distribution::new(latencies_ms).map(|mut values| values.percentile(target.percentile));
    Attainment { target, value_ms, met: value_ms.is_none_or(|ms| ms <= target.limit_ms) }
}
