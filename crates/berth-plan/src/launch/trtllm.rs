//! `trtllm-serve`, as of TensorRT-LLM 1.3.
//!
//! What has no flag goes into a file of options. That file is YAML, and is written as JSON, which is YAML
//! that fits on one line.

use berth_catalog::Dtype;
use serde_json::{Value, json};

use super::draft::{Draft, DraftKind};
use super::process::{Process, Variable, Word};
use super::router::Router;
use super::server::{EVERY_ADDRESS, Role, SERVER_PORT, Server, above_one};

/// Earlier releases take chunked prefill, data-parallel attention and the cache's type only in the file.
const ALL_FLAGS_FROM: (u32, u32) = (1, 3);
/// A replica publishes the events of its cache only if it has a buffer for them.
const CACHE_EVENTS_KEPT: u32 = 1024;
/// Under data-parallel attention, prompts wait up to this many steps for every rank to have one. TensorRT-LLM's
/// tuned configurations set this, and so the runs that the cost model was fitted to had it.
const BALANCE_TIMEOUT_STEPS: u32 = 60;

pub(super) fn process(server: &Server) -> Process {
    let settings = server.settings();
    let mut process = Process::default();
    start_under_mpi(server, &mut process);
    process
        .switch("trtllm-serve")
        .word(server.checkpoint())
        .flag_if("--tp_size", above_one(settings.tp))
        .flag_if("--pp_size", above_one(settings.pp))
        .flag_if("--ep_size", server.replica.model.experts.and(above_one(settings.tp)).map(|_| settings.ep))
        .flag("--max_seq_len", settings.max_model_len)
        .flag("--max_batch_size", server.requests_per_rank())
        .flag("--max_num_tokens", settings.chunk_tokens())
        .flag("--kv_cache_free_gpu_memory_fraction", settings.gpu_memory_utilization);
    if settings.engine.release() >= ALL_FLAGS_FROM {
        process
            .switch("--enable_chunked_prefill")
            .switch_if(settings.dp_attention, "--enable_attention_dp")
            .flag_if("--kv_cache_dtype", (settings.kv_dtype == Dtype::Fp8).then_some("fp8"));
    }
    if server.knows_parsers() {
        let auto_if = |parser: &Option<String>| parser.as_ref().map(|_| "auto");
        process
            .flag_if("--tool_parser", auto_if(&server.family.tools.sglang))
            .flag_if("--reasoning_parser", auto_if(&server.family.reasoning.sglang));
    }
    process.switch_if(server.trusts_remote_code(), "--trust_remote_code");
    options_file(server, "--extra_llm_api_options", &mut process);
    process.flag("--host", EVERY_ADDRESS).flag("--port", SERVER_PORT);
    process
}

/// A replica of several nodes is one process for each GPU, which MPI starts.
pub(super) fn start_under_mpi(server: &Server, process: &mut Process) {
    if server.settings().nodes > 1 {
        process
            .switch("mpirun")
            .flag("-n", server.settings().chips())
            .switch("--host")
            .word(Variable::MpiHosts);
        process.switch("trtllm-llmapi-launch");
    }
}

/// Adds the file of options under `flag`. It repeats what the flags say of the cache, because a table in
/// the file replaces the whole of that table.
pub(super) fn options_file(server: &Server, flag: &str, process: &mut Process) {
    let settings = server.settings();
    let mut cache = json!({
        "free_gpu_memory_fraction": settings.gpu_memory_utilization,
        "enable_block_reuse": server.deployment.features.prefix_caching,
    });
    if settings.kv_dtype == Dtype::Fp8 {
        cache["dtype"] = "fp8".into();
    }
    if let Some(tokens) = server.layout.block_size {
        cache["tokens_per_block"] = tokens.into();
    }
    if let Some(bytes) = server.offload_bytes() {
        // Each chip keeps its own share.
        cache["host_cache_size"] = ((bytes / f64::from(settings.chips())).ceil() as u64).into();
    }
    if server.role == Role::Prefill && server.router.is_some_and(Router::reads_cache_events) {
        cache["event_buffer_max_size"] = CACHE_EVENTS_KEPT.into();
    }
    let mut options = json!({
        // Without chunks, a prompt above --max_num_tokens is answered with an error.
        "enable_chunked_prefill": true,
        "kv_cache_config": cache,
        "cuda_graph_config": {"max_batch_size": server.requests_per_rank(), "enable_padding": true},
        // These two turn on /prometheus/metrics.
        "return_perf_metrics": true,
        "enable_iter_perf_stats": true,
    });
    if settings.dp_attention {
        options["enable_attention_dp"] = true.into();
    }
    if settings.dp_attention && server.role == Role::Both {
        options["attention_dp_config"] =
            json!({"enable_balance": true, "batching_wait_iters": 0, "timeout_iters": BALANCE_TIMEOUT_STEPS});
    }
    if let Some(dtype) = server.compute_dtype() {
        options["dtype"] = (if dtype == "half" { "float16" } else { dtype }).into();
    }
    if server.role != Role::Both {
        options["cache_transceiver_config"] =
            json!({"backend": "DEFAULT", "max_tokens_in_buffer": settings.max_model_len});
    }
    if server.role == Role::Prefill {
        options["disable_overlap_scheduler"] = true.into();
    }
    let contents = match server.draft {
        Some(draft) => {
            options["speculative_config"] = speculative_config(draft);
            draft.json(&options)
        }
        None => Word::text(options),
    };
    // The two sides of a split may be started from one folder.
    let name = if server.role == Role::Prefill { "trtllm-prefill.yaml" } else { "trtllm.yaml" };
    process.file_flag(flag, name, contents);
}

fn speculative_config(draft: &Draft) -> Value {
    let decoding_type = match draft.kind {
        DraftKind::PredictionLayers => "MTP",
        DraftKind::Eagle3 | DraftKind::Eagle => "Eagle3",
        DraftKind::Standalone => "DraftTarget",
    };
    let mut config = json!({"decoding_type": decoding_type, "max_draft_len": draft.tokens});
    if let Some(checkpoint) = draft.json_checkpoint() {
        config["speculative_model"] = checkpoint.into();
    }
    config
}
