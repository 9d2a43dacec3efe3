//! Expected parameter counts are those of the models as transformers builds them.

use berth_catalog::{Dtype, Model};
use serde_json::{Value, json};

use crate::{assert_near, assert_refused, llama_with};

#[test]
fn catalog_models_have_their_exact_sizes() {
    let sizes: [(&str, u64, u64, u64); 14] = [
        ("llama3-8b", 8_030_261_248, 8_030_261_248, 131_072),
        ("llama3-405b", 405_853_388_800, 405_853_388_800, 516_096),
        ("llama3-1b", 1_235_814_400, 1_235_814_400, 32_768),
        ("llama4-maverick", 400_711_848_960, 17_184_691_200, 196_608),
        ("mixtral-8x7b", 46_702_792_704, 12_879_925_248, 131_072),
        ("qwen3-235b-moe", 235_093_634_560, 22_190_763_520, 192_512),
        ("qwen3-next-80b-a3b", 79_674_391_296, 3_874_929_408, 24_576),
        ("deepseek-v2-lite", 15_706_484_224, 2_661_150_208, 31_104),
        ("deepseek-v3", 671_026_404_352, 37_552_282_624, 70_272),
        ("glm-5", 743_911_199_232, 41_784_709_632, 89_856),
        ("gpt-oss-120b", 116_829_156_672, 5_711_982_912, 73_728),
        ("gemma3-27b", 27_009_346_304, 27_009_346_304, 507_904),
        ("nemotron3-nano-30b-a3b", 31_577_937_344, 3_580_073_408, 6_144),
        ("smollm2-135m", 134_515_008, 134_515_008, 23_040),
    ];
    for (key, total, active, kv_bytes) in sizes {
        let model = Model::find(key).unwrap();
        assert_near(model.total_params() as f64, total as f64, 0.001);
        assert_near(model.active_params() as f64, active as f64, 0.001);
        assert_eq!(model.kv_bytes_per_token(Dtype::Bf16), kv_bytes as f64, "{key}");
    }
}

#[test]
fn every_catalog_model_is_whole_and_survives_json() {
    for model in Model::catalog() {
        model.check().unwrap();
        assert!(model.assumptions.is_empty() && model.checkpoint.as_ref().unwrap().contains('/'));
        assert_eq!(serde_json::from_value::<Model>(json!(model)).unwrap(), model);
    }
}

#[test]
fn an_edited_model_is_refused() {
    let mut model = Model::find("mixtral-8x7b").unwrap();
    model.experts.as_mut().unwrap().per_token = 9;
    assert_refused(model.check(), "per_token");
}

#[test]
fn a_known_hub_id_needs_no_download_and_is_served_as_itself() {
    let model = Model::load("META-LLAMA/llama-3.1-70b").unwrap();
    assert_eq!((model.checkpoint.as_deref(), model.layers), (Some("meta-llama/Llama-3.1-70B"), 80));
}

#[test]
fn recurrent_layers_keep_a_fixed_state() {
    let state = |key| Model::find(key).unwrap().recurrent.unwrap().state_elements;
    assert_eq!((state("qwen3-next-80b-a3b"), state("nemotron3-nano-30b-a3b")), (19_759_104, 12_482_560));
}

#[test]
fn layers_slide_by_the_strongest_evidence() {
    let layers = |changes: Value| {
        let attention = llama_with(changes).unwrap().attention;
        (attention.full_layers, attention.window_layers, attention.window_tokens)
    };
    assert_eq!(layers(json!({"sliding_window": 4096})), (0, 32, 4096));
    assert_eq!(layers(json!({"sliding_window": 131072})), (32, 0, 0));
    assert_eq!(layers(json!({"sliding_window": 4096, "use_sliding_window": false})), (32, 0, 0));
    assert_eq!(layers(json!({"sliding_window": 64, "max_window_layers": 20})), (20, 12, 64));
    assert_eq!(layers(json!({"model_type": "gemma2"})), (16, 16, 4096));
    assert_eq!(layers(json!({"model_type": "gemma3_text"})), (5, 27, 4096));
    assert_eq!(layers(json!({"sliding_window": 64, "sliding_window_pattern": "LLLG"})), (8, 24, 64));
    let types = [vec!["sliding_attention"; 2], vec!["full_attention"; 30]].concat();
    assert_eq!(layers(json!({"model_type": "gemma2", "layer_types": types})), (30, 2, 4096));
}

#[test]
fn gpt2_has_plain_mlps_tied_embeddings_and_learned_positions() {
    let config = json!({"model_type": "gpt2", "n_layer": 12, "n_embd": 768, "n_head": 12, "n_positions": 1024, "vocab_size": 50257});
    let model = Model::from_config("gpt2", &config.to_string()).unwrap();
    assert_near(model.total_params() as f64, 124_439_808.0, 0.001);
}

#[test]
fn searched_blocks_may_lack_attention() {
    let block =
        |no_op| json!({"attention": {"no_op": no_op, "n_heads_in_group": 8}, "ffn": {"ffn_mult": 2.625}});
    let changes = json!({"num_hidden_layers": 2, "num_key_value_heads": null, "block_configs": [block(false), block(true)]});
    let model = llama_with(changes).unwrap();
    assert_eq!((model.attention.layers(), model.attention.kv_heads), (1, 4));
    assert_eq!(model.params.mlp, 2 * 3 * 4096 * 7168);
}

#[test]
fn pythons_infinity_is_read_where_it_sizes_nothing() {
    let config = |heads| {
        format!(
            r#"{{"model_type": "gpt2", "n_layer": 2, "n_embd": 64, "n_head": {heads}, "vocab_size": 9, "time_step_limit": [0.0, Infinity]}}"#
        )
    };
    assert_eq!(Model::from_config("config.json", &config("2")).unwrap().attention.heads, 2);
    assert_refused(Model::from_config("config.json", &config("Infinity")), "`n_head` must be");
}

#[test]
fn yarn_stretches_the_context() {
    let rope = json!({"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768});
    let model = llama_with(json!({"max_position_embeddings": 32768, "rope_scaling": rope})).unwrap();
    assert_eq!(model.context_tokens, 131_072);
}

#[test]
fn an_unknown_type_with_llamas_fields_is_sized_aloud() {
    let model = llama_with(json!({"model_type": "alpaca"})).unwrap();
    assert_eq!(model.total_params(), 8_030_261_248);
    assert!(model.assumptions[0].contains("`alpaca` is not known"));
}

#[test]
fn an_architecture_that_cannot_be_sized_is_refused_by_name() {
    for changes in [
        json!({"model_type": "odd", "architectures": ["BertForMaskedLM"]}),
        json!({"model_type": "odd", "is_encoder_decoder": true}),
        json!({"model_type": "odd", "num_attention_heads": null}),
        json!({"model_type": "odd", "hidden_act": "gelu"}),
        json!({"model_type": "odd", "num_shared_mixers": 4}),
        json!({"model_type": "odd", "layer_types": vec!["hyena"; 32]}),
    ] {
        assert_refused(llama_with(changes), "cannot size the architecture `odd`");
    }
}

#[test]
fn senseless_sizes_are_refused_by_field() {
    for (changes, words) in [
        (json!({"hidden_size": 0}), "`hidden_size` must be above zero"),
        (json!({"hidden_size": -1}), "`hidden_size` must be a whole number"),
        (json!({"hidden_size": "wide"}), "not `wide`"),
        (json!({"num_hidden_layers": null}), "no `num_hidden_layers`"),
        (json!({"num_hidden_layers": 1_000_000}), "the limit is 1280"),
        (json!({"hidden_size": 100_000_000}), "parameters, and the limit"),
        (json!({"num_key_value_heads": 5}), "must divide"),
        (json!({"num_local_experts": 4, "num_experts_per_tok": 8}), "above the number of experts"),
        (json!({"mlp_only_layers": vec![0; 2000]}), "lists more than the limit of 1280 layers"),
        (json!({"layer_types": ["full_attention"]}), "1 entries for 32 layers"),
    ] {
        assert_refused(llama_with(changes), words);
    }
    assert_refused(Model::from_config("config.json", ""), "empty");
    assert_refused(Model::from_config("config.json", "{\"model_type\": \"lla"), "truncated");
    assert_refused(Model::load("lama3-8b"), "did you mean `llama3-8b`");
}
