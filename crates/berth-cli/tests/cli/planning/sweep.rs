use super::fields;
use crate::run::{answer, json};

#[test]
fn a_row_that_cannot_run_gets_a_note_and_stops_no_other() {
    let rows = json(&["sweep", "examples/cases.csv"]);
    let predicted: Vec<_> =
        rows.as_array().unwrap().iter().map(|row| row["predicted_tpot_ms"].is_number()).collect();
    assert_eq!(predicted, [true, true, true, true, false]);
    assert!(rows[4]["note"].as_str().unwrap().contains("no room for a KV cache"));
    insta::assert_snapshot!(fields(&rows[0]));
}

#[test]
fn sweeping_a_swept_table_replaces_its_predictions() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("swept.csv");
    let path = path.to_str().unwrap();
    answer(&["sweep", "examples/cases.csv", "--out", path]);
    let swept = std::fs::read_to_string(path).unwrap();
    assert!(
        swept
            .lines()
            .next()
            .unwrap()
            .contains("rate_rps,predicted_ttft_ms,predicted_tpot_ms,predicted_output_tok_s,note,")
    );
    assert_eq!(answer(&["sweep", path]), swept);
}
