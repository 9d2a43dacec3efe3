use super::{form, keys, words};
use crate::run::{answer, json, refusal};

#[test]
fn the_capacity_is_near_what_vllm_logged() {
    let line =
        "inspect --model llama3-8b --silicon h100-sxm --gpu-memory-utilization 0.95 --max-model-len 16384";
    let inspection = json(&words(line));
    assert!((inspection["kv_capacity_tokens"].as_f64().unwrap() / 476_016.0 - 1.0).abs() < 0.05);
    insta::assert_snapshot!(keys(&inspection));
}

#[test]
fn windowed_layers_let_more_long_requests_fit() {
    let line = "inspect --model gemma3-27b --silicon b200 --engine vllm@0.19 --kv-cache-tokens 100000 --tokens 32768";
    // Ten layers keep 32,768 tokens, and 52 with 8 of padding keep 1,024. Over all 70 that is 5,559 tokens.
    assert_eq!(json(&words(line))["requests_that_fit"][0]["requests"], 100_000 / 5559);
}

#[test]
fn a_layout_that_cannot_run_is_refused_with_one_that_can() {
    let message = refusal(&words("inspect --model llama3-70b --silicon a100-40g"));
    assert!(message.contains("no room") && message.contains("--tp 4"), "{message}");
    assert!(refusal(&words("inspect --model qwen2.5-7b --silicon l4 --tp 8")).contains("28 attention heads"));
}

#[test]
fn a_model_alone_keeps_its_form() {
    insta::assert_snapshot!(answer(&words("inspect --model qwen3-next-80b-a3b")));
}

#[test]
fn a_replica_keeps_its_form() {
    let line = "inspect --model gemma3-27b --silicon h100-sxm --tp 2 --max-num-seqs 64 --tokens 1024";
    insta::assert_snapshot!(form(&answer(&words(line))).replace("MiB", "GiB"));
}

#[test]
fn sglangs_state_pool_is_shown_with_the_requests_that_it_allows() {
    let line = "inspect --model qwen3.6-27b --silicon h200-sxm --engine sglang --tokens 100";
    for (flags, slots_per_request) in [("", 5), ("--no-prefix-caching", 1)] {
        let inspection = json(&words(&format!("{line} {flags}")));
        let slots = inspection["state_pool"]["slots"].as_u64().unwrap();
        assert_eq!(inspection["requests_that_fit"][0]["running"], slots / slots_per_request);
    }
}
