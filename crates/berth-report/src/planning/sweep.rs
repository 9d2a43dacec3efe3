//! A table of cases with its predictions.

use berth_files::{csv_line, same_name};
use berth_fit::CaseTable;
use berth_plan::Prediction;
use serde_json::{Map, Value, json};

/// The released columns come first, so that a reader who counts columns still finds them.
const ADDED: [&str; 8] = [
    "predicted_ttft_ms",
    "predicted_tpot_ms",
    "predicted_output_tok_s",
    "note",
    "predicted_ttft_p99_ms",
    "predicted_tpot_p99_ms",
    "slow_ttft_p99_ms",
    "slow_tpot_p99_ms",
];

/// A value for each of [`ADDED`].
fn added(prediction: &Prediction) -> [Value; ADDED.len()] {
    let figures = &prediction.figures;
    [
        json!(figures.ttft_ms),
        json!(figures.tpot_ms),
        json!(figures.output_tok_s),
        json!(prediction.note),
        json!(figures.ttft_p99_ms),
        json!(figures.tpot_p99_ms),
        json!(prediction.slow_ttft_p99_ms),
        json!(prediction.slow_tpot_p99_ms),
    ]
}

/// The cells that are not those of an earlier sweep.
fn kept<'a>(table: &'a CaseTable, cells: &'a [String]) -> impl Iterator<Item = (&'a String, &'a String)> {
    table.headers.iter().zip(cells).filter(|(header, _)| !ADDED.iter().any(|added| same_name(added, header)))
}

/// The same table with the predictions as more columns.
pub fn sweep_csv(table: &CaseTable, predictions: &[Prediction]) -> String {
    let line = |cells: &[String], added: [String; ADDED.len()]| {
        csv_line(kept(table, cells).map(|(_, cell)| cell).chain(&added))
    };
    let mut csv = line(&table.headers, ADDED.map(String::from));
    let cell = |value: Value| match value.as_f64() {
        Some(number) => format!("{number:.3}"),
        None => value.as_str().unwrap_or_default().to_owned(),
    };
    for (row, prediction) in table.rows.iter().zip(predictions) {
        csv += &line(&row.cells, added(prediction).map(cell));
    }
    csv
}

/// One object a row: its cells as written, then the prediction and its bands.
pub fn sweep_rows(table: &CaseTable, predictions: &[Prediction]) -> Vec<Map<String, Value>> {
    let rows = table.rows.iter().zip(predictions).map(|(row, predicted)| {
        let cells = kept(table, &row.cells).map(|(header, cell)| (header.clone(), json!(cell)));
        let trust = [
            ("ttft_band_ms", json!(predicted.ttft_band_ms)),
            ("tpot_band_ms", json!(predicted.tpot_band_ms)),
            ("output_band_tok_s", json!(predicted.output_band_tok_s)),
            ("measured", json!(predicted.measured)),
        ];
        let added = ADDED.into_iter().zip(added(predicted)).chain(trust);
        cells.chain(added.map(|(name, value)| (name.to_owned(), value))).collect()
    });
    rows.collect()
}
