use serde_json::Value;

use super::{Scratch, assert_has, project_file};
use crate::run::{answer, json, refusal};

fn path(name: &str) -> String {
    format!("tests/fixtures/results/{name}")
}

fn fixture(name: &str) -> String {
    project_file(&path(name))
}

fn figures<const N: usize>(run: &Value, names: [&str; N]) -> [f64; N] {
    names.map(|name| (run[name].as_f64().unwrap_or(f64::NAN) * 1e3).round() / 1e3)
}

#[test]
fn every_tool_gives_the_same_figures_for_the_same_run() {
    let files = "vllm-console.txt sglang.jsonl guidellm.json guidellm.yaml aiperf.json genai-perf.json \
                 inference-perf.json aiperf-0.13.json inference-perf-0.7.json llmperf.json genai-bench.json evalscope.json";
    for file in files.split(' ') {
        let run = &json(&["import", &path(file)])["runs"][0];
        let load = ["completed", "failed", "concurrency_limit", "duration_s", "output_tok_s"];
        assert_eq!(figures(run, load), [40.0, 0.0, 4.0, 5.5, 370.9], "{file}");
        let request = ["mean_prompt_tokens", "mean_output_tokens", "mean_ttft_ms", "mean_tpot_ms"];
        assert_eq!(figures(run, request), [100.0, 51.0, 50.0, 10.0], "{file}");
        // LLMPerf's token counts always come with a caution.
        assert_eq!(run["warnings"].as_array().unwrap().len(), usize::from(file == "llmperf.json"), "{file}");
        assert!(!run["offered_rps"].is_number(), "{file}");
    }
}

/// The first run of a fixture in which one piece of text is replaced.
fn edited_run(file: &str, old: &str, new: &str) -> Value {
    assert_has(&fixture(file), old);
    json(&["import", &Scratch::new().write(file, fixture(file).replace(old, new))])["runs"][0].clone()
}

#[test]
fn aiperfs_load_is_that_of_its_profiling_phases() {
    let load = |phase: &str| {
        let run = edited_run("aiperf-0.13.json", r#""type": "concurrency", "concurrency": 4"#, phase);
        (run["offered_rps"].as_f64(), run["concurrency_limit"].as_u64(), run["warnings"][0].is_string())
    };
    assert_eq!(load(r#""type": "poisson", "rate": 7.5, "concurrency": 64"#), (Some(7.5), Some(64), false));
    assert_eq!(load(r#""type": "fixed_schedule""#), (None, None, false));
    assert_eq!(load(r#""concurrency": 4}, {"kind": "profiling", "concurrency": 8"#), (None, None, true));
}

#[test]
fn a_result_that_was_pasted_from_markdown_is_read() {
    let scratch = Scratch::new();
    let pasted = scratch.write("pasted.txt", format!("```json\n{}```\n", fixture("evalscope.json")));
    assert_eq!(json(&["import", &pasted])["runs"][0]["completed"], 40);
}

#[test]
fn a_cancelled_aiperf_run_is_refused() {
    for broken in [r#""was_cancelled": true"#, r#""is_complete": false"#] {
        let text = fixture("aiperf-0.13.json").replace(r#""was_cancelled": false"#, broken);
        assert_has(
            &refusal(&["import", &Scratch::new().write("run.json", text)]),
            "cancelled or is incomplete",
        );
    }
}

#[test]
fn genai_bench_names_the_unit_of_its_latencies_but_not_of_its_duration() {
    let run = edited_run("genai-bench.json", r#""_time_unit": "ms""#, r#""_time_unit": "s""#);
    assert_eq!(figures(&run, ["mean_ttft_ms", "p99_ttft_ms", "duration_s"]), [50_000.0, 60_000.0, 5.5]);
}

#[test]
fn evalscopes_unknown_and_unstreamed_latencies_are_left_out() {
    assert!(edited_run("evalscope.json", r#"TPOT (ms)": 10"#, r#"TPOT (ms)": -1"#)["mean_tpot_ms"].is_null());
    let unstreamed = edited_run("evalscope.json", r#""Stream Requests": 40"#, r#""Stream Requests": 0"#);
    assert!(unstreamed["mean_ttft_ms"].is_null() && unstreamed["mean_e2e_ms"] == 550.0);
}

#[test]
fn per_request_records_leave_out_warm_ups_and_errors() {
    let run = &json(&["import", &path("aiperf-records.jsonl")])["runs"][0];
    assert_eq!(figures(run, ["completed", "failed", "mean_ttft_ms", "mean_tpot_ms"]), [2.0, 1.0, 50.0, 10.0]);
}

#[test]
fn runs_are_shown_by_file() {
    let files = ["vllm-bench-serve.json", "sglang.jsonl", "aiperf-records.jsonl"].map(path);
    insta::assert_snapshot!(answer(&["import", &files[0], &files[1], &files[2]]));
}

#[test]
fn a_block_is_found_in_a_log_with_a_margin() {
    let log: String = fixture("vllm-console.txt")
        .repeat(2)
        .lines()
        .map(|line| format!("12:00:01 \x1b[32mpod-1\x1b[0m | {line}\r\n"))
        .collect();
    let runs = &json(&["import", &Scratch::new().write("job.log", format!("starting\n{log}done\n"))])["runs"];
    assert_eq!((&runs[1]["mean_tpot_ms"], &runs[1]["offered_rps"]), (&10.0.into(), &"inf".into()));
}

#[test]
fn an_array_of_runs_and_counts_with_a_point_are_read() {
    let run = fixture("sglang.jsonl")
        .replace("\"completed\": 40", "\"note\": \"[\\\"NaN\\\\\", \"completed\": 40.0");
    let runs = &json(&["import", &Scratch::new().write("runs.json", format!("[\n{run},{run}]"))])["runs"];
    assert_eq!([&runs[0]["completed"], &runs[1]["completed"]], [40, 40]);
}

#[test]
fn a_failed_run_is_refused_but_does_not_take_its_neighbours_with_it() {
    let (scratch, good) = (Scratch::new(), fixture("sglang.jsonl"));
    let failed = good.replace("\"total_output_tokens\": 2040", "\"total_output_tokens\": 0");
    assert_has(&refusal(&["import", &scratch.write("failed.jsonl", &failed)]), "a failed run");
    let both = json(&["import", &scratch.write("both.jsonl", failed + &good)]);
    assert_eq!((both["runs"][0]["run"].as_u64(), both["refused"].as_array().unwrap().len()), (Some(1), 1));
}

#[test]
fn a_tpot_that_its_own_file_contradicts_is_flagged_and_never_written_as_a_case() {
    let scratch = Scratch::new();
    for (file, true_tpot, halved, implied) in [
        ("inference-perf.json", "\"mean\": 0.01, \"min\": 0.01, \"max\": 0.01", "\"mean\": 0.005", 10.0),
        ("guidellm.json", "\"mean\": 10.0", "\"mean\": 5.0", 10.0),
        ("vllm-console.txt", " 10.00", " 5.00", 10.0),
        ("vllm-bench-serve.json", "\"mean_tpot_ms\": 116", "\"mean_tpot_ms\": 58", 116.0),
    ] {
        let (wrong, out) =
            (scratch.write(file, fixture(file).replace(true_tpot, halved)), scratch.path("cases.csv"));
        let run =
            &json(&["import", &wrong, "--model=llama3-8b", "--silicon=h100-sxm", "--out", &out])["runs"][0];
        assert_eq!(run["contradicting_tpot_ms"].as_f64().map(f64::round), Some(implied), "{file}");
        assert!(!std::fs::read_to_string(&out).unwrap().contains("tpot_ms"), "{file}");
    }
}

#[test]
fn a_case_is_one_replicas_share_and_never_has_the_servers_key() {
    let scratch = Scratch::new();
    let out = scratch.path("cases.csv");
    let shown = json(&["import", &path("sglang.jsonl"), "--silicon", "h100-sxm", "--out", &out]).to_string();
    assert!(!shown.contains("sk-secret"));
    insta::assert_snapshot!(std::fs::read_to_string(out).unwrap());
}

#[test]
fn what_a_result_does_not_say_is_asked_for() {
    let records = path("aiperf-records.jsonl");
    assert_has(&refusal(&["calibrate", &records]), "--silicon");
    assert_has(&refusal(&["calibrate", &records, "--silicon=l40s"]), "--model");
    assert_has(&refusal(&["calibrate", &records, "--silicon=l40s", "--model=llama3-1b"]), "--concurrency");
}

#[test]
fn a_broken_file_is_refused_with_its_line() {
    let (scratch, good) = (Scratch::new(), fixture("sglang.jsonl"));
    for (text, cause) in [
        (String::new(), "the file is empty"),
        (good.replace("5.5,", "NaN,"), ":1: `duration`: invalid type"),
        ("{\"a\": 1}".into(), "not a benchmark result"),
        (format!("{good}{}", &good[..200]), ":2: the JSON is truncated"),
        (good.replace("\"mean_ttft_ms\": 50.0", "\"mean_ttft_ms\": -50.0"), "the mean TTFT is -50"),
        (fixture("vllm-console.txt").replace("5.50", "soon"), ":6: benchmark duration"),
    ] {
        assert_has(&refusal(&["import", &scratch.write("result", text)]), cause);
    }
}
