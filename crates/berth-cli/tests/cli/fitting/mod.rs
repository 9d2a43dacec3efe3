//! `fit`.

use std::fs;
use std::path::Path;

use crate::run::{answer, json, refusal};

/// Made-up runs of four deployments from two sources.
const RUNS: &str = "\
source,model,silicon,tp,prompt_tokens,output_tokens,concurrency,ttft_ms,tpot_ms
a,llama3-8b,l40s,1,512,16,1,75,25
a,llama3-8b,l40s,1,512,16,4,170,30
a,qwen3-4b,l40s,1,512,16,1,50,14
b,llama3-8b,a10g,1,512,16,1,200,35
b,qwen3-4b,a10g,1,512,16,1,120,20
";

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[test]
fn a_fit_writes_a_profile_that_other_commands_load() {
    let folder = tempfile::tempdir().unwrap();
    let [runs, profile, plot] = ["runs.csv", "profile.json", "plot.svg"].map(|name| folder.path().join(name));
    fs::write(&runs, RUNS).unwrap();
    let report = json(&["fit", text(&runs), "--folds", "2", "--out", text(&profile), "--plot", text(&plot)]);
    assert_eq!((report["rows"].as_u64(), report["groups"].as_u64()), (Some(5), Some(4)));
    assert_eq!(report["by_source"][1]["name"], "b");
    // A dot for each TTFT and TPOT.
    assert_eq!(fs::read_to_string(plot).unwrap().matches("h0").count(), 10);

    let estimate = ["estimate", "--model", "llama3-8b", "--silicon", "h100-sxm", "--batch", "1"];
    let is_measured = |args: &[&str]| json(args)[0]["measured"] == true;
    // The new profile knows only the accelerators of its own table.
    assert!(is_measured(&estimate));
    assert!(!is_measured(&[&estimate[..], &["--profile", text(&profile)]].concat()));
}

#[test]
fn the_report_has_constants_errors_and_bands() {
    let folder = tempfile::tempdir().unwrap();
    let runs = folder.path().join("runs.csv");
    fs::write(&runs, RUNS).unwrap();
    // The figures follow the model; the snapshot holds the words around them.
    let words = |line: &str| {
        let has_letters = |word: &&str| word.chars().any(char::is_alphabetic);
        line.replace("at its bound", "").split_whitespace().filter(has_letters).collect::<Vec<_>>().join(" ")
    };
    let report = answer(&["fit", text(&runs), "--folds", "2"]);
    insta::assert_snapshot!(report.lines().map(words).collect::<Vec<_>>().join("\n"));
}

#[test]
fn a_table_that_cannot_be_fitted_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let runs = folder.path().join("runs.csv");
    let refusals = [
        (RUNS.replace("75,25", "75,-25"), "runs.csv:2: tpot_ms is -25"),
        (RUNS.replace("75,25", ","), "nothing was measured"),
        (RUNS.replace("qwen3-4b,a10g", "llama3-70b,a10g"), "no room for a KV cache"),
        (RUNS.to_owned(), "5 folds cannot be made of 4 deployments"),
    ];
    for (table, cause) in refusals {
        fs::write(&runs, table).unwrap();
        let message = refusal(&["fit", text(&runs)]);
        assert!(message.contains(cause), "{message}");
    }
}
