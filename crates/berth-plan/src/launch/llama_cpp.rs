//! `llama-server`, as of llama.cpp's build 9222.

use berth_catalog::{Dtype, SiliconClass};

use super::draft::DraftKind;
use super::process::{Process, Variable};
use super::server::{EVERY_ADDRESS, SERVER_PORT, Server, is_gguf};

pub(super) fn process(server: &Server) -> Process {
    let (settings, features) = (server.settings(), &server.deployment.features);
    let mut process = Process::new(&["llama-server", "-m"]);
    process
        .word(server.checkpoint())
        .flag("--parallel", settings.max_num_seqs)
        // The slots share this context equally.
        .flag("--ctx-size", u64::from(settings.max_num_seqs) * u64::from(settings.max_model_len))
        .flag("--batch-size", settings.max_num_batched_tokens)
        // A step is simulated as one pass over the weights, not as pieces of 512 tokens.
        .flag("--ubatch-size", settings.max_num_batched_tokens);
    if server.replica.silicon.class == SiliconClass::Gpu {
        // By default, layers that do not fit stay on the CPU without a word.
        process.flag("--gpu-layers", "all");
    }
    if settings.chips() > 1 {
        process.flag("--split-mode", if settings.tp > 1 { "tensor" } else { "layer" });
    }
    let kv_type = match settings.kv_dtype {
        Dtype::Gguf(_) => Some(settings.kv_dtype.name()),
        Dtype::Fp32 => Some("f32"),
        Dtype::Int8 | Dtype::Fp8 => Some("q8_0"),
        Dtype::Int4 | Dtype::Nvfp4 | Dtype::Mxfp4 => Some("q4_0"),
        Dtype::Bf16 | Dtype::Fp16 => None,
    };
    process
        .flag_if("--cache-type-k", kv_type)
        .flag_if("--cache-type-v", kv_type)
        .switch_if(!features.prefix_caching, "--no-cache-prompt")
        .flag_if("--cache-ram", server.offload_bytes().map(|bytes| (bytes / f64::from(1 << 20)).ceil()));
    if let Some(draft) = server.draft {
        let kind = match draft.kind {
            DraftKind::PredictionLayers => "draft-mtp",
            DraftKind::Eagle3 | DraftKind::Eagle => "draft-eagle3",
            DraftKind::Standalone => "draft-simple",
        };
        process.flag("--spec-type", kind).flag("--spec-draft-n-max", draft.tokens);
        if let Some(file) = draft.argument() {
            let is_usable = draft.checkpoint.as_deref().is_some_and(is_gguf);
            process.switch("--model-draft").word(if is_usable { file } else { Variable::DraftModel.into() });
        }
    }
    process.switch("--metrics").flag("--host", EVERY_ADDRESS).flag("--port", SERVER_PORT);
    process
}
