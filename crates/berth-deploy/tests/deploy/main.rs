//! The files of `berth deploy`. `.ci/steps/deploying.sh` has a real Kubernetes and Compose judge them.

mod compose;
mod kubernetes;

use berth_catalog::{Model, Silicon};
use berth_deploy::{DeployOptions, Deployed, deploy};
use berth_physics::{Layout, Profile};
use berth_plan::{Deployment, Group};
use berth_scenario::SavedPool;

/// Replicas of Llama 3.1 8B on one H100 each, with every figure stated so that no default moves a snapshot.
fn pool(engine: &str, replicas: u32) -> SavedPool {
    let layout = Layout {
        engine: engine.parse().unwrap(),
        max_model_len: Some(8192),
        max_num_seqs: Some(64),
        max_num_batched_tokens: Some(2048),
        gpu_memory_utilization: Some(0.85),
        ..Layout::default()
    };
    let serving = Group::new(Silicon::find("h100-sxm").unwrap().clone(), layout, replicas);
    SavedPool {
        workloads: vec!["chat".into()],
        fleet: format!("{replicas} × (1 × h100-sxm)"),
        launch: String::new(),
        targets: Vec::new(),
        mean_prompt_tokens: 1000.0,
        mean_output_tokens: 200.0,
        ttft_ms: None,
        tpot_ms: None,
        deployment: Deployment::new(Model::find("llama3-8b").unwrap(), serving, Profile::default()),
    }
}

fn split(mut pool: SavedPool) -> SavedPool {
    pool.deployment.prefill = Some(Group { replicas: 1, ..pool.deployment.serving.clone() });
    pool
}

/// The result, and the text of all its files.
fn written(pools: &[SavedPool], options: &DeployOptions) -> (Deployed, String) {
    let folder = tempfile::tempdir().unwrap();
    let deployed = deploy(pools, options, folder.path()).unwrap();
    let text = deployed.files.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect();
    (deployed, text)
}

/// The error, after which nothing may have been written.
fn refusal(pools: &[SavedPool], options: &DeployOptions) -> String {
    let folder = tempfile::tempdir().unwrap();
    let error = deploy(pools, options, &folder.path().join("out")).unwrap_err();
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
    error.to_string()
}

#[test]
fn one_existing_file_stops_all_from_being_written_unless_forced() {
    let (folder, pools) = (tempfile::tempdir().unwrap(), [pool("vllm", 2)]);
    let edited = folder.path().join("llama3-8b-router.yaml");
    std::fs::write(&edited, "mine").unwrap();
    let error = deploy(&pools, &DeployOptions::default(), folder.path()).unwrap_err().to_string();
    assert!(error.contains("llama3-8b-router.yaml exists; add --force"), "{error}");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
    assert_eq!(std::fs::read_to_string(&edited).unwrap(), "mine");

    let force = DeployOptions { force: true, ..DeployOptions::default() };
    deploy(&pools, &force, folder.path()).unwrap();
    assert_ne!(std::fs::read_to_string(&edited).unwrap(), "mine");
    let without_router = deploy(&[pool("vllm", 1)], &force, folder.path()).unwrap();
    assert!(without_router.notes[0].contains("llama3-8b-router.yaml, which kubectl would apply"));
}

#[test]
fn what_only_the_user_knows_is_asked_for_by_its_flag() {
    let mut int4 = pool("vllm", 1);
    int4.deployment.serving.layout.weight_dtype = Some("int4".parse().unwrap());
    assert!(
        refusal(&[int4.clone()], &DeployOptions::default())
            .contains("in int4, and berth knows none; name it with --checkpoint")
    );
    let named = DeployOptions { checkpoint: Some("org/awq".into()), ..DeployOptions::default() };
    assert!(written(&[int4], &named).1.contains("- org/awq\n"));
    assert!(refusal(&[pool("sglang@0.5", 1)], &DeployOptions::default()).contains("name one with --image"));
    assert!(written(&[pool("vllm@0.19", 1)], &DeployOptions::default()).1.contains("vllm-openai:v0.19.0"));
}

#[test]
fn a_bad_option_is_refused_without_repeating_it() {
    let with = |change: fn(&mut DeployOptions)| {
        let mut options = DeployOptions::default();
        change(&mut options);
        refusal(&[pool("vllm", 1)], &options)
    };
    for (message, flag) in [
        (with(|options| options.name = Some("hunter2: x".into())), "--name"),
        (with(|options| options.namespace = Some("hunter2\"}".into())), "--namespace"),
        (with(|options| options.token_secret = Some("hf_hunter2".into())), "--token-secret"),
        (with(|options| options.prometheus = Some("http://me:hunter2@prometheus".into())), "--prometheus"),
        (with(|options| options.node_selector = vec!["hunter2".into()]), "--node-selector"),
        (with(|options| options.workload = Some("hunter2".into())), "--workload"),
        (with(|options| options.drain_s = Some(f64::NAN)), "--drain"),
        (with(|options| options.listen = "127.0.0.1:80".parse().ok()), "--listen needs --to compose"),
    ] {
        assert!(message.starts_with(flag) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn pools_whose_names_would_collide_get_their_own() {
    let named = |name: &str| SavedPool { workloads: vec![name.into()], ..pool("vllm", 1) };
    let pools = ["Chat", "chat!", "chat router", "日本語", "../digest"].map(named);
    let names = |options| -> Vec<String> {
        written(&pools, &options)
            .0
            .files
            .iter()
            .map(|path| path.file_stem().unwrap().display().to_string())
            .collect()
    };
    assert_eq!(
        names(DeployOptions::default()),
        ["chat", "pool1-chat", "pool2-chat-router", "model", "digest"]
    );
    assert_eq!(
        names(DeployOptions { workload: Some("chat!".into()), ..DeployOptions::default() }),
        ["pool1-chat"]
    );
}
