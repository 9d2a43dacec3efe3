//! `sglang.launch_server`, as of SGLang 1.0.

use berth_catalog::Dtype;

use super::draft::{Draft, DraftKind};
use super::process::{Part, Process, Variable, Word};
use super::server::{EVERY_ADDRESS, Role, SERVER_PORT, Server, above_one};

/// The first release with `--attn-dp-size`.
const ATTENTION_DP_FROM: (u32, u32) = (1, 0);
/// Above this context, SGLang on AMD multiplies even a stated memory fraction by 0.85.
const AMD_FULL_FRACTION_TOKENS: u32 = 8192;
/// Where the nodes of a replica find its first.
const RENDEZVOUS_PORT: u16 = 5000;

pub(super) fn process(server: &Server) -> Process {
    let mut process = Process::new(&["python3", "-m", "sglang.launch_server", "--model-path"]);
    process.word(server.checkpoint());
    engine_flags(server, &mut process);
    if server.knows_parsers() {
        process
            .flag_if("--tool-call-parser", server.family.tools.sglang.as_ref())
            .flag_if("--reasoning-parser", server.family.reasoning.sglang.as_ref());
    }
    process.flag("--host", EVERY_ADDRESS).flag("--port", SERVER_PORT);
    process
}

/// The flags of the engine itself, without those of its HTTP server.
pub(super) fn engine_flags(server: &Server, process: &mut Process) {
    let (settings, features) = (server.settings(), &server.deployment.features);
    process
        .flag_if("--tp-size", above_one(settings.tp))
        .flag_if("--pp-size", above_one(settings.pp))
        .flag_if("--ep-size", above_one(settings.ep));
    match above_one(settings.attention_dp()) {
        Some(ranks) if settings.engine.release() < ATTENTION_DP_FROM => {
            process.flag("--dp-size", ranks).switch("--enable-dp-attention")
        }
        ranks => process.flag_if("--attn-dp-size", ranks),
    };
    process
        .flag("--context-length", settings.max_model_len)
        .flag_if("--max-running-requests", batch_limit(server))
        .flag("--chunked-prefill-size", settings.chunk_tokens() * settings.attention_dp())
        .flag("--mem-fraction-static", settings.gpu_memory_utilization)
        .flag_if("--page-size", server.layout.block_size)
        .flag_if("--kv-cache-dtype", kv_dtype(server))
        .switch_if(features.priority_scheduling, "--enable-priority-scheduling")
        .switch_if(features.priority_scheduling, "--schedule-low-priority-values-first")
        .flag_if("--retraction-policy", features.priority_scheduling.then_some("priority"))
        .switch_if(!features.prefix_caching, "--disable-radix-cache")
        .flag_if("--quantization", server.converts_to_fp8().then_some("fp8"))
        .flag_if("--dtype", server.compute_dtype())
        .switch_if(server.trusts_remote_code(), "--trust-remote-code");
    process.flag_if("--disaggregation-mode", server.role.side_name());
    if let Some(bytes) = server.offload_bytes() {
        // The size is in whole gigabytes, and each chip takes that much.
        let chip_gb = (bytes / 1e9 / f64::from(settings.chips())).ceil();
        process.switch("--enable-hierarchical-cache").flag("--hicache-size", chip_gb);
    }
    if let Some(draft) = server.draft {
        speculation(server, draft, process);
    }
    if let Some(nodes) = above_one(settings.nodes) {
        let head = vec![Part::Variable(Variable::HeadAddress), Part::Text(format!(":{RENDEZVOUS_PORT}"))];
        process.flag("--nnodes", nodes).switch("--node-rank").word(Variable::NodeRank);
        process.switch("--dist-init-addr").word(Word(head));
    }
    if would_shrink_fraction(server) {
        process.set_env("SGLANG_AITER_HONOR_EXPLICIT_MEM_FRACTION", Word::text(1));
    }
    process.switch("--enable-metrics");
}

pub(super) fn would_shrink_fraction(server: &Server) -> bool {
    server.replica.silicon.maker() == "amd" && server.settings().max_model_len > AMD_FULL_FRACTION_TOKENS
}

/// The batch limit, unless it is SGLang's own. Stating that one would make SGLang capture a graph for every
/// batch up to it, which takes 4 GiB that the memory fraction does not leave.
fn batch_limit(server: &Server) -> Option<u32> {
    let settings = server.settings();
    let own = settings.engine.defaults(&server.replica.silicon).max_num_seqs;
    let is_own =
        server.layout.max_num_seqs.is_none() && settings.max_num_seqs == own && server.draft.is_none();
    (!is_own).then_some(settings.max_num_seqs.max(settings.attention_dp()))
}

fn kv_dtype(server: &Server) -> Option<&'static str> {
    // Left to itself, SGLang gives sparse attention an FP8 cache on Blackwell.
    let may_narrow = server.widens_kv() || server.replica.model.attention.sparse.is_some();
    match server.settings().kv_dtype {
        Dtype::Fp8 => Some("fp8_e4m3"),
        dtype => (may_narrow && dtype.bits() == 16).then_some("bf16"),
    }
}

fn speculation(server: &Server, draft: &Draft, process: &mut Process) {
    let algorithm = match draft.kind {
        DraftKind::PredictionLayers => "NEXTN",
        DraftKind::Eagle3 => "EAGLE3",
        DraftKind::Eagle => "EAGLE",
        DraftKind::Standalone => "STANDALONE",
    };
    process.flag("--speculative-algorithm", algorithm);
    if let Some(checkpoint) = draft.argument() {
        process.switch("--speculative-draft-model-path").word(checkpoint);
    }
    process
        .flag("--speculative-num-steps", draft.tokens)
        .flag("--speculative-eagle-topk", 1)
        .flag("--speculative-num-draft-tokens", draft.tokens + 1);
    if server.settings().pp > 1 && server.role == Role::Both {
        process.set_env("SGLANG_ENABLE_PP_SPEC", Word::text(1));
    }
}
