//! What a plan and a replay both say about a fleet.

use berth_plan::{Attainment, Fleet, FleetGroup, Summary};

use crate::text::{Style, count, duration_ms, harmless, labelled, money, significant, thousands};

/// `2 × (4 × h100-sxm), bf16    $21.52/h    $5.12 per million output tokens`.
pub(super) fn headline(fleet: &Fleet, summary: &Summary) -> String {
    let name =
        Style::Bold.paint(format!("{}, {}", harmless(&fleet.label()), fleet.serving.settings.weight_dtype));
    let price =
        fleet.price_hr.map_or("no price".into(), |usd| Style::Bold.paint(format!("{}/h", money(usd))));
    let cost = summary.cost_per_mtok.map(|usd| format!("    {} per million output tokens", money(usd)));
    format!("{name}    {price}{}", cost.unwrap_or_default())
}

pub(super) fn latency(ms: Option<f64>) -> String {
    ms.map_or("none".into(), duration_ms)
}

/// `p99 TTFT 470 ms`.
pub(super) fn attained(attainment: &Attainment) -> String {
    format!("{} {}", attainment.target.label(), latency(attainment.value_ms))
}

/// What stands behind the figures.
pub(super) fn basis(fleet: &Fleet) -> String {
    let support = fleet.evidence.support;
    if !fleet.measured && support.rows > 0 && !fleet.evidence.unmeasured.is_empty() {
        let (tag, runs) = (Style::Warn.paint(fleet.tag()), count(support.rows.into(), "real run"));
        return format!(
            "{tag}: extrapolated from {runs} to {}",
            harmless(&fleet.evidence.unmeasured.join(", "))
        );
    }
    if !fleet.measured {
        return format!(
            "{}: from datasheets, with no measurement of this accelerator",
            Style::Warn.paint(fleet.tag())
        );
    }
    let error = support.error_pct.map(|pct| format!(", median error {}%", significant(pct, 2)));
    format!(
        "{}: fitted to {}{}",
        fleet.tag(),
        count(support.rows.into(), "real run"),
        error.unwrap_or_default()
    )
}

/// The instances behind a price, where it is not by the chip.
pub(super) fn rental(fleet: &Fleet) -> String {
    let rentals = groups(fleet).filter_map(|(_, group)| group.rental.as_ref());
    let lines: Vec<_> = (rentals.filter(|rental| !rental.instances.is_empty()))
        .map(|rental| {
            let instances = rental.instances.iter().map(|rented| {
                let (instance, spot) = (&rented.instance, if rented.instance.spot { " spot" } else { "" });
                let region = Some(&instance.region)
                    .filter(|region| !region.is_empty())
                    .map(|name| format!(" in {name}"));
                harmless(&format!("{} × {}{spot}{}", rented.count, instance.name, region.unwrap_or_default()))
            });
            let idle =
                (rental.idle_chips > 0).then(|| format!("{} idle", count(rental.idle_chips.into(), "chip")));
            instances.chain(idle).collect::<Vec<_>>().join(", ")
        })
        .collect();
    let owned = fleet
        .owned_chips()
        .map(|(silicon, chips)| harmless(&format!("{chips} × {silicon} of your own, at no cost")));
    section("Own", &owned.collect::<Vec<_>>()) + &section("Rent", &lines)
}

/// The commands of the fleet, and the cache size that each group's log should show.
pub(super) fn launch(fleet: &Fleet) -> String {
    let mut expected = Vec::new();
    for (role, group) in groups(fleet) {
        let per_log = group.kv_capacity_tokens / u64::from(group.settings.attention_dp());
        let rounding = 10_u64.pow(per_log.max(1).ilog10().saturating_sub(2));
        let tokens = thousands((per_log + rounding / 2) / rounding * rounding);
        expected.push(format!("{role}KV cache size: about {tokens} tokens"));
    }
    super::launch::commands(fleet) + &section("Expect", &expected)
}

fn groups(fleet: &Fleet) -> impl Iterator<Item = (&'static str, &FleetGroup)> {
    let serving = if fleet.prefill.is_some() { "decode " } else { "" };
    fleet.prefill.iter().map(|group| ("prefill ", group)).chain([(serving, &fleet.serving)])
}

/// Nothing if there are no lines.
pub(super) fn section(label: &str, lines: &[String]) -> String {
    if lines.is_empty() { String::new() } else { labelled(label, lines.join("\n")) }
}
