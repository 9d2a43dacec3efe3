use berth_deploy::DeployOptions;
use berth_plan::autoscale::policy::{ScalingPolicy, ScalingSignal};

use crate::{pool, refusal, split, written};

const POLICY: ScalingPolicy = ScalingPolicy {
    min_replicas: 2,
    max_replicas: 16,
    signal: ScalingSignal::InFlight,
    threshold: 24.0,
    cold_start_s: Some(1200.0),
};

#[test]
fn an_autoscaled_fleet_has_replicas_a_router_and_a_scaler() {
    let mut pool = pool("vllm", 2);
    pool.deployment.features.autoscale = Some(POLICY);
    let (deployed, text) =
        written(&[pool], &DeployOptions { namespace: Some("llm".into()), ..Default::default() });
    assert_eq!(deployed.endpoints, ["http://llama3-8b.llm:8000/v1"]);
    insta::assert_snapshot!(text);
}

#[test]
fn a_replica_of_several_nodes_is_a_leader_and_headless_workers() {
    let mut pool = pool("vllm", 1);
    (pool.deployment.serving.layout.tp, pool.deployment.serving.layout.pp) = (8, 2);
    let text = written(&[pool], &DeployOptions::default()).1;
    let (leader, worker) = text.split_once("workerTemplate:").unwrap();
    assert!(
        leader.contains("kind: LeaderWorkerSet")
            && leader.contains("size: 2")
            && leader.contains("startupProbe")
    );
    assert!(leader.contains("$(LWS_LEADER_ADDRESS)") && !leader.contains("--headless"));
    assert!(
        worker.contains("$(LWS_WORKER_INDEX)") && worker.contains("--headless") && !worker.contains("Probe")
    );
    assert!([leader, worker].iter().all(|pod| pod.contains("nvidia.com/gpu: 8")));
}

#[test]
fn the_sides_of_a_split_know_their_addresses_and_their_nodes() {
    let options = DeployOptions {
        node_selector: vec!["pool=slow".into()],
        prefill_node_selector: vec!["pool=fast".into()],
        ..DeployOptions::default()
    };
    let text = written(&[split(pool("vllm", 2))], &options).1;
    let (prefill, rest) = text.split_once("name: llama3-8b-decode\n").unwrap();
    assert!(prefill.contains("pool: fast") && rest.contains("pool: slow"));
    assert_eq!(text.matches("fieldPath: status.podIP").count(), 2);
    assert!(rest.contains("--prefill-selector") && rest.contains("app=llama3-8b-prefill"));
    assert!(written(&[split(pool("sglang", 2))], &options).1.contains("sglang.ai/bootstrap-port"));
}

#[test]
fn a_signal_that_the_engine_does_not_report_is_refused() {
    let mut pool = pool("llamacpp", 1);
    pool.deployment.features.autoscale =
        Some(ScalingPolicy { signal: ScalingSignal::Kv, threshold: 0.8, ..POLICY });
    let options = DeployOptions { checkpoint: Some("/models/a.gguf".into()), ..DeployOptions::default() };
    assert!(refusal(&[pool], &options).contains("does not report its KV use"));
}
