use berth_deploy::{DeployOptions, Platform};
use berth_plan::Routing;
use berth_scenario::SavedPool;

use crate::{pool, refusal, split, written};

fn compose() -> DeployOptions {
    DeployOptions { to: Platform::Compose, ..DeployOptions::default() }
}

#[test]
fn each_replica_is_a_service_with_gpus_of_its_own() {
    let mut pool = pool("vllm", 1);
    pool.deployment.serving.layout.tp = 2;
    insta::assert_snapshot!(written(&[split(pool)], &compose()).1);
}

#[test]
fn pools_share_the_hosts_gpus_and_take_a_port_each() {
    let digest = SavedPool { workloads: vec!["digest".into()], ..pool("sglang", 1) };
    let (deployed, text) = written(&[pool("vllm", 2), digest], &compose());
    assert_eq!(deployed.endpoints, ["http://127.0.0.1:8000/v1", "http://127.0.0.1:8001/v1"]);
    let ids = text.split("device_ids:").skip(1).map(|rest| rest.split('"').nth(1).unwrap());
    assert_eq!(ids.collect::<Vec<_>>(), ["0", "1", "2"]);
}

#[test]
fn what_one_host_cannot_run_is_sent_to_kubernetes() {
    let (mut two_nodes, mut llm_d) = (pool("vllm", 1), pool("vllm", 2));
    (two_nodes.deployment.serving.layout.tp, two_nodes.deployment.serving.layout.pp) = (8, 2);
    llm_d.deployment.features.routing = Routing::LlmD;
    for (pool, cause) in
        [(two_nodes, "spans 2"), (pool("vllm", 9), "at most 8 of the plan's 9"), (llm_d, "llm-d")]
    {
        let message = refusal(&[pool], &compose());
        assert!(message.contains(cause) && message.ends_with("use --to kubernetes"), "{message}");
    }
}
