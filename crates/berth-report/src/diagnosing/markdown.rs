//! `ibl`'s Markdown.

use std::collections::BTreeMap;

use berth_diagnose::{Change, Class, Comparison, Diagnosis, Finding};

use crate::text::harmless;

pub fn analysis_markdown(diagnosis: &Diagnosis) -> String {
    let mut lines = vec![
        "# Bottleneck analysis".into(),
        String::new(),
        escaped(&diagnosis.summary),
        String::new(),
        format!("- Status: {}", diagnosis.status.name()),
        format!("- Primary: {}", diagnosis.primary.map_or("none", Class::name)),
        format!("- Samples: {} of {}", diagnosis.period.samples, diagnosis.period.trace_samples),
    ];
    lines.extend(diagnosis.notes.iter().map(|note| format!("- Note: {}", escaped(note))));
    lines.push("\nThese are hypotheses, not proof of a root cause.".into());
    if diagnosis.replicas.len() > 1 {
        lines.push("\n| Replica | Status | Primary |\n|---|---|---|".into());
        lines.extend(diagnosis.replicas.iter().map(|replica| {
            let primary = replica.primary.map_or("none", Class::name);
            format!("| {} | {} | {primary} |", escaped(&replica.name), replica.status.name())
        }));
    }
    lines.extend(diagnosis.findings.iter().map(finding));
    lines.join("\n") + "\n"
}

fn finding(finding: &Finding) -> String {
    let values = |values: &BTreeMap<&str, f64>| {
        values.iter().map(|(name, value)| format!("`{name}` = {value}")).collect::<Vec<_>>().join(", ")
    };
    let parts = [
        ("Evidence", finding.evidence.join("; ")),
        ("Observations", values(&finding.observations)),
        ("Derived signals", values(&finding.derived_signals)),
        ("Thresholds", values(&finding.thresholds)),
        ("Counterevidence", finding.counterevidence.join("; ")),
        ("Missing evidence", finding.missing_evidence.join("; ")),
        ("Alternatives", finding.alternatives.join(" ")),
        ("Experiment", finding.experiment.into()),
    ];
    let parts =
        parts.map(|(label, text)| format!("- {label}: {}", if text.is_empty() { "none" } else { &text }));
    let (class, verdict) = (finding.class.name(), finding.verdict.name());
    format!("\n## {class}: {verdict}\n\nHypothesis: {}.\n\n{}", finding.hypothesis, parts.join("\n"))
}

pub fn comparison_markdown(comparison: &Comparison) -> String {
    let mut lines = vec![
        "# Comparison\n".into(),
        "| Metric | Baseline | Candidate | Absolute delta | Relative delta | Thresholds | Signal |".into(),
        "|---|---:|---:|---:|---:|---:|---|".into(),
    ];
    let number =
        |value: Option<f64>| value.map_or("missing".into(), |it| ((it * 1e4).round() / 1e4).to_string());
    lines.extend(comparison.rows.iter().map(|row| {
        let relative = row.relative_delta.map_or("not_defined".into(), |it| format!("{:+.1}%", it * 100.0));
        let signal = match row.signal {
            Change::Regression => "**regression**",
            Change::Improvement => "improvement",
            Change::Changed => "changed",
            Change::WithinThresholds => "within thresholds",
            Change::Inconclusive => "inconclusive",
        };
        let [baseline, candidate, delta] = [row.baseline, row.candidate, row.absolute_delta].map(number);
        let thresholds =
            format!("{} and {}%", row.absolute_threshold, number(Some(row.relative_threshold * 100.0)));
        format!(
            "| {} | {baseline} | {candidate} | {delta} | {relative} | {thresholds} | {signal} |",
            row.metric
        )
    }));
    format!("{}\n\n{}\n", lines.join("\n"), comparison.note)
}

/// Users' text with no meaning as Markdown or HTML.
fn escaped(text: &str) -> String {
    let text = harmless(text);
    text.chars().flat_map(|c| "\\`*_[]<>|&".contains(c).then_some('\\').into_iter().chain([c])).collect()
}
