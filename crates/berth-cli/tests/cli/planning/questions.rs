//! The planner's other questions, each checked against `replay` or a plain `plan`.

use serde_json::Value;

use super::{CHAT, words};
use crate::run::{answer, berth, json, refusal};

const SHAPE: &str = "--model llama3-8b --silicon l40s --prompt 600 --output 8";

fn ask(command: &str, flags: &str) -> Value {
    json(&words(&format!("{command} {SHAPE} {flags}"), &[]))
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn without_an_answer(line: &str) -> String {
    String::from_utf8(berth(&words(line, &[])).assert().code(3).get_output().stdout.clone()).unwrap()
}

#[test]
fn the_capacity_of_some_gpus_is_the_rate_at_which_plan_needs_more() {
    let folder = tempfile::tempdir().unwrap();
    let saved = folder.path().join("plan.json").display().to_string();
    let found = ask("capacity", &format!("--tp 1 --gpus 2 --ttft p90:500ms --out {saved}"));
    let rate = number(&found["max_rate_rps"]);
    let replicas = |factor: f64| {
        ask("plan", &format!("--tp 1 --ttft p90:500ms --rate {}", rate * factor))["pick"]["replicas"].take()
    };
    assert_eq!([replicas(0.95), replicas(1.1)], [2, 3]);
    // By Little's law, the users are the rate times the time that each waits for an answer.
    assert!((number(&found["users"]) - rate * number(&found["pick"]["e2e_ms"]["mean"]) / 1e3).abs() < 1e-9);
    assert!(found["limit"].as_str().unwrap().starts_with("p90 TTFT"));

    assert_eq!(json(&["replay", "--plan", &saved])["ttft_ms"], found["pick"]["ttft_ms"]);
    let again = number(&json(&["capacity", "--plan", &saved])["max_rate_rps"]);
    assert!((again / rate - 1.0).abs() < 0.05, "{again} against {rate}");
}

#[test]
fn the_capacity_of_a_plan_is_that_of_its_pick_whatever_else_it_searched() {
    let folder = tempfile::tempdir().unwrap();
    let saved = folder.path().join("plan.json").display().to_string();
    let line =
        format!("plan --model llama3-8b {CHAT} --silicon l40s,l4 --tp 1,2 --ttft p90:1s --out {saved}");
    let (planned, found) = (json(&words(&line, &[])), json(&["capacity", "--plan", &saved]));
    assert_eq!(found["pick"]["replay_args"], planned["pick"]["replay_args"]);
}

#[test]
fn the_capacity_for_sessions_counts_the_users_who_pause() {
    let found = ask("capacity", "--tp 1 --gpus 1 --turns 3 --think 20s --ttft p90:1s");
    assert!(number(&found["users"]) > 10.0 * number(&found["max_rate_rps"]), "{found}");
}

#[test]
fn the_capacity_for_a_log_without_times_needs_no_rate() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("lengths.csv");
    std::fs::write(&log, format!("prompt_tokens,output_tokens\n{}", "600,8\n".repeat(3000))).unwrap();
    let flags = "--tp 1 --gpus 1 --ttft p90:500ms";
    let line = format!("capacity --model llama3-8b --silicon l40s --trace {} {flags}", log.display());
    let [logged, stated] =
        [json(&words(&line, &[])), ask("capacity", flags)].map(|found| number(&found["max_rate_rps"]));
    assert!((logged / stated - 1.0).abs() < 0.1, "{logged} against {stated}");

    std::fs::write(&log, "prompt_tokens,output_tokens\n600000,8\n").unwrap();
    assert!(refusal(&words(&line, &[])).contains("--too-long"));
}

#[test]
fn gpus_that_cannot_meet_a_target_say_which_limit_binds() {
    assert!(
        without_an_answer(&format!("capacity {SHAPE} --gpus 1 --tpot 1ms"))
            .contains("decoding is too slow even for one")
    );
    let too_large = "capacity --model llama3-70b --silicon l4 --gpus 1 --prompt 9 --output 9 --ttft 9s";
    assert!(without_an_answer(too_large).contains("no layout of at most 1 chips"));
    assert!(refusal(&words(&format!("capacity {SHAPE} --ttft 1s"), &[])).contains("--gpus"));
}

#[test]
fn owned_gpus_cost_nothing_and_the_fewest_are_used() {
    let pick = |own: &str| {
        let line = format!(
            "plan --model llama3-8b {CHAT} --rate 30 --silicon l40s --tp 1 --ttft p90:1s --prices l40s=2 {own}"
        );
        let pick = json(&words(&line, &[]))["pick"].take();
        (number(&pick["replicas"]), number(&pick["price_hr"]))
    };
    let (replicas, rented_hr) = pick("");
    assert!(replicas > 1.0);
    assert_eq!([pick("--own l40s=1"), pick("--own L40S=64")], [(replicas, rented_hr - 2.0), (replicas, 0.0)]);
}

#[test]
fn a_batch_gets_the_fewest_replicas_that_finish_in_time_whatever_its_size() {
    let batch = |requests: u64| ask("plan", &format!("--tp 1 --requests {requests} --deadline 10h"));
    let (small, large) = (batch(100_000), batch(100_000_000));
    let budget = &small["pick"]["max_num_batched_tokens"];
    let saturated =
        ask("replay", &format!("--concurrency 200 --requests 3000 --max-num-batched-tokens {budget}"));
    let work_s = 100_000.0 * 8.0 / number(&saturated["output_tok_s"]);
    let working_s = number(&small["pick"]["duration_s"]) - number(&small["batch"]["start_up_s"]);
    assert!(
        small["pick"]["replicas"] == 1 && (working_s / work_s - 1.0).abs() < 0.1,
        "{working_s} against {work_s}"
    );

    let (pick, replicas) = (&large["pick"], number(&large["pick"]["replicas"]));
    assert!(number(&pick["duration_s"]) < 36_000.0 && (replicas * 36_000.0 / (work_s * 1000.0)) < 1.8);
    assert!(
        (number(&pick["total_cost"]) - number(&pick["price_hr"]) * number(&pick["duration_s"]) / 3600.0)
            .abs()
            < 1e-6
    );
    assert!(
        without_an_answer(&format!("plan {SHAPE} --tp 1 --requests 1000 --deadline 1m"))
            .contains("starting up")
    );
}

#[test]
fn each_lever_and_each_target_scale_costs_what_plan_then_says() {
    let line = format!("plan --model llama3-8b {CHAT} --rate 40 --silicon l40s --tp 1");
    let price = |flags: &[&str]| json(&words(&line, flags))["pick"]["price_hr"].take();
    let explored = json(&words(&line, &["--ttft=p90:1s", "--explore"]));
    let levers = explored["levers"].as_array().unwrap();
    for lever in levers {
        let args = lever["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap());
        assert_eq!(price(&Vec::from_iter(args.chain(["--ttft=p90:1s"]))), lever["price_hr"], "{lever}");
    }
    let fp8 = levers.iter().find(|lever| lever["args"][0] == "--weight-dtype=fp8").unwrap();
    assert!(fp8["changes_quality"] == true && number(&fp8["saving_hr"]) > 0.0);
    let loosest = explored["frontier"].as_array().unwrap().last().unwrap();
    assert_eq!((number(&loosest["target_scale"]), &loosest["price_hr"]), (4.0, &price(&["--ttft=p90:4s"])));
}

#[test]
fn a_light_class_shares_its_models_replicas_and_owned_gpus_are_counted_once() {
    let folder = tempfile::tempdir().unwrap();
    let [file, saved, page] =
        ["s.toml", "plan.json", "plan.html"].map(|name| folder.path().join(name).display().to_string());
    let workload = |name: &str, model: &str, rate: f64, target: &str| {
        format!("[[workload]]\nname = '{name}'\nmodel = '{model}'\nrate = {rate}\n{target}\n")
    };
    let text = "silicon = 'h100-sxm'\ntp = 1\nprompt = 200\noutput = 4\nprices = { h100-sxm = 3 }\n"
        .to_owned()
        + &workload("<digest>", "llama3-8b", 1.0, "e2e = 'p90:1m'")
        + &workload("chat", "llama3-8b", 5.0, "ttft = 'p90:1s'")
        + &workload("other", "qwen3-32b", 1.0, "ttft = 'p90:1s'");
    std::fs::write(&file, text).unwrap();

    let plan = json(&["plan", "--scenario", &file, "--own", "h100-sxm=1", "--out", &saved, "--html", &page]);
    assert_eq!((number(&plan["price_hr"]), number(&plan["separate_price_hr"])), (3.0, 9.0));
    let shared = &plan["pools"][0];
    let classes = shared["workloads"].as_array().unwrap().iter();
    let classes: Vec<_> = classes
        .map(|class| format!("{} {} {}", class["name"], class["priority"], class["verdict"]))
        .collect();
    assert_eq!(classes, [r#""chat" 0 "passes""#, r#""<digest>" 1 "passes""#]);
    assert!(shared["launch"].as_str().unwrap().contains("--scheduling-policy priority"));
    assert!(std::fs::read_to_string(page).unwrap().contains("&lt;digest&gt;"));
    assert!(
        answer(&["replay", "--plan", &saved, "--name", "other", "--requests", "10"]).contains("qwen3-32b")
    );
}
