//! What a family of models needs on a command line: its parsers, and perhaps its own code.

use std::sync::LazyLock;

use berth_catalog::Model;
use serde::Deserialize;

/// See `data/launch_families.toml`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ModelFamily {
    architectures: Vec<String>,
    names: Vec<String>,
    vocab_sizes: Vec<u32>,
    pub(super) tools: ParserNames,
    pub(super) reasoning: ParserNames,
    pub(super) prediction_layers: Option<bool>,
    pub(super) remote_code_from: Option<String>,
}

/// One parser, as each server calls it.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ParserNames {
    pub(super) vllm: Option<String>,
    pub(super) sglang: Option<String>,
    pub(super) dynamo: Option<String>,
}

static FAMILIES: LazyLock<Vec<ModelFamily>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        family: Vec<ModelFamily>,
    }
    let text = include_str!("../../data/launch_families.toml");
    toml::from_str::<File>(text).expect("launch_families.toml is valid").family
});

static UNKNOWN: LazyLock<ModelFamily> = LazyLock::new(ModelFamily::default);

impl ModelFamily {
    /// The model's entry, or one that says nothing.
    pub(super) fn of(model: &Model) -> &'static Self {
        // The folders above a checkpoint say nothing about it.
        let folder =
            model.checkpoint.as_deref().and_then(|path| path.trim_end_matches('/').rsplit('/').next());
        let known_as = format!("{} {}", model.name, folder.unwrap_or_default()).to_lowercase();
        let matches = |family: &&Self| {
            family.architectures.contains(&model.architecture)
                && (family.names.is_empty() || family.names.iter().any(|name| known_as.contains(name)))
                && (family.vocab_sizes.is_empty() || family.vocab_sizes.contains(&model.vocab_size))
        };
        FAMILIES.iter().find(matches).unwrap_or(&UNKNOWN)
    }
}
