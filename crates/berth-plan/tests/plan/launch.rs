//! Launch lines, as a shell runs them.

use std::process::Command;
use std::sync::Arc;

use berth_catalog::{Dtype, Silicon};
use berth_physics::Layout;
use berth_plan::{Deployment, Fleet, Group, Speculation, Workload};
use serde_json::{Value, json};

use crate::setup::*;

pub fn fleet(deployment: &Deployment) -> Fleet {
    deployment.fleet(&Workload::new(&burst(1, 14_000, 89))).unwrap()
}

pub fn refusal(deployment: &Deployment) -> String {
    deployment.fleet(&Workload::new(&burst(1, 100, 10))).unwrap_err().to_string()
}

/// What a program is given when a shell runs a line.
#[derive(Debug)]
pub struct Started {
    pub argv: Vec<String>,
    /// The file that the line wrote, if any.
    pub file: String,
}

impl Started {
    /// Runs the line with functions in place of the servers.
    pub fn by(line: &str, variables: &[(&str, &str)]) -> Self {
        let programs = ["vllm", "python3", "trtllm-serve", "mpirun", "llama-server", "vllm-router", "epp"];
        let stand_ins =
            programs.map(|name| format!("{name}() {{ printf '%s\\0' {name} \"$@\"; }}\n")).concat();
        let folder = tempfile::tempdir().unwrap();
        let mut shell = Command::new("bash");
        shell.args(["-euc", &(stand_ins + line)]).envs(variables.iter().copied()).current_dir(folder.path());
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{line}\n{}", String::from_utf8_lossy(&output.stderr));
        let argv = String::from_utf8(output.stdout).unwrap().split_terminator('\0').map(Into::into).collect();
        let files = std::fs::read_dir(folder.path()).unwrap();
        Self {
            argv,
            file: files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect(),
        }
    }

    pub fn has(&self, words: &str) -> bool {
        format!(" {} ", self.argv.join(" ")).contains(&format!(" {words} "))
    }

    pub fn json(&self, flag: &str) -> Value {
        serde_json::from_str(self.argv.iter().skip_while(|word| *word != flag).nth(1).unwrap()).unwrap()
    }

    pub fn options(&self) -> Value {
        serde_json::from_str(&self.file).unwrap()
    }
}

pub fn on(silicon: &str, mut deployment: Deployment) -> Deployment {
    deployment.serving.silicon = Silicon::find(silicon).unwrap().clone().into();
    deployment
}

pub fn split(mut deployment: Deployment) -> Deployment {
    let layout = deployment.serving.prefill_layout();
    deployment.prefill = Some(Group { replicas: 2, layout, ..deployment.serving.clone() });
    deployment
}

fn drafting(name: Option<&str>, mut deployment: Deployment) -> Deployment {
    let draft_model = name.map(Into::into);
    deployment.features.speculation =
        Some(Speculation { draft_tokens: 3, acceptance_rate: 0.7, draft_cost: 0.05, draft_model });
    deployment
}

pub fn line(deployment: &Deployment) -> String {
    fleet(deployment).serving.launch
}

#[test]
fn vllm_gets_every_limit_the_models_context_its_parser_and_its_address() {
    let layout =
        Layout { tp: 4, weight_dtype: Some(Dtype::Fp8), kv_dtype: Some(Dtype::Fp8), ..under("vllm@0.20") };
    let expected = "vllm serve meta-llama/Llama-3.3-70B-Instruct --tensor-parallel-size 4 --max-model-len 131072 \
        --max-num-seqs 1024 --max-num-batched-tokens 8192 --gpu-memory-utilization 0.92 --block-size 16 \
        --kv-cache-dtype fp8 --quantization fp8 --enable-auto-tool-choice --tool-call-parser llama3_json \
        --host 0.0.0.0 --port 8000";
    assert_eq!(line(&deployment("llama3-70b", layout)), expected);
}

#[test]
fn a_checkpoints_name_stays_one_word() {
    let name = "my models/$(x); it's \"$DRAFT_MODEL\"";
    for engine in ["vllm", "sglang", "trtllm"] {
        let mut deployment = drafting(Some(name), deployment("llama3-8b", under(engine)));
        Arc::make_mut(&mut deployment.model).checkpoint = Some(name.into());
        let started = Started::by(&line(&deployment), &[]);
        assert!(started.argv.contains(&name.to_owned()), "{started:?}");
        match engine {
            "vllm" => assert_eq!(started.json("--speculative-config")["model"], name),
            "sglang" => assert!(started.has(&format!("--speculative-draft-model-path {name}"))),
            _ => assert_eq!(started.options()["speculative_config"]["speculative_model"], name),
        }
    }
}

#[test]
fn only_the_nodes_after_the_first_are_headless() {
    let fleet = fleet(&deployment("deepseek-v3", Layout { tp: 8, pp: 2, ..under("vllm") }));
    let start = |line, rank| Started::by(line, &[("NODE_RANK", rank), ("HEAD_ADDRESS", "head")]);
    let (first, other) = (start(&fleet.serving.launch, "0"), start(&fleet.serving.launch, "1"));
    assert!(first.has("--nnodes 2 --node-rank 0 --master-addr head") && !first.has("--headless"));
    assert!(other.has("--nnodes 2 --node-rank 1 --master-addr head --headless"));
    assert_eq!(start(&fleet.processes[0].command, "1").argv, first.argv);
    assert_eq!(start(&fleet.processes[1].command, "1").argv, other.argv);
}

#[test]
fn data_parallel_attention_has_limits_for_each_rank_except_in_sglang() {
    let start = |engine| {
        let limits =
            Layout { max_num_seqs: Some(1024), max_num_batched_tokens: Some(16_384), ..under(engine) };
        let line = line(&deployment("deepseek-v3", Layout { tp: 32, dp_attention: true, ..limits }));
        Started::by(&line, &[("NODE_RANK", "0"), ("HEAD_ADDRESS", "head"), ("MPI_HOSTS", "a:8,b:8,c:8,d:8")])
    };
    let (vllm, sglang, trtllm) = (start("vllm"), start("sglang"), start("trtllm"));
    assert!(
        vllm.has("--data-parallel-size 32 --enable-expert-parallel") && !vllm.has("--tensor-parallel-size")
    );
    assert!(vllm.has("--max-num-seqs 32 --max-num-batched-tokens 512"), "{vllm:?}");
    assert!(
        sglang.has("--tp-size 32 --ep-size 32 --attn-dp-size 32") && sglang.has("--dist-init-addr head:5000")
    );
    assert!(sglang.has("--max-running-requests 1024 --chunked-prefill-size 16384"), "{sglang:?}");
    assert!(start("sglang@0.5").has("--dp-size 32 --enable-dp-attention"));
    assert!(
        trtllm.has("mpirun -n 32 --host a:8,b:8,c:8,d:8 trtllm-llmapi-launch trtllm-serve"),
        "{trtllm:?}"
    );
    assert!(trtllm.has("--max_batch_size 32 --max_num_tokens 512") && trtllm.has("--enable_attention_dp"));
    assert_eq!(trtllm.options()["attention_dp_config"]["enable_balance"], true);
}

#[test]
fn both_sides_of_a_split_get_their_role_their_address_and_the_draft() {
    let lines = |engine| {
        let fleet = fleet(&split(drafting(Some("org/EAGLE3-head"), deployment("llama3-8b", under(engine)))));
        [fleet.prefill.unwrap().launch, fleet.serving.launch]
    };
    for (line, role) in lines("vllm").iter().zip(["kv_producer", "kv_consumer"]) {
        assert!(line.starts_with("VLLM_NIXL_SIDE_CHANNEL_HOST=\"$NODE_ADDRESS\" vllm serve"), "{line}");
        let started = Started::by(line, &[("NODE_ADDRESS", "a")]);
        assert_eq!(
            started.json("--kv-transfer-config"),
            json!({"kv_connector": "NixlConnector", "kv_role": role})
        );
        let draft = json!({"method": "eagle3", "num_speculative_tokens": 3, "model": "org/EAGLE3-head"});
        assert_eq!(started.json("--speculative-config"), draft);
        assert!(!started.has("--attention-backend"));
    }
    for (line, role) in lines("sglang").iter().zip(["prefill", "decode"]) {
        let started = Started::by(line, &[]);
        assert!(
            started.has(&format!("--disaggregation-mode {role}"))
                && started.has("--speculative-num-draft-tokens 4")
        );
    }
}

#[test]
fn sides_of_different_generations_pin_one_attention_backend() {
    let fleet = fleet(&on("l40s", split(deployment("llama3-8b", under("vllm")))));
    for line in [fleet.prefill.unwrap().launch, fleet.serving.launch] {
        assert!(line.contains("--attention-backend FLASHINFER"), "{line}");
    }
}

#[test]
fn a_draft_without_a_name_is_the_models_own_layers_or_a_variable() {
    let deepseek =
        on("h200-sxm", drafting(None, deployment("deepseek-v3", Layout { tp: 8, ..under("vllm") })));
    let config = Started::by(&line(&deepseek), &[]).json("--speculative-config");
    assert_eq!(config, json!({"method": "mtp", "num_speculative_tokens": 3}));
    let llama = line(&drafting(None, deployment("llama3-8b", under("vllm"))));
    assert_eq!(
        Started::by(&llama, &[("DRAFT_MODEL", "org/a b")]).json("--speculative-config")["model"],
        "org/a b"
    );
}

#[test]
fn drafts_and_pipelines_that_an_engine_does_not_combine_are_refused() {
    let staged = |engine| deployment("qwen3-32b", Layout { pp: 2, ..under(engine) });
    let by_data = deployment("qwen3-30b-a3b", Layout { tp: 2, dp_attention: true, ..under("sglang") });
    for (deployment, cause) in [
        (split(staged("vllm")), "only on the prefill side"),
        (drafting(Some("org/eagle3"), staged("sglang")), "in a pipeline"),
        (split(drafting(Some("org/eagle"), staged("sglang"))), "only without a split"),
        (drafting(Some("org/small"), by_data), "no draft model with data-parallel attention"),
        (drafting(Some("mtp"), staged("vllm")), "no prediction layers"),
        (drafting(Some("llama3-1b"), staged("vllm")), "vocabulary of 151936"),
    ] {
        assert!(refusal(&deployment).contains(cause), "{}", refusal(&deployment));
    }
    assert!(line(&drafting(Some("org/eagle"), staged("sglang"))).starts_with("SGLANG_ENABLE_PP_SPEC=1 "));
}

#[test]
fn a_hybrid_models_batch_limit_fits_vllms_blocks() {
    // 3.47 GB of cache are 160 blocks, of which a request takes at least four.
    let fleet = fleet(&deployment("qwen3.5-35b-a3b", under("vllm")));
    let limit = fleet.serving.settings.max_num_seqs;
    assert!((20..=160).contains(&limit), "{limit}");
    assert!(fleet.serving.launch.contains(&format!("--max-num-seqs {limit} ")));
}

#[test]
fn sglang_keeps_its_own_batch_limit_and_its_fraction_on_amd() {
    let long = Layout { max_model_len: Some(16_384), ..under("sglang") };
    let nvidia = line(&deployment("qwen3-8b", long));
    assert!(nvidia.starts_with("python3 ") && !nvidia.contains("--max-running-requests"), "{nvidia}");
    assert!(
        line(&on("mi300x", deployment("qwen3-8b", long)))
            .starts_with("SGLANG_AITER_HONOR_EXPLICIT_MEM_FRACTION=1 ")
    );
    assert!(
        line(&drafting(Some("org/eagle3"), deployment("qwen3-8b", long))).contains("--max-running-requests")
    );
}

#[test]
fn each_family_gets_its_parsers() {
    for (model, vllm, sglang) in [
        ("qwen3-8b", "hermes --reasoning-parser qwen3", "qwen --reasoning-parser qwen3"),
        ("qwen2.5-7b", "hermes --host", "qwen --host"),
        ("qwen3-next-80b-a3b", "hermes --host", "qwen --host"),
        ("qwen3-coder-480b", "qwen3_coder --host", "qwen3_coder --host"),
        ("deepseek-v3", "deepseek_v3 --host", "deepseekv3 --host"),
        (
            "deepseek-r1",
            "deepseek_v3 --reasoning-parser deepseek_r1",
            "deepseekv3 --reasoning-parser deepseek-r1",
        ),
        ("gpt-oss-120b", "openai --host", "gpt-oss --reasoning-parser gpt-oss"),
        ("kimi-k2", "kimi_k2 --host", "kimi_k2 --host"),
    ] {
        for (engine, parsers) in [("vllm", vllm), ("sglang", sglang)] {
            let line = line(&on(
                "b300",
                deployment(model, Layout { tp: if model == "qwen2.5-7b" { 4 } else { 8 }, ..under(engine) }),
            ));
            assert!(line.contains(&format!("--tool-call-parser {parsers}")), "{line}");
            assert_eq!(line.contains("--trust-remote-code"), model == "kimi-k2");
        }
    }
}

#[test]
fn a_copy_of_a_checkpoint_is_not_trusted_to_run_code() {
    let mut deployment = on("b300", deployment("kimi-k2", Layout { tp: 8, ..under("vllm") }));
    Arc::make_mut(&mut deployment.model).checkpoint = Some("someone/Kimi-K2".into());
    let fleet = fleet(&deployment);
    assert!(!fleet.serving.launch.contains("--trust-remote-code"));
    assert!(fleet.launch_notes[0].contains("Add --trust-remote-code if"));
}

#[test]
fn a_config_with_an_auto_map_gets_a_note() {
    let config = r#"{"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 256, "num_attention_heads": 2,
        "intermediate_size": 512, "vocab_size": 1000, "max_position_embeddings": 16384, "auto_map": {}}"#;
    let model = berth_catalog::Model::from_config("own", config).unwrap().into();
    let fleet = fleet(&Deployment { model, ..deployment("llama3-8b", under("sglang")) });
    assert!(
        !fleet.serving.launch.contains("trust") && fleet.launch_notes[0].contains("Python code of its own")
    );
}

#[test]
fn tensorrt_llm_gets_what_was_simulated_in_flags_and_in_its_file() {
    let mut deployment = deployment(
        "llama3-70b",
        Layout {
            tp: 4,
            weight_dtype: Some(Dtype::Fp8),
            kv_dtype: Some(Dtype::Fp8),
            block_size: Some(64),
            ..under("trtllm")
        },
    );
    deployment.features.prefix_caching = false;
    let started = Started::by(&line(&deployment), &[("MODEL", "org/fp8")]);
    assert!(
        started.has("trtllm-serve org/fp8 --tp_size 4") && started.has("--enable_chunked_prefill"),
        "{started:?}"
    );
    assert!(started.has("--extra_llm_api_options trtllm.yaml --host 0.0.0.0"));
    let cache = json!({"free_gpu_memory_fraction": 0.9, "enable_block_reuse": false, "dtype": "fp8", "tokens_per_block": 64});
    assert_eq!(started.options()["kv_cache_config"], cache);
}

#[test]
fn llama_cpp_gets_a_gguf_file_and_a_context_for_all_its_slots() {
    let layout = Layout {
        pp: 2,
        kv_dtype: Some(Dtype::Int8),
        max_num_seqs: Some(8),
        max_model_len: Some(16_384),
        max_num_batched_tokens: Some(1024),
        ..under("llamacpp")
    };
    let expected = "llama-server -m \"$MODEL\" --parallel 8 --ctx-size 131072 --batch-size 1024 --ubatch-size 1024 \
        --gpu-layers all --split-mode layer --cache-type-k q8_0 --cache-type-v q8_0 --metrics --host 0.0.0.0 --port 8000";
    let fleet = fleet(&deployment("qwen3-8b", layout));
    assert_eq!(fleet.serving.launch, expected);
    assert_eq!(fleet.processes[0].set, ["MODEL to a GGUF file of this model in bf16"]);
}

#[test]
fn each_engine_gets_its_share_of_the_cpu_memory_for_offload() {
    let offloading = |engine| {
        let mut deployment = deployment("llama3-8b", Layout { tp: 2, ..under(engine) });
        deployment.features.kv_offload_gb = Some(100.0);
        deployment
    };
    let start = |engine| Started::by(&line(&offloading(engine)), &[("MODEL", "a.gguf")]);
    // 100 GB are 93.14 GiB, or 50 GB for each of two chips.
    assert!(start("vllm").has("--kv-offloading-size 93.14"));
    assert!(start("sglang").has("--enable-hierarchical-cache --hicache-size 50"));
    assert_eq!(start("trtllm").options()["kv_cache_config"]["host_cache_size"], 50_000_000_000_u64);
    assert!(start("llamacpp").has("--cache-ram 95368"));

    let fleet = fleet(&split(offloading("vllm")));
    let config =
        Started::by(&fleet.prefill.unwrap().launch, &[("NODE_ADDRESS", "a")]).json("--kv-transfer-config");
    let connectors = &config["kv_connector_extra_config"]["connectors"];
    assert_eq!(
        [&config["kv_connector"], &connectors[0]["kv_connector"]],
        ["MultiConnector", "NixlConnector"]
    );
    assert_eq!(connectors[1]["kv_connector_extra_config"]["cpu_bytes_to_use"], 100_000_000_000_u64);
    assert!(!fleet.serving.launch.contains("ffloading"));
}
