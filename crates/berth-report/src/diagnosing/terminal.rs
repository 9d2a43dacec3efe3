//! `berth diagnose` on a terminal: the sentence, what was seen, then the evidence.

use berth_diagnose::{Class, Diagnosis, Figures, Finding, Physics, Status, Verdict};

use crate::text::{
    Cell, Style, Table, count, duration_ms, duration_s, harmless, labelled, percent, significant,
};

/// The rest are in `--json`.
const MOST_REPLICAS: usize = 16;

pub fn diagnosis(diagnosis: &Diagnosis) -> String {
    let mut text = format!("{}\n\n", style(diagnosis.status).paint(harmless(&diagnosis.summary)));
    for check in &diagnosis.targets {
        text +=
            &labelled("Target", format!("{}: {}, since {}", check.label(), check.verdict(), check.because));
    }
    let primary =
        diagnosis.primary.map_or(String::new(), |class| format!(", primary cause {}", class.name()));
    text += &labelled("Status", format!("{}{primary} ({})", diagnosis.status.name(), period(diagnosis)));
    for (label, parts) in seen(&diagnosis.figures) {
        if !parts.is_empty() {
            text += &labelled(label, parts.join(", "));
        }
    }
    if let Some(physics) = &diagnosis.physics {
        text += &labelled("Physics", derived(physics));
    }
    text += &format!("\n{}", findings(diagnosis));
    let first = &diagnosis.replicas[0];
    if diagnosis.replicas.iter().any(|other| (other.status, other.primary) != (first.status, first.primary)) {
        text += &format!("\n{}", replicas(diagnosis));
    }
    if diagnosis.primary.is_some() || !diagnosis.notes.is_empty() {
        text += "\n";
    }
    if let Some(cause) = diagnosis.findings.iter().find(|finding| Some(finding.class) == diagnosis.primary) {
        text += &labelled("Test it", cause.experiment);
        text += &labelled("Or else", cause.alternatives.join("\n"));
    }
    for note in &diagnosis.notes {
        text += &labelled("Note", harmless(note));
    }
    if let Some(rehearsal) = &diagnosis.rehearsal {
        text += &format!("\n{}", super::rehearsal::rehearsal(rehearsal));
    }
    text
}

fn style(status: Status) -> Style {
    match status {
        Status::Healthy => Style::Good,
        Status::Inconclusive => Style::Warn,
        Status::Pressure => Style::Bad,
    }
}

fn period(diagnosis: &Diagnosis) -> String {
    let period = diagnosis.period;
    let mut parts: Vec<_> = diagnosis.engine.iter().map(|engine| harmless(engine)).collect();
    parts.extend((diagnosis.replicas.len() > 1).then(|| count(diagnosis.replicas.len() as u64, "replica")));
    let mut samples = count(period.samples as u64, "sample");
    if period.end_s > period.start_s {
        samples += &format!(" over {}", duration_s(period.end_s - period.start_s));
    }
    parts.push(samples);
    if period.samples < period.trace_samples {
        let whole = count(period.trace_samples as u64, "sample");
        parts.push(format!("the worst stretch of {whole}, starting {} in", duration_s(period.start_s)));
    }
    parts.join(", ")
}

fn number(value: f64) -> String {
    significant(value, 2)
}

fn seen(f: &Figures) -> [(&'static str, Vec<String>); 4] {
    let known = |parts: &[Option<String>]| parts.iter().flatten().cloned().collect();
    let part = |value: Option<f64>, unit: &str| value.map(|value| format!("{}{unit}", number(value)));
    let time = |name: &str, ms: Option<f64>| ms.map(|ms| format!("{name} {}", duration_ms(ms)));
    let share = |name: &str, share: Option<f64>| share.map(|share| format!("{name} {}", percent(share)));
    let tail = f.p99_ttft_ms.map(|p99| match p99.at_most {
        Some(at_most) => format!("p99 TTFT {} to {}", duration_ms(p99.above), duration_ms(at_most)),
        None => format!("{} of TTFTs over {}", percent(p99.share_above), duration_ms(p99.above)),
    });
    let lengths = f.prompt_tokens.zip(f.output_tokens);
    let requests = [
        part(f.running, " running"),
        part(f.waiting, " waiting"),
        part(f.arrival_rps, "/s arrive"),
        part(f.completion_rps, "/s complete"),
        part(f.preemptions.filter(|it| *it > 0.0), " preempted"),
    ];
    let tokens = [
        part(f.prefill_tok_s, "/s prefilled"),
        part(f.output_tok_s, "/s output"),
        lengths.map(|(prompt, output)| format!("{} in and {} out a request", number(prompt), number(output))),
        share("cached", f.prefix_hit_ratio.filter(|it| *it > 0.0)),
    ];
    let latency = [
        time("mean TTFT", f.ttft_ms),
        time("streamed", f.streaming_ttft_ms),
        tail,
        time("mean TPOT", f.tpot_ms).or_else(|| time("mean token gap", f.token_gap_ms)),
    ];
    let used = [
        share("KV cache", f.kv_usage),
        share("at its peak", f.peak_kv_usage),
        share("state pool", f.state_usage),
        share("sliding-window pool", f.window_usage),
        share("matrix units", f.compute_use),
        share("memory interface", f.bandwidth_use),
    ];
    [
        ("Requests", known(&requests)),
        ("Tokens", known(&tokens)),
        ("Latency", known(&latency)),
        ("In use", known(&used)),
    ]
}

fn derived(physics: &Physics) -> String {
    let (compute, bandwidth) = (percent(physics.compute_use), percent(physics.bandwidth_use));
    let observed =
        physics.observed_step_ms.map_or(String::new(), |ms| format!(" and takes {}", duration_ms(ms)));
    format!(
        "these token rates need {compute} of the time for arithmetic and {bandwidth} for memory\n\
         a step should take {}{observed}",
        duration_ms(physics.expected_step_ms)
    )
}

fn findings(diagnosis: &Diagnosis) -> Table {
    let mut findings: Vec<&Finding> = diagnosis.findings.iter().collect();
    findings.sort_by_key(|it| {
        (Some(it.class) != diagnosis.primary, it.verdict != Verdict::Supported, it.verdict)
    });
    let mut table = Table::new(["cause", "verdict", "because"]);
    for finding in findings {
        let prefixed =
            |prefix: &str, clauses: &[String]| clauses.iter().map(|it| format!("{prefix}{it}")).collect();
        let (style, lines): (_, [Vec<String>; 2]) = match finding.verdict {
            Verdict::Supported => {
                (Style::Bad, [finding.evidence.clone(), prefixed("but ", &finding.counterevidence)])
            }
            Verdict::NotSupported => (Style::Dim, [finding.counterevidence[..1].to_vec(), Vec::new()]),
            Verdict::Inconclusive => {
                (Style::Warn, [prefixed("needs ", &finding.missing_evidence[..1]), Vec::new()])
            }
        };
        for (index, line) in lines.concat().into_iter().enumerate() {
            let [class, verdict] =
                if index == 0 { [finding.class.name(), finding.verdict.name()] } else { [""; 2] };
            table.row([Cell::from(class), Cell::styled(verdict, style), Cell::from(line)]);
        }
    }
    table
}

fn replicas(diagnosis: &Diagnosis) -> Table {
    let mut table = Table::new(["replica", ">running", ">waiting", ">KV use", "finding"]);
    for replica in diagnosis.replicas.iter().take(MOST_REPLICAS) {
        let figures = &replica.figures;
        let cells = [figures.running.map(number), figures.waiting.map(number), figures.kv_usage.map(percent)];
        let cells = cells.map(|cell| Cell::from(cell.unwrap_or("unknown".into())));
        let finding =
            Cell::styled(replica.primary.map_or(replica.status.name(), Class::name), style(replica.status));
        table.row([Cell::from(replica.name.as_str())].into_iter().chain(cells).chain([finding]));
    }
    if let Some(more) = diagnosis.replicas.len().checked_sub(MOST_REPLICAS).filter(|more| *more > 0) {
        table.row([format!("and {more} more, in --json")]);
    }
    table
}
