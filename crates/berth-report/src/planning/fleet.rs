//! What a plan and a replay both say about a fleet.

use berth_plan::{Attainment, Fleet, FleetGroup, Summary};

use crate::text::{Style, count, duration_ms, harmless, labelled, money, significant, thousands};

/// A launch line is continued with a backslash past this many characters.
const COMMAND_WIDTH: usize = 86;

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
    section("Rent", &lines)
}

/// The command of each group, and the cache size that its log should show.
pub(super) fn launch(fleet: &Fleet) -> String {
    let (mut commands, mut expected) = (Vec::new(), Vec::new());
    if fleet.serving.launch.contains(" \"$MODEL\"") {
        let dtype = fleet.serving.settings.weight_dtype;
        commands.push(Style::Dim.paint(format!("# set MODEL to a checkpoint of this model in {dtype}")));
    }
    for (role, group) in groups(fleet) {
        if fleet.prefill.is_some() || group.settings.nodes > 1 {
            let nodes = (group.settings.nodes > 1)
                .then(|| format!(", on each of its {} nodes", group.settings.nodes));
            commands.push(Style::Dim.paint(format!("# each {role}replica{}", nodes.unwrap_or_default())));
        }
        commands.push(continued(&harmless(&group.launch)));
        let per_log = group.kv_capacity_tokens / u64::from(group.settings.attention_dp());
        let rounding = 10_u64.pow(per_log.max(1).ilog10().saturating_sub(2));
        let tokens = thousands((per_log + rounding / 2) / rounding * rounding);
        expected.push(format!("{role}KV cache size: about {tokens} tokens"));
    }
    section("Launch", &commands) + &section("Expect", &expected)
}

fn groups(fleet: &Fleet) -> impl Iterator<Item = (&'static str, &FleetGroup)> {
    let serving = if fleet.prefill.is_some() { "decode " } else { "" };
    fleet.prefill.iter().map(|group| ("prefill ", group)).chain([(serving, &fleet.serving)])
}

/// Breaks a command before flags, never inside quotes.
pub(super) fn continued(command: &str) -> String {
    let (mut text, mut line_start, mut taken) = (String::new(), 0, 0);
    let ends = command.match_indices(" --").map(|(at, _)| at).chain([command.len()]);
    for end in ends.filter(|&end| shlex::split(&command[..end]).is_some()) {
        if taken > line_start && end - line_start > COMMAND_WIDTH {
            text += " \\\n ";
            line_start = taken;
        }
        text += &command[taken..end];
        taken = end;
    }
    text + &command[taken..]
}

/// Nothing if there are no lines.
pub(super) fn section(label: &str, lines: &[String]) -> String {
    if lines.is_empty() { String::new() } else { labelled(label, lines.join("\n")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_continued_command_has_the_same_words() {
        let command =
            format!("vllm serve '{}' {}", "a --b ".repeat(30), "--max-num-seqs 256 ".repeat(12).trim_end());
        assert!(continued(&command).lines().count() > 2);
        let words = |text: &str| {
            let script = format!("printf '[%s]' {text}");
            std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout
        };
        assert!(words(&command).starts_with(b"[vllm][serve][a --b a"));
        assert_eq!(words(&continued(&command)), words(&command));
    }
}
