//! Launch lines, as a shell reads them.

use std::sync::Arc;

use berth_catalog::Dtype;
use berth_physics::Layout;
use berth_plan::{Deployment, Fleet, Group, Speculation, Workload};

use crate::setup::*;

fn fleet(deployment: &Deployment) -> Fleet {
    deployment.fleet(&Workload::new(&burst(1, 14_000, 89))).unwrap()
}

/// The word after a flag.
fn value(launch: &str, flag: &str) -> Option<String> {
    shlex::split(launch).unwrap().into_iter().skip_while(|word| word != flag).nth(1)
}

#[test]
fn vllm_gets_every_limit_and_the_models_context() {
    let layout =
        Layout { tp: 4, weight_dtype: Some(Dtype::Fp8), kv_dtype: Some(Dtype::Fp8), ..under("vllm@0.20") };
    let deployment = deployment("llama3-70b", layout);
    let expected = format!(
        "vllm serve {} --tensor-parallel-size 4 --max-model-len 131072 --max-num-seqs 1024 --max-num-batched-tokens 8192 \
         --gpu-memory-utilization 0.92 --kv-cache-dtype fp8 --quantization fp8",
        deployment.model.checkpoint.as_ref().unwrap()
    );
    assert_eq!(fleet(&deployment).serving.launch, expected);
}

#[test]
fn a_checkpoints_name_stays_one_word() {
    for engine in ["vllm", "sglang"] {
        let mut deployment = deployment("llama3-8b", under(engine));
        Arc::make_mut(&mut deployment.model).checkpoint = Some("my models/$(x); it's".into());
        let launch = fleet(&deployment).serving.launch;
        assert!(shlex::split(&launch).unwrap().contains(&"my models/$(x); it's".to_owned()), "{launch}");
        assert!(launch.contains("'my models/$(x); it'"), "{launch}");
    }
}

#[test]
fn data_parallel_attention_has_limits_for_each_rank_in_vllm_only() {
    let launch = |engine| {
        let layout =
            Layout { tp: 16, dp_attention: true, max_num_batched_tokens: Some(16_384), ..under(engine) };
        fleet(&deployment("deepseek-v3", layout)).serving.launch
    };
    let (vllm, sglang) = (launch("vllm"), launch("sglang"));
    assert!(
        vllm.contains("--data-parallel-size 16 --enable-expert-parallel") && !vllm.contains("tensor"),
        "{vllm}"
    );
    assert_eq!(value(&vllm, "--max-num-batched-tokens").unwrap(), "1024");
    assert_eq!(value(&vllm, "--nnodes").unwrap(), "2");
    assert!(sglang.contains("--tp-size 16 --ep-size 16 --attn-dp-size 16"), "{sglang}");
    assert_eq!(value(&sglang, "--chunked-prefill-size").unwrap(), "16384");
    assert!(launch("sglang@0.5").contains("--dp-size 16 --enable-dp-attention"));
}

#[test]
fn each_side_of_a_split_gets_its_role_and_only_decode_speculates() {
    let launches = |engine| {
        let mut deployment = deployment("llama3-8b", under(engine));
        deployment.prefill = Some(Group { replicas: 2, ..deployment.serving.clone() });
        let draft_model = Some("org/EAGLE3-head".into());
        deployment.features.speculation =
            Some(Speculation { draft_tokens: 3, acceptance_rate: 0.7, draft_cost: 0.05, draft_model });
        let fleet = fleet(&deployment);
        (fleet.prefill.unwrap().launch, fleet.serving.launch)
    };
    let (prefill, decode) = launches("vllm");
    let transfer = r#"{"kv_connector":"NixlConnector","kv_role":"kv_producer"}"#;
    assert_eq!(value(&prefill, "--kv-transfer-config").unwrap(), transfer);
    assert_eq!(value(&prefill, "--speculative-config"), None);
    assert_eq!(value(&decode, "--kv-transfer-config").unwrap(), transfer.replace("producer", "consumer"));
    let speculation = r#"{"method":"eagle3","num_speculative_tokens":3,"model":"org/EAGLE3-head"}"#;
    assert_eq!(value(&decode, "--speculative-config").unwrap(), speculation);

    let (prefill, decode) = launches("sglang");
    assert_eq!(value(&prefill, "--disaggregation-mode").unwrap(), "prefill");
    assert_eq!(value(&decode, "--disaggregation-mode").unwrap(), "decode");
    assert_eq!(value(&decode, "--speculative-num-draft-tokens").unwrap(), "4");
}
