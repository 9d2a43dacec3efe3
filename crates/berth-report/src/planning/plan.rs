//! A plan: the pick, what it beat, and how to start it.

use std::path::Path;

use berth_catalog::{EngineKind, SiliconClass};
use berth_plan::{Attainment, BreakEven, Candidate, Disaggregation, Doubt, Plan, Scaling, Skipped, Verdict};

use super::fleet::{attained, basis, headline, latency, launch, rental, section};
use super::launch::continued;
use super::{advice, questions};
use crate::text::{
    Cell, Style, Table, count, duration_ms, harmless, labelled, money, percent, significant, traffic_line,
};

const HOURS_A_LINE: usize = 24;
/// Later hours are left to the JSON.
const MOST_DAYS: usize = 7;
const MOST_SKIPPED: usize = 5;

/// `saved` is the file that the pick was written to.
pub fn plan(plan: &Plan, saved: Option<&Path>) -> String {
    if let Some(batch) = &plan.batch {
        return questions::batch(plan, batch);
    }
    let targets =
        plan.targets.iter().map(|target| format!("{} {}", target.label(), duration_ms(target.limit_ms)));
    let mut text = labelled("Model", harmless(&plan.model));
    text += &labelled("Traffic", traffic_line(&plan.traffic));
    text += &labelled("Targets", targets.collect::<Vec<_>>().join(", "));
    text += "\n";
    let Some(pick) = &plan.pick else { return text + &no_pick(plan) + &questions::exploration(plan) };

    let holds = plan.headroom.map(|headroom| match (headroom.rate_scale, headroom.at_least) {
        (1.0, _) => "; no room for 5% more traffic".to_owned(),
        (scale, true) => format!("; holds to at least {}× this traffic", significant(scale, 2)),
        (scale, false) => {
            format!("; holds to {}× this traffic", significant(scale, if scale < 1.5 { 3 } else { 2 }))
        }
    });
    let slow_end = significant(pick.fleet.evidence.slowdown(), 3);
    let lines = [
        headline(&pick.fleet, &pick.summary),
        latencies(pick) + &holds.unwrap_or_default(),
        basis(&pick.fleet),
        format!("passes even with steps {slow_end}× slower, the slow end of its error band"),
    ];
    text += &section("Pick", &lines);
    text += &super::autoscaling::scaler(&pick.fleet, &pick.summary);
    text += &rental(&pick.fleet);
    text += &super::cache::cache_and_sessions(&pick.summary);
    text += &format!("\n{}\n", table(plan, pick));

    let decisions = [
        plan.doubt.as_ref().map(doubt),
        advice::context(plan).map(|sentences| labelled("Context", by_sentence(&sentences))),
        plan.offload.as_ref().map(|saving| labelled("Offload", harmless(&advice::offload(saving)))),
        plan.disaggregation.as_ref().map(split),
        plan.break_even.as_ref().map(break_even),
        plan.autoscaling.as_ref().map(super::autoscaling::comparison).or(plan.scaling.as_ref().map(scaling)),
    ];
    let decisions: String = decisions.into_iter().flatten().collect();
    if !decisions.is_empty() {
        text += &(decisions + "\n");
    }
    text += &launch(&pick.fleet);
    let verify = match saved.map(Path::to_string_lossy) {
        Some(file) => format!("--plan {}", harmless(&shlex::try_quote(&file).unwrap_or_default())),
        None => format!("--plan plan.json   {}", Style::Dim.paint("# first add --out plan.json")),
    };
    text += &labelled("Verify", format!("berth sound --base-url URL {verify}"));
    text + &section("Assumes", &[pick.fleet.assumptions.clone(), advice::method(plan)].concat())
        + &questions::exploration(plan)
}

fn by_sentence(sentences: &str) -> String {
    harmless(sentences).replace(". ", ".\n")
}

fn doubt(doubt: &Doubt) -> String {
    let commands = doubt.commands.iter().map(|command| Style::Dim.paint(continued(&harmless(command))));
    section("Doubt", &Vec::from_iter([by_sentence(&advice::doubt(doubt))].into_iter().chain(commands)))
}

fn latencies(candidate: &Candidate) -> String {
    candidate.summary.targets.iter().map(attained).collect::<Vec<_>>().join(", ")
}

fn no_pick(plan: &Plan) -> String {
    let Some(closest) = &plan.closest else {
        let skipped =
            plan.skipped.iter().filter(|skipped| skipped.reason != Skipped::NO_PRICE).take(MOST_SKIPPED);
        let reasons = skipped.map(|Skipped { silicon, reason }| harmless(&format!("{silicon}: {reason}")));
        let lines =
            [Style::Bad.paint("no layout can run this model on this traffic")].into_iter().chain(reasons);
        return section("No fleet", &lines.collect::<Vec<_>>());
    };
    let most = count(plan.searched.max_replicas.into(), "replica");
    let binds = closest.summary.tightest().map(|Attainment { target, .. }| {
        let limit = format!("{} of {}", target.label(), duration_ms(target.limit_ms));
        match closest.verdict {
            Verdict::Fails => format!("the {limit} binds: {}", closest.reason),
            _ => format!("the {limit} binds: it is met, but {}", closest.reason),
        }
    });
    let lines = [headline(&closest.fleet, &closest.summary), latencies(closest)].into_iter().chain(binds);
    let remedies = match closest.fleet.serving.settings.engine.kind {
        EngineKind::Vllm | EngineKind::Sglang
            if closest.deployment.serving.silicon.class == SiliconClass::Gpu =>
        {
            "looser targets, --weight-dtype fp8, --kv-dtype fp8, --draft-tokens or --disaggregation"
        }
        _ => "looser targets, a smaller or quantised model, or a faster accelerator",
    };
    labelled("No fleet", Style::Bad.paint(format!("nothing of up to {most} passes")))
        + &section("Closest", &lines.collect::<Vec<_>>())
        + &format!("\n{}\n", table(plan, closest))
        + &labelled("Try", remedies)
        + &section("Assumes", &advice::method(plan))
}

/// `first`, then the alternatives.
fn table(plan: &Plan, first: &Candidate) -> Table {
    let targets = plan.targets.iter().map(|target| format!(">{}", target.label()));
    let mut table = Table::new(
        ["fleet", ">$/h"]
            .map(String::from)
            .into_iter()
            .chain(targets)
            .chain(["basis", "verdict"].map(String::from)),
    );
    let dtype = |candidate: &Candidate| candidate.fleet.serving.settings.weight_dtype;
    let one_dtype = plan.alternatives.iter().all(|other| dtype(other) == dtype(first));
    for candidate in [first].into_iter().chain(&plan.alternatives) {
        let Candidate { fleet, summary, reason, .. } = candidate;
        let label =
            if one_dtype { fleet.label() } else { format!("{}, {}", fleet.label(), dtype(candidate)) };
        let label = if candidate.sampled { format!("{label} ~") } else { label };
        let mut cells = vec![
            Cell::styled(label, if reason.is_empty() { Style::Bold } else { Style::default() }),
            Cell::from(fleet.price_hr.map_or("unknown".into(), |usd| money(usd).replace('$', ""))),
        ];
        cells.extend(summary.targets.iter().map(|attainment| {
            Cell::styled(
                latency(attainment.value_ms),
                if attainment.met { Style::default() } else { Style::Bad },
            )
        }));
        cells.push(Cell::styled(fleet.tag(), if fleet.measured { Style::default() } else { Style::Dim }));
        cells.push(match candidate.verdict {
            Verdict::Passes if reason.is_empty() => Cell::styled("passes: the pick", Style::Good),
            Verdict::Passes => Cell::from(format!("passes: {reason}")),
            Verdict::Marginal => Cell::styled(format!("marginal: {reason}"), Style::Warn),
            Verdict::Fails => Cell::styled(format!("fails: {reason}"), Style::Bad),
        });
        table.row(cells);
    }
    table
}

fn split(compared: &Disaggregation) -> String {
    let winner =
        if compared.split_wins { "splitting prefill from decode wins" } else { "aggregated serving wins" };
    let outcome = match (compared.aggregated_price_hr, compared.split_price_hr) {
        (Some(one), Some(two)) => {
            format!("{winner}, at {}/h against {}/h:", money(one.min(two)), money(one.max(two)))
        }
        _ => format!("{winner}:"),
    };
    section("Split", &[outcome, compared.reason.clone()])
}

fn break_even(even: &BreakEven) -> String {
    let traffic =
        format!("{}/s, {}× this traffic", significant(even.rate_rps, 2), significant(even.rate_scale, 2));
    let outcome = match even.within_headroom {
        true => format!("the pick is cheaper above {traffic}"),
        false => format!("the pick would break even at {traffic}, which it cannot hold"),
    };
    let cached =
        (even.cached_share > 0.0).then(|| format!(" with {} of prompts cached", percent(even.cached_share)));
    labelled(
        "API",
        format!("{}/h for this traffic{}; {outcome}", money(even.api_price_hr), cached.unwrap_or_default()),
    )
}

fn scaling(scaling: &Scaling) -> String {
    let outcome = match scaling.saving {
        saving if saving > 0.0005 => format!("and save {}", percent(saving)),
        _ => "and save nothing".into(),
    };
    let mut lines = vec![format!(
        "resizing each hour would cost {}/h {outcome}; replicas by hour:",
        money(scaling.price_hr)
    )];
    let width = scaling
        .hours
        .iter()
        .map(|hour| hour.replicas.to_string().len() + usize::from(!hour.passes))
        .max()
        .unwrap_or(1);
    lines.extend(scaling.hours.chunks(HOURS_A_LINE).take(MOST_DAYS).map(|day| {
        let hours = day.iter().map(|hour| {
            format!("{:>width$}", format!("{}{}", hour.replicas, if hour.passes { "" } else { "!" }))
        });
        hours.collect::<Vec<_>>().join(" ")
    }));
    if let Some(more) = scaling.hours.len().checked_sub(HOURS_A_LINE * MOST_DAYS).filter(|&more| more > 0) {
        lines.push(format!("and {} in --json", count(more as u64, "more hour")));
    }
    if scaling.hours.iter().any(|hour| !hour.passes) {
        lines.push("! marks an hour that more replicas do not bring within the targets".into());
    }
    lines.push("that ignores cold starts; --autoscale plans a real autoscaler".into());
    section("Scaling", &lines)
}
