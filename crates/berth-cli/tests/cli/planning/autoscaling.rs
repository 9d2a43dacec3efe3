use std::path::Path;

use super::words;
use crate::run::{answer, json, refusal};

const JOB: &str = "--model llama3-8b --silicon l40s --tp 1 --ttft p99:3s";

/// Two hours that swell and ebb, with short outputs so that replays are quick.
fn write_curve(folder: &Path) -> String {
    let counts = [300, 300, 450, 600, 900, 1300, 1900, 2700, 900, 300, 300, 300];
    let rows = counts.iter().enumerate().map(|(index, count)| format!("{},{count},6000,8\n", index * 600));
    let path = folder.join("curve.csv");
    std::fs::write(
        &path,
        rows.fold("time_s,requests,prompt_tokens,output_tokens\n".to_owned(), |a, b| a + &b),
    )
    .unwrap();
    path.to_str().unwrap().to_owned()
}

#[test]
fn a_planned_policy_is_replayed_saved_drawn_and_deployed() {
    let folder = tempfile::tempdir().unwrap();
    let in_folder = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let (curve, saved, page, manifests) =
        (write_curve(folder.path()), in_folder("plan.json"), in_folder("plan.html"), in_folder("manifests"));
    let line = format!("plan {JOB} --autoscale --cold-start 1m");
    let plan = json(&words(&line, &["--trace", &curve, "--out", &saved, "--html", &page]));
    let pick = &plan["pick"];
    assert_eq!(plan["autoscaling"]["autoscaling_wins"], true);

    let mut args = words("replay --model llama3-8b", &["--trace", &curve]);
    args.extend(pick["replay_args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()));
    for replay in [json(&args), json(&["replay", "--plan", &saved])] {
        assert_eq!((&replay["price_hr"], &replay["autoscaling"]), (&pick["price_hr"], &pick["autoscaling"]));
    }
    assert!(answer(&["replay", "--plan", &saved, "--cold-start", "3m"]).contains("a cold start takes 3 min"));
    assert!(json(&["replay", "--plan", &saved, "--replicas", "3"])["autoscaling"].is_null());

    let page = std::fs::read_to_string(page).unwrap();
    assert!(["Fixed or autoscaled", "Requests a second", "paid for"].iter().all(|part| page.contains(part)));
    answer(&["deploy", "--plan", &saved, "--to", "kubernetes", "--name", "chat", "--out", &manifests]);
    let scaler = std::fs::read_to_string(Path::new(&manifests).join("chat-scaler.yaml")).unwrap();
    assert!(scaler.contains(&format!("maxReplicaCount: {}", pick["autoscale"]["max_replicas"])), "{scaler}");
}

#[test]
fn steady_traffic_is_told_that_scaling_saves_nothing() {
    let line = format!("plan {JOB} --rate 2 --prompt 500 --output 4 --autoscale");
    let text = answer(&words(&line, &[]));
    assert!(text.contains("autoscaling saves nothing") && text.contains("The load is steady"), "{text}");
}

#[test]
fn an_incomplete_or_contradictory_policy_is_refused_with_a_remedy() {
    for (flags, remedy) in [
        ("--autoscale", "needs a range"),
        ("--autoscale 1..4", "needs a threshold"),
        ("--autoscale 4", "as in 1..16"),
        ("--scale-on queue=2", "add --autoscale"),
        ("--autoscale 1..4 --scale-on kv=80", "threshold of --scale-on kv"),
        ("--autoscale 1..4 --scale-on queue=2 --replicas 2", "leave out --replicas"),
        ("--autoscale 2..4 --scale-on queue=2 --spare 1", "raise the least replicas"),
    ] {
        let line = format!("replay {JOB} --rate 1 --prompt 100 --output 4 {flags}");
        let message = refusal(&words(&line, &[]));
        assert!(message.contains(remedy), "{flags}: {message}");
    }
}
