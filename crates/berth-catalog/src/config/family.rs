//! Which architectures can be sized, and what their configs leave unsaid.

use std::sync::LazyLock;

use berth_files::excerpt;
use serde::Deserialize;

use super::fields::{Fields, Object, Renames};
use crate::Result;
use crate::error::invalid;

/// See `data/families.toml`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Family {
    types: Vec<String>,
    pub(super) defaults: Object,
    pub(super) nested_defaults: Object,
    pub(super) renames: Renames,
    pub(super) plain_mlp: bool,
    pub(super) learned_positions: bool,
    pub(super) no_rotary: bool,
    pub(super) output_gate: bool,
    pub(super) shared_expert: bool,
    pub(super) parallel_mamba: bool,
    pub(super) refused: Option<String>,
}

static FAMILIES: LazyLock<Vec<Family>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        family: Vec<Family>,
    }
    toml::from_str::<File>(include_str!("../../data/families.toml")).expect("families.toml is valid").family
});

/// The family of a type that is not listed: blocks as in Llama, and no defaults.
static LLAMA_LIKE: LazyLock<Family> = LazyLock::new(Family::default);

impl Family {
    pub(super) fn listed(model_type: &str) -> Option<&'static Self> {
        FAMILIES.iter().find(|family| family.types.iter().any(|listed| listed == model_type))
    }

    /// The family to try for a type that is not listed, if the config calls itself a text generator.
    pub(super) fn assumed(model_type: &str, fields: &Fields) -> Result<&'static Self> {
        let class = fields.list("architectures").and_then(|names| names.first()?.as_str());
        // The classes that end in `Model` and generate nothing have been refused before this.
        let generates = |class: &str| {
            ["ForCausalLM", "Model", "ForConditionalGeneration"].iter().any(|end| class.ends_with(end))
        };
        if fields.flag("is_encoder_decoder")? || !class.is_none_or(generates) {
            return Err(refusal(model_type, "it is not a decoder-only language model"));
        }
        let activation = fields.text(&["hidden_act", "hidden_activation", "activation_function"]);
        match activation.filter(|name| !matches!(*name, "silu" | "swish" | "swiglu")) {
            Some(name) => {
                Err(refusal(model_type, format!("an MLP with {} may or may not be gated", excerpt(name))))
            }
            None => Ok(&LLAMA_LIKE),
        }
    }
}

pub(super) fn refusal(model_type: &str, cause: impl std::fmt::Display) -> crate::Error {
    invalid!(
        "cannot size the architecture {}: {cause}; give --model a .toml file with the totals of its model card (docs/reference/catalog.md, \"Your own model\")",
        excerpt(model_type)
    )
}
