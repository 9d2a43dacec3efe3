//! Which of a model's weights a list of module names or patterns speaks of.
//!
//! Checkpoints spell their modules differently and write lists as names, globs or regular expressions,
//! so an entry is read by the words in it. A block counts as named when the entry is the whole block
//! or its last projection.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{Coverage, Model};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Attention,
    Recurrent,
    Mlp,
    SharedExperts,
    RoutedExperts,
}

/// The words for each kind, the more particular first.
const WORDS: [(Kind, &[&str]); 5] = [
    (Kind::SharedExperts, &["shared_expert", "shared_experts", "shared_mlp"]),
    (Kind::RoutedExperts, &["experts"]),
    (Kind::Recurrent, &["linear_attn", "mamba", "in_proj"]),
    (Kind::Attention, &["self_attn", "attn", "attention", "self_attention", "o_proj"]),
    (Kind::Mlp, &["mlp", "feed_forward", "down_proj"]),
];
const LAST_PROJECTIONS: [&str; 7] = ["o_proj", "out_proj", "in_proj", "down_proj", "down", "w2", "dense"];
const OTHER_TOWERS: [&str; 6] = ["vision", "visual", "audio", "projector", "mtp", "vit"];

/// Kinds of block, each in one layer or (`None`) in all.
pub(super) struct Modules(BTreeSet<(Kind, Option<u32>)>);

impl Modules {
    pub(super) fn named<'a>(entries: impl IntoIterator<Item = &'a Value>) -> Self {
        Self(entries.into_iter().filter_map(Value::as_str).flat_map(blocks).collect())
    }

    pub(super) fn share_of(&self, model: &Model) -> Coverage {
        let share = |kind, layers: u32| {
            let named = self.0.range((kind, Some(0))..(kind, Some(model.layers))).count() as f64;
            if self.0.contains(&(kind, None)) { 1.0 } else { (named / f64::from(layers.max(1))).min(1.0) }
        };
        let expert_layers = model.experts.map_or(0, |experts| experts.layers);
        Coverage {
            attention: share(Kind::Attention, model.attention.layers()),
            recurrent: share(Kind::Recurrent, model.recurrent.map_or(0, |recurrent| recurrent.layers)),
            mlp: share(Kind::Mlp, model.mlp_layers),
            shared_experts: share(Kind::SharedExperts, expert_layers),
            routed_experts: share(Kind::RoutedExperts, expert_layers),
        }
    }
}

fn blocks(entry: &str) -> Vec<(Kind, Option<u32>)> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let words: Vec<_> = entry.split(|c| !is_word(c)).filter(|word| !word.is_empty()).collect();
    let has = |any: &[&str]| words.iter().any(|word| any.contains(word));
    let Some(last) = words.last().filter(|_| !OTHER_TOWERS.iter().any(|tower| entry.contains(tower))) else {
        return Vec::new();
    };
    let layer = words.windows(2).find(|pair| pair[0] == "layers").and_then(|pair| pair[1].parse().ok());
    match WORDS.iter().find(|(_, names)| has(names)) {
        Some((kind, names)) if names.contains(last) || has(&LAST_PROJECTIONS) => vec![(*kind, layer)],
        None if layer.is_some() && last.parse::<u32>().is_ok() => {
            WORDS.map(|(kind, _)| (kind, layer)).to_vec()
        }
        _ => Vec::new(),
    }
}

impl Coverage {
    pub(super) fn less(self, other: Self) -> Self {
        let less = |share: f64, other: f64| (share - other).max(0.0);
        Self {
            attention: less(self.attention, other.attention),
            recurrent: less(self.recurrent, other.recurrent),
            mlp: less(self.mlp, other.mlp),
            shared_experts: less(self.shared_experts, other.shared_experts),
            routed_experts: less(self.routed_experts, other.routed_experts),
        }
    }

    pub(crate) fn params_of(&self, model: &Model) -> f64 {
        let p = &model.params;
        self.attention * p.attention as f64
            + self.recurrent * p.recurrent as f64
            + self.mlp * p.mlp as f64
            + self.shared_experts * p.shared_experts as f64
            + self.routed_experts * p.routed_experts as f64
    }
}
