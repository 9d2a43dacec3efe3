//! The model's terms against records, and the prefill floor.

use berth_measure::floor::Floors;
use berth_measure::validate::{Check, Validation, Verdict};

use super::calibration::error_table;
use super::or_dash;
use crate::text::{Cell, Style, Table, count, harmless, labelled, significant};

pub fn validation(validation: &Validation) -> String {
    let mut parts = Vec::new();
    for server in &validation.servers {
        let records = count(server.records as u64, &format!("{} record", validation.source));
        let (model, silicon) = (harmless(&server.model), harmless(&server.silicon));
        parts.push(labelled("Checked", format!("{records} of {model} on {} × {silicon}", server.chips)));
        let mut table = Table::new(["term", "cells", ">measured", ">predicted", "", ">error", "verdict"]);
        for check in &server.checks {
            table.row(row(check));
        }
        parts.push(table.to_string());
    }
    let (before, after) = (&validation.before, &validation.after);
    parts.push(error_table(vec![
        ("held out, as it is".into(), before),
        ("held out, calibrated".into(), after),
    ]));
    parts.join("\n")
}

fn row(check: &Check) -> [Cell; 7] {
    let (verdict, style) = match check.verdict {
        Verdict::Pass => ("PASS", Style::Good),
        Verdict::Fail => ("FAIL", Style::Bad),
        Verdict::Unknown => ("unknown", Style::Warn),
    };
    let note = check.note.as_ref().map_or(String::new(), |note| format!(": {note}"));
    [
        check.term.into(),
        check.scope.as_str().into(),
        or_dash(check.measured, |value| significant(value, 3)).into(),
        or_dash(check.predicted, |value| significant(value, 3)).into(),
        check.unit.into(),
        or_dash(check.error_pct, |error| format!("{error:+.1}%")).into(),
        Cell::styled(format!("{verdict}{note}"), style),
    ]
}

pub fn floors(floors: &Floors) -> String {
    let mut table =
        Table::new(["silicon", ">floor", ">per 1,000 tokens", ">lengths", ">cells", ">scatter", ""]);
    for (name, fit) in &floors.fits {
        let doubt = if fit.negative {
            "below zero: do not use it; add short prompts"
        } else if fit.residual_spread_ms > fit.floor_ms {
            "within the scatter; add short prompts or --reps"
        } else {
            ""
        };
        let ms = |ms: f64| format!("{ms:.1} ms");
        table.row([
            harmless(name).to_string(),
            ms(fit.floor_ms),
            ms(fit.slope_ms_per_token * 1e3),
            fit.n_lengths.to_string(),
            fit.n_cells.to_string(),
            ms(fit.residual_spread_ms),
            doubt.to_owned(),
        ]);
    }
    for name in &floors.not_identifiable {
        table.row([&*harmless(name), "not identifiable: needs batch-1 cells of two lengths"]);
    }
    table.to_string()
}
