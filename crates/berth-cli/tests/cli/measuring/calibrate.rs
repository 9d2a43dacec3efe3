//! `calibrate`, `validate` and `fit-overhead`, and the records that they read.

use serde_json::Value;

use super::{Scratch, assert_has, project_file};
use crate::run::{answer, json, refusal};

/// One record of each schema. Its lone TTFTs are 40 ms and 62.5 µs a token.
const RECORDS: &str = "tests/fixtures/formats/records-v5.jsonl";

/// Mock records of an L40S that has this share of the datasheet's bandwidth, labelled as a whole one.
fn records_of_slower_memory(scratch: &Scratch, share: f64) -> String {
    let chip =
        scratch.write("chip.toml", format!("version = 1\nlike = 'l40s'\nbandwidth_gb_s = {}", 864.0 * share));
    let grid = ["--batches=1,16", "--prompts=256,1024,4096", "--outputs=128", "--reps=3"];
    answer(
        &[
            &["sound", "--mock", "--model=llama3-8b", "--silicon", &chip, "--out", &scratch.path("chip")],
            &grid[..],
        ]
        .concat(),
    );
    let relabel = |mut record: Value| {
        record["silicon"] = "l40s".into();
        record.as_object_mut().unwrap().remove("silicon_spec");
        format!("{record}\n")
    };
    scratch.write("records.jsonl", scratch.lines("chip").into_iter().map(relabel).collect::<String>())
}

#[test]
fn a_profile_recovers_halved_bandwidth_and_other_commands_take_it() {
    let scratch = Scratch::new();
    let (records, profile) = (records_of_slower_memory(&scratch, 0.5), scratch.path("profile.json"));
    let fit = json(&["calibrate", &records, "--out", &profile]);
    let bandwidth = &fit["silicon"][0]["constants"][0];
    assert_eq!(bandwidth["constant"], "bandwidth_efficiency");
    let share = bandwidth["value"].as_f64().unwrap() / bandwidth["prior"].as_f64().unwrap();
    assert!((share - 0.5).abs() < 0.03, "{share}");
    let error = |when: &str| fit[when]["tpot"]["median_pct"].as_f64().unwrap();
    assert!(error("before") > 30.0 && error("after") < 6.0, "{fit}");

    let verdict =
        |flags: &[&str]| json(&[&["validate", &records], flags].concat())["servers"][0]["checks"][0].clone();
    assert_eq!([&verdict(&[])["term"], &verdict(&[])["verdict"]], ["bandwidth", "fail"]);
    assert_eq!(verdict(&["--profile", &profile])["verdict"], "pass");
    assert_eq!(verdict(&["--profile", &profile, "--bw-ceiling-gbps=200"])["verdict"], "fail");
    let saved: Value = serde_json::from_str(&std::fs::read_to_string(profile).unwrap()).unwrap();
    assert_eq!(saved["calibrations"][0]["support"]["rows"], 0, "mock records are no measurements");
}

#[test]
fn a_term_without_cells_is_unknown_and_never_passes() {
    let batched = project_file(RECORDS).lines().last().unwrap().to_owned();
    let checks =
        json(&["validate", &Scratch::new().write("one.jsonl", batched)])["servers"][0]["checks"].clone();
    for (check, term) in checks.as_array().unwrap().iter().zip(["bandwidth", "kv", "prefill"]) {
        assert_eq!([&check["term"], &check["verdict"]], [term, "unknown"]);
    }
}

#[test]
fn records_of_every_schema_give_the_floor() {
    assert_eq!(json(&["fit-overhead", RECORDS])["fits"]["l40s"]["floor_ms"], 40.0);
    insta::assert_snapshot!(answer(&["fit-overhead", RECORDS]));
    let one = Scratch::new();
    let one = one.write("one.jsonl", project_file(RECORDS).lines().next().unwrap());
    assert_has(&refusal(&["fit-overhead", &one]), "not identifiable");
}

/// The figures move with the built-in constants; the form does not.
fn form(text: &str) -> String {
    let word = |word: &str| {
        if word.contains(|c: char| c.is_ascii_digit()) { "#".to_owned() } else { word.to_owned() }
    };
    let line = |line: &str| line.split_whitespace().take(3).map(word).collect::<Vec<_>>().join(" ") + "\n";
    text.lines().map(line).collect()
}

#[test]
fn the_reports_keep_their_form() {
    insta::assert_snapshot!("calibrate", form(&answer(&["calibrate", RECORDS])));
    insta::assert_snapshot!("validate", form(&answer(&["validate", RECORDS])));
}

#[test]
fn results_and_their_table_calibrate_alike() {
    let (scratch, result) = (Scratch::new(), "tests/fixtures/results/guidellm.json");
    answer(&["import", result, "--silicon=h100-sxm", "--out", &scratch.path("cases.csv")]);
    let fit = json(&["calibrate", result, "--silicon=h100-sxm"]);
    assert_eq!(fit["silicon"], json(&["calibrate", &scratch.path("cases.csv")])["silicon"]);
    assert_eq!(fit["silicon"][0]["rows"], 1);
}

#[test]
fn every_consumer_refuses_a_mix_of_mock_and_measured() {
    let (scratch, measured) = (Scratch::new(), project_file(RECORDS));
    let mock = measured.lines().last().unwrap().replace("\"measured\"", "\"mock\"");
    let (alone, mixed) = (scratch.write("mock.jsonl", &mock), scratch.write("mixed.jsonl", measured + &mock));
    for command in ["calibrate", "validate", "fit-overhead"] {
        assert_has(&refusal(&[command, &mixed]), "mixed.jsonl:6: mock and measured");
        assert_has(&refusal(&[command, RECORDS, &alone]), "mock and measured");
    }
    let result = "tests/fixtures/results/guidellm.json";
    assert_has(&refusal(&["calibrate", &alone, result, "--silicon=l40s"]), "mock and measured");
}

#[test]
fn a_bad_record_is_refused_with_its_line_and_cause() {
    let scratch = Scratch::new();
    for (good, bad, cause) in [
        ("\"schema\": 3", "\"schema\": 6", ":3: schema `6`"),
        ("\"batch\": 8", "\"batch\": -8", ":5: `batch` must be above 0"),
        ("\"batch\": 8", "\"batch\": \"8\"", ":5: `batch` is \"8\", not a number"),
        (
            "measured_tpot_ms",
            "measured_tpot",
            ":1: the record has no value for `measured_tpot_ms`; is `measured_tpot`",
        ),
        ("l40s", "l40z", "did you mean"),
    ] {
        assert_has(
            &refusal(&["calibrate", &scratch.write("bad", project_file(RECORDS).replace(good, bad))]),
            cause,
        );
    }
}

#[test]
fn a_profile_is_never_written_over_its_own_records() {
    let scratch = Scratch::new();
    let records = scratch.write("records.jsonl", project_file(RECORDS));
    assert_has(&refusal(&["calibrate", &records, "--out", &records]), "is an input");
}
