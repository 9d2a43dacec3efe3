//! What a launch cannot say in its commands.

use berth_catalog::{Engine, EngineKind};

use super::router::Router;
use super::server::Server;
use super::{dynamo, sglang, vllm};

/// The first vLLM that joins nodes without Ray, and that offloads KV by a flag.
const VLLM_NODES_AND_OFFLOAD_FROM: (u32, u32) = (0, 12);

pub(super) fn notes(servers: &[Server], router: Option<&Router>) -> Vec<String> {
    let mut notes: Vec<String> = Vec::new();
    for note in servers.iter().flat_map(server_notes).chain(router.and_then(Router::note)) {
        if !notes.contains(&note) {
            notes.push(note);
        }
    }
    notes
}

fn server_notes(server: &Server) -> Vec<String> {
    let engine = server.settings().engine;
    let is = |kind| engine.kind == kind;
    let mut notes = Vec::new();
    let has_remote_code = server.replica.model.has_remote_code || server.family.remote_code_from.is_some();
    if has_remote_code && !server.trusts_remote_code() && !is(EngineKind::LlamaCpp) {
        let flag = if is(EngineKind::Trtllm) { "--trust_remote_code" } else { "--trust-remote-code" };
        notes.push(format!(
            "This checkpoint comes with Python code of its own, and may not load without it. Add {flag} if \
             you trust its source."
        ));
    }
    if server.family.tools.vllm.is_some()
        && !server.knows_parsers()
        && !is(EngineKind::LlamaCpp)
        && !server.is_dynamo_worker()
    {
        notes.push(format!(
            "The line names no parsers, as those of {engine} are not known, so tool calls come back as plain text."
        ));
    }
    if is(EngineKind::Vllm) && engine.release() < VLLM_NODES_AND_OFFLOAD_FROM {
        if server.settings().nodes > 1 {
            notes.push(format!("{engine} has no --nnodes. Use a later release, or join the nodes with Ray."));
        }
        if server.offload_bytes().is_some() {
            notes.push(format!("{engine} has no --kv-offloading-size. Use a later release, or LMCache."));
        }
    }
    let shipped =
        dynamo::ENGINE_RELEASES.iter().find(|&&(kind, release)| is(kind) && release != engine.release());
    if let Some(&(kind, release)) = shipped.filter(|_| server.is_dynamo_worker()) {
        let shipped = Engine { kind, version: Some(release) };
        notes.push(format!(
            "Dynamo 1.6 comes with {shipped}. Plan with --engine {shipped} for that release's flags."
        ));
    }
    if server.settings().weight_dtype.is_gguf() && !is(EngineKind::LlamaCpp) {
        notes.push(format!(
            "GGUF is llama.cpp's format, and {engine} may not load it. Plan with --engine llamacpp."
        ));
    }
    if let Some(backend) = vllm::shared_attention_backend(server).filter(|_| is(EngineKind::Vllm)) {
        notes.push(format!(
            "Both sides must use one attention backend, so {backend} is pinned. It may be slower than the \
             default that was simulated."
        ));
    }
    if is(EngineKind::Sglang) && sglang::would_shrink_fraction(server) {
        notes.push(
            "The variable stops SGLang from cutting the memory fraction to 85% on AMD. If attention then runs \
             out of memory, plan again with a lower --gpu-memory-utilization."
                .into(),
        );
    }
    notes
}
