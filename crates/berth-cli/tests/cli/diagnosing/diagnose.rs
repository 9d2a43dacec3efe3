use serde_json::Value;

use super::server::{Server, send};
use crate::run::{answer, berth, json, refusal};

const KV: &str = "tests/fixtures/captures/vllm-kv.prom";

fn from_loopback(args: &[&str]) -> Value {
    let done =
        berth(&[&["diagnose", "--json"], args].concat()).env("NO_PROXY", "127.0.0.1").assert().success();
    serde_json::from_slice(&done.get_output().stdout).unwrap()
}

#[test]
fn the_answer_keeps_its_form() {
    insta::assert_snapshot!("diagnosis", answer(&["diagnose", KV, "--interval=2s"]));
    insta::assert_snapshot!(
        "diagnosis_json",
        format!("{:#}", {
            let mut diagnosis = json(&["diagnose", KV, "--interval=2s"]);
            // The one replica repeats the rest.
            diagnosis["replicas"][0]
                .as_object_mut()
                .unwrap()
                .values_mut()
                .for_each(|value| *value = Value::Null);
            diagnosis
        })
    );
}

#[test]
fn a_folder_is_read_in_numeric_order_with_a_missed_scrape() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("8.prom", "vllm:generation_tokens_total 0"),
        ("9.prom", ""),
        ("10.prom", "vllm:generation_tokens_total 60"),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let diagnosis = json(&["diagnose", folder.path().to_str().unwrap(), "--interval=15s"]);
    assert_eq!(diagnosis["figures"]["output_tok_s"], 2.0);
}

#[test]
fn a_saved_trace_and_the_page_give_the_same_answer() {
    let folder = tempfile::tempdir().unwrap();
    let [trace, page] =
        ["trace.json", "page.html"].map(|name| folder.path().join(name).display().to_string());
    let first = json(&["diagnose", KV, "--interval=2s", "--out", &trace, "--html", &page]);
    assert_eq!(json(&["diagnose", &trace]), first);
    assert!(std::fs::read_to_string(page).unwrap().contains("The KV cache is full"));
}

#[test]
fn bad_input_names_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    let name = folder.path().to_str().unwrap();
    assert!(refusal(&["diagnose", name]).contains("no *.prom file"));
    std::fs::write(
        folder.path().join("0.prom"),
        "vllm:num_requests_waiting 1\nvllm:num_requests_running{eng",
    )
    .unwrap();
    assert!(refusal(&["diagnose", name]).contains("0.prom:2: the labels do not end"));
    assert!(refusal(&["diagnose", KV, "--interval=0s"]).contains("from 1ms"));
    assert!(refusal(&["diagnose", KV, "--model=llama3-8b"]).contains("--silicon"));
    assert!(!refusal(&["diagnose", "--url=htp://me:secret@127.0.0.1"]).contains("secret"));
}

#[test]
fn a_live_server_is_sampled_through_a_failed_scrape() {
    let server = Server::start(|number, stream| {
        let body = "vllm:num_requests_waiting 9\nvllm:kv_cache_usage_perc 0.99\n";
        send(stream, if number == 1 { "503 Busy" } else { "200 OK" }, body)
    });
    let diagnosis =
        from_loopback(&["--url", &format!("http://{}", server.address), "--duration=2s", "--interval=100ms"]);
    assert_eq!(diagnosis["primary"], "kv");
    assert!(server.requests().iter().all(|head| head.starts_with("GET /metrics ")));
}

#[test]
fn prometheus_is_asked_for_the_range_and_labels() {
    let reply = include_str!("../../../../../tests/fixtures/captures/prometheus-query_range-queue.json");
    let server = Server::start(move |_, stream| send(stream, "200 OK", reply));
    let url = format!("http://{}", server.address);
    let diagnosis = from_loopback(&[
        "--prometheus",
        &url,
        "--end=2026-01-01T00:00:00Z",
        "--duration=1h",
        "--label=job=vllm",
    ]);
    assert_eq!(
        [&diagnosis["findings"][0]["class"], &diagnosis["findings"][0]["verdict"]],
        ["queue", "supported"]
    );
    let asked = &server.requests()[0];
    assert!(
        asked.contains("job%3D%22vllm%22%7D&start=1767222000.000&end=1767225600.000&step=15.000"),
        "{asked}"
    );
}

#[test]
fn prometheus_own_explanation_is_shown_whatever_its_status() {
    for (status, exit) in
        [("400 Bad Request", 2), ("422 Unprocessable Entity", 1), ("503 Service Unavailable", 1)]
    {
        let reply = r#"{"status": "error", "errorType": "execution", "error": "too many samples"}"#;
        let server = Server::start(move |_, stream| send(stream, status, reply));
        let mut command = berth(&["diagnose", "--prometheus", &format!("http://{}", server.address)]);
        let failed = command.env("NO_PROXY", "127.0.0.1").assert().code(exit);
        assert!(
            String::from_utf8_lossy(&failed.get_output().stderr)
                .contains("Prometheus says: too many samples")
        );
    }
}

#[test]
fn prometheus_warnings_become_notes() {
    let reply = r#"{"status": "success", "warnings": ["a store is down"], "data": {"result": []}}"#;
    let server = Server::start(move |_, stream| send(stream, "200 OK", reply));
    let diagnosis = from_loopback(&["--prometheus", &format!("http://{}", server.address)]);
    assert!(diagnosis.to_string().contains("Prometheus warns: a store is down"), "{diagnosis}");
}

#[test]
fn tensorrt_llm_is_scraped_beside_its_json_metrics() {
    let server = Server::start(|number, stream| {
        send(
            stream,
            "200 OK",
            if number == 0 { r#"[{"iter": 1}]"# } else { "trtllm_num_requests_running 3\n" },
        )
    });
    let diagnosis = from_loopback(&["--url", &server.url(), "--duration=1s", "--interval=1s"]);
    assert_eq!(diagnosis["engine"], "trtllm");
    assert!(server.requests()[1..].iter().all(|head| head.starts_with("GET /prometheus/metrics ")));
}

#[test]
fn targets_come_first_and_need_no_model() {
    let log = "tests/fixtures/console/vllm-cache-full.log";
    insta::assert_snapshot!(
        "console_with_targets",
        answer(&["diagnose", log, "--ttft=p99:2s", "--tpot=p99:50ms"])
    );
    let targets = &json(&["diagnose", log, "--ttft=p99:2s", "--tpot=p99:50ms"])["targets"];
    assert_eq!([&targets[0]["met"], &targets[1]["met"]], [&Value::Bool(false), &Value::Null]);
}
