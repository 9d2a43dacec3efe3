use serde_json::Value;

use super::{CHAT, fields, form, words};
use crate::run::{answer, berth, json, refusal};

const SMALL: &str = "plan --model llama3-8b --silicon h100-sxm,h200-sxm --tp 1 --ttft p99:2s --tpot p99:60ms";

fn assert_same_figures(replay: &Value, fleet: &Value) {
    for field in ["price_hr", "ttft_ms", "tpot_ms", "launch", "prefill"] {
        assert_eq!(replay[field], fleet[field], "{field} of {}", fleet["replay_args"]);
    }
}

#[test]
fn a_plan_reads_as_the_pick_its_rivals_and_its_launch() {
    let line = format!("{SMALL} {CHAT} --api-price 0.2,0.6");
    insta::assert_snapshot!(form(&answer(&words(&line, &[]))));
    let plan = json(&words(&line, &[]));
    insta::assert_snapshot!(format!("{}\n\n{}", fields(&plan), fields(&plan["pick"])));
}

#[test]
fn replay_args_reproduce_every_fleet_of_a_plan() {
    let line = format!(
        "plan --model qwen3-30b-a3b {CHAT} --rate 12 --ttft 1s --tpot 30ms --silicon h100-sxm examples/a100-pcie.toml \
         --tp 2 --prices h100-sxm=2.5 --engine sglang --kv-dtype fp8 --spare 1 --disaggregation --routing round-robin \
         --draft-tokens 2 --acceptance-rate 0.6"
    );
    let plan = json(&words(&line, &[]));
    let fleets: Vec<_> = plan["alternatives"].as_array().unwrap().iter().chain([&plan["pick"]]).collect();
    assert!(fleets.iter().any(|fleet| fleet["prefill"].is_object()));
    for fleet in fleets {
        let args: Vec<_> =
            fleet["replay_args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()).collect();
        assert_same_figures(
            &json(&words(&format!("replay --model qwen3-30b-a3b {CHAT} --rate 12"), &args)),
            fleet,
        );
    }
}

#[test]
fn a_saved_plan_replays_with_its_targets_and_takes_changes() {
    let folder = tempfile::tempdir().unwrap();
    let (saved, page) = (folder.path().join("plan.json"), folder.path().join("plan.html"));
    let (saved, page) = (saved.to_str().unwrap(), page.to_str().unwrap());
    let line = format!("{SMALL} {CHAT} --prices h100-sxm=1.25");
    let pick = json(&words(&line, &["--out", saved, "--html", page]))["pick"].take();
    assert!(std::fs::read_to_string(page).unwrap().contains("h100-sxm"));

    let line = format!("replay {CHAT}");
    let replay = json(&words(&line, &["--plan", saved]));
    assert_same_figures(&replay, &pick);
    assert_eq!(replay["targets"], pick["targets"]);
    assert_eq!(json(&words(&line, &["--plan", saved, "--replicas", "4"]))["price_hr"], 5.0);
}

#[test]
fn no_fleet_exits_3_and_says_what_binds() {
    let none = |line: &str| {
        let output = berth(&words(&format!("plan {CHAT} {line}"), &[])).assert().code(3).get_output().clone();
        String::from_utf8(output.stdout).unwrap()
    };
    insta::assert_snapshot!(form(&none("--model llama3-8b --silicon h100-sxm --tp 1 --ttft 2s --tpot 1ms")));
    assert!(none("--model llama3-70b --silicon l4 --tp 1 --ttft 2s").contains("l4: no room for a KV cache"));
}

#[test]
fn an_accelerator_without_a_price_is_skipped_aloud() {
    let line = format!("plan --model llama3-8b {CHAT} --tp 1 --ttft 2s --silicon gaudi3");
    assert!(refusal(&words(&line, &[])).contains("--prices gaudi3="));
    let output = berth(&words(&line, &["h100-sxm"])).assert().success().get_output().clone();
    assert!(String::from_utf8(output.stderr).unwrap().contains("gaudi3 has no price"));
}

#[test]
fn bad_flags_name_their_cause() {
    for (flags, cause) in [
        ("", "needs a target"),
        ("--ttft 2", "with its unit"),
        ("--ttft p0:2s", "percentile"),
        ("--tpot -5ms", "-5ms"),
        ("--ttft 2s --api-price 1", "two prices"),
        ("--ttft 2s --api-price nan,1", "--api-price"),
        ("--ttft 2s --max-replicas 100000", "--max-replicas"),
        ("--ttft 2s --tp 0", "--tp"),
        ("--ttft 2s --max-model-len 1000000", "--max-model-len"),
        ("--ttft 2s --routing random", "least-load"),
        ("--ttft 2s --draft-tokens 3 --acceptance-rate 70", "--acceptance-rate"),
        ("--ttft 2s --disaggregation --engine llamacpp", "vllm, sglang or trtllm"),
        ("--ttft 2s --max-model-len 512", "--too-long"),
    ] {
        let message = refusal(&words(&format!("plan --model llama3-8b {CHAT} {flags}"), &[]));
        assert!(message.contains(cause), "{flags}: {message}");
    }
}

#[test]
fn a_break_even_beyond_the_headroom_search_is_simulated() {
    // A request costs $0.0001 at the API and the chip $0.001 a second: 10 a second, far above 0.05.
    let line = format!(
        "{SMALL} --rate 0.05 --prompt 100 --output 10 --requests 100 --prices h100-sxm=3.6 h200-sxm=9 --api-price 1,0"
    );
    let plan = json(&words(&line, &[]));
    assert_eq!(plan["headroom"]["at_least"], true);
    assert!(plan["break_even"]["rate_scale"].as_f64().unwrap() > 100.0);
    assert_eq!(plan["break_even"]["within_headroom"], true);
}

#[test]
fn of_two_layouts_at_one_price_the_pick_is_further_inside_its_targets() {
    // Every layout rents the same instance of eight chips.
    let line = format!(
        "plan --model llama3-8b {CHAT} --silicon h100-sxm --tp 1,2 --prices examples/prices.csv --e2e p99:60s"
    );
    let plan = json(&words(&line, &[]));
    let (pick, other) = (&plan["pick"], &plan["alternatives"][0]);
    assert_eq!(pick["price_hr"], other["price_hr"]);
    assert!(pick["e2e_ms"]["p99"].as_f64() < other["e2e_ms"]["p99"].as_f64());
}
