//! Fields that the sizing passed over, and whether they may have mattered.
//!
//! A known `model_type` does not mean known blocks: makers reuse a type for a model with new ones.

use std::sync::LazyLock;

use berth_files::excerpt;
use serde::Deserialize;
use serde_json::Value;

use super::fields::Fields;

/// A warning names at most this many fields.
const MOST_NAMED: usize = 6;

/// See `data/fields.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Vocabulary {
    size_words: Vec<String>,
    switch_words: Vec<String>,
    harmless_words: Vec<String>,
    harmless_fields: Vec<String>,
    signs_of_other_blocks: Vec<String>,
}

static VOCABULARY: LazyLock<Vocabulary> =
    LazyLock::new(|| toml::from_str(include_str!("../../data/fields.toml")).expect("fields.toml is valid"));

fn has_word(name: &str, words: &[String]) -> bool {
    name.split(['_', '.']).any(|part| words.iter().any(|word| word == part))
}

fn doubtful<'a>(fields: &Fields<'a>) -> impl Iterator<Item = (String, &'a Value)> {
    fields.unread().into_iter().filter(|(name, _)| {
        !has_word(name, &VOCABULARY.harmless_words) && !VOCABULARY.harmless_fields.contains(name)
    })
}

/// An unread field that speaks of a kind of block which Llama lacks.
pub(super) fn sign_of_another_block(fields: &Fields) -> Option<String> {
    let signs = &VOCABULARY.signs_of_other_blocks;
    doubtful(fields).map(|(name, _)| name).find(|name| signs.iter().any(|sign| name.contains(sign)))
}

/// A warning about the unread fields that seem to state a size, if there are any.
pub(super) fn warning(fields: &Fields) -> Option<String> {
    let states_size = |name: &str, value: &Value| match value {
        Value::Bool(_) => has_word(name, &VOCABULARY.switch_words),
        Value::Number(number) if !number.is_u64() => false,
        Value::String(text) if !text.starts_with(|c: char| c.is_ascii_digit()) => false,
        _ => has_word(name, &VOCABULARY.size_words),
    };
    let names: Vec<_> = doubtful(fields).filter(|(name, value)| states_size(name, value)).collect();
    let shown: Vec<_> = names.iter().take(MOST_NAMED).map(|(name, _)| excerpt(name)).collect();
    let more = match names.len() - shown.len() {
        0 => String::new(),
        rest => format!(" and {rest} more"),
    };
    (!names.is_empty()).then(|| {
        format!(
            "berth does not read {}{more} of its config, so its size may be wrong; compare the size that \
             `berth inspect` shows with the model card",
            shown.join(", ")
        )
    })
}
