//! A trace played against a live server, beside its replay.

use berth_measure::sound::Played;
use berth_plan::Replay;

use super::or_dash;
use crate::text::{Table, count, duration_ms, harmless, labelled, thousands};

pub fn played(played: &Played, predicted: &Replay) -> String {
    let requests = count(played.requests as u64, "request");
    let mut heading =
        labelled("Played", format!("{requests}, {} completed", thousands(played.completed as u64)));
    if played.failed > 0 {
        heading += &labelled("Failures", played.failures.to_string());
    }
    let fleet = &predicted.fleet;
    heading += &labelled("Predicted", format!("on {}, {}", harmless(&fleet.label()), fleet.tag()));

    let mut table = Table::new(["", "", ">measured", ">predicted", ">error"]);
    let summary = &predicted.summary;
    for (latency, measured, predicted) in [
        ("TTFT", played.ttft_ms, summary.ttft_ms),
        ("TPOT", played.tpot_ms, summary.tpot_ms),
        ("end to end", played.e2e_ms, summary.e2e_ms),
    ] {
        for (index, statistic) in ["mean", "p50", "p90", "p99"].into_iter().enumerate() {
            let [measured, predicted] =
                [measured, predicted].map(|all| all.map(|ms| [ms.mean, ms.p50, ms.p90, ms.p99][index]));
            let error = predicted.zip(measured).map(|(predicted, measured)| predicted / measured - 1.0);
            table.row([
                if index == 0 { latency } else { "" }.to_owned(),
                statistic.to_owned(),
                or_dash(measured, duration_ms),
                or_dash(predicted, duration_ms),
                or_dash(error, |error| format!("{:+.0}%", error * 100.0)),
            ]);
        }
    }
    format!("{heading}\n{table}")
}
