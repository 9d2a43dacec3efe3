//! The page of `berth diagnose`.

use berth_diagnose::{Diagnosis, Figures, Finding, NeutralTrace, Outcome, Rehearsal, Status, Verdict};

use super::chart::Chart;
use super::page::{Cell, Figure, Page, Section, Tone};
use super::scale::Unit;
use crate::text::{count, duration_ms, duration_s, money, percent, significant};

/// How the summary starts when slow tokens are its subject.
const SLOW: &str = "The server is slow";

const TIMELINE_POINTS: usize = 240;

/// The worst replicas are listed, up to this many.
const MAX_LISTED_REPLICAS: usize = 32;

/// A diagnosis, with charts of the trace that it judged.
pub fn diagnosis(diagnosis: &Diagnosis, trace: &NeutralTrace) -> String {
    let Diagnosis { figures, period, .. } = diagnosis;
    let primary = diagnosis.findings.iter().find(|finding| Some(finding.class) == diagnosis.primary);
    let headline = match (primary, diagnosis.status) {
        _ if diagnosis.targets.iter().any(|check| check.met == Some(false)) => "Targets are missed",
        _ if diagnosis.summary.starts_with(SLOW) => SLOW,
        (Some(finding), _) => finding.hypothesis,
        (None, Status::Healthy) => "The server shows no pressure",
        (None, _) => "The metrics do not settle it",
    };
    let next_step = primary.map(|finding| {
        let alternatives =
            (!finding.alternatives.is_empty()).then(|| ("Other causes", sentences(finding.alternatives)));
        Section::new("How to confirm it", "A finding is a hypothesis that the metrics support, not a proof.")
            .facts([("Experiment", sentences(&[finding.experiment]))].into_iter().chain(alternatives))
    });
    let sections = [
        over_time(diagnosis, trace),
        findings(diagnosis),
        replicas(diagnosis),
        Section::new("Caveats", "").list(&diagnosis.notes),
    ];
    Page {
        kind: "Diagnosis",
        subject: format!(
            "{}, {}, {} over {}",
            diagnosis.engine.as_deref().unwrap_or("unknown engine"),
            count(diagnosis.replicas.len() as u64, "replica"),
            count(period.samples as u64, "sample"),
            duration_s(period.end_s - period.start_s)
        ),
        headline: headline.to_owned(),
        badges: vec![status(diagnosis.status)],
        lead: sentences(&[diagnosis
            .summary
            .strip_prefix(&format!("{headline}: "))
            .unwrap_or(&diagnosis.summary)]),
        figures: vec![
            Figure::new(
                "Waiting",
                amount(figures.waiting),
                format!("with {} running", amount(figures.running)),
            ),
            Figure::new(
                "KV cache in use",
                share(figures.kv_usage),
                format!("peak {}", share(figures.peak_kv_usage)),
            ),
            Figure::new("Time to first token", time(figures.ttft_ms), "mean"),
            Figure::new("Time per output token", time(figures.tpot_ms.or(figures.token_gap_ms)), "mean"),
            Figure::new("Output", amount(figures.output_tok_s), "tokens a second"),
        ],
        sections: std::iter::once(targets(diagnosis))
            .chain(next_step)
            .chain(diagnosis.rehearsal.iter().map(fixes))
            .chain(sections)
            .collect(),
    }
    .render()
}

fn known(value: Option<f64>) -> f64 {
    value.unwrap_or(f64::NAN)
}

fn amount(value: Option<f64>) -> String {
    significant(known(value), 2)
}

fn share(value: Option<f64>) -> String {
    percent(known(value))
}

fn time(ms: Option<f64>) -> String {
    duration_ms(known(ms))
}

/// Clauses, each with a capital and a full stop.
fn sentences<S: AsRef<str>>(clauses: &[S]) -> String {
    let sentence = |clause: &S| {
        let mut letters = clause.as_ref().trim_end_matches('.').chars();
        letters
            .next()
            .into_iter()
            .flat_map(char::to_uppercase)
            .chain(letters)
            .chain(['.'])
            .collect::<String>()
    };
    clauses.iter().map(sentence).collect::<Vec<_>>().join(" ")
}

fn status(status: Status) -> Cell {
    let tone = match status {
        Status::Healthy => Tone::Good,
        Status::Inconclusive => Tone::Warn,
        Status::Pressure => Tone::Bad,
    };
    Cell::badge(status.name(), tone)
}

fn targets(diagnosis: &Diagnosis) -> Section {
    let rows = diagnosis.targets.iter().map(|check| {
        let tone = check.met.map_or(Tone::Warn, |met| if met { Tone::Good } else { Tone::Bad });
        vec![check.label().into(), Cell::badge(check.verdict(), tone), sentences(&[&check.because]).into()]
    });
    Section::new("Targets", "").table(&["Target", "", "Because"], rows)
}

fn fixes(rehearsal: &Rehearsal) -> Section {
    let row = |change: Cell, verdict: Cell, outcome: &Outcome| {
        let latencies = [Some(outcome.ttft_ms), outcome.tpot_ms, Some(outcome.e2e_ms)]
            .map(|ms| time(ms.map(|ms| ms.p99)));
        let rest = [significant(outcome.output_tok_s, 2), money(known(outcome.price_hr))];
        [change, verdict].into_iter().chain(latencies.into_iter().chain(rest).map(Cell::from)).collect()
    };
    let baseline = rehearsal.baseline.iter().map(|outcome| row("no change".into(), "".into(), outcome));
    let remedies = rehearsal.remedies.iter().map(|remedy| {
        let remarks: Vec<_> = remedy.flag.iter().chain(&remedy.caveat).map(String::as_str).collect();
        let verdict = if remedy.helps { Cell::badge("helps", Tone::Good) } else { "no gain".into() };
        row(Cell::from(&remedy.change).remark(remarks.join("; ")), verdict, &remedy.outcome)
    });
    let intro = format!("Simulated, not measured; the accelerator is {}.", rehearsal.basis);
    let headings = [
        "Change, best first",
        "",
        ">p99 TTFT",
        ">p99 TPOT",
        ">p99 E2E",
        ">Tokens a second",
        ">Price an hour",
    ];
    Section::new("Rehearsed fixes", intro)
        .table(&headings, baseline.chain(remedies))
        .list([&rehearsal.summary].into_iter().chain(&rehearsal.assumptions))
}

fn over_time(diagnosis: &Diagnosis, trace: &NeutralTrace) -> Section {
    let (points, period) = (diagnosis.timeline(trace, TIMELINE_POINTS), diagnosis.period);
    let start_s = trace.replicas[diagnosis.replicas[0].index].samples.first().map_or(0.0, |first| first.t_s);
    let line = |read: fn(&Figures) -> Option<f64>| {
        points.iter().map(move |point| (point.t_s - start_s, known(read(&point.figures))))
    };
    let is_episode = period.samples < period.trace_samples;
    let chart = |title, unit| Chart {
        span: is_episode.then_some((period.start_s - start_s, period.end_s - start_s)),
        ..Chart::new(title, "time", Unit::Clock, unit)
    };
    let intro = if is_episode { "The shaded stretch is the worst, and is the one judged." } else { "" };
    Section::new("What the server showed", intro).charts([
        chart("Requests", Unit::Count)
            .line("running", line(|f| f.running))
            .line("waiting", line(|f| f.waiting)),
        chart("KV cache in use", Unit::Share).line("", line(|f| f.kv_usage)),
        chart("Mean time to first token", Unit::Ms)
            .line("all", line(|f| f.ttft_ms))
            .line("queued", line(|f| f.queue_ms)),
        chart("Mean time between tokens", Unit::Ms).line("", line(|f| f.token_gap_ms.or(f.tpot_ms))),
        chart("Tokens a second", Unit::Count)
            .line("output", line(|f| f.output_tok_s))
            .line("prefill", line(|f| f.prefill_tok_s)),
        chart("Requests a second", Unit::Count)
            .line("completed", line(|f| f.completion_rps))
            .line("arrived", line(|f| f.arrival_rps))
            .line("preempted", line(|f| f.preemptions_per_s)),
    ])
}

fn findings(diagnosis: &Diagnosis) -> Section {
    let mut findings: Vec<_> = diagnosis.findings.iter().collect();
    findings.sort_by_key(|finding| {
        std::cmp::Reverse((Some(finding.class) == diagnosis.primary, finding.verdict))
    });
    let row = |finding: &Finding| {
        let (tone, reasons) = match finding.verdict {
            Verdict::Supported => (Tone::Bad, sentences(&finding.evidence)),
            Verdict::NotSupported => (Tone::Good, sentences(&finding.counterevidence)),
            Verdict::Inconclusive if finding.missing_evidence.is_empty() => {
                (Tone::Warn, sentences(&[&finding.evidence[..], &finding.counterevidence].concat()))
            }
            Verdict::Inconclusive => (Tone::Warn, format!("Needs {}.", finding.missing_evidence.join("; "))),
        };
        let hypothesis = Cell::from(finding.hypothesis).remark(finding.class.name());
        vec![hypothesis, Cell::badge(finding.verdict.name(), tone), reasons.into()]
    };
    Section::new("Findings", "Where evidence is missing, a finding is inconclusive.")
        .table(&["Hypothesis", "Verdict", "Evidence"], findings.into_iter().map(row))
}

fn replicas(diagnosis: &Diagnosis) -> Section {
    let listed = if diagnosis.replicas.len() > 1 { MAX_LISTED_REPLICAS } else { 0 };
    let rows = diagnosis.replicas.iter().take(listed).map(|replica| {
        let Figures { running, waiting, kv_usage, ttft_ms, .. } = replica.figures;
        let status = status(replica.status).remark(replica.primary.map_or("", |class| class.name()));
        let figures = [amount(running), amount(waiting), share(kv_usage), time(ttft_ms)].map(Cell::from);
        [Cell::from(&replica.name), status].into_iter().chain(figures).collect()
    });
    let intro = match diagnosis.replicas.len() > MAX_LISTED_REPLICAS {
        true => format!("The worst {MAX_LISTED_REPLICAS}."),
        false => "Worst first.".to_owned(),
    };
    Section::new("Replicas", intro)
        .table(&["Replica", "Status", ">Running", ">Waiting", ">KV cache", ">Mean TTFT"], rows)
}
