//! Which architectures can be sized, and what their configs leave unsaid.

use std::sync::LazyLock;

use berth_files::excerpt;
use serde::Deserialize;

use super::fields::{Fields, Object};
use crate::Result;
use crate::error::invalid;

/// See `data/families.toml`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Family {
    types: Vec<String>,
    pub(super) defaults: Object,
    pub(super) plain_mlp: bool,
    pub(super) learned_positions: bool,
    pub(super) output_gate: bool,
    pub(super) shared_expert: bool,
    pub(super) parallel_mamba: bool,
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

/// Parts of field names that speak of blocks which Llama lacks. In a type that is not listed, such a
/// field must be one that the sizing has read.
const SIGNS_OF_OTHER_BLOCKS: [&str; 23] = [
    "mamba",
    "ssm",
    "state_size",
    "conv",
    "linear_",
    "lru",
    "recurren",
    "expert",
    "moe",
    "lora",
    "per_layer",
    "shared",
    "cross_attention",
    "encoder",
    "block_type",
    "layer_type",
    "attn_type",
    "hybrid",
    "global_",
    "swa",
    "v_head",
    "compress",
    "local_",
];

/// Parts of field names about training or routing, which change no size.
const SIGNS_OF_NO_SIZE: [&str; 4] = ["loss", "dropout", "jitter", "router"];

impl Family {
    pub(super) fn listed(model_type: &str) -> Option<&'static Self> {
        FAMILIES.iter().find(|family| family.types.iter().any(|listed| listed == model_type))
    }

    /// The family to try for a type that is not listed, if the config calls itself a text generator.
    pub(super) fn assumed(model_type: &str, fields: &Fields) -> Result<&'static Self> {
        let class = fields.list("architectures").and_then(|names| names.first()?.as_str());
        let generates = |class: &str| {
            ["ForCausalLM", "LMHeadModel", "ForConditionalGeneration"].iter().any(|end| class.ends_with(end))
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

    /// Refuses a type that is not listed if the sizing passed over a field that may describe a block.
    pub(super) fn confirm(model_type: &str, fields: &Fields) -> Result<()> {
        let has = |name: &str, signs: &[&str]| signs.iter().any(|sign| name.contains(sign));
        match fields.unread().find(|name| has(name, &SIGNS_OF_OTHER_BLOCKS) && !has(name, &SIGNS_OF_NO_SIZE))
        {
            Some(name) => Err(refusal(model_type, format!("its field {} is not understood", excerpt(name)))),
            None => Ok(()),
        }
    }
}

pub(super) fn refusal(model_type: &str, cause: impl std::fmt::Display) -> crate::Error {
    invalid!(
        "cannot size the architecture {}: {cause}; describe the model in a .toml file (docs/reference/catalog.md)",
        excerpt(model_type)
    )
}
