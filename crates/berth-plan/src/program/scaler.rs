//! Writes the autoscaler of the replicas that decode.

use berth_physics::Replica;

use super::SERVING_QUEUE;
use super::text::Text;
use crate::autoscale::policy::{
    RATE_LIMIT_PERIOD_S, SCALE_DOWN_PERCENT, SCALE_DOWN_WINDOW_S, SCALE_UP_PERCENT, SCALE_UP_REPLICAS,
    SCALE_UP_WINDOW_S, SCRAPE_INTERVAL_S, SYNC_PERIOD_S, ScalingPolicy, ScalingSignal, TOLERANCE,
};
use crate::workload::Workload;

pub(super) struct Scaler<'a> {
    pub(super) policy: ScalingPolicy,
    pub(super) replica: &'a Replica,
    pub(super) workload: &'a Workload<'a>,
    /// The pool in which the router records what it has sent to each replica, if it keeps one.
    pub(super) router_record: Option<&'static str>,
}

impl Scaler<'_> {
    pub(super) fn write(&self, out: &mut Text) {
        let ScalingPolicy { min_replicas, max_replicas, threshold, .. } = self.policy;
        out.line("// Kubernetes' Horizontal Pod Autoscaler, with its default behaviour.");
        out.block(format!("scaler {SERVING_QUEUE}"), |out| {
            out.line(format!("signal scraped ({});", self.signal("scraped")));
            out.line(format!("target {threshold}; tolerance {TOLERANCE}; least {min_replicas};"));
            if self.workload.is_excerpt {
                out.line(format!("initial {max_replicas};  // the traffic began before this part of it"));
            }
            out.line(format!("period {SYNC_PERIOD_S}; delay {SCRAPE_INTERVAL_S};  // the age of a scrape"));
            out.line(format!("startup {};  // the cold start", self.policy.cold_start_s_of(self.replica)));
            out.line(format!(
                "up_window {SCALE_UP_WINDOW_S}; up_members {SCALE_UP_REPLICAS}; up_percent {SCALE_UP_PERCENT};"
            ));
            out.line(format!(
                "down_window {SCALE_DOWN_WINDOW_S}; down_members 0; down_percent {SCALE_DOWN_PERCENT};"
            ));
            out.line(format!("limit_period {RATE_LIMIT_PERIOD_S};"));
            out.line("// A replica that stops drains these, and loses what they have cached.");
            let record = self.router_record.map(|pool| format!(", {pool}")).unwrap_or_default();
            out.line(format!("pools {SERVING_QUEUE}.seats, {SERVING_QUEUE}.kv{record};"));
        });
    }

    fn signal(&self, member: &str) -> String {
        let pool = |name: &str| format!("{SERVING_QUEUE}[{member}].{name}");
        match self.policy.signal {
            ScalingSignal::InFlight => format!("holders({0}) + queued({0})", pool("seats")),
            ScalingSignal::Queue => format!("queued({})", pool("seats")),
            ScalingSignal::Kv => format!("used({0}) / (used({0}) + free({0}))", pool("kv")),
        }
    }
}
