use std::io::Write;
use std::time::Duration;

use assert_cmd::Command;
use serde_json::Value;

use super::server::{Server, send};

fn ibl(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ibl"));
    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).args(line.split(' '));
    command.env("NO_PROXY", "127.0.0.1");
    command
}

fn answer(line: &str, stdin: &str) -> String {
    String::from_utf8(ibl(line).write_stdin(stdin).assert().success().get_output().stdout.clone()).unwrap()
}

fn json(line: &str, stdin: &str) -> Value {
    serde_json::from_str(&answer(line, stdin)).unwrap()
}

fn failure(line: &str, code: i32) -> String {
    String::from_utf8(ibl(line).assert().code(code).get_output().stderr.clone()).unwrap()
}

fn scenario(name: &str) -> String {
    answer(&format!("synthesize --scenario {name} --samples 5 --seed 7"), "")
}

const STORED: &str = "tests/fixtures/formats/neutral-trace-v1.json";

#[test]
fn a_seed_decides_the_bytes() {
    let stored = std::fs::read_to_string(format!("{}/../../{STORED}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    assert_eq!(answer("synthesize --scenario kv --samples 3 --seed 1", ""), stored);
    assert_ne!(answer("synthesize --scenario kv --samples 3 --seed 2", ""), stored);
}

#[test]
fn synthesize_needs_three_samples_and_a_seed() {
    assert!(failure("synthesize --scenario kv --samples 2 --seed 1", 2).contains("at least three"));
    assert!(failure("synthesize --scenario kv --samples 5", 2).contains("--seed"));
}

#[test]
fn the_reports_keep_their_form() {
    insta::assert_snapshot!("analysis", answer(&format!("analyze --input {STORED} --format markdown"), ""));
    let compare = format!("compare --baseline - --candidate {STORED} --format markdown");
    insta::assert_snapshot!("comparison", answer(&compare, &scenario("healthy")));
    insta::assert_snapshot!("adapted", answer("adapt --runtime vllm --input tests/fixtures/vllm.prom", ""));
}

#[test]
fn a_lower_batch_floor_withdraws_the_scheduler_finding() {
    let trace = scenario("scheduler");
    assert_eq!(json("analyze --input -", &trace)["primary"], "scheduler");
    let lowered = json("analyze --input - --thresholds examples/thresholds-lower-batch-floor.json", &trace);
    assert_eq!(lowered["findings"][5]["verdict"], "not_supported");
    assert_eq!(lowered["findings"][5]["thresholds"]["scheduler.batch_floor"], 2.0);
}

#[test]
fn a_zero_baseline_has_no_relative_delta_and_stored_thresholds_apply() {
    let compare = format!("compare --baseline - --candidate {STORED}");
    let waiting = &json(&compare, &scenario("healthy"))["rows"][0];
    assert_eq!([&waiting["relative_delta"], &waiting["signal"]], ["not_defined", "regression"]);
    let lenient = json(
        &format!("{compare} --thresholds tests/fixtures/formats/thresholds-v1.json"),
        &scenario("healthy"),
    );
    assert_eq!(lenient["rows"][0]["signal"], "within_thresholds");
}

#[test]
fn one_adapted_scrape_is_inconclusive() {
    let trace = answer("adapt --runtime sglang --stdin --runtime-version x", "sglang:num_queue_reqs 900");
    assert!(trace.contains(r#""kind": "stdin""#) && trace.contains(r#""runtime_version": "x""#));
    assert_eq!(json("analyze --input -", &trace)["status"], "inconclusive");
}

#[test]
fn adapt_takes_exactly_one_source_of_the_named_runtime() {
    failure("adapt --runtime vllm", 2);
    failure("adapt --runtime vllm --stdin --input tests/fixtures/vllm.prom", 2);
    assert!(
        failure("adapt --runtime vllm --input tests/fixtures/sglang.prom", 2).contains("metrics of sglang")
    );
}

#[test]
fn a_label_stays_text_in_markdown() {
    let scrape = "vllm:num_requests_waiting{engine=\"<b>|\"} 0\nvllm:num_requests_waiting{engine=\"1\"} 0";
    let trace = answer("adapt --runtime vllm --stdin", scrape);
    assert!(answer("analyze --input - --format markdown", &trace).contains(r"engine=\<b\>\|"));
}

#[test]
fn credentials_are_sent_and_never_shown() {
    let server =
        Server::start(|n, stream| send(stream, ["200 OK", "500 Oops"][n], "vllm:num_requests_waiting 1\n"));
    let line = format!("adapt --runtime vllm --url http://me:secret@{}/metrics?key=secret", server.address);
    assert!(!answer(&line, "").contains("secret"));
    let error = failure(&line, 1);
    assert!(error.contains("500") && !error.contains("secret"), "{error}");
    let requests = server.requests();
    assert!(requests.len() == 2 && requests[0].contains("Basic bWU6c2VjcmV0"), "a failure is not retried");
}

#[test]
fn a_redirect_is_not_followed() {
    let server = Server::start(|_, stream| send(stream, "302 Found\r\nLocation: /elsewhere", ""));
    assert!(failure(&format!("adapt --runtime vllm --url {}", server.url()), 1).contains("redirect"));
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn an_endless_body_ends_at_the_size_limit_or_the_deadline() {
    let endless = |pause: Duration| {
        Server::start(move |_, stream| {
            send(stream, "200 OK", "")?;
            loop {
                stream.write_all(b"# more\n")?;
                std::thread::sleep(pause);
            }
        })
    };
    let fast = format!(
        "adapt --runtime vllm --max-bytes 1000 --timeout-seconds 60 --url {}",
        endless(Duration::ZERO).url()
    );
    assert!(failure(&fast, 2).contains("1,000 bytes"));
    let slow = endless(Duration::from_millis(50)).url();
    assert!(
        failure(&format!("adapt --runtime vllm --timeout-seconds 0.3 --url {slow}"), 1).contains("timed out")
    );
}
