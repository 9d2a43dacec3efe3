//! Files that were stored with the second release. They never change, and every later release opens them.

use super::words;
use crate::run::json;

const FORMATS: &str = "tests/fixtures/formats";

#[test]
fn a_plan_of_format_2_replays_each_workload_and_is_planned_again() {
    let plan = format!("--plan {FORMATS}/plan-v2.json");
    let chat = json(&words(&format!("replay {plan} --name chat"), &[]));
    assert_eq!((&chat["silicon"], &chat["tp"], &chat["completed"]), (&"l4".into(), &2.into(), &12.into()));
    assert_eq!(chat["targets"].as_array().unwrap().len(), 3);
    let again = json(&words(&format!("plan {plan} --name chat"), &[]));
    assert_eq!(again["pick"]["verdict"], "passes");
}

#[test]
fn a_scenario_of_version_1_states_its_workloads() {
    let line =
        format!("replay --scenario {FORMATS}/scenario-v1.toml --name digest --silicon l40s --requests 20");
    let digest = json(&words(&line, &[]));
    assert_eq!((&digest["price_hr"], &digest["completed"]), (&0.95.into(), &20.into()));
    assert_eq!(digest["targets"][0]["limit_ms"], 60_000.0);
}

#[test]
fn a_profile_of_version_2_brings_its_calibration() {
    let line = format!(
        "replay --model llama3-8b --silicon l40s --rate 1 --prompt 9 --output 9 --requests 5 \
         --profile {FORMATS}/profile-v2.json"
    );
    assert_eq!(json(&words(&line, &[]))["evidence"]["calibrated"], true);
}

#[test]
fn an_exact_trace_and_a_load_curve_keep_their_totals() {
    for (file, requests, prompt_tokens) in
        [("trace-exact-v1.csv", 12, 323_214), ("load-curve-v1.csv", 120, 138_000)]
    {
        let read = json(&words(&format!("traffic --trace {FORMATS}/{file}"), &[]));
        assert_eq!(
            (&read["requests"], &read["prompt_tokens"]["total"]),
            (&requests.into(), &prompt_tokens.into())
        );
    }
}
