//! Telling the models that generate no tokens, by the rules with which vLLM serves a model for pooling.

use berth_files::excerpt;
use serde_json::Value;

use super::fields::Object;
use crate::error::invalid;
use crate::{Error, Result};

const POOLING_CLASS_ENDINGS: [&str; 4] =
    ["ForSequenceClassification", "ForTokenClassification", "ForRewardModeling", "Model"];
/// Classes that generate text although their names end in `Model`.
const GENERATING_CLASS_ENDINGS: [&str; 4] = ["ChatModel", "LMHeadModel", "ChatGLMModel", "OmniModel"];

/// Refuses an embedding, reranking or reward model. `modules` is the `modules.json` beside its config.
pub(super) fn check_generates(config: &Object, modules: &[Value]) -> Result<()> {
    let is_pooling = |name: &str| name.starts_with("sentence_transformers.") && name.ends_with(".Pooling");
    if modules.iter().any(|module| module["type"].as_str().is_some_and(is_pooling)) {
        return Err(refusal("the modules.json beside it lists a pooling step"));
    }
    let class = config.get("architectures").and_then(|names| names[0].as_str()).unwrap_or_default();
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| class.ends_with(ending));
    if ends_in(&POOLING_CLASS_ENDINGS) && !ends_in(&GENERATING_CLASS_ENDINGS) {
        return Err(refusal(format_args!("its class is {}", excerpt(class))));
    }
    Ok(())
}

pub(crate) fn refusal(evidence: impl std::fmt::Display) -> Error {
    invalid!(
        "this is an embedding or pooling model ({evidence}), so it generates no tokens and berth cannot plan \
         for it; give --model a checkpoint that generates text"
    )
}
