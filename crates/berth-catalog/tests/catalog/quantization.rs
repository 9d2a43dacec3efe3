use berth_catalog::{Coverage, Dtype, Model, Quantization};
use serde_json::{Value, json};

use crate::{assert_near, llama_with};

fn quantized(config: Value) -> Quantization {
    let experts = json!({"num_local_experts": 8, "num_experts_per_tok": 2, "n_shared_experts": 1, "quantization_config": config});
    llama_with(experts).unwrap().quantization.unwrap()
}

#[test]
fn a_weight_takes_its_bits_and_its_share_of_the_scales() {
    let group = |weights: Value| json!({"quant_method": "compressed-tensors", "config_groups": {"0": {"weights": weights}}});
    for (config, bytes, arithmetic) in [
        (json!({"quant_method": "fp8"}), 1.0, Some(Dtype::Fp8)),
        (json!({"quant_method": "awq", "bits": 4, "group_size": 128}), 0.5 + 2.5 / 128.0, None),
        (json!({"quant_method": "gptq", "bits": 3, "group_size": -1}), 0.375, None),
        (json!({"quant_method": "mxfp4"}), 17.0 / 32.0, Some(Dtype::Mxfp4)),
        (json!({"quant_method": "modelopt", "quant_algo": "NVFP4"}), 9.0 / 16.0, Some(Dtype::Nvfp4)),
        (group(json!({"num_bits": 4, "type": "int", "group_size": 32})), 0.5 + 2.0 / 32.0, None),
    ] {
        let quantization = quantized(config);
        assert_eq!((quantization.bytes_per_weight, quantization.arithmetic), (bytes, arithmetic));
    }
}

/// The shares of attention, dense MLPs, shared experts and routed experts that stay in FP8, in a model
/// whose first four layers are dense.
fn covered(ignore: Value) -> [f64; 4] {
    let changes = json!({
        "num_local_experts": 8, "num_experts_per_tok": 2, "n_shared_experts": 1, "first_k_dense_replace": 4,
        "quantization_config": {"quant_method": "fp8", "ignore": ignore},
    });
    let Coverage { attention, mlp, shared_experts, routed_experts, .. } =
        llama_with(changes).unwrap().quantization.unwrap().covers;
    [attention, mlp, shared_experts, routed_experts]
}

#[test]
fn ignored_modules_stay_in_16_bits() {
    let patterns = json!(["re:.*self_attn.*", "re:.*shared_experts.*", r"re:.*mlp\.(gate|up|down)_proj.*"]);
    assert_eq!(covered(patterns), [0.0, 0.0, 0.0, 1.0]);
    let harmless = json!([
        "lm_head",
        "model.layers.5.mlp.gate",
        "re:.*mlp.gate$",
        "model.layers.5.self_attn.indexer.wk",
        "vision_model.layers.0.self_attn.o_proj",
        "model.layers.32*"
    ]);
    assert_eq!(covered(harmless), [1.0; 4]);
}

#[test]
fn an_ignored_projection_takes_only_its_own_weights() {
    // The output matrix is 4,096 of the 10,240 columns in Llama's attention.
    assert_eq!(covered(json!(["re:.*o_proj"]))[0], 0.6);
    let one_expert = json!(["model.layers.9.mlp.experts.3.down_proj"]);
    assert_near(1.0 - covered(one_expert)[3], 1.0 / (28.0 * 8.0 * 3.0), 1e-5);
}

#[test]
fn an_ignored_layer_takes_only_the_blocks_that_it_has() {
    assert_eq!(covered(json!(["model.layers.0*", "model.layers.1.*"])), [30.0 / 32.0, 0.5, 1.0, 1.0]);
    assert_eq!(covered(json!([r"re:model\.layers\.([0-1]|[4-9]|10)\..*"])), [23.0 / 32.0, 0.5, 0.75, 0.75]);
    // As a glob, this names layers 3, 30 and 31.
    assert_eq!(covered(json!(["model.layers.3*"]))[..2], [29.0 / 32.0, 0.75]);
}

#[test]
fn each_module_of_a_mixed_checkpoint_has_its_own_format() {
    let mut modules = serde_json::Map::new();
    let mut list = |name: String, algorithm: &str| modules.insert(name, json!({"quant_algo": algorithm}));
    list("lm_head".into(), "W4A16_NVFP4");
    for layer in 0..32 {
        for projection in ["q", "k", "v", "o"] {
            list(format!("model.layers.{layer}.self_attn.{projection}_proj"), "MXFP8");
        }
        for projection in ["gate", "up"] {
            list(format!("model.layers.{layer}.mlp.{projection}_proj"), "NVFP4");
        }
    }
    let mixed = |method: &str| {
        let config =
            json!({"quant_method": method, "quant_algo": "MIXED_PRECISION", "quantized_layers": modules});
        llama_with(json!({"quantization_config": config})).unwrap()
    };
    let (attention, projection, matrix) =
        (32.0 * 4096.0 * 10_240.0, 32.0 * 4096.0 * 14_336.0, 128_256.0 * 4096.0);
    let listed = attention * 33.0 / 32.0 + (2.0 * projection + matrix) * 9.0 / 16.0 + 2.0 * matrix;
    assert_near(mixed("modelopt").weights().bytes(), listed + 2.0 * projection, 1e-4);
    assert_near(mixed("fp8").weights().bytes(), listed + projection, 1e-4);
    assert_eq!(mixed("modelopt").weight_dtype(), Dtype::Nvfp4);
}

#[test]
fn gguf_types_take_the_bytes_of_published_files() {
    // llama.cpp's README on quantising gives these sizes for Llama 3.1 8B.
    for (name, gib) in [("q4_k_m", 4.58), ("Q8_0", 7.95)] {
        let dtype: Dtype = name.parse().unwrap();
        let model = Model::find("llama3-8b").unwrap().with_weight_dtype(dtype);
        assert_near(model.weights().bytes(), gib * f64::from(1 << 30), 0.003);
        assert_eq!(json!(dtype), name.to_lowercase());
    }
    let cache_bytes =
        |name: &str| Model::find("llama3-8b").unwrap().kv_bytes_per_token(name.parse().unwrap());
    assert_eq!([cache_bytes("q8_0"), cache_bytes("q4_0")], [2048.0 * 34.0, 2048.0 * 18.0]);
}

#[test]
fn the_cache_type_may_be_only_in_the_file_beside_the_config() {
    let mut config = crate::llama_config();
    config["quantization_config"] = json!({"quant_method": "modelopt", "quant_algo": "NVFP4"});
    let beside = json!({"quantization": {"quant_algo": "NVFP4", "kv_cache_quant_algo": "FP8"}});
    let model = crate::load_folder(&[("config.json", config), ("hf_quant_config.json", beside)]).unwrap();
    assert_eq!(model.kv_dtype, Some(Dtype::Fp8));
}

#[test]
fn embeddings_are_not_quantised() {
    let embeddings = 2.0 * 128_256.0 * 4096.0;
    let bytes = Model::find("llama3-8b").unwrap().with_weight_dtype(Dtype::Fp8).weights().bytes();
    assert_near(bytes, 8_030_261_248.0 + embeddings, 1e-4);
}

#[test]
fn an_unknown_method_is_sized_in_16_bits_aloud() {
    let model = llama_with(json!({"quantization_config": {"quant_method": "aqlm"}})).unwrap();
    assert!(model.quantization.is_none() && model.assumptions[0].contains("`aqlm`"));
}

#[test]
fn the_quantisation_may_be_in_a_file_beside_the_config() {
    let folder = tempfile::tempdir().unwrap();
    let config = json!({"model_type": "gpt2", "n_layer": 2, "n_embd": 64, "n_head": 2, "n_positions": 64, "vocab_size": 100});
    let beside = json!({"quantization": {"quant_algo": "NVFP4", "kv_cache_quant_algo": "FP8"}});
    std::fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    std::fs::write(folder.path().join("hf_quant_config.json"), beside.to_string()).unwrap();
    let model = Model::load(folder.path().to_str().unwrap()).unwrap();
    assert_eq!((model.weight_dtype(), model.kv_dtype), (Dtype::Nvfp4, Some(Dtype::Fp8)));
    assert_eq!(model.checkpoint.as_deref(), folder.path().to_str());
}
