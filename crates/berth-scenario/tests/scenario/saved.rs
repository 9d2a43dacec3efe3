//! Saved plans of every format.

use std::path::Path;

use berth_plan::Threads;
use berth_scenario::{Command, Remark, SavedPlan, SavedPool, resolve};
use serde_json::{Value, json};

use crate::{in_project, loader, options};

const TRACE: &str = "arrival_s,prompt_tokens,output_tokens\n0,100,5\n1,200,5\n2,300,5\n";

fn save_a_plan(folder: &Path) {
    std::fs::write(folder.join("t.csv"), TRACE).unwrap();
    std::fs::write(folder.join("mine.toml"), "version = 1\nlike = 'l40s'\nprice_hr = 0.5").unwrap();
    let given = json!({
        "model": "llama3-8b", "trace": folder.join("t.csv"), "silicon": [folder.join("mine.toml"), "l40s"],
        "tp": 1, "ttft": "p50:9s", "rate_scale": 2,
    });
    let (loader, _) = loader();
    let resolved = resolve(Command::Plan, &options(given), &loader).unwrap();
    let asked = resolved.only_workload().unwrap();
    let demand = asked.demand(None).unwrap();
    let plan = berth_plan::plan(&asked.plan_job().unwrap(), &demand.workload(None), &Threads).unwrap();
    let pool = SavedPool::new(vec![asked.name.clone()], &plan.pick.unwrap(), &plan.traffic);
    SavedPlan::new(&resolved.workloads, vec![pool]).unwrap().save(&folder.join("plan.json")).unwrap();
}

/// The arrival times that `replay` would serve, and what was remarked on the way.
fn arrivals(given: Value) -> Result<(Vec<f64>, Vec<Remark>), String> {
    let (loader, remarks) = loader();
    let resolved = resolve(Command::Replay, &options(given), &loader).unwrap();
    let demand = resolved.only_workload().unwrap().demand(None).map_err(|error| error.to_string())?;
    let times = demand.traffic.trace.requests.iter().map(|request| request.arrival_s).collect();
    Ok((times, remarks.try_iter().filter(|remark| matches!(remark, Remark::Warning(_))).collect()))
}

#[test]
fn a_plan_stands_alone_when_its_folder_moves_and_its_accelerators_file_is_gone() {
    let scratch = tempfile::tempdir().unwrap();
    let (first, moved) = (scratch.path().join("first"), scratch.path().join("moved"));
    std::fs::create_dir(&first).unwrap();
    save_a_plan(&first);
    std::fs::remove_file(first.join("mine.toml")).unwrap();
    std::fs::rename(&first, &moved).unwrap();

    let given = json!({"plan": moved.join("plan.json")});
    assert_eq!(arrivals(given.clone()), Ok((vec![0.0, 0.5, 1.0], Vec::new())));
    let (loader, _) = loader();
    let job = resolve(Command::Plan, &options(given), &loader).unwrap().workloads[0].plan_job().unwrap();
    assert_eq!(Vec::from_iter(job.silicons.iter().map(|silicon| &*silicon.key)), ["mine", "l40s"]);
    // What the search chose is open again, and what the user stated still holds.
    assert_eq!((job.layout.max_model_len, job.tp), (None, vec![1]));
}

#[test]
fn a_changed_or_missing_trace_is_said_and_another_trace_owes_nothing_to_the_plans() {
    let folder = tempfile::tempdir().unwrap();
    save_a_plan(folder.path());
    let (plan, trace) = (folder.path().join("plan.json"), folder.path().join("t.csv"));
    std::fs::write(&trace, TRACE.replace("300", "301")).unwrap();
    let (_, warnings) = arrivals(json!({"plan": plan})).unwrap();
    assert!(matches!(&warnings[..], [Remark::Warning(text)] if text.contains("`t.csv` has changed")));
    assert_eq!(arrivals(json!({"plan": plan, "trace": trace})), Ok((vec![0.0, 1.0, 2.0], Vec::new())));

    std::fs::remove_file(&trace).unwrap();
    assert!(arrivals(json!({"plan": plan})).unwrap_err().contains("say where it is with --trace"));
}

#[test]
fn format_1_opens_whole_and_can_be_planned_again_on_new_traffic() {
    let path = in_project("tests/fixtures/formats/plan-v1.json");
    let saved = SavedPlan::load(&path).unwrap();
    let (loader, _) = loader();
    let given = options(json!({"plan": path, "rate": 1, "prompt": 100, "output": 10, "requests": 3}));
    for command in [Command::Replay, Command::Plan] {
        let resolved = resolve(command, &given, &loader).unwrap();
        let asked = resolved.only_workload().unwrap();
        assert_eq!(asked.targets().unwrap(), saved.pools[0].targets);
        let demand = asked.demand(None).unwrap();
        let fleet = asked.deployment().unwrap().fleet(&demand.workload(None)).unwrap();
        assert_eq!(fleet.label(), saved.pools[0].fleet);
    }
}

#[test]
fn a_newer_or_damaged_plan_is_refused_with_the_cause() {
    let text = std::fs::read_to_string(in_project("tests/fixtures/formats/plan-v1.json")).unwrap();
    let refusal = |from, to| SavedPlan::from_json(&text.replacen(from, to, 1)).unwrap_err().to_string();
    assert!(refusal("\"version\": 1", "\"version\": 3").contains("version 3"));
    assert!(refusal("\"replicas\"", "\"replcias\"").contains("did you mean `replicas`"));
    assert!(refusal("\"layers\": 32", "\"layers\": 0").contains("layers"));
}
