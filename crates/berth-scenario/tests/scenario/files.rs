//! Scenario files as people type them.

use berth_scenario::{Command, Scenario, resolve};
use serde_json::json;

use crate::{loader, options};

fn read(text: &str) -> Scenario {
    Scenario::from_toml("s.toml", text).unwrap()
}

#[test]
fn keys_and_values_may_be_spelt_as_on_the_command_line() {
    let clean = read("max_num_batched_tokens = 8192\ntp = [1, 2]\nprefix_caching = false\nkv_dtype = 'fp8'");
    let typed = "Max-Num-Batched-Tokens = '8,192'\ntensor-parallel-size = '1, 2'\nno_prefix_caching = true\nKV_DTYPE = 'FP8'";
    assert_eq!(read(typed), clean);
    assert_eq!(read("prices = { l4 = 0.5 }"), read("prices = ['l4=0.5']"));
}

#[test]
fn a_scenario_survives_its_own_toml_and_json() {
    let scenario = read(
        "silicon = ['l4', 'l40s']\napi_price = [0.2, 0.6]\n[[workload]]\nname = 'a \"b\"'\nrate = 2.5\n\
         [[workload]]\nttft = ['p50:1s', 'p99:2s']",
    );
    assert_eq!(read(&scenario.to_toml()), scenario);
    assert_eq!(serde_json::from_value::<Scenario>(json!(scenario)).unwrap(), scenario);
}

#[test]
fn a_fault_is_named_with_its_line() {
    for (text, expected) in [
        ("", "s.toml: the file is empty"),
        ("rate = 1\nmodle = 'x'", "s.toml:2: unknown option `modle`; did you mean `model`?"),
        ("ttft = p99:2s", "s.toml:1: "),
        ("[[workload]]\ntp = 1\n\n[[workload]]\ntp = 1.5", "s.toml:5: `tp`: 1.5 is not a whole number"),
        ("\n\nrate = [1, 2]", "s.toml:3: `rate`: it takes one value, not a list"),
        ("tp = 1\ntensor_parallel_size = 2", "s.toml:1: `tp` is given under two names"),
        ("plan = 'p.json'", "s.toml:1: `plan` cannot stand in a scenario"),
        ("version = 2", "s.toml:1: the scenario has version 2"),
    ] {
        let message = Scenario::from_toml("s.toml", text).unwrap_err().to_string();
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn paths_are_relative_to_the_file() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("t.csv"), "arrival_s,prompt_tokens,output_tokens\n0,77,5\n").unwrap();
    std::fs::write(folder.path().join("mine.toml"), "version = 1\nlike = 'l4'").unwrap();
    let file = folder.path().join("s.toml");
    std::fs::write(&file, "model = 'llama3-8b'\ntrace = 't.csv'\nsilicon = ['mine.toml', 'l4']").unwrap();

    let (loader, _) = loader();
    let resolved = resolve(Command::Plan, &options(json!({"scenario": file})), &loader).unwrap();
    let workload = resolved.only_workload().unwrap();
    assert_eq!(workload.demand(None).unwrap().traffic.trace.requests[0].prompt_tokens, 77);
    assert_eq!(Vec::from_iter(workload.silicons.iter().map(|silicon| &*silicon.key)), ["mine", "l4"]);
    assert!(resolved.inputs.contains(&folder.path().join("t.csv")) && resolved.inputs.contains(&file));
}
