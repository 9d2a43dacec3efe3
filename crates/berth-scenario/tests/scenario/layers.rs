//! Which source wins, and that every declared option reaches a field.

use berth_scenario::{Command, Kind, Options, Scenario, declarations, resolve, resolve_scenario};
use serde_json::{Value, json};

use crate::{loader, options};

const TWO_WORKLOADS: &str = "
model = 'llama3-8b'
rate = 1
prompt = 100
output = 10
seed = 4
ttft = 'p99:1s'

[[workload]]
name = 'chat'
rate = 3

[[workload]]
name = 'logged'
trace = 'log.csv'
";

#[test]
fn flags_override_a_workload_which_overrides_the_top_of_the_file() {
    let (scenario, (loader, _)) = (Scenario::from_toml("s.toml", TWO_WORKLOADS).unwrap(), loader());
    let chat = |flags: Value| {
        let resolved = resolve_scenario(Command::Plan, &scenario, &options(flags), &loader).unwrap();
        let traffic = resolved.workloads[0].traffic().unwrap();
        (traffic.rate, traffic.prompt, resolved.workloads[0].targets().unwrap()[0].limit_ms)
    };
    assert_eq!(chat(json!({})), (Some(3.0), Some(100), 1000.0));
    assert_eq!(chat(json!({"rate": 9, "ttft": "2s"})), (Some(9.0), Some(100), 2000.0));
}

#[test]
fn a_trace_takes_the_place_of_synthetic_traffic_and_its_rate() {
    let (scenario, (loader, _)) = (Scenario::from_toml("s.toml", TWO_WORKLOADS).unwrap(), loader());
    let resolved =
        resolve_scenario(Command::Plan, &scenario, &options(json!({"name": "logged"})), &loader).unwrap();
    let traffic = resolved.only_workload().unwrap().traffic().unwrap();
    assert_eq!((traffic.rate, traffic.prompt, traffic.seed), (None, None, Some(4)));
}

#[test]
fn a_command_for_one_fleet_asks_which_workload_and_which_value() {
    let (scenario, (loader, _)) = (Scenario::from_toml("s.toml", TWO_WORKLOADS).unwrap(), loader());
    let refusal = |flags: Value| {
        let resolved = resolve_scenario(Command::Replay, &scenario, &options(flags), &loader);
        resolved.and_then(|resolved| resolved.only_workload()?.deployment()).unwrap_err().to_string()
    };
    assert!(refusal(json!({})).contains("`chat`, `logged`; choose one with --name"));
    assert!(refusal(json!({"name": "cht"})).contains("there are chat, logged"));
    assert!(refusal(json!({"name": "chat", "silicon": "l4", "tp": [1, 2]})).contains("choose one with --tp"));
}

fn example(kind: Kind, choices: &[String]) -> Vec<Value> {
    match kind {
        Kind::Switch => vec![json!(true)],
        Kind::Count | Kind::Whole | Kind::Number => vec![json!(1)],
        Kind::Duration => vec![json!("1m")],
        Kind::Choice => choices.iter().map(|choice| json!(choice)).collect(),
        Kind::Dtype => vec![json!("fp8")],
        Kind::Engine => vec![json!("sglang")],
        Kind::Routing => vec![json!("round-robin")],
        Kind::TimeUnit => vec![json!("ms")],
        Kind::Text => vec![json!("1m")],
        _ => Vec::new(),
    }
}

#[test]
fn every_plain_option_has_a_field_of_its_type() {
    let (loader, _) = loader();
    let base =
        options(json!({"model": "llama3-8b", "silicon": "l4", "draft_tokens": 1, "acceptance_rate": 0.5}));
    for option in declarations().iter().filter(|option| option.heading != "Prices") {
        for value in example(option.kind, &option.choices) {
            let mut one = Options::default();
            one.set(&option.key, &value).unwrap();
            let command = if option.is_taken_by(Command::Replay) { Command::Replay } else { Command::Plan };
            let resolved = resolve(command, &one.over(&base), &loader).unwrap();
            let workload = resolved.only_workload().unwrap();
            let faults = [workload.traffic().err(), workload.deployment().err(), workload.plan_job().err()];
            for fault in faults.into_iter().flatten().map(|fault| fault.to_string()) {
                assert!(!fault.starts_with(&format!("`{}`", option.key)), "{fault}");
            }
        }
    }
}

#[test]
fn a_fleets_options_give_the_same_fleet_again() {
    let (loader, _) = loader();
    let fleet = |given: &Options| {
        resolve(Command::Replay, given, &loader).unwrap().only_workload().unwrap().deployment().unwrap()
    };
    let first = fleet(&options(json!({
        "model": "qwen3-30b-a3b", "silicon": "h100-sxm", "tp": 4, "dp_attention": true, "replicas": 3,
        "engine": "sglang", "gpu_memory_utilization": 0.85, "prefix_caching": false, "spare": 1,
        "draft_tokens": 2, "acceptance_rate": 0.7, "prefill_silicon": "b200", "prefill_tp": 2, "prefill_ep": 2,
    })));
    let mut again = first.options();
    again.insert("model".into(), "qwen3-30b-a3b".into());
    assert_eq!(fleet(&options(again.into())), first);
}
