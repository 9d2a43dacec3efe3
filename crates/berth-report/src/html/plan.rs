//! The page of `berth plan`.

use berth_plan::{Candidate, Plan, Replay, Scaling, Skipped, Target, Verdict};

use super::chart::{Chart, Dot, Limit};
use super::fleet;
use super::page::{Cell, Figure, Page, Section, Tone};
use super::scale::Unit;
use crate::planning::advice;
use crate::text::{count, duration_ms, money, percent, significant};

const HOUR_S: f64 = 3600.0;

/// A plan. A replay of its pick, or else of its closest fleet, gives the charts of latency and load.
pub fn plan(plan: &Plan, replay: Option<&Replay>) -> String {
    page(plan, replay).render()
}

pub(super) fn page(plan: &Plan, replay: Option<&Replay>) -> Page {
    if let Some(batch) = &plan.batch {
        return super::questions::batch(plan, batch);
    }
    let shown = plan.pick.as_ref().or(plan.closest.as_ref());
    let targets: Vec<_> = plan
        .targets
        .iter()
        .map(|target| format!("{} under {}", target.label(), duration_ms(target.limit_ms)))
        .collect();
    let (targets, requests) = (targets.join(" and "), count(plan.traffic.requests, "request"));
    let (headline, lead) = match (&plan.pick, &plan.closest) {
        (Some(pick), _) => (
            format!("Rent {} for {} an hour", pick.fleet.label(), price(pick)),
            format!(
                "{}It is the cheapest fleet found that keeps {targets} on {requests}, even at the slow end of its error band. {}",
                in_plain_words(pick),
                fleet::trust(&pick.fleet)
            ),
        ),
        (None, Some(closest)) => (
            "No fleet meets the targets".to_owned(),
            format!(
                "Nothing is sure to keep {targets}. The closest, shown here, is {}: {}.",
                closest.fleet.label(),
                closest.reason
            ),
        ),
        (None, None) => {
            ("No fleet can run this model".to_owned(), "Each accelerator's reason is below.".to_owned())
        }
    };
    let mut figures = shown.map(|shown| fleet::figures(&shown.fleet, &shown.summary)).unwrap_or_default();
    figures.extend(plan.headroom.map(|headroom| {
        let scale = format!(
            "{}{}×",
            if headroom.at_least { "≥ " } else { "" },
            significant(headroom.rate_scale, if headroom.rate_scale < 1.5 { 3 } else { 2 })
        );
        Figure::new("Holds to", scale, "this traffic")
    }));

    let warnings = plan.warnings.iter().map(|warning| ("Warning", format!("{warning}.")));
    let context = advice::context(plan).map(|sentences| ("Context", sentences));
    let mut sections = vec![
        super::relax::what_to_relax(plan),
        Section::new("Before you rent", "").facts(warnings.chain(context)),
        comparison(plan, shown),
    ];
    sections.extend(shown.and_then(|shown| super::memory::memory(&shown.deployment, &shown.fleet)));
    sections.extend(super::questions::exploration(plan));
    sections.extend(plan.autoscaling.as_ref().map(super::autoscaling::comparison));
    sections.extend(replay.and_then(super::autoscaling::over_time));
    sections.extend(plan.doubt.as_ref().map(|doubt| {
        let section = Section::new("What doubt costs", advice::doubt(doubt));
        doubt.commands.iter().fold(section, |section, command| section.command(command))
    }));
    sections.extend(
        replay.into_iter().flat_map(|replay| [fleet::distributions(replay), fleet::over_time(replay)]),
    );
    sections.extend(replay.and_then(super::cache::prefix_cache));
    let hours = plan.scaling.iter().filter(|_| plan.autoscaling.is_none()).flat_map(by_hour);
    sections.push(Section::new("Other options", "").facts(decisions(plan)).charts(hours));
    sections.extend(plan.pick.iter().flat_map(|pick| fleet::launch(&pick.fleet)));
    sections.push(match shown {
        Some(shown) => fleet::assumptions(&shown.fleet, &plan.traffic),
        None => Section::new("Assumptions", "").facts([fleet::traffic_fact(&plan.traffic)]),
    });
    let badges =
        shown.into_iter().flat_map(|shown| [verdict(shown), fleet::evidence_badge(&shown.fleet)]).collect();
    Page { kind: "Serving plan", subject: plan.model.clone(), headline, badges, lead, figures, sections }
}

/// Spells out a label such as `2 × (4 × h100-sxm)`. A fleet with separate prefill replicas has no short sentence.
fn in_plain_words(pick: &Candidate) -> String {
    if pick.fleet.prefill.is_some() {
        return String::new();
    }
    let group = &pick.deployment.serving;
    let name = if group.silicon.name.is_empty() { &group.silicon.key } else { &group.silicon.name };
    let each = if group.replicas > 1 { ", each" } else { "" };
    format!(
        "That is {}{each} on {} × {name}. ",
        count(group.replicas.into(), "replica"),
        group.layout.chips()
    )
}

fn price(candidate: &Candidate) -> String {
    money(candidate.fleet.price_hr.unwrap_or(f64::NAN))
}

fn judgement(verdict: Verdict) -> (&'static str, Tone) {
    match verdict {
        Verdict::Passes => ("passes", Tone::Good),
        Verdict::Marginal => ("marginal", Tone::Warn),
        Verdict::Fails => ("fails", Tone::Bad),
    }
}

fn verdict(candidate: &Candidate) -> Cell {
    let (word, tone) = judgement(candidate.verdict);
    Cell::badge(word, tone)
}

/// The same numbers mark the fleets in the charts and in the table.
fn comparison(plan: &Plan, shown: Option<&Candidate>) -> Section {
    let fleets: Vec<_> = shown.into_iter().chain(&plan.alternatives).collect();
    let tone = |index: usize| match index {
        0 if plan.pick.is_some() => Tone::Pick,
        _ => judgement(fleets[index].verdict).1,
    };
    let chart = |target: &Target| {
        let dot = |(index, candidate): (usize, &&Candidate)| {
            let value_ms = candidate.summary.targets.iter().find(|it| it.target == *target)?.value_ms?;
            let tooltip =
                format!("{}: {}/h, {}", candidate.fleet.label(), price(candidate), duration_ms(value_ms));
            Some(Dot {
                x: value_ms,
                y: candidate.fleet.price_hr?,
                mark: (index + 1).to_string(),
                tooltip,
                tone: tone(index),
            })
        };
        let title = format!("Price an hour against {}", fleet::in_words(target.metric).to_lowercase());
        Chart {
            dots: fleets.iter().enumerate().filter_map(dot).collect(),
            limits: vec![Limit {
                upright: true,
                at: target.limit_ms,
                label: format!("target {}", duration_ms(target.limit_ms)),
            }],
            ..Chart::new(title, target.label(), Unit::LogMs, Unit::Usd)
        }
    };
    let mut headings = vec![String::new(), "Fleet".to_owned(), ">Price an hour".to_owned()];
    headings.extend(plan.targets.iter().map(|target| format!(">{}", target.label())));
    headings.push("Verdict".to_owned());
    let rows = fleets.iter().enumerate().map(|(index, candidate)| {
        let Candidate { fleet, summary, reason, sampled, .. } = candidate;
        let remark = format!(
            "{}, {}{}",
            fleet.serving.settings.weight_dtype,
            fleet.tag(),
            if *sampled { ", sampled" } else { "" }
        );
        let mut row = vec![
            Cell::badge(index + 1, tone(index)),
            Cell::from(fleet.label()).remark(remark).opens(&fleet.replay_args),
            price(candidate).into(),
        ];
        row.extend(summary.targets.iter().map(|attainment| fleet::latency(attainment).into()));
        row.push(verdict(candidate).remark(reason));
        row
    });
    Section::new(
        "Cost against tail latency",
        "Lower is cheaper, and further left is faster. A fleet is replicas × (chips in each).",
    )
    .charts(plan.targets.iter().map(chart))
    .table(&headings, rows)
}

fn decisions(plan: &Plan) -> impl Iterator<Item = (&'static str, String)> {
    let split = plan.disaggregation.as_ref().map(|compared| {
        let outcome = if compared.split_wins { "wins" } else { "loses" };
        let price = compared.split_price_hr.map(|usd| format!(" at {}/h", money(usd))).unwrap_or_default();
        ("Separate prefill", format!("{outcome}{price}: {}", compared.reason))
    });
    let api = plan.break_even.map(|even| {
        let (bill, scale) = (money(even.api_price_hr), significant(even.rate_scale, 2));
        let caveat = if even.within_headroom { "" } else { ", which this fleet cannot hold" };
        ("An API", format!("would cost {bill}/h; the fleet breaks even at {scale}× this traffic{caveat}"))
    });
    let scaling = plan.scaling.as_ref().filter(|_| plan.autoscaling.is_none()).map(|scaling| {
        let saving = if scaling.saving > 0.0 { percent(scaling.saving) } else { "nothing".to_owned() };
        let missed = scaling.hours.iter().filter(|hour| !hour.passes).count() as u64;
        let caveat = (missed > 0).then(|| format!("; {} would miss a target", count(missed, "hour")));
        let price = money(scaling.price_hr);
        ("Resizing hourly", format!("would cost {price}/h and save {saving}{}", caveat.unwrap_or_default()))
    });
    let skipped = plan.skipped.chunk_by(|a, b| a.reason == b.reason).map(|alike| {
        let keys: Vec<_> = alike.iter().map(|Skipped { silicon, .. }| silicon.as_str()).collect();
        match &*alike[0].reason {
            Skipped::NO_PRICE => ("Not tried", format!("{}: no price is known", keys.join(", "))),
            reason => ("Not tried", format!("{}: {reason}", keys.join(", "))),
        }
    });
    let offload = plan.offload.as_ref().map(|saving| ("KV offload", advice::offload(saving)));
    [split, api, offload, scaling].into_iter().flatten().chain(skipped)
}

fn by_hour(scaling: &Scaling) -> [Chart; 2] {
    let steps = |title, of: fn(&berth_plan::Hour) -> f64| {
        let hours = (0_u32..).zip(&scaling.hours);
        let corners =
            hours.flat_map(|(start, hour)| [start, start + 1].map(|at| (f64::from(at) * HOUR_S, of(hour))));
        Chart::new(title, "time", Unit::Clock, Unit::Count).line("", corners)
    };
    [
        steps("Requests in each hour", |hour| hour.requests as f64),
        steps("Replicas needed", |hour| hour.replicas.into()),
    ]
}
