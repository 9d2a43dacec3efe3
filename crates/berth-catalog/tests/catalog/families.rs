//! Newer families and formats. Expected sizes are from model cards and published checkpoints.

use berth_catalog::{CheckpointFormat, Dtype, Model};
use serde_json::json;

use crate::{assert_near, assert_refused, llama_config, llama_with, load_folder, sized};

fn model(key: &str) -> Model {
    Model::find(key).unwrap()
}

/// The 16-bit cache of a token: the part that is kept for good, and the part within the window.
fn cache_bytes(model: &Model) -> [f64; 2] {
    [model.full_kv_bytes_per_token(Dtype::Bf16), model.window_kv_bytes_per_token(Dtype::Bf16)]
}

#[test]
fn current_models_have_the_parameters_of_their_cards() {
    for (key, billions, within) in [
        ("gemma4-31b", 30.70, 0.002),
        ("gemma4-26b-a4b", 25.23, 0.002),
        ("deepseek-v4-flash", 284.0, 0.005),
        ("deepseek-v4-pro", 1600.0, 0.02),
        ("kimi-k3", 2800.0, 0.01),
        ("mimo-v2-flash", 309.0, 0.005),
        ("qwen3.5-122b-a10b", 122.0, 0.005),
        ("qwen3.5-397b-a17b", 397.0, 0.005),
        ("qwen3.8-2.4t-a95b", 2400.0, 0.02),
        ("nemotron3-super-120b-a12b", 120.0, 0.01),
        ("nemotron3-ultra-550b-a55b", 550.0, 0.005),
    ] {
        assert_near(model(key).total_params() as f64, billions * 1e9, within);
    }
}

#[test]
fn each_kind_of_layer_caches_its_own_heads() {
    assert_eq!(cache_bytes(&model("gemma4-31b")), [10.0 * 4.0 * 512.0 * 4.0, 50.0 * 16.0 * 256.0 * 4.0]);
    assert_eq!(cache_bytes(&model("mimo-v2-flash")), [9.0 * 4.0 * 320.0 * 2.0, 39.0 * 8.0 * 320.0 * 2.0]);
}

#[test]
fn gemmas_last_layers_may_borrow_a_cache() {
    // Gemma 4 E2B has 2.3B parameters beside its embeddings for each layer.
    let small = sized(json!({
        "model_type": "gemma4_text", "num_hidden_layers": 35, "hidden_size": 1536, "num_attention_heads": 8,
        "num_key_value_heads": 1, "intermediate_size": 6144, "sliding_window_pattern": 5,
        "num_kv_shared_layers": 20, "use_double_wide_mlp": true, "hidden_size_per_layer_input": 256,
        "vocab_size_per_layer_input": 262144, "max_position_embeddings": 131072,
    }))
    .unwrap();
    assert_eq!(cache_bytes(&small), [3.0 * 512.0 * 4.0, 12.0 * 256.0 * 4.0]);
    assert_eq!(small.params.lookup, 35 * 256 * 262_144);
    assert_near((small.total_params() - small.params.lookup) as f64, 2.3e9, 0.01);
    assert_eq!(small.weights().idle_bytes, 2.0 * small.params.lookup as f64);
}

#[test]
fn deepseek_v4_compresses_its_cache_and_packs_its_experts() {
    let flash = model("deepseek-v4-flash");
    let entries_per_token = 21.0 / 4.0 + 20.0 / 128.0;
    assert_eq!(cache_bytes(&flash), [entries_per_token * 1024.0, 43.0 * 1024.0]);
    assert_eq!(flash.full_kv_bytes_per_token(Dtype::Fp8), entries_per_token * 584.0);
    assert_eq!(flash.attention.indexer_bytes_per_token(), 21 * 132 / 4);
    // The checkpoint is 148.66 GiB, of which a draft layer is about 2%.
    assert_near(flash.weights().bytes(), 156e9, 0.01);
    assert_eq!((flash.weights().arithmetic, flash.weights().expert_arithmetic), (Dtype::Fp8, Dtype::Mxfp4));
    assert_refused(llama_with(json!({"model_type": "deepseek_v41_text"})), "DeepSeek-V4.1 shares caches");
}

#[test]
fn kimi_k3_has_narrow_experts_and_a_wide_state() {
    let kimi = model("kimi-k3");
    assert_near(kimi.weights().bytes(), 1.56e12, 0.01);
    assert_eq!((cache_bytes(&kimi), kimi.state_bytes()), ([27_648.0, 0.0], 449_372_160.0));
}

#[test]
fn linear_layers_are_counted_from_zero_or_from_one() {
    for (linear, full) in [([0, 1], [2, 3]), ([1, 2], [3, 4])] {
        let section = json!({
            "kda_layers": linear, "full_attn_layers": full, "num_heads": 4, "head_dim": 8, "short_conv_kernel_size": 4,
        });
        let model = llama_with(json!({"num_hidden_layers": 4, "linear_attn_config": section})).unwrap();
        assert_eq!(model.attention.full_layers, 2);
    }
}

#[test]
fn indexers_cache_only_what_they_keep() {
    let bytes = |key| model(key).attention.indexer_bytes_per_token();
    // GLM-5.3 has an indexer in 21 of its layers, and GLM-5.3-Flash keeps one key for four tokens in 11.
    assert_eq!(
        [bytes("glm-5.3"), bytes("glm-5.3-flash"), bytes("minimax-m3")],
        [21 * 132, 11 * 33, 57 * 256]
    );
}

#[test]
fn minimax_m3_keeps_intermediate_size_for_its_experts() {
    let minimax = model("minimax-m3");
    assert_eq!((minimax.mlp_width, minimax.experts.unwrap().width), (12_288, 3072));
    assert_eq!(minimax.params.attention, 60 * 6144 * 128 * (128 + 8) + 57 * 6144 * 5 * 128);
    assert_eq!(minimax.attention.sparse.unwrap().top_tokens, 2048);
}

#[test]
fn muse_has_a_gate_that_no_field_names() {
    assert_eq!(model("muse-glimmer-30b").params.attention, 52 * 6656 * 128 * (3 * 32 + 2 * 2));
}

#[test]
fn step_names_its_fields_in_its_own_way() {
    let expert_layers: Vec<_> = (3..45).map(|layer| layer.to_string()).collect();
    let layer_types =
        ["full_attention", "sliding_attention", "sliding_attention", "sliding_attention"].repeat(12);
    let step = sized(json!({
        "model_type": "step3p7",
        "vision_config": {"width": 1536, "layers": 47},
        "text_config": {
            "model_type": "step3p5", "num_hidden_layers": 45, "hidden_size": 4096, "num_attention_heads": 64,
            "num_attention_groups": 8, "head_dim": 128, "intermediate_size": 11264, "vocab_size": 128896,
            "max_seq_len": 262144, "sliding_window": 512, "layer_types": layer_types, "moe_num_experts": 288,
            "moe_top_k": 8, "moe_intermediate_size": 1280, "share_expert_dim": 1280,
            "moe_layers_enum": expert_layers.join(","), "use_head_wise_attn_gate": true,
            "attention_other_setting": {"num_attention_heads": 96, "num_attention_groups": 8, "head_dim": 128},
        },
    }))
    .unwrap();
    assert_eq!(step.params.attention, 4096 * ((12 * 64 + 33 * 96) * 257 + 45 * 8 * 256));
    assert_near(step.total_params() as f64, 196e9, 0.01);
    assert_near(step.params.vision as f64, 47.0 * 1536.0 * 1536.0 * (4.0 + 35.0 / 3.0), 1e-6);
    assert_eq!((step.experts.unwrap().layers, step.assumptions.len()), (42, 0));
}

#[test]
fn mistrals_own_format_is_read_from_its_folder() {
    let params = json!({
        "dim": 5120, "n_layers": 40, "n_heads": 32, "n_kv_heads": 8, "head_dim": 128, "hidden_dim": 32768,
        "vocab_size": 131072, "vision_encoder": {"hidden_size": 1024, "num_hidden_layers": 24, "intermediate_size": 4096},
    });
    let small = load_folder(&[("params.json", params)]).unwrap();
    // vLLM loads Mistral Small 3.1 as 44.76 GiB.
    assert_near(small.weights().bytes(), 44.76 * f64::from(1 << 30), 0.005);
    assert_eq!((small.format, small.context_tokens), (CheckpointFormat::Mistral, 128_000));
    assert!(small.checkpoint.is_some() && small.assumptions.is_empty());
}

#[test]
fn mistrals_format_has_experts_windows_and_fp8() {
    let mut params = json!({
        "dim": 4096, "n_layers": 32, "n_heads": 32, "n_kv_heads": 8, "hidden_dim": 14336, "vocab_size": 32000,
        "moe": {"num_experts": 8, "num_experts_per_tok": 2}, "sliding_window": [null, 4096, 4096, 4096],
        "quantization": {"qformat_weight": "fp8_e4m3"},
    });
    let mixtral = sized(params.clone()).unwrap();
    assert_near(mixtral.total_params() as f64, 46_702_792_704.0, 1e-4);
    assert_eq!((mixtral.attention.window_layers, mixtral.weight_dtype()), (24, Dtype::Fp8));
    params["moe"] = json!({
        "num_experts": 8, "num_experts_per_tok": 2, "expert_hidden_dim": 1024, "num_shared_experts": 1,
        "first_k_dense_replace": 4, "route_every_n": 2,
    });
    assert_eq!(sized(params.clone()).unwrap().params.shared_experts, 14 * 3 * 4096 * 1024);
    params["hidden_dim"].take();
    assert_refused(sized(params), "no `hidden_dim`");
}

#[test]
fn a_text_model_inside_another_may_leave_out_its_sizes() {
    let inside = |model_type: &str| json!({"model_type": "llava", "text_config": {"model_type": model_type}});
    assert_eq!(sized(inside("llama")).unwrap().total_params(), 6_738_415_616);
    assert_eq!(sized(inside("mistral")).unwrap().total_params(), 7_241_732_096);
    let omni =
        json!({"architectures": ["Qwen2_5OmniModel"], "thinker_config": {"text_config": llama_config()}});
    assert_eq!(sized(omni).unwrap().total_params(), 8_030_261_248);
}

#[test]
fn a_model_that_generates_nothing_is_refused() {
    let modules = json!([{"type": "sentence_transformers.models.Pooling"}]);
    assert_refused(
        load_folder(&[("config.json", llama_config()), ("modules.json", modules)]),
        "embedding or pooling",
    );
    let of_class = |class: &str| llama_with(json!({"architectures": [class]}));
    for class in
        ["LlamaModel", "LlamaForSequenceClassification", "AForTokenClassification", "AForRewardModeling"]
    {
        assert_refused(of_class(class), &format!("pooling model (its class is `{class}`)"));
    }
    for class in ["GPT2LMHeadModel", "InternVLChatModel", "ChatGLMModel"] {
        assert!(of_class(class).is_ok(), "{class}");
    }
}

#[test]
fn an_unread_size_is_a_warning_in_a_known_family_too() {
    let warnings = |changes| llama_with(changes).unwrap().assumptions;
    assert!(warnings(json!({"side_expert_width": 512}))[0].contains("does not read `side_expert_width`"));
    assert!(warnings(json!({"use_value_gate": true}))[0].contains("`use_value_gate`"));
    let harmless =
        json!({"num_nextn_predict_layers": 1, "rope_theta": 10000, "bos_token_id": 1, "extra_dim": 0});
    assert!(warnings(harmless).is_empty());
}

#[test]
fn a_file_that_is_no_config_is_told_apart() {
    assert_refused(sized(json!([1, 2])), "not the object of fields");
    assert_refused(sized(json!({"temperature": 1})), "give --model the checkpoint's config.json");
    assert_refused(
        sized(json!({"peft_type": "LORA", "base_model_name_or_path": "a/b"})),
        "base model, `a/b`",
    );
    let folder = tempfile::tempdir().unwrap();
    let weights = folder.path().join("model.safetensors");
    std::fs::write(&weights, [8, 0, 0, 0]).unwrap();
    assert_refused(Model::load(weights.to_str().unwrap()), "holds weights; give --model its folder");
    assert_refused(
        Model::load(folder.path().to_str().unwrap()),
        "has no config.json, params.json or .gguf file",
    );
}
