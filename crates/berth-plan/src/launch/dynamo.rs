//! An engine as a worker of Dynamo 1.6, whose router speaks only to workers that Dynamo has started.

use berth_catalog::EngineKind;
use serde_json::json;

use super::process::{Process, Variable, Word};
use super::server::{EVERY_ADDRESS, SERVER_PORT, Server, above_one};
use super::{sglang, trtllm, vllm};

/// The engine releases that Dynamo 1.6.1 is built with.
pub(super) const ENGINE_RELEASES: [(EngineKind, (u32, u32)); 3] =
    [(EngineKind::Vllm, (0, 31)), (EngineKind::Sglang, (0, 5)), (EngineKind::Trtllm, (1, 3))];

pub(super) fn worker(server: &Server) -> Process {
    let settings = server.settings();
    // The router learns from these events what each worker stores and evicts.
    let mut events = json!({"publisher": "zmq", "topic": "kv-events", "endpoint": "tcp://*:5557"});
    let mut process = Process::default();
    match settings.engine.kind {
        EngineKind::Sglang => {
            process.command(&["python3", "-m", "dynamo.sglang", "--model-path"]).word(server.checkpoint());
            sglang::engine_flags(server, &mut process);
            process.flag("--kv-events-config", events).flag("--host", EVERY_ADDRESS);
        }
        EngineKind::Trtllm => {
            trtllm::start_under_mpi(server, &mut process);
            process
                .command(&["python3", "-m", "dynamo.trtllm", "--model"])
                .word(server.checkpoint())
                .flag_if("--tensor-parallel-size", above_one(settings.tp))
                .flag_if("--pipeline-parallel-size", above_one(settings.pp))
                .flag_if("--expert-parallel-size", above_one(settings.ep))
                .flag("--max-seq-len", settings.max_model_len)
                .flag("--max-batch-size", server.requests_per_rank())
                .flag("--max-num-tokens", settings.chunk_tokens())
                .flag_if("--disaggregation-mode", server.role.side_name())
                .switch("--publish-kv-events")
                .switch("--publish-metrics");
            trtllm::options_file(server, "--extra-engine-args", &mut process);
        }
        // Dynamo with llama.cpp is refused before a launch is made.
        EngineKind::Vllm | EngineKind::LlamaCpp => {
            process.command(&["python3", "-m", "dynamo.vllm", "--model"]).word(server.checkpoint());
            vllm::engine_flags(server, &mut process);
            events["enable_kv_cache_events"] = true.into();
            process
                .flag("--kv-events-config", events)
                .flag_if("--disaggregation-mode", server.role.side_name());
        }
    }
    process
        .flag_if("--dyn-tool-call-parser", server.family.tools.dynamo.as_ref())
        .flag_if("--dyn-reasoning-parser", server.family.reasoning.dynamo.as_ref())
        .set_env("ETCD_ENDPOINTS", Variable::EtcdUrl)
        // A worker takes no requests over HTTP, but serves /health and /metrics on this port.
        .set_env("DYN_SYSTEM_PORT", Word::text(SERVER_PORT));
    process
}
