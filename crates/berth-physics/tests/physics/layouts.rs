use berth_catalog::{Model, Silicon};
use berth_physics::{Layout, Profile, Replica, Unrunnable};

use crate::{launch, replica, tp};

#[test]
fn a_layout_that_no_engine_runs_is_refused_with_the_reason() {
    let refusals = [
        ("llama3-70b", tp(3), "64 attention heads"),
        ("qwen2.5-7b", tp(8), "28 attention heads"),
        ("qwen2.5-7b", tp(7), "4 KV heads"),
        ("llama3-8b", Layout { ep: 2, ..tp(2) }, "needs a model with experts"),
        ("llama3-8b", Layout { dp_attention: true, ..tp(2) }, "needs a model with experts"),
        ("mixtral-8x7b", Layout { ep: 2, ..tp(4) }, "over all 4 chips or not at all"),
        ("mixtral-8x7b", Layout { ep: 4, ..tp(2) }, "does not divide tp"),
        ("llama3-8b", Layout { pp: 33, ..tp(1) }, "32 layers"),
        ("deepseek-v3", tp(32), "FP8 blocks"),
        ("llama3-70b", tp(1), "no room for a KV cache"),
        ("llama3-70b", Layout { max_model_len: Some(131_072), ..tp(2) }, "131,072 tokens does not fit"),
        ("llama3-8b", Layout { max_model_len: Some(200_000), ..tp(1) }, "beyond the model's context"),
    ];
    for (model, layout, reason) in refusals {
        let refusal = launch(model, "h100-sxm", layout).unwrap_err().to_string();
        assert!(refusal.contains(reason), "{model}: {refusal}");
    }
}

#[test]
fn senseless_values_are_invalid() {
    let senseless = [
        tp(0),
        tp(u32::MAX),
        Layout { max_num_seqs: Some(0), ..tp(1) },
        Layout { gpu_memory_utilization: Some(f64::NAN), ..tp(1) },
        Layout { gpu_memory_utilization: Some(1.5), ..tp(1) },
        Layout { node_link_gb_s: Some(-1.0), ..tp(1) },
    ];
    for layout in senseless {
        assert!(matches!(launch("llama3-8b", "h100-sxm", layout), Err(Unrunnable::Invalid(_))), "{layout:?}");
    }
}

#[test]
fn unset_limits_are_the_engines_defaults() {
    let limits = |silicon| {
        let settings = replica("llama3-8b", silicon, tp(1)).settings;
        (settings.max_num_batched_tokens, settings.max_num_seqs)
    };
    assert_eq!(limits("h100-sxm"), (8192, 1024));
    assert_eq!(limits("a100-80g"), (2048, 256));
}

#[test]
fn the_smallest_layout_leaves_the_node_only_when_it_must() {
    let smallest = |model: &str| {
        let (model, silicon) = (Model::load(model).unwrap(), Silicon::find("h100-sxm").unwrap());
        let found = Replica::smallest(&model, silicon, &tp(1), Profile::built_in(), 64, 2048.0).unwrap();
        (found.settings.tp, found.settings.pp, found.settings.nodes)
    };
    // 16, 141 and 812 GB of weights.
    assert_eq!(smallest("llama3-8b"), (1, 1, 1));
    assert_eq!(smallest("llama3-70b"), (4, 1, 1));
    assert_eq!(smallest("llama3-405b"), (8, 2, 2));
}

#[test]
fn experts_that_do_not_divide_among_data_parallel_ranks_are_copied() {
    let layout =
        |ranks| Layout { engine: "sglang".parse().unwrap(), ep: ranks, dp_attention: true, ..tp(ranks) };
    let weights_bytes = |ranks| replica("deepseek-v3", "gb200", layout(ranks)).memory.weights_bytes;
    // Of 256 experts a rank holds 4 among 64, 6 among 48, and 8 among 32.
    crate::assert_near(weights_bytes(48), (weights_bytes(64) + weights_bytes(32)) / 2.0, 1e-9);
}

#[test]
fn tensorrt_llm_runs_only_on_nvidia() {
    let layout = Layout { engine: "trtllm".parse().unwrap(), ..tp(1) };
    assert!(launch("llama3-8b", "l40s", layout).is_ok());
    assert!(launch("llama3-8b", "mi300x", layout).unwrap_err().to_string().contains("only on NVIDIA"));
}
