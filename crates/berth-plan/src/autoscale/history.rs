//! What an autoscaler did in one replay, and what that cost.

use std::collections::BTreeMap;
use std::ops::Range;

use berth_physics::Replica;
use serde::{Deserialize, Serialize};

use super::policy::{SCALE_DOWN_WINDOW_S, SCRAPE_INTERVAL_S, SYNC_PERIOD_S, ScalingPolicy};
use crate::deployment::{Deployment, StartedFleet};
use crate::features::Routing;
use crate::workload::Workload;

/// The replicas that decode, over the time that counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Autoscaling {
    /// As stated, or as it follows from the size of the weights.
    pub cold_start_s: f64,
    pub mean_ready: f64,
    pub mean_paid: f64,
    pub peak_paid: u32,
    /// At time 0 and at each change.
    pub timeline: Vec<ReplicaCounts>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplicaCounts {
    pub time_s: f64,
    /// Those that take requests.
    pub ready: u32,
    /// Those, and the ones that are starting or draining.
    pub paid: u32,
}

impl ScalingPolicy {
    pub(crate) fn cold_start_s_of(&self, replica: &Replica) -> f64 {
        self.cold_start_s_for(replica.model.weights().bytes())
    }
}

impl Autoscaling {
    /// `timeline` has a point at time 0, and `span_s` is the time that counts.
    pub(crate) fn new(mut timeline: Vec<ReplicaCounts>, span_s: Range<f64>, cold_start_s: f64) -> Self {
        timeline.retain(|point| point.time_s <= span_s.end);
        let shares = || shares_of_time(&timeline, span_s.clone());
        Self {
            cold_start_s,
            mean_ready: shares().map(|(point, share)| f64::from(point.ready) * share).sum(),
            mean_paid: shares().map(|(point, share)| f64::from(point.paid) * share).sum(),
            peak_paid: shares().map(|(point, _)| point.paid).max().unwrap_or(0),
            timeline,
        }
    }

    /// The mean price of the replicas that were paid for, in whole instances where the prices are of instances.
    pub(crate) fn price_hr(&self, deployment: &Deployment, span_s: Range<f64>) -> Option<f64> {
        let mut share_by_count = BTreeMap::new();
        for (point, share) in shares_of_time(&self.timeline, span_s) {
            *share_by_count.entry(point.paid).or_insert(0.0) += share;
        }
        let paid = |(count, share): (u32, f64)| Some(deployment.with_replicas(count).price_hr()? * share);
        share_by_count.into_iter().map(paid).sum()
    }

    /// The replicas that took requests at this time.
    pub fn ready_at(&self, time_s: f64) -> Option<u32> {
        let reached = self.timeline.partition_point(|point| point.time_s <= time_s);
        self.timeline[..reached].last().map(|point| point.ready)
    }
}

/// Each point that held at some time of the span, with its share of the span. A span of no length has its last one.
fn shares_of_time(
    timeline: &[ReplicaCounts],
    span_s: Range<f64>,
) -> impl Iterator<Item = (ReplicaCounts, f64)> {
    let length_s = span_s.end - span_s.start;
    timeline.iter().enumerate().filter_map(move |(index, &point)| {
        let next = timeline.get(index + 1);
        let held_s = next.map_or(span_s.end, |next| next.time_s) - point.time_s.max(span_s.start);
        let share = if length_s > 0.0 { held_s / length_s } else { f64::from(next.is_none()) };
        (share > 0.0).then_some((point, share))
    })
}

/// In sentences, for a fleet's `assumptions`.
pub(crate) fn assumptions(
    deployment: &Deployment,
    started: &StartedFleet,
    workload: &Workload,
) -> Vec<String> {
    let Some(policy) = deployment.features.autoscale else { return Vec::new() };
    let cold_start_s = policy.cold_start_s_of(&started.serving);
    let mut said = Vec::new();
    let mut say = |holds: bool, sentence: String| said.extend(holds.then_some(sentence));
    say(
        policy.cold_start_s.is_none(),
        format!(
            "A replica starts in {cold_start_s} s, on a new node and from the hub; give yours with --cold-start."
        ),
    );
    say(
        true,
        format!(
            "The autoscaler acts every {SYNC_PERIOD_S} s on a value {SCRAPE_INTERVAL_S} s old, and shrinks after \
             {SCALE_DOWN_WINDOW_S} s of lower load."
        ),
    );
    say(true, "A new node is always to be had, and costs nothing once its replica has drained.".into());
    say(started.prefill.is_some(), "Only the replicas that decode are scaled.".into());
    say(
        deployment.features.routing == Routing::Session && workload.trace.turns.is_some(),
        "Scaling moves about half of the sessions to another replica; a consistent hash moves fewer.".into(),
    );
    say(
        workload.is_excerpt,
        "Only stretches of the curve are replayed, and each starts with the most replicas.".into(),
    );
    said
}
