//! What the pages of a plan and of a replay both say about one fleet.

use berth_plan::launch::LaunchStep;
use berth_plan::{
    Attainment, Fleet, FleetGroup, HOURS_A_MONTH, Metric, Replay, ReplicaSample, Sample, Summary,
};

use super::chart::{Chart, Dot, Limit};
use super::page::{Cell, Figure, Section, Tone};
use super::scale::Unit;
use crate::text::{count, duration_ms, duration_s, money, percent, significant, thousands, traffic_line};

/// Points of a latency curve, from the fastest request to p99.9.
const CURVE_POINTS: u32 = 90;

pub(super) fn in_words(metric: Metric) -> &'static str {
    match metric {
        Metric::Ttft => "Time to first token",
        Metric::Tpot => "Time per output token",
        Metric::E2e => "Time to last token",
    }
}

pub(super) fn latency(attainment: &Attainment) -> String {
    attainment.value_ms.map_or_else(|| "none".to_owned(), duration_ms)
}

pub(super) fn evidence_badge(fleet: &Fleet) -> Cell {
    Cell::badge(fleet.tag(), if fleet.measured { Tone::Good } else { Tone::Warn })
}

/// How far to trust a fleet's latencies, in a sentence.
pub(super) fn trust(fleet: &Fleet) -> String {
    let support = &fleet.evidence.support;
    if !fleet.measured {
        return "No real run is close to this deployment, so measure one replica before you commit.".into();
    }
    let error = support.error_pct.map(|pct| format!(", with a median error of {}", percent(pct / 100.0)));
    format!("Its speed is fitted to {}{}.", count(support.rows.into(), "real run"), error.unwrap_or_default())
}

pub(super) fn figures(fleet: &Fleet, summary: &Summary) -> Vec<Figure> {
    let mut figures = Vec::new();
    figures.extend(
        fleet.price_hr.map(|usd| {
            Figure::new("Price a month", money(usd * HOURS_A_MONTH), format!("at {}/h", money(usd)))
        }),
    );
    figures.extend(
        summary.cost_per_mtok.map(|usd| Figure::new("Cost", money(usd), "per million output tokens")),
    );
    for attainment in &summary.targets {
        let target = attainment.target;
        let verdict = if attainment.met { "within" } else { "over" };
        let note = format!("p{}, {verdict} {}", target.percentile, duration_ms(target.limit_ms));
        figures.push(Figure::new(in_words(target.metric), latency(attainment), note));
    }
    let untargeted = [(Metric::Ttft, summary.ttft_ms), (Metric::Tpot, summary.tpot_ms)];
    for (metric, values) in untargeted.into_iter().filter(|_| summary.targets.is_empty()) {
        figures.extend(values.map(|values| {
            Figure::new(
                in_words(metric),
                duration_ms(values.p99),
                format!("p99; median {}", duration_ms(values.p50)),
            )
        }));
    }
    figures
}

pub(super) fn distributions(replay: &Replay) -> Section {
    let Summary { ttft_ms, tpot_ms, e2e_ms, targets, within_targets, .. } = &replay.summary;
    let metrics = [(Metric::Ttft, ttft_ms), (Metric::Tpot, tpot_ms), (Metric::E2e, e2e_ms)];
    let is_charted = |metric| metric != Metric::E2e || targets.iter().any(|it| it.target.metric == metric);
    let charts =
        metrics.iter().filter(|(metric, _)| is_charted(*metric)).map(|&(metric, _)| curve(replay, metric));
    let rows = metrics.iter().filter_map(|&(metric, values)| {
        let values = values.as_ref()?;
        let figures = [values.mean, values.p50, values.p90, values.p99, values.max].map(duration_ms);
        let name = Cell::from(in_words(metric)).remark(metric);
        Some([name].into_iter().chain(figures.map(Cell::from)).collect())
    });
    let within = within_targets.map(|share| format!(" The share within every limit is {}.", percent(share)));
    let intro = format!("Only one request in 100 is slower than p99.{}", within.unwrap_or_default());
    Section::new("What users would see", intro)
        .charts(charts)
        .table(&["", ">Mean", ">p50", ">p90", ">p99", ">Worst"], rows)
}

fn curve(replay: &Replay, metric: Metric) -> Chart {
    let mut values: Vec<_> = replay.served.iter().filter_map(|served| served.latency_ms(metric)).collect();
    values.sort_unstable_by(f64::total_cmp);
    let points = (0..=CURVE_POINTS).filter_map(|step| {
        let share = 1.0 - 1e-3_f64.powf(f64::from(step) / f64::from(CURVE_POINTS));
        let rank = (share * values.len() as f64).ceil() as usize;
        Some((share * 100.0, *values.get(rank.saturating_sub(1))?))
    });
    let mut chart =
        Chart::new(in_words(metric), "percentile of requests", Unit::Percentile, Unit::Ms).line("", points);
    for attainment in replay.summary.targets.iter().filter(|it| it.target.metric == metric) {
        let target = attainment.target;
        let label = format!("target: p{} under {}", target.percentile, duration_ms(target.limit_ms));
        chart.limits.push(Limit { upright: false, at: target.limit_ms, label });
        chart.dots.extend(attainment.value_ms.map(|y| Dot {
            x: target.percentile,
            y,
            mark: String::new(),
            tooltip: format!("{}: {}", target.label(), duration_ms(y)),
            tone: if attainment.met { Tone::Pick } else { Tone::Bad },
        }));
    }
    chart
}

pub(super) fn over_time(replay: &Replay) -> Section {
    let line =
        |read: fn(&Sample) -> f64| replay.samples.iter().map(move |sample| (sample.time_s, read(sample)));
    fn total(sample: &Sample, of: fn(&ReplicaSample) -> u32) -> f64 {
        sample.replicas.iter().chain(&sample.prefill).map(|replica| f64::from(of(replica))).sum()
    }
    fn kv_usages(sample: &Sample) -> impl Iterator<Item = f64> {
        sample.replicas.iter().map(|replica| replica.kv_usage)
    }
    let requests = Chart::new("Requests", "time", Unit::Clock, Unit::Count)
        .line("running", line(|sample| total(sample, |replica| replica.running)))
        .line("queued", line(|sample| total(sample, |replica| replica.waiting)));
    let cache = Chart::new("KV cache in use", "time", Unit::Clock, Unit::Share);
    let mean = replay.samples.iter().map(|sample| {
        let ready = replay.summary.autoscaling.as_ref().and_then(|scaled| scaled.ready_at(sample.time_s));
        let ready = ready.map_or(sample.replicas.len(), |ready| ready as usize);
        (sample.time_s, kv_usages(sample).take(ready).sum::<f64>() / ready as f64)
    });
    let cache = match replay.fleet.serving.replicas {
        1 => cache.line("", mean),
        _ => cache
            .line("mean", mean)
            .line("fullest replica", line(|sample| kv_usages(sample).fold(0.0, f64::max))),
    };
    let intro = format!(
        "The lines are samples. At its fullest a replica uses {} of its KV cache and runs {}; the run has {}.",
        percent(replay.summary.peak_kv_usage),
        count(replay.summary.peak_running.into(), "request"),
        count(replay.summary.preemptions, "preemption"),
    );
    Section::new("Load over time", intro).charts([requests, cache])
}

pub(super) fn launch(fleet: &Fleet) -> Vec<Section> {
    let logged_cache = |group: &FleetGroup| {
        let tokens = thousands(group.kv_capacity_tokens / u64::from(group.settings.attention_dp()));
        format!(" The engine should log a KV cache of about {tokens} tokens.")
    };
    let section = |(at, step): (usize, &LaunchStep)| {
        let mut intro = format!("Run this command {}.", step.runs_on);
        if !step.set.is_empty() {
            intro += &format!(" First set {}.", step.set.join(", and "));
        }
        match (step.role, &fleet.prefill) {
            ("router", _) => {}
            ("prefill", Some(prefill)) => intro += &logged_cache(prefill),
            _ => intro += &logged_cache(&fleet.serving),
        }
        if at + 1 == fleet.processes.len() {
            intro.extend(fleet.launch_notes.iter().map(|note| format!(" {note}")));
        }
        let heading = if step.role == "replica" { "Launch".into() } else { format!("Launch: {}", step.role) };
        Section::new(&heading, intro).command(&step.command)
    };
    fleet.processes.iter().enumerate().map(section).collect()
}

pub(super) fn traffic_fact(traffic: &berth_traffic::Summary) -> (&'static str, String) {
    let (prompt, output) =
        (significant(traffic.prompt_tokens.mean, 3), significant(traffic.output_tokens.mean, 3));
    let (line, span) = (traffic_line(traffic), duration_s(traffic.duration_s));
    ("Traffic", format!("{line}; over {span}, with a mean of {prompt} prompt and {output} output tokens"))
}

pub(super) fn assumptions(fleet: &Fleet, traffic: &berth_traffic::Summary) -> Section {
    let (settings, evidence) = (&fleet.serving.settings, &fleet.evidence);
    let engine = format!(
        "{}, {} weights, {} KV cache, context of {} tokens; at most {} requests and {} tokens a step; {} routing",
        settings.engine,
        settings.weight_dtype,
        settings.kv_dtype,
        thousands(settings.max_model_len.into()),
        thousands(settings.max_num_seqs.into()),
        thousands(settings.max_num_batched_tokens.into()),
        fleet.features.routing,
    );
    let error =
        evidence.support.error_pct.map(|pct| format!(", with a median error of {}", percent(pct / 100.0)));
    let support = match fleet.measured {
        true => format!(
            "MEASURED: fitted to {}{}",
            count(evidence.support.rows.into(), "real run"),
            error.unwrap_or_default()
        ),
        false if evidence.support.rows > 0 && !evidence.unmeasured.is_empty() => format!(
            "prior: extrapolated from {} to {}",
            count(evidence.support.rows.into(), "real run"),
            evidence.unmeasured.join(", ")
        ),
        false => {
            "prior: from the datasheet and similar accelerators, with no measurement of its own".to_owned()
        }
    };
    let [ttft, tpot, _] = evidence.bands.each().map(|band| format!("{:.2} to {:.2}×", band.low, band.high));
    let bands = format!(
        "four measurements in five are expected within {ttft} of the predicted TTFT and {tpot} of TPOT"
    );
    let prices: Vec<_> = fleet.prefill.iter().chain([&fleet.serving]).map(price).collect();
    let facts = [
        traffic_fact(traffic),
        ("Engine", engine),
        ("Prices", prices.join("; ")),
        ("Evidence", support),
        ("Error band", bands),
    ];
    Section::new(
        "Assumptions",
        "Every latency here is simulated. Measure the real server before you commit to it.",
    )
    .facts(facts)
    .list(&fleet.assumptions)
}

fn price(group: &FleetGroup) -> String {
    let Some(rental) = &group.rental else { return format!("{} has no price", group.silicon) };
    let instances = rental.instances.iter().map(|rented| {
        let (instance, spot) = (&rented.instance, if rented.instance.spot { " spot" } else { "" });
        format!(
            "{} × {} at {}/h{spot} {}",
            rented.count,
            instance.name,
            money(instance.price_hr),
            instance.region
        )
    });
    let chip_hr = rental.price_hr / f64::from(group.replicas) / f64::from(group.settings.chips());
    (instances.map(|text| text.trim_end().to_owned()).reduce(|all, next| format!("{all}, {next}")))
        .unwrap_or_else(|| format!("{} at {} a chip-hour", group.silicon, money(chip_hr)))
}
