//! A GGUF file's metadata as the fields of the `config.json` that it was converted from.

use serde_json::Value;

use super::FORMAT;
use super::header::Header;
use crate::config::Object;

const INPUT_MATRIX: &str = "token_embd.weight";
const OUTPUT_MATRIX: &str = "output.weight";

pub(super) fn config(header: &Header, architecture: &str, lists_every_tensor: bool) -> Object {
    let prefix = format!("{architecture}.");
    let mut config = Object::new();
    for (key, value) in &header.metadata {
        // A key with no counterpart keeps its words, so that the user is warned if it states a size.
        if let Some(key) = key.strip_prefix(&prefix) {
            let field = FORMAT.fields.get(key).cloned().unwrap_or_else(|| key.replace('.', "_"));
            config.insert(field, value.clone());
        }
    }
    let model_type = FORMAT.architectures.get(architecture).map_or(architecture, String::as_str);
    config.insert("model_type".into(), model_type.into());

    let tensor = |name: &str| header.tensors.iter().find(|tensor| tensor.name == name);
    let matrix_rows = tensor(INPUT_MATRIX).and_then(|matrix| matrix.shape.get(1).copied());
    if let Some(vocabulary) = matrix_rows.or_else(|| header.metadata.get("tokenizer.ggml.tokens")?.as_u64()) {
        config.entry("vocab_size").or_insert(vocabulary.into());
    }
    if lists_every_tensor || tensor(OUTPUT_MATRIX).is_some() {
        config.insert("tie_word_embeddings".into(), tensor(OUTPUT_MATRIX).is_none().into());
    }
    // The count of blocks includes the draft layers.
    if let (Some(blocks), Some(draft)) =
        (number(&config, "num_hidden_layers"), number(&config, "nextn_predict_layers"))
    {
        config.insert("num_hidden_layers".into(), blocks.saturating_sub(draft).into());
    }
    // A window is stated only where it is in use.
    config.insert("use_sliding_window".into(), config.contains_key("sliding_window").into());
    latent_heads(&mut config);
    layers_by_pattern(&mut config);
    match model_type {
        "gemma4" => gemma4(&mut config),
        "qwen3_next" | "qwen3_5" | "qwen3_5_moe" => gated_delta(&mut config),
        _ => {}
    }
    config
}

fn number(config: &Object, field: &str) -> Option<u64> {
    config.get(field)?.as_u64()
}

fn rename(config: &mut Object, from: &str, to: &str) {
    if let Some(value) = config.remove(from) {
        config.insert(to.into(), value);
    }
}

/// Newer files give the latent's width as that of a head, and the real head's under another key.
fn latent_heads(config: &mut Object) {
    if !config.contains_key("kv_lora_rank") {
        return;
    }
    rename(config, "attention_key_length_mla", "head_dim");
    rename(config, "attention_value_length_mla", "v_head_dim");
    if let (Some(key), Some(rope)) = (number(config, "head_dim"), number(config, "rope_dimension_count")) {
        config.insert("qk_nope_head_dim".into(), key.saturating_sub(rope).into());
        config.insert("qk_rope_head_dim".into(), rope.into());
    }
}

/// The pattern may be a list that says of each layer whether it slides.
fn layers_by_pattern(config: &mut Object) {
    if let Some(Value::Array(slides)) = config.get("sliding_window_pattern") {
        let kind = |slides: &Value| if *slides == true { "sliding_attention" } else { "full_attention" };
        config.insert("layer_types".into(), slides.iter().map(kind).collect());
    }
}

/// Gemma 4 states its KV heads and MLP widths for each layer, and its full layers' head as the usual one.
fn gemma4(config: &mut Object) {
    rename(config, "head_dim", "global_head_dim");
    rename(config, "attention_key_length_swa", "head_dim");
    config.remove("v_head_dim");
    config.remove("attention_value_length_swa");
    config.insert("enable_moe_block".into(), config.contains_key("num_experts").into());
    if let Some(Value::Array(widths)) = config.get("intermediate_size").cloned() {
        config.insert("use_double_wide_mlp".into(), (widths.first() != widths.last()).into());
        config.insert("intermediate_size".into(), widths.first().cloned().into());
    }
    if let (Some(Value::Array(kv_heads)), Some(Value::Array(kinds))) =
        (config.get("num_key_value_heads").cloned(), config.get("layer_types").cloned())
    {
        let of = |wanted: &str| {
            kinds.iter().zip(&kv_heads).find(|(kind, _)| *kind == wanted).map(|(_, heads)| heads.clone())
        };
        let (sliding, full) = (of("sliding_attention"), of("full_attention"));
        config.insert("attention_k_eq_v".into(), (sliding != full).into());
        config.insert("num_key_value_heads".into(), sliding.into());
        config.insert("num_global_key_value_heads".into(), full.into());
    }
}

/// Qwen's linear attention is stored under the keys of a state-space model.
fn gated_delta(config: &mut Object) {
    let inner = config.remove("ssm_inner_size").and_then(|inner| inner.as_u64());
    if let Some(width) =
        inner.zip(number(config, "ssm_time_step_rank")).and_then(|(all, heads)| all.checked_div(heads))
    {
        config.insert("linear_value_head_dim".into(), width.into());
    }
    rename(config, "ssm_conv_kernel", "linear_conv_kernel_dim");
    rename(config, "ssm_state_size", "linear_key_head_dim");
    rename(config, "ssm_group_count", "linear_num_key_heads");
    rename(config, "ssm_time_step_rank", "linear_num_value_heads");
    // llama.cpp keeps every recurrent state in 32 bits.
    config.insert("mamba_ssm_dtype".into(), "float32".into());
}
