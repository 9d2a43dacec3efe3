//! A rehearsal on a terminal: the load, how well it was reproduced, then the changes.

use berth_diagnose::{Check, Load, Outcome, Rehearsal};

use crate::text::{
    Cell, Style, Table, count, duration_ms, duration_s, labelled, money, percent, significant,
};

pub(super) fn rehearsal(rehearsal: &Rehearsal) -> String {
    let mut text = labelled("Rehearsal", &rehearsal.summary);
    text.extend(rehearsal.load.iter().map(|it| labelled("Load", load(it))));
    text.extend(rehearsal.assumptions.iter().map(|assumption| labelled("Assumed", assumption)));
    if !rehearsal.checks.is_empty() {
        text += &format!("\n{}", checks(&rehearsal.checks));
    }
    let Some(baseline) = &rehearsal.baseline else { return text };
    let mut table = Table::new(["change", "flag", ">p99 TTFT", ">p99 TPOT", ">p99 E2E", ">tokens/s", ">$/h"]);
    table.row(row("none", "", baseline, Style::Bold));
    for remedy in &rehearsal.remedies {
        let style = if remedy.helps { Style::Good } else { Style::Dim };
        let change =
            if remedy.helps { remedy.change.clone() } else { format!("{} (no gain)", remedy.change) };
        table.row(row(&change, remedy.flag.as_deref().unwrap_or_default(), &remedy.outcome, style));
    }
    text += &format!("\n{table}\n");
    let band = rehearsal.bands.map_or(String::new(), |bands| {
        format!(", 80% band {}× to {}×", significant(bands.tpot.low, 2), significant(bands.tpot.high, 3))
    });
    let advice = match rehearsal.remedies.first().filter(|best| best.helps) {
        Some(best) => {
            let change = |read: fn(&Outcome) -> f64| {
                format!("from {} to {}", duration_ms(read(baseline)), duration_ms(read(&best.outcome)))
            };
            let (ttft, total) = (change(|it| it.ttft_ms.p99), change(|it| it.e2e_ms.p99));
            let caveat = best.caveat.as_ref().map_or(String::new(), |caveat| format!("\nbut {caveat}"));
            format!(
                "{}: p99 TTFT {ttft}, whole requests {total}{caveat}",
                best.flag.as_ref().unwrap_or(&best.change)
            )
        }
        None => "none of these changes takes a tenth off a p99".into(),
    };
    let basis = format!("PREDICTED (accelerator {}{band}); ranked by p99 E2E times cost", rehearsal.basis);
    text + &labelled("Try", advice) + &labelled("Basis", basis)
}

fn load(load: &Load) -> String {
    let arrivals = match (load.concurrency, load.arrival_rps) {
        (Some(clients), _) => count(clients.into(), "client"),
        (None, rate) => format!("{} requests/s", significant(rate.unwrap_or(0.0), 2)),
    };
    let overload = load.overload_s.map_or(String::new(), |seconds| format!(" for {}", duration_s(seconds)));
    let [prompt, output] = [load.prompt_tokens, load.output_tokens].map(|tokens| significant(tokens, 1));
    format!("{arrivals}{overload}, {prompt} tokens in and {output} out")
}

fn checks(checks: &[Check]) -> Table {
    let mut table = Table::new(["mean", ">seen", ">simulated", ""]);
    for check in checks {
        let figure = |value: f64| match check.metric {
            "kv_usage" => percent(value),
            metric if metric.ends_with("_ms") => duration_ms(value),
            _ => significant(value, 2),
        };
        let verdict = if check.matches { Cell::from("") } else { Cell::styled("differs", Style::Bad) };
        let name = match check.metric {
            "kv_usage" => "KV use",
            "prefill_tok_s" => "prefilled/s",
            "output_tok_s" => "output/s",
            "ttft_ms" => "TTFT",
            "token_gap_ms" => "token gap",
            plain => plain,
        };
        table.row([name.into(), figure(check.observed).into(), figure(check.simulated).into(), verdict]);
    }
    table
}

fn row(change: &str, flag: &str, outcome: &Outcome, style: Style) -> [Cell; 7] {
    [
        Cell::styled(change, style),
        flag.into(),
        duration_ms(outcome.ttft_ms.p99).into(),
        outcome.tpot_ms.map_or(String::new(), |tpot| duration_ms(tpot.p99)).into(),
        duration_ms(outcome.e2e_ms.p99).into(),
        significant(outcome.output_tok_s, 2).into(),
        outcome.price_hr.map_or("unknown".into(), money).into(),
    ]
}
