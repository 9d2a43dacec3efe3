//! An autoscaled fleet over time, and beside a fixed one.

use berth_plan::autoscale::ReplicaCounts;
use berth_plan::{FixedOrAutoscaled, Replay, Served, Target};

use super::chart::{Chart, Limit};
use super::fleet::in_words;
use super::page::{Cell, Section};
use super::scale::Unit;
use crate::planning::autoscaling::{bills, policy_and_outcome, saving, worst_hour};
use crate::text::{duration_ms, money};

/// Load and latency are drawn for this many spans of time.
const SPANS: usize = 96;

pub(super) fn comparison(compared: &FixedOrAutoscaled) -> Section {
    let rows = bills(compared).map(|(name, bill)| {
        let fleet = Cell::from(bill.fleet.clone()).remark(name);
        vec![fleet, money(bill.price_month).into(), worst_hour(bill).into()]
    });
    let intro =
        format!("Against the cheapest fixed fleet, {}. {}", saving(compared), compared.notes.join(" "));
    Section::new("Fixed or autoscaled", intro.trim_end()).table(&["Fleet", ">A month", "Latency"], rows)
}

/// None for a fixed fleet.
pub(super) fn over_time(replay: &Replay) -> Option<Section> {
    let [policy, outcome] = policy_and_outcome(&replay.fleet, &replay.summary)?;
    let timeline = &replay.summary.autoscaling.as_ref()?.timeline;
    let (start_s, end_s) = (replay.summary.warmup_s, replay.summary.end_s());
    let span_s = (end_s - start_s) / SPANS as f64;
    let mut spans = vec![Vec::<&Served>::new(); SPANS];
    for served in &replay.served {
        spans[(((served.arrival_s - start_s) / span_s) as usize).min(SPANS - 1)].push(served);
    }
    let at_middles =
        || spans.iter().enumerate().map(|(index, span)| (start_s + (index as f64 + 0.5) * span_s, span));

    let load = Chart::new("Requests a second", "time", Unit::Clock, Unit::Count)
        .line("", at_middles().map(|(time_s, span)| (time_s, span.len() as f64 / span_s)));
    let steps = |count: fn(&ReplicaCounts) -> u32| {
        let ends_s = timeline.iter().skip(1).map(|next| next.time_s).chain([end_s]);
        let corners = move |(point, end_s): (&ReplicaCounts, f64)| {
            [point.time_s, end_s].map(|at| (at, f64::from(count(point))))
        };
        timeline.iter().zip(ends_s).flat_map(corners).collect::<Vec<_>>()
    };
    let replicas = Chart::new("Replicas", "time", Unit::Clock, Unit::Count)
        .line("ready", steps(|point| point.ready))
        .line("paid for", steps(|point| point.paid));
    let latency = |target: &Target| {
        let title = format!("{}, p{}", in_words(target.metric), target.percentile);
        let points = at_middles().filter_map(|(time_s, span)| Some((time_s, percentile_ms(span, target)?)));
        let mut chart = Chart::new(title, "time", Unit::Clock, Unit::Ms).line("", points);
        let label = format!("target {}", duration_ms(target.limit_ms));
        chart.limits.extend(target.limit_ms.is_finite().then_some(Limit {
            upright: false,
            at: target.limit_ms,
            label,
        }));
        chart
    };
    let mut targets: Vec<Target> =
        replay.summary.targets.iter().map(|attainment| attainment.target).collect();
    if targets.is_empty() {
        targets.push(Target { metric: berth_plan::Metric::Ttft, percentile: 99.0, limit_ms: f64::INFINITY });
    }
    let intro = format!("The autoscaler keeps {policy}. In this replay there are {outcome}.");
    let charts = [load, replicas].into_iter().chain(targets.iter().map(latency));
    Some(Section::new("Autoscaling over time", intro).charts(charts))
}

fn percentile_ms(requests: &[&Served], target: &Target) -> Option<f64> {
    let mut values: Vec<f64> =
        requests.iter().filter_map(|served| served.latency_ms(target.metric)).collect();
    let rank = ((target.percentile / 100.0 * values.len() as f64).ceil() as usize).checked_sub(1)?;
    Some(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
}
