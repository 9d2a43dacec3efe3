//! Fitted constants and their errors.

mod plot;

use berth_fit::{FitReport, LeftOut, Scores};
use berth_physics::Bands;

use crate::text::{Table, count, labelled, percent, significant};

pub use plot::accuracy_plot;

pub fn fit_report(report: &FitReport) -> String {
    let (rows, groups) = (count(report.rows as u64, "row"), count(report.groups as u64, "deployment"));
    let scorer = if report.simulated { "the simulator" } else { "the closed form" };
    let heading = labelled("Fitted", format!("{rows} of {groups}, scored on {scorer}"));
    [heading, constants(report), errors(report), bands(report)].join("\n")
}

fn constants(report: &FitReport) -> String {
    let mut table = Table::new(["constant", ">value", "bounds", ""]);
    for parameter in &report.parameters {
        let at_bound = parameter.value <= parameter.min || parameter.value >= parameter.max;
        table.row([
            parameter.name.clone(),
            significant(parameter.value, 3),
            format!("{} to {}", significant(parameter.min, 3), significant(parameter.max, 3)),
            if at_bound { "at its bound" } else { "" }.to_owned(),
        ]);
    }
    table.to_string()
}

fn errors(report: &FitReport) -> String {
    let mut table = Table::new(["% error, median / p90", ">rows", ">TTFT", ">TPOT", ">throughput"]);
    let mut row = |name: String, rows: usize, scores: &Scores| {
        let cells = [scores.ttft, scores.tpot, scores.throughput]
            .map(|score| score.map_or("-".to_owned(), |s| format!("{:.1} / {:.0}", s.median_pct, s.p90_pct)));
        table.row([name, rows.to_string()].into_iter().chain(cells));
    };
    let mut section = |name: String, scores: &Scores, parts: &[&[LeftOut]]| {
        row(name, report.rows, scores);
        for part in parts.iter().copied().flatten() {
            row(
                format!("  {}", if part.name.is_empty() { "(unnamed)" } else { &part.name }),
                part.rows,
                &part.scores,
            );
        }
    };
    section("on the fitted rows".to_owned(), &report.fitted, &[]);
    let left_out = format!("deployments left out ({} folds)", report.folds);
    section(left_out, &report.cross_validated, &[&report.by_kind, &report.by_silicon]);
    if !report.by_source.is_empty() {
        section("a source left out".to_owned(), &report.source_left_out, &[&report.by_source]);
    }
    table.to_string()
}

fn bands(report: &FitReport) -> String {
    let mut table = Table::new(["80% band, measured / predicted", ">TTFT", ">TPOT", ">throughput"]);
    let ends = |bands: Bands| bands.each().map(|band| format!("{:.2} to {:.2}", band.low, band.high));
    let covered = report.coverage.map(|share| share.map_or("-".to_owned(), percent));
    let rows = [
        ("MEASURED accelerators", ends(report.measured_bands)),
        ("  left-out rows covered", covered),
        ("prior accelerators", ends(report.prior_bands)),
    ];
    for (name, cells) in rows {
        table.row([name.to_owned()].into_iter().chain(cells));
    }
    table.to_string()
}
