//! Fitted constants, and what they gain.

use berth_fit::{Calibrated, Score, Scores, SiliconFit};

use super::or_dash;
use crate::text::{Cell, Style, Table, count, harmless, labelled, significant};

pub fn calibration(calibrated: &Calibrated, file: Option<&str>) -> String {
    let mut parts: Vec<_> = calibrated.silicon.iter().flat_map(|fit| [constants(fit), errors(fit)]).collect();
    parts.push(match file.map(harmless) {
        Some(file) => labelled("Wrote", format!("{file}; give it to other commands as --profile {file}")),
        None => labelled("Next", "add --out profile.json to keep this fit"),
    });
    parts.join("\n")
}

fn constants(fit: &SiliconFit) -> String {
    let mut table = Table::new(["constant", ">prior", ">fitted", "95% interval"]);
    for constant in &fit.constants {
        let interval = match constant.interval {
            Some([low, high]) => format!("{} to {}", significant(low, 3), significant(high, 3)).into(),
            None => Cell::styled("not identifiable", Style::Dim),
        };
        let [prior, value] = [constant.prior, constant.value].map(|value| significant(value, 3).into());
        table.row([constant.constant.name().into(), prior, value, interval]);
    }
    let prefill = if fit.prefill_from_lone_requests { "from batch-1 cells" } else { "from loaded runs only" };
    let rows = count(fit.rows as u64, "measurement");
    format!(
        "{}\n{table}",
        labelled("Fitted", format!("{} on {rows}; prefill {prefill}", harmless(&fit.silicon)))
    )
}

fn errors(fit: &SiliconFit) -> String {
    let held_out = format!("{} held out", fit.held_out_rows);
    let rows = [
        (format!("{held_out}, before"), &fit.before),
        (format!("{held_out}, after"), &fit.after),
        (format!("all {}, as fitted", fit.rows), &fit.fitted),
    ];
    error_table(rows.into_iter().filter(|(_, scores)| **scores != Scores::default()).collect())
}

/// The throughput column is there only if it was measured.
pub(super) fn error_table(rows: Vec<(String, &Scores)>) -> String {
    let columns = if rows.iter().any(|(_, scores)| scores.throughput.is_some()) { 4 } else { 3 };
    let mut table = Table::new(["median error", ">TTFT", ">TPOT", ">throughput"].into_iter().take(columns));
    for (name, scores) in rows {
        let errors = [scores.ttft, scores.tpot, scores.throughput];
        let errors = errors.map(|score| or_dash(score, |score: Score| format!("{:.1}%", score.median_pct)));
        table.row(std::iter::once(name).chain(errors).take(columns));
    }
    table.to_string()
}
