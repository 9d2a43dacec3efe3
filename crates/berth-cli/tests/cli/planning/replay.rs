use super::{CHAT, fields, form, words};
use crate::run::{answer, json, refusal};

const FLEET: &str = "replay --model llama3-8b --silicon h100-sxm --replicas 2";

#[test]
fn a_replay_reads_as_latencies_targets_and_load() {
    let line = format!("{FLEET} {CHAT} --ttft p99:5s --tpot p50:1ms");
    insta::assert_snapshot!(form(&answer(&words(&line, &[]))));
    insta::assert_snapshot!(fields(&json(&words(&line, &[]))));
}

#[test]
fn the_percentiles_are_nearest_ranks_of_the_requests_written() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("requests.csv");
    let replay = json(&words(&format!("{FLEET} {CHAT}"), &["--requests-out", path.to_str().unwrap()]));
    let csv = std::fs::read_to_string(path).unwrap();
    assert!(csv.starts_with("arrival_s,prompt_tokens,output_tokens,ttft_ms,tpot_ms,e2e_ms,replica,"));
    let mut ttfts: Vec<f64> =
        csv.lines().skip(1).map(|row| row.split(',').nth(3).unwrap().parse().unwrap()).collect();
    ttfts.sort_by(f64::total_cmp);
    assert_eq!(ttfts.len(), 200);
    assert!((ttfts[197] - replay["ttft_ms"]["p99"].as_f64().unwrap()).abs() < 1e-5);
}

#[test]
fn the_emitted_program_gives_the_same_numbers_under_simulate() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my \"fleet\".sq");
    let path = path.to_str().unwrap();
    for flags in [
        "--slowdown 1.2 --rate-scale 3",
        "--engine sglang --concurrency 16",
        "--prefill-replicas 1 --shared-prefix 256 --routing cache-affinity --draft-tokens 2 --acceptance-rate 0.7",
        "--workload agent --concurrency 4 --requests 300 --routing llm-d --kv-offload-gb 20 --kv-cache-tokens 140000",
        "--workload chat --rate 2 --requests 300 --warmup 30s --routing session",
    ] {
        let traffic = if flags.contains("--workload") { "" } else { CHAT };
        let replay = json(&words(&format!("{FLEET} {traffic} {flags}"), &["--emit-program", path]));
        let report = json(&["simulate", path]);
        for (ours, theirs) in [("ttft_ms", "ttft"), ("e2e_ms", "response")] {
            let seconds = report["client"][theirs]["mean"].as_f64().unwrap();
            assert!(
                (seconds * 1e3 / replay[ours]["mean"].as_f64().unwrap() - 1.0).abs() < 1e-9,
                "{flags}: {ours}"
            );
        }
    }
}

#[test]
fn a_fleet_that_cannot_run_is_refused_with_the_reason() {
    for (flags, cause) in [
        ("--tp 3", "attention heads"),
        ("--slowdown 0", "--slowdown"),
        ("--spare 2", "--spare"),
        ("--kv-cache-tokens 512", "does not fit"),
        ("--shared-prefix 1000000", "--shared-prefix"),
        ("--prefill-tp 1 --kv-link-gb-s -1", "--kv-link-gb-s"),
        ("--plan examples/thresholds-lower-batch-floor.json", "not a saved plan"),
    ] {
        let message = refusal(&words(&format!("{FLEET} {CHAT} {flags}"), &[]));
        assert!(message.contains(cause), "{flags}: {message}");
    }
}

#[test]
fn no_output_overwrites_the_trace() {
    let folder = tempfile::tempdir().unwrap();
    let (trace, program) = (folder.path().join("k.trace.csv"), folder.path().join("k.sq"));
    let (trace, program) = (trace.to_str().unwrap(), program.to_str().unwrap());
    let requests = "arrival_s,prompt_tokens,output_tokens\n0,10,10\n1,10,10\n";
    std::fs::write(trace, requests).unwrap();
    let plan = "plan --model llama3-8b --ttft 2s";
    for (command, flag, path) in [
        (FLEET, "--emit-program", program),
        (FLEET, "--requests-out", trace),
        (plan, "--out", trace),
        ("traffic", "--out", trace),
    ] {
        assert!(
            refusal(&words(command, &["--requests", "1", "--trace", trace, flag, path]))
                .contains("is an input")
        );
    }
    assert_eq!(std::fs::read_to_string(trace).unwrap(), requests);
}
