//! What to change when no fleet passes.

use berth_plan::{Attainment, Candidate, Plan, Skipped};

use super::page::{Cell, Section};
use crate::text::{duration_ms, thousands};

/// A verdict leaves room for the sampling error of a percentile, so a suggested limit leaves some too.
const ROOM_FOR_SAMPLING_ERROR: f64 = 1.15;

/// Empty if the plan has a pick.
pub(super) fn what_to_relax(plan: &Plan) -> Section {
    let section =
        Section::new("What to relax", "Each change is a start, which a new plan will confirm or not.");
    if plan.pick.is_some() {
        return section;
    }
    let mut rows = plan.closest.as_ref().map(looser_targets).unwrap_or_default();
    let most_replicas = plan.searched.max_replicas;
    if plan.closest.as_ref().is_some_and(|closest| closest.fleet.serving.replicas >= most_replicas) {
        let more = most_replicas.saturating_mul(4).min(berth_plan::MAX_REPLICAS);
        rows.extend((more > most_replicas).then(|| {
            let change = Cell::from(format!("Allow {} replicas", thousands(more.into())));
            vec![
                change.tries(&[format!("--max-replicas={more}")]),
                "The closest fleet has the most that are allowed.".into(),
            ]
        }));
    }
    if plan.closest.as_ref().is_none_or(|closest| closest.fleet.serving.settings.weight_dtype.bits() > 8) {
        let change = Cell::from("Use fp8 weights").tries(&["--weight-dtype=fp8".into()]);
        rows.push(vec![
            change,
            "They take half the memory and decode faster, but may change quality.".into(),
        ]);
    }
    if plan.skipped.iter().any(|skipped| skipped.reason == Skipped::NO_PRICE) {
        rows.push(vec!["Give more prices".into(), "Accelerators without a price were not tried.".into()]);
    }
    rows.push(vec![
        "Allow other accelerators".into(),
        "If you chose some, a larger or faster one may pass.".into(),
    ]);
    section.table(&["Change", "Why"], rows)
}

/// A row for each target that the closest fleet would miss at the slow end of its error band.
fn looser_targets(closest: &Candidate) -> Vec<Vec<Cell>> {
    let targets = &closest.summary.targets;
    let margin = closest.fleet.evidence.slowdown() * ROOM_FOR_SAMPLING_ERROR;
    let limit_to_ask_ms = |attainment: &Attainment| {
        let needed_ms = attainment.value_ms.unwrap_or(0.0) * margin;
        if needed_ms > attainment.target.limit_ms { round_up(needed_ms) } else { attainment.target.limit_ms }
    };
    let row = |missed: &Attainment| {
        // A flag replaces all the targets of its metric, so those at other percentiles are stated again.
        let flags: Vec<_> = (targets.iter().filter(|other| other.target.metric == missed.target.metric))
            .map(|other| {
                let key = other.target.metric.to_string().to_lowercase();
                format!("--{key}=p{}:{}ms", other.target.percentile, limit_to_ask_ms(other))
            })
            .collect();
        let change = format!("Allow {} for {}", duration_ms(limit_to_ask_ms(missed)), missed.target.label());
        let why = format!(
            "The closest fleet is predicted to reach {}, and needs room for its error band.",
            super::fleet::latency(missed)
        );
        vec![Cell::from(change).tries(&flags), why.into()]
    };
    targets
        .iter()
        .filter(|attainment| limit_to_ask_ms(attainment) > attainment.target.limit_ms)
        .map(row)
        .collect()
}

/// To two significant digits, and whole milliseconds.
fn round_up(ms: f64) -> f64 {
    let step = 10_f64.powf(ms.log10().floor() - 1.0).max(1.0);
    (ms / step).ceil() * step
}
