//! One replay.

use berth_plan::{Metric, Replay};

use super::cache::cache_and_sessions;
use super::fleet::{basis, headline, latency, launch, rental, section};
use crate::text::{
    Style, Table, count, duration_ms, duration_s, harmless, labelled, percent, significant, thousands,
    traffic_line,
};

/// `concurrency` is the number of clients or open sessions, if the replay ignored arrival times.
pub fn replay(replay: &Replay, traffic: &berth_traffic::Summary, concurrency: Option<u32>) -> String {
    let Replay { fleet, summary, slowdown, .. } = replay;
    let settings = &fleet.serving.settings;
    let mut text = labelled("Model", harmless(&fleet.model));
    text += &match concurrency {
        Some(open) => {
            let source =
                count(open.into(), if summary.session_s.is_some() { "open session" } else { "client" });
            labelled("Traffic", format!("{} from {source}", count(summary.requests, "request")))
        }
        None => labelled("Traffic", traffic_line(traffic)),
    };
    let slower = (*slowdown != 1.0).then(|| format!(", each {slowdown}× as long"));
    let limits = format!(
        "{}: up to {} and {} tokens a step{}",
        settings.engine,
        count(settings.max_num_seqs.into(), "request"),
        thousands(settings.max_num_batched_tokens.into()),
        slower.unwrap_or_default()
    );
    text += &section("Fleet", &[headline(fleet, summary), limits]);
    text += &super::autoscaling::scaler(fleet, summary);
    text += &rental(fleet);

    let mut table = Table::new(["", ">mean", ">p50", ">p90", ">p99", ">max"]);
    for (metric, values) in
        [(Metric::Ttft, summary.ttft_ms), (Metric::Tpot, summary.tpot_ms), (Metric::E2e, summary.e2e_ms)]
    {
        if let Some(values) = values {
            let figures = [values.mean, values.p50, values.p90, values.p99, values.max].map(duration_ms);
            table.row([metric.to_string()].into_iter().chain(figures));
        }
    }
    text += &format!("\n{table}\n");

    let targets = summary.targets.iter().map(|attainment| {
        let (target, value) = (&attainment.target, latency(attainment.value_ms));
        let outcome = if attainment.met { Style::Good.paint("met") } else { Style::Bad.paint("missed") };
        format!("{} {value} against {}: {outcome}", target.label(), duration_ms(target.limit_ms))
    });
    let within =
        summary.within_targets.map(|share| format!("{} of requests are within every limit", percent(share)));
    text += &section("Targets", &targets.chain(within).collect::<Vec<_>>());
    let served = format!(
        "{} of {}, at {} output and {} prompt tokens/s",
        thousands(summary.completed),
        count(summary.requests, "request"),
        significant(summary.output_tok_s, 3),
        significant(summary.prompt_tok_s, 3)
    );
    let warmup =
        (summary.warmup_s > 0.0).then(|| format!("after a warm-up of {}", duration_s(summary.warmup_s)));
    text += &section("Served", &[served].into_iter().chain(warmup).collect::<Vec<_>>());
    let batch = format!(
        "{} running on a replica, {} at the peak",
        significant(summary.mean_running, 2),
        summary.peak_running
    );
    text += &labelled("Batch", batch);
    let cache = format!(
        "{} of {} tokens in use, {} at the peak; {}",
        percent(summary.mean_kv_usage),
        thousands(fleet.serving.kv_capacity_tokens),
        percent(summary.peak_kv_usage),
        count(summary.preemptions, "preemption"),
    );
    text += &labelled("KV cache", cache);
    text += &cache_and_sessions(summary);

    let bands = &fleet.evidence.bands;
    let ranges = [(Metric::Ttft, summary.ttft_ms, bands.ttft), (Metric::Tpot, summary.tpot_ms, bands.tpot)];
    let ranges = ranges.into_iter().filter_map(|(metric, values, band)| {
        let [low, high] = band.around(values?.mean).map(duration_ms);
        Some(format!("mean {metric} {low} to {high}"))
    });
    text +=
        &section("Basis", &[basis(fleet), format!("80% bands: {}", ranges.collect::<Vec<_>>().join(", "))]);
    text += &section("Assumes", &fleet.assumptions);
    text + "\n" + &launch(fleet)
}
