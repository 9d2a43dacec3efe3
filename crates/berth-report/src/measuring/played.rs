//! A trace played against a live server, beside its replay.

use berth_measure::sound::{Played, PlayedTarget};
use berth_plan::{Percentiles, Replay};

use super::or_dash;
use crate::text::{Style, Table, count, duration_ms, harmless, labelled, percent, thousands};

pub fn played(played: &Played, predicted: &Replay) -> String {
    let mut heading: String = played.targets.iter().map(|it| labelled("Target", target(it))).collect();
    let requests = count(played.requests as u64, "request");
    heading += &labelled("Played", format!("{requests}, {} completed", thousands(played.completed as u64)));
    if played.failed > 0 {
        heading += &labelled("Failures", played.failures.to_string());
    }
    let (fleet, summary) = (&predicted.fleet, &predicted.summary);
    if summary.prefix_hit_ratio > 0.0 || played.prefix_hit_ratio > Some(0.0) {
        let measured = match played.prefix_hit_ratio {
            Some(ratio) => format!("{} of prompt tokens", percent(ratio)),
            None => "the server does not report it".into(),
        };
        heading +=
            &labelled("Cached", format!("{measured}; {} predicted", percent(summary.prefix_hit_ratio)));
    }
    heading += &labelled("Predicted", format!("on {}, {}", harmless(&fleet.label()), fleet.tag()));

    let mut table = Table::new(["", "", ">measured", ">predicted", ">error"]);
    let measured = played.latencies;
    add_rows(&mut table, "TTFT", [measured.ttft_ms, summary.ttft_ms], 1.0);
    add_rows(&mut table, "TPOT", [measured.tpot_ms, summary.tpot_ms], 1.0);
    add_rows(&mut table, "end to end", [measured.e2e_ms, summary.e2e_ms], 1.0);
    if played.session_s.is_some() {
        add_rows(&mut table, "session", [played.session_s, summary.session_s], 1e3);
    }
    format!("{heading}\n{table}")
}

fn target(judged: &PlayedTarget) -> String {
    let verdict = if judged.met { Style::Good.paint("met") } else { Style::Bad.paint("missed") };
    let goal = format!("{} within {}", judged.target.label(), duration_ms(judged.target.limit_ms));
    let Some(value_ms) = judged.value_ms else { return format!("{goal}: no request has this latency") };
    let (misses, requests) = (thousands(judged.misses as u64), count(judged.requests as u64, "request"));
    format!("{goal}: {verdict} ({}; {misses} of {requests} late or failed)", latency(value_ms))
}

fn latency(ms: f64) -> String {
    if ms.is_finite() { duration_ms(ms) } else { "no answer".into() }
}

fn add_rows(table: &mut Table, name: &str, measured_and_predicted: [Option<Percentiles>; 2], unit_ms: f64) {
    for (index, statistic) in ["mean", "p50", "p90", "p99"].into_iter().enumerate() {
        let [measured, predicted] = measured_and_predicted
            .map(|all| all.map(|it| [it.mean, it.p50, it.p90, it.p99][index] * unit_ms));
        let answered = measured.filter(|ms| ms.is_finite());
        let error = predicted.zip(answered).map(|(predicted, measured)| predicted / measured - 1.0);
        table.row([
            if index == 0 { name } else { "" }.to_owned(),
            statistic.to_owned(),
            or_dash(measured, latency),
            or_dash(predicted, duration_ms),
            or_dash(error, |error| format!("{:+.0}%", error * 100.0)),
        ]);
    }
}
