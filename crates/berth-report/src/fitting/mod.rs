//! Fitted constants and their errors.

mod plot;

use berth_fit::{Coverage, FitReport, LeftOut, Scores, TableErrors};
use berth_physics::Bands;

use crate::text::{Table, count, harmless, labelled, percent, significant};

pub use plot::accuracy_plot;

pub fn fit_report(report: &FitReport) -> String {
    let (rows, groups) = (count(report.rows as u64, "row"), count(report.groups as u64, "deployment"));
    let scorer = if report.simulated { "the simulator" } else { "the closed form" };
    let heading = labelled("Fitted", format!("{rows} of {groups}, scored on {scorer}"));
    [heading, constants(report), errors(report), bands(report), slow_end(report)].join("\n")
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
    let headers =
        ["% error, median / p90", ">rows", ">TTFT", ">TPOT", ">throughput", ">p99 TTFT", ">p99 TPOT"];
    let mut table = Table::new(headers);
    let mut row = |name: String, rows: usize, scores: &Scores| {
        let cells = [scores.ttft, scores.tpot, scores.throughput, scores.ttft_p99, scores.tpot_p99]
            .map(|score| score.map_or("-".to_owned(), |s| format!("{:.1} / {:.0}", s.median_pct, s.p90_pct)));
        table.row([name, rows.to_string()].into_iter().chain(cells));
    };
    let mut section =
        |name: String, scores: &Scores, of_table: fn(&TableErrors) -> &Scores, parts: &[&[LeftOut]]| {
            row(name, report.rows, scores);
            for errors in &report.by_table {
                row(format!("  {}", harmless(&errors.name)), errors.rows, of_table(errors));
            }
            for part in parts.iter().copied().flatten() {
                let name = if part.name.is_empty() { "(unnamed)" } else { &part.name };
                row(format!("  {}", harmless(name)), part.rows, &part.scores);
            }
        };
    section("on the fitted rows".to_owned(), &report.fitted, |table| &table.fitted, &[]);
    section(
        format!("deployments left out ({} folds)", report.folds),
        &report.cross_validated,
        |table| &table.cross_validated,
        &[&report.by_kind, &report.by_silicon],
    );
    if !report.by_source.is_empty() {
        let parts = [std::slice::from_ref(&report.single_replica), &report.by_source];
        section(
            "a source left out".to_owned(),
            &report.source_left_out,
            |table| &table.source_left_out,
            &parts,
        );
    }
    table.to_string()
}

fn bands(report: &FitReport) -> String {
    let mut table = Table::new(["80% band, measured / predicted", ">TTFT", ">TPOT", ">throughput"]);
    let ends = |bands: Bands| bands.each().map(|band| format!("{:.2} to {:.2}", band.low, band.high));
    let covered = report.coverage.map(|share| share.map_or("-".to_owned(), percent));
    let rows = [
        ("a MEASURED deployment of average error", ends(report.measured_bands)),
        ("an accelerator without measurements", ends(report.prior_bands)),
        ("left-out rows within their own band", covered),
    ];
    for (name, cells) in rows {
        table.row([name.to_owned()].into_iter().chain(cells));
    }
    table.to_string()
}

fn slow_end(report: &FitReport) -> String {
    let factors = format!(
        "steps take {:.2}× their predicted time. A new accelerator adds an error of {:.2}×, and any other \
         extrapolation {:.2}×",
        report.step_factor, report.new_silicon_factor, report.extrapolation_factor
    );
    let heading = labelled("Slow end", factors);
    if report.slow_end_ttft.or(report.slow_end_tpot).is_none() {
        return heading;
    }
    let mut table =
        Table::new(["left-out p99s within the slow end, and its median margin", ">TTFT", ">TPOT"]);
    let tables = report
        .by_table
        .iter()
        .map(|it| (format!("  {}", harmless(&it.name)), [it.slow_end_ttft, it.slow_end_tpot]));
    for (name, figures) in
        [("all rows".to_owned(), [report.slow_end_ttft, report.slow_end_tpot])].into_iter().chain(tables)
    {
        let cell = |it: Coverage| format!("{} of {} at {:.2}×", percent(it.share), it.rows, it.margin);
        table.row([name].into_iter().chain(figures.map(|figure| figure.map_or("-".to_owned(), cell))));
    }
    format!("{heading}\n{table}")
}
