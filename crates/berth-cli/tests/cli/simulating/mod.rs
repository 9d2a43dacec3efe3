//! `simulate`.

mod conformance;
mod edited;

use crate::run::{answer, berth, json, refusal};

#[test]
fn a_run_is_shown_as_tables() {
    insta::assert_snapshot!(answer(&["simulate", "examples/fleet.sq", "--horizon", "10", "--warmup", "2s"]));
}

#[test]
fn several_seeds_are_shown_with_intervals() {
    insta::assert_snapshot!(answer(&[
        "simulate",
        "tests/conformance/claims.sq",
        "--horizon",
        "10",
        "--seeds",
        "3"
    ]));
}

#[test]
fn the_interval_over_seeds_covers_the_m_m_1_response_time() {
    let arguments =
        ["simulate", "examples/queue.sq", "--horizon", "4000", "--warmup", "100", "--set", "load=1/2"];
    let replicated = json(&[&arguments[..], &["--seed", "5", "--seeds", "8"]].concat());
    let response = &replicated["summary"]["client"]["response"]["mean"];
    let (mean, ci) = (response["mean"].as_f64().unwrap(), response["ci"].as_f64().unwrap());
    assert!((mean - 1.0 / (1.0 - 0.5)).abs() < ci && ci < 0.2, "{response}");
    assert_eq!(replicated["runs"][1], json(&[&arguments[..], &["--seed", "6"]].concat()));
}

#[test]
fn every_example_runs_without_a_warning() {
    for example in ["queue", "engine", "chat", "fleet", "split", "replay"] {
        let path = format!("examples/{example}.sq");
        let horizon: &[&str] = if example == "replay" { &[] } else { &["--horizon", "30"] };
        berth(&["simulate", &path]).args(horizon).assert().success().stderr("");
    }
}

#[test]
fn an_overloaded_queue_is_warned_of() {
    let mut command = berth(&[
        "simulate",
        "examples/queue.sq",
        "--horizon",
        "2000",
        "--warmup",
        "500",
        "--set",
        "load=1.3",
    ]);
    assert!(
        String::from_utf8_lossy(&command.assert().success().get_output().stderr)
            .contains("a backlog of about")
    );
}

#[test]
fn a_check_needs_no_horizon_and_reads_standard_input() {
    let mut command = berth(&["simulate", "-", "--check"]);
    command
        .write_stdin("fn main() { stage s[3] : fifo; }")
        .assert()
        .stdout("standard input is valid: 0 pools, 3 stages\n");
}

#[test]
fn compile_and_run_errors_quote_the_line() {
    let refused = |case| refusal(&["simulate", &format!("tests/conformance/{case}.sq"), "--horizon", "10"]);
    insta::assert_snapshot!(refused("refuse_bare_amount") + &refused("refuse_run_negative_work"));
}

#[test]
fn bad_flags_are_refused_with_their_cause() {
    for (flags, words) in [
        (&["--horizon", "0"][..], "positive"),
        (&["--horizon", "-5"], "positive"),
        (&["--horizon", "nan"], "--horizon"),
        (&["--horizon", "9", "--seeds", "0"], "--seeds"),
        (&["--horizon", "9", "--set", "load"], "`=`"),
        (&["--horizon", "9", "--set", "lod=1"], "did you mean `load`"),
        (&["--horizon", "9", "--set", "load=1", "--set", "load=2"], "twice"),
        (&["--draw", "picture.png"], ".svg or .tex"),
    ] {
        let message = refusal(&[&["simulate", "examples/queue.sq"], flags].concat());
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_diagram_is_drawn_in_either_format() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("chat.tex");
    answer(&["simulate", "examples/chat.sq", "--draw", file.to_str().unwrap()]);
    insta::assert_snapshot!("tikz", std::fs::read_to_string(file).unwrap());
    insta::assert_snapshot!("svg", answer(&["simulate", "examples/fleet.sq", "--draw"]));
}

#[test]
fn a_workload_file_goes_beside_its_deployment_and_is_named_in_its_errors() {
    let pair = ["simulate", "examples/desk.sq", "--horizon=10", "--workload"];
    // The visitors wait 0.5 each, and the second also the first one's 1.25.
    assert_eq!(json(&[&pair[..], &["examples/visitors.sq"]].concat())["stages"][0]["mean_wait"], 1.125);
    let message = refusal(&[&pair[..], &["examples/queue.sq"]].concat());
    assert!(message.contains("examples/queue.sq:") && message.contains("has no `fn main()`"), "{message}");
}
