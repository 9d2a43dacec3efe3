mod configs;
mod engines;
mod families;
mod gguf;
mod own_files;
mod prices;
mod quantization;

use berth_catalog::Model;
use serde_json::{Value, json};

/// Llama 3.1 8B's config.
fn llama_config() -> Value {
    json!({
        "model_type": "llama", "num_hidden_layers": 32, "hidden_size": 4096, "num_attention_heads": 32,
        "num_key_value_heads": 8, "intermediate_size": 14336, "vocab_size": 128256,
        "max_position_embeddings": 131072,
    })
}

/// Llama 3.1 8B with some fields of its config changed; null removes one.
fn llama_with(changes: Value) -> berth_catalog::Result<Model> {
    let mut config = llama_config();
    config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    sized(config)
}

fn sized(config: Value) -> berth_catalog::Result<Model> {
    Model::from_config("config.json", &config.to_string())
}

/// Loads a folder that holds these JSON files.
fn load_folder(files: &[(&str, Value)]) -> berth_catalog::Result<Model> {
    let folder = tempfile::tempdir().unwrap();
    for (name, contents) in files {
        std::fs::write(folder.path().join(name), contents.to_string()).unwrap();
    }
    Model::load(folder.path().to_str().unwrap())
}

#[track_caller]
fn assert_near(value: f64, expected: f64, share: f64) {
    assert!((value - expected).abs() <= share * expected, "{value} is not {expected}");
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: berth_catalog::Result<T>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "`{words}` is not in: {message}");
}
