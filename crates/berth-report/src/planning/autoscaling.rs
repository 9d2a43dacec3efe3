//! An autoscaler's policy, what it did, and how it compares with a fixed fleet.

use berth_plan::autoscale::policy::ScalingSignal;
use berth_plan::{Bill, FixedOrAutoscaled, Fleet, Summary};

use super::fleet::{attained, section};
use crate::text::{duration_s, harmless, money, percent, significant};

/// The policy and its outcome, in two phrases. None for a fixed fleet.
pub(crate) fn policy_and_outcome(fleet: &Fleet, summary: &Summary) -> Option<[String; 2]> {
    let (policy, done) = (fleet.features.autoscale?, summary.autoscaling.as_ref()?);
    let load = match policy.signal {
        ScalingSignal::InFlight => format!("{} requests in flight", policy.threshold),
        ScalingSignal::Queue => format!("{} queued requests", policy.threshold),
        ScalingSignal::Kv => format!("{} of the KV cache in use", percent(policy.threshold)),
    };
    let (least, most, cold_start) = (policy.min_replicas, policy.max_replicas, duration_s(done.cold_start_s));
    let (paid, ready) = (significant(done.mean_paid, 3), significant(done.mean_ready, 3));
    Some([
        format!("{least} to {most} replicas, for {load} on each; a cold start takes {cold_start}"),
        format!("{paid} paid for and {ready} ready on average, {} paid for at the peak", done.peak_paid),
    ])
}

pub(super) fn scaler(fleet: &Fleet, summary: &Summary) -> String {
    policy_and_outcome(fleet, summary).map(|lines| section("Scaler", &lines)).unwrap_or_default()
}

pub(crate) fn saving(compared: &FixedOrAutoscaled) -> String {
    match compared.autoscaled.as_ref().filter(|_| compared.autoscaling_wins) {
        Some(autoscaled) => {
            let a_month = money(compared.fixed.price_month - autoscaled.price_month);
            format!("autoscaling saves {}, or {a_month} a month", percent(compared.saving))
        }
        None => "autoscaling saves nothing".into(),
    }
}

/// The two bills by name, the autoscaled one first.
pub(crate) fn bills(compared: &FixedOrAutoscaled) -> impl Iterator<Item = (&'static str, &Bill)> {
    compared.autoscaled.iter().map(|bill| ("autoscaled", bill)).chain([("fixed", &compared.fixed)])
}

/// `from 9 h: p99 TTFT 470 ms, p99 TPOT 41 ms`.
pub(crate) fn worst_hour(bill: &Bill) -> String {
    let latencies = bill.worst_hour.targets.iter().map(attained).collect::<Vec<_>>().join(", ");
    match bill.worst_hour.start_s {
        Some(start_s) => format!("worst hour, from {:.0} h: {latencies}", start_s / 3600.0),
        None => format!("worst stretch: {latencies}"),
    }
}

pub(super) fn comparison(compared: &FixedOrAutoscaled) -> String {
    let mut lines = vec![saving(compared)];
    for (name, bill) in bills(compared) {
        lines.push(format!("{name:<10}  {}, {} a month", harmless(&bill.fleet), money(bill.price_month)));
        lines.push(format!("{:<10}  {}", "", worst_hour(bill)));
    }
    lines.extend(compared.notes.iter().map(|note| note.replace(". ", ".\n")));
    section("Scaling", &lines)
}
