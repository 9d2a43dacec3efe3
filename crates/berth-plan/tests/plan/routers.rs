//! The command that runs each routing.

use berth_plan::{Deployment, Routing};

use crate::launch::{Started, fleet, refusal, split};
use crate::setup::*;

const VARIABLES: [(&str, &str); 4] = [
    ("REPLICAS", "a:8000 b:8000"),
    ("PREFILL_REPLICAS", "p:8000 q:8000"),
    ("ETCD_URL", "http://etcd:2379"),
    ("INFERENCE_POOL", "chat"),
];

fn routed(engine: &str, routing: Routing) -> Deployment {
    let mut deployment = deployment("llama3-8b", under(engine));
    deployment.serving.replicas = 2;
    deployment.features.routing = routing;
    deployment
}

fn router(deployment: &Deployment) -> Started {
    let step = fleet(deployment).processes.pop().unwrap();
    assert_eq!(step.role, "router");
    Started::by(&step.command, &VARIABLES)
}

#[test]
fn one_replica_needs_no_router() {
    assert_eq!(fleet(&deployment("llama3-8b", under("vllm"))).processes.len(), 1);
}

#[test]
fn each_routing_has_its_policy_and_the_list_of_replicas() {
    for (routing, policy) in [
        (Routing::RoundRobin, "--policy round_robin"),
        (Routing::LeastLoad, "--policy cache_aware --balance-abs-threshold 0 --balance-rel-threshold 1"),
        (Routing::CacheAffinity, "--policy cache_aware --balance-abs-threshold 8"),
        (Routing::Sglang, "sglang_router.launch_router --policy cache_aware --host"),
        (Routing::Session, "--policy consistent_hash"),
    ] {
        let started = router(&routed("vllm", routing));
        assert!(
            started.has(policy) && started.has("--worker-urls http://a:8000 http://b:8000"),
            "{started:?}"
        );
    }
    assert!(fleet(&routed("vllm", Routing::Session)).launch_notes[0].contains("X-Session-ID"));
}

#[test]
fn a_split_has_its_own_engines_router() {
    let decode = "--decode http://a:8000 --decode http://b:8000";
    let sglang = router(&split(routed("sglang", Routing::LeastLoad)));
    assert!(sglang.has("sglang_router.launch_router --pd-disaggregation"));
    assert!(sglang.has(&format!("--prefill http://p:8000 8998 --prefill http://q:8000 8998 {decode}")));
    let vllm = router(&split(routed("vllm", Routing::LeastLoad)));
    assert!(vllm.has("vllm-router --vllm-pd-disaggregation"));
    assert!(vllm.has(&format!("--prefill http://p:8000 --prefill http://q:8000 {decode}")));
}

#[test]
fn llm_d_gets_the_simulated_weights() {
    let config = router(&routed("vllm", Routing::LlmD)).options();
    let scorers = config["schedulingProfiles"][0]["plugins"].as_array().unwrap();
    let weights: Vec<_> =
        scorers.iter().map(|scorer| format!("{} {}", scorer["pluginRef"], scorer["weight"])).collect();
    assert_eq!(
        weights,
        [r#""prefix-cache-scorer" 3"#, r#""queue-scorer" 2"#, r#""kv-cache-utilization-scorer" 2"#]
    );
}

#[test]
fn dynamo_starts_the_workers_too_and_hears_of_their_caches() {
    let deployment = routed("vllm", Routing::Dynamo);
    assert!(router(&deployment).has("dynamo.frontend --router-mode kv"));
    let worker = Started::by(&fleet(&deployment).serving.launch, &VARIABLES);
    assert!(worker.has("python3 -m dynamo.vllm --model") && !worker.has("--port"), "{worker:?}");
    assert_eq!(worker.json("--kv-events-config")["enable_kv_cache_events"], true);
    assert!(refusal(&routed("llamacpp", Routing::Dynamo)).contains("cannot route to llama.cpp"));
}
