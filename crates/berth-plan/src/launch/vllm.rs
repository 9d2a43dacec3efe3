//! `vllm serve`, as of vLLM 0.36.

use berth_catalog::{CheckpointFormat, Dtype, Engine, SiliconClass};
use serde_json::json;

use super::draft::{Draft, DraftKind};
use super::process::{Part, Process, Variable};
use super::server::{EVERY_ADDRESS, Role, SERVER_PORT, Server, above_one};

pub(super) fn process(server: &Server) -> Process {
    let mut process = Process::new(&["vllm", "serve"]);
    process.word(server.checkpoint());
    engine_flags(server, &mut process);
    if server.knows_parsers() {
        let tool_parser = server.family.tools.vllm.as_ref();
        process
            .switch_if(tool_parser.is_some(), "--enable-auto-tool-choice")
            .flag_if("--tool-call-parser", tool_parser)
            .flag_if("--reasoning-parser", server.family.reasoning.vllm.as_ref());
    }
    process.flag("--host", EVERY_ADDRESS).flag("--port", SERVER_PORT);
    process
}

/// The flags of the engine itself, without those of its HTTP server.
pub(super) fn engine_flags(server: &Server, process: &mut Process) {
    let (settings, features) = (server.settings(), &server.deployment.features);
    let ranks = settings.attention_dp();
    process
        .flag_if("--tensor-parallel-size", above_one(settings.tp / ranks))
        .flag_if("--data-parallel-size", above_one(ranks))
        .flag_if("--pipeline-parallel-size", above_one(settings.pp))
        .switch_if(settings.ep > 1, "--enable-expert-parallel")
        .flag("--max-model-len", settings.max_model_len)
        .flag("--max-num-seqs", server.requests_per_rank())
        .flag("--max-num-batched-tokens", settings.chunk_tokens())
        .flag("--gpu-memory-utilization", settings.gpu_memory_utilization)
        .flag_if("--block-size", block_size(server))
        .flag_if("--kv-cache-dtype", kv_dtype(server))
        .flag_if("--scheduling-policy", features.priority_scheduling.then_some("priority"))
        .switch_if(!features.prefix_caching, "--no-enable-prefix-caching")
        .flag_if("--quantization", server.converts_to_fp8().then_some("fp8"))
        .flag_if("--dtype", server.compute_dtype())
        .switch_if(server.trusts_remote_code(), "--trust-remote-code");
    if server.replica.model.format == CheckpointFormat::Mistral
        && server.checkpoint() != Variable::Model.into()
    {
        for flag in ["--tokenizer-mode", "--config-format", "--load-format"] {
            process.flag(flag, "mistral");
        }
    }
    kv_transfer(server, process);
    if let Some(draft) = server.draft {
        process.switch("--speculative-config").word(draft.json(&speculative_config(draft)));
    }
    if let Some(nodes) = above_one(settings.nodes) {
        process.flag("--nnodes", nodes).switch("--node-rank").word(Variable::NodeRank);
        process.switch("--master-addr").word(Variable::HeadAddress).word(Part::OnOtherNodes("--headless"));
    }
}

/// The block size, where it was asked for or is not the current release's default.
///
/// Stating one takes the choice from vLLM, which needs it for latent or sparse attention, recurrent layers
/// and chips other than GPUs.
fn block_size(server: &Server) -> Option<u32> {
    let (settings, model, silicon) = (server.settings(), &server.replica.model, &server.replica.silicon);
    let current = Engine::from(settings.engine.kind).defaults(silicon).block_tokens;
    let is_plain =
        model.attention.latent.is_none() && model.attention.sparse.is_none() && model.recurrent.is_none();
    let any_size_runs = silicon.class == SiliconClass::Gpu && is_plain;
    server
        .layout
        .block_size
        .or((any_size_runs && settings.block_size != current).then_some(settings.block_size))
}

fn kv_dtype(server: &Server) -> Option<&'static str> {
    match server.settings().kv_dtype {
        Dtype::Fp8 => Some("fp8"),
        _ if !server.widens_kv() => None,
        _ if server.compute_dtype() == Some("half") || server.replica.model.dtype == Dtype::Fp16 => {
            Some("float16")
        }
        _ => Some("bfloat16"),
    }
}

/// The connectors that move KV to the other side of a split and to CPU memory.
fn kv_transfer(server: &Server, process: &mut Process) {
    // Each rank of data-parallel attention is an engine with CPU memory of its own.
    let offload_bytes =
        server.offload_bytes().map(|bytes| bytes / f64::from(server.settings().attention_dp()));
    if server.role == Role::Both {
        let gib = offload_bytes.map(|bytes| (bytes / f64::from(1 << 30) * 100.0).ceil() / 100.0);
        process.flag_if("--kv-offloading-size", gib);
        return;
    }
    let kv_role = if server.role == Role::Prefill { "kv_producer" } else { "kv_consumer" };
    let mut config = json!({"kv_connector": "NixlConnector", "kv_role": kv_role});
    // --kv-offloading-size would replace the split's connector, so the two are listed together.
    if let Some(bytes) = offload_bytes {
        let offloading = json!({
            "kv_connector": "OffloadingConnector",
            "kv_role": "kv_both",
            "kv_connector_extra_config": {"cpu_bytes_to_use": bytes.ceil() as u64},
        });
        config = json!({
            "kv_connector": "MultiConnector",
            "kv_role": kv_role,
            "kv_connector_extra_config": {"connectors": [config, offloading]},
        });
    }
    process
        .set_env("VLLM_NIXL_SIDE_CHANNEL_HOST", Variable::NodeAddress)
        .flag("--kv-transfer-config", config)
        .flag_if("--attention-backend", shared_attention_backend(server));
}

/// A backend that both sides of a split can run, if they are of different generations. Each would otherwise
/// choose its own, and their handshake refuses that.
pub(super) fn shared_attention_backend(server: &Server) -> Option<&'static str> {
    let (prefill, decode) =
        (&server.deployment.prefill.as_ref()?.silicon, &server.deployment.serving.silicon);
    let model = &server.replica.model;
    // FlashInfer has gpt-oss's attention sinks only on Blackwell.
    let flashinfer_runs = model.architecture != "gpt_oss"
        && [prefill, decode].iter().all(|silicon| silicon.maker() == "nvidia" && !silicon.fp16_only);
    let backend = match model.attention.latent {
        Some(_) if model.attention.sparse.is_some() => "FLASHMLA_SPARSE",
        Some(_) => "TRITON_MLA",
        None if flashinfer_runs => "FLASHINFER",
        None => "TRITON_ATTN",
    };
    (prefill.family != decode.family).then_some(backend)
}

fn speculative_config(draft: &Draft) -> serde_json::Value {
    let method = match draft.kind {
        DraftKind::PredictionLayers => "mtp",
        DraftKind::Eagle3 => "eagle3",
        DraftKind::Eagle => "eagle",
        DraftKind::Standalone => "draft_model",
    };
    let mut config = json!({"method": method, "num_speculative_tokens": draft.tokens});
    if let Some(checkpoint) = draft.json_checkpoint() {
        config["model"] = checkpoint.into();
    }
    config
}
