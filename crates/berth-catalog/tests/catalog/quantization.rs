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

#[test]
fn ignored_modules_stay_in_16_bits() {
    let covers = |ignore: Value| quantized(json!({"quant_method": "fp8", "ignore": ignore})).covers;
    let patterns = json!([
        "re:.*self_attn.*",
        "re:.*shared_experts.*",
        r"re:.*mlp\.(gate|up|down)_proj.*",
        "*linear_attn*"
    ]);
    assert_eq!(covers(patterns), Coverage::ROUTED_EXPERTS);
    let harmless = json!([
        "lm_head",
        "model.layers.3.mlp.gate",
        "vision_model.layers.0.self_attn.o_proj",
        "model.layers.32*"
    ]);
    assert_eq!(covers(harmless), Coverage::ALL);
    let eight_layers: Vec<_> = (0..8).map(|layer| format!("model.layers.{layer}.self_attn.o_proj")).collect();
    assert_eq!(covers(json!(eight_layers)).attention, 0.75);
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
