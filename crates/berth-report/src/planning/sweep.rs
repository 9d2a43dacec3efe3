//! A table of cases with its predictions.

use berth_files::{csv_line, same_name};
use berth_fit::CaseTable;
use berth_plan::Prediction;
use serde_json::{Map, Value, json};

const ADDED: [&str; 4] = ["predicted_ttft_ms", "predicted_tpot_ms", "predicted_output_tok_s", "note"];

/// The cells that are not those of an earlier sweep.
fn kept<'a>(table: &'a CaseTable, cells: &'a [String]) -> impl Iterator<Item = (&'a String, &'a String)> {
    table.headers.iter().zip(cells).filter(|(header, _)| !ADDED.iter().any(|added| same_name(added, header)))
}

/// The same table with four more columns.
pub fn sweep_csv(table: &CaseTable, predictions: &[Prediction]) -> String {
    let line = |cells: &[String], added: [String; 4]| {
        csv_line(kept(table, cells).map(|(_, cell)| cell).chain(&added))
    };
    let mut csv = line(&table.headers, ADDED.map(String::from));
    for (row, Prediction { figures, note, .. }) in table.rows.iter().zip(predictions) {
        let [ttft, tpot, rate] = [figures.ttft_ms, figures.tpot_ms, figures.output_tok_s]
            .map(|value| value.map(|value| format!("{value:.3}")).unwrap_or_default());
        csv += &line(&row.cells, [ttft, tpot, rate, note.clone()]);
    }
    csv
}

/// One object a row: its cells as written, then the prediction and its bands.
pub fn sweep_rows(table: &CaseTable, predictions: &[Prediction]) -> Vec<Map<String, Value>> {
    let rows = table.rows.iter().zip(predictions).map(|(row, predicted)| {
        let cells = kept(table, &row.cells).map(|(header, cell)| (header.clone(), json!(cell)));
        let figures = &predicted.figures;
        let values = [
            json!(figures.ttft_ms),
            json!(figures.tpot_ms),
            json!(figures.output_tok_s),
            json!(predicted.note),
        ];
        let trust = [
            ("ttft_band_ms", json!(predicted.ttft_band_ms)),
            ("tpot_band_ms", json!(predicted.tpot_band_ms)),
            ("output_band_tok_s", json!(predicted.output_band_tok_s)),
            ("measured", json!(predicted.measured)),
        ];
        let added = ADDED.into_iter().zip(values).chain(trust);
        cells.chain(added.map(|(name, value)| (name.to_owned(), value))).collect()
    });
    rows.collect()
}
