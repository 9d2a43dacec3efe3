//! Which of a model's weights a list of module names or patterns speaks of.
//!
//! Checkpoints spell their modules differently and write lists as names, globs or regular expressions,
//! so an entry is read by the words in it: the layers, the block, perhaps one expert, and the projections.

use std::collections::BTreeMap;

use super::layers::{Layer, Mixer, Stack};
use crate::{Coverage, Model};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Block {
    Attention,
    Recurrent,
    Mlp,
    SharedExperts,
    RoutedExperts,
}

use Block::{Attention, Mlp, Recurrent, RoutedExperts, SharedExperts};

const FEEDS: &[Block] = &[Mlp, SharedExperts, RoutedExperts];
const BLOCKS: [Block; 5] = [Attention, Recurrent, Mlp, SharedExperts, RoutedExperts];

/// A set of a block's four projections, one bit each. In attention they are queries, keys, values and
/// the output. In an MLP the first two are the gate and the way up, and the last is the way down.
type Projections = u8;
const PROJECTION_COUNT: usize = 4;
const WHOLE_BLOCK: Projections = 0b1111;

/// The modules that hold blocks, the innermost first. An MLP's module also holds a layer's experts.
const BLOCK_WORDS: [(&[Block], &[&str]); 6] = [
    (&[SharedExperts], &["shared_expert", "shared_experts", "share_expert", "shared_mlp"]),
    (&[RoutedExperts], &["experts", "moe"]),
    (&[Recurrent], &["linear_attn", "mamba"]),
    (&[Attention], &["self_attn", "attn", "attention", "self_attention"]),
    (FEEDS, &["mlp", "feed_forward", "ffn", "block_sparse_moe"]),
    (&BLOCKS, &["mixer"]),
];

/// The names of projections without `_proj`, and the blocks that have them.
const PROJECTION_WORDS: [(&[Block], Projections, &[&str]); 14] = [
    (&[Attention], 0b0001, &["q", "q_b", "wq", "wq_b"]),
    (&[Attention], 0b0010, &["k", "wk", "kv_a_proj_with_mqa", "wkv_a_with_mqa"]),
    (&[Attention], 0b0100, &["v", "wv", "kv_b", "wkv_b"]),
    (&[Attention], 0b0111, &["qkv", "wqkv", "query_key_value", "c_attn"]),
    (&[Attention], 0b1000, &["o", "wo", "dense"]),
    (&[Recurrent], 0b0011, &["in_proj_qkv"]),
    (&[Recurrent], 0b0100, &["in_proj_z"]),
    (&[Recurrent], 0b0111, &["in", "in_proj_qkvz"]),
    (&[Attention, Recurrent], 0b1000, &["out"]),
    (FEEDS, 0b0001, &["gate", "w1"]),
    (FEEDS, 0b0010, &["up", "w3"]),
    (FEEDS, 0b0011, &["gate_up", "w13", "fc1"]),
    (FEEDS, 0b1000, &["down", "w2", "fc2"]),
    (&[Attention], 0b0110, &["kv", "wkv"]),
];

/// Modules whose projections have the same names as a block's, but are no part of one.
const OTHER_MODULES: [&str; 8] =
    ["vision", "visual", "audio", "projector", "mtp", "vit", "indexer", "compressor"];
const HEAD_WORDS: [&str; 2] = ["lm_head", "head"];
/// A pattern for layer numbers that is longer than this is not read.
const MAX_LAYER_PATTERN_BYTES: usize = 512;

/// The blocks in each layer of a model, and how each kind's weights divide among its projections.
pub(super) struct Anatomy {
    layers: Vec<Vec<Block>>,
    attention_shares: [f64; PROJECTION_COUNT],
    mlp_shares: [f64; PROJECTION_COUNT],
    expert_count: u32,
    tied: bool,
    /// The recurrent layers go by attention's names, as Kimi's do.
    recurrent_as_attention: bool,
}

impl Anatomy {
    pub(super) fn of(model: &Model, stack: &Stack, recurrent_as_attention: bool) -> Self {
        let (attention, params) = (&model.attention, &model.params);
        let all_recurrent = model.recurrent.is_some_and(|recurrent| recurrent.layers == model.layers);
        let blocks = |layer: &Layer| {
            let has = |block: &Block| match block {
                Attention => layer.mixer.is_attention(),
                Recurrent => all_recurrent || layer.mixer == Mixer::Recurrent,
                Mlp => layer.feed.has_mlp(),
                SharedExperts => layer.feed.has_experts() && params.shared_experts > 0,
                RoutedExperts => layer.feed.has_experts(),
            };
            BLOCKS.into_iter().filter(has).collect()
        };
        // The share of attention's weights in a matrix between the model's width and `width`.
        let share = |width: f64| {
            width * f64::from(model.hidden_size) * f64::from(attention.layers())
                / params.attention.max(1) as f64
        };
        let output = share(f64::from(attention.heads) * f64::from(attention.value_head_dim)).min(0.7);
        let key = (share(attention.entry_elements(attention.full_heads())) / 2.0).min((1.0 - output) / 3.0);
        Self {
            layers: stack.layers.iter().map(blocks).collect(),
            attention_shares: [1.0 - output - 2.0 * key, key, key, output],
            mlp_shares: [1.0 / 3.0, 1.0 / 3.0, 0.0, 1.0 / 3.0],
            expert_count: model.experts.map_or(1, |experts| experts.count),
            tied: params.head == 0,
            recurrent_as_attention,
        }
    }

    /// For MLPs of two matrices, which have no gate.
    pub(super) fn with_plain_mlps(self) -> Self {
        Self { mlp_shares: [0.0, 0.5, 0.0, 0.5], ..self }
    }

    fn projection_shares(&self, block: Block) -> [f64; PROJECTION_COUNT] {
        match block {
            Attention => self.attention_shares,
            Recurrent => [0.25; PROJECTION_COUNT],
            _ => self.mlp_shares,
        }
    }

    /// Every block of the model, without the output matrix.
    pub(super) fn all_blocks(&self) -> Selection {
        self.select(["mixer"])
    }

    /// The weights that any of the entries names.
    pub(super) fn select<'a>(&self, entries: impl IntoIterator<Item = &'a str>) -> Selection {
        let mut named: BTreeMap<(usize, Block, Option<u32>), Projections> = BTreeMap::new();
        let mut selection = Selection::default();
        for entry in
            entries.into_iter().filter(|entry| !OTHER_MODULES.iter().any(|other| entry.contains(other)))
        {
            let words: Vec<_> = entry.split(|c| !is_word(c)).filter(|word| !word.is_empty()).collect();
            if words.last().is_some_and(|word| HEAD_WORDS.contains(word)) {
                selection.head = true;
            }
            let Some((mut blocks, projections)) = blocks_named(&words) else { continue };
            if self.recurrent_as_attention && blocks.contains(&Attention) {
                blocks.push(Recurrent);
            }
            let expert =
                words.windows(2).find(|pair| pair[0] == "experts").and_then(|pair| pair[1].parse().ok());
            for layer in layers_named(entry, self.layers.len()) {
                let present = &self.layers[layer];
                // Where experts stand beside a dense MLP, they are not inside its module.
                let beside = blocks == FEEDS && present.contains(&Mlp) && words.contains(&"mlp");
                for block in
                    present.iter().filter(|block| blocks.contains(block) && (!beside || **block == Mlp))
                {
                    *named.entry((layer, *block, expert)).or_default() |= projections;
                }
            }
        }
        for ((layer, block, expert), projections) in named {
            let share = if expert.is_some() { 1.0 / f64::from(self.expert_count) } else { 1.0 };
            for projection in (0..PROJECTION_COUNT).filter(|bit| projections >> bit & 1 == 1) {
                let selected = selection.shares.entry((layer, block, projection)).or_default();
                *selected = (*selected + share).min(1.0);
            }
        }
        selection
    }

    pub(super) fn coverage(&self, selection: &Selection) -> Coverage {
        let share = |block: Block| {
            let layers = self.layers.iter().filter(|present| present.contains(&block)).count().max(1);
            let weights = self.projection_shares(block);
            let selected = selection.shares.iter().filter(|((_, kind, _), _)| *kind == block);
            let sum = selected.fold(0.0, |sum, ((.., projection), share)| sum + share * weights[*projection]);
            // Rounding keeps a whole block at exactly 1.
            (sum / layers as f64 * 1e9).round() / 1e9
        };
        Coverage {
            attention: share(Attention),
            recurrent: share(Recurrent),
            mlp: share(Mlp),
            shared_experts: share(SharedExperts),
            routed_experts: share(RoutedExperts),
            head: f64::from(selection.head && !self.tied),
            embedding: 0.0,
        }
    }
}

/// Some of a model's weights.
#[derive(Default)]
pub(super) struct Selection {
    /// By layer, block and projection. A share below 1 stands for some of a layer's experts.
    shares: BTreeMap<(usize, Block, usize), f64>,
    head: bool,
}

impl Selection {
    /// Removes what `taken` already has from this selection, and adds the rest to `taken`.
    pub(super) fn claim(mut self, taken: &mut Self) -> Self {
        for (place, share) in &mut self.shares {
            let taken = taken.shares.entry(*place).or_default();
            *share = share.min(1.0 - *taken);
            *taken += *share;
        }
        self.head &= !taken.head;
        taken.head |= self.head;
        self
    }
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The kinds of block and the projections that an entry's words name. A router, a norm or a bias is none.
fn blocks_named(words: &[&str]) -> Option<(Vec<Block>, Projections)> {
    let last = *words.last()?;
    // `d` is what remains of `\d+`.
    let is_number = |word: &str| word == "d" || word.parse::<u32>().is_ok();
    let module = BLOCK_WORDS.iter().find(|(_, names)| words.iter().any(|word| names.contains(word)));
    let is_whole_module = match module {
        Some((_, names)) => names.contains(&last) || is_number(last),
        None => words.contains(&"layers") && is_number(last),
    };
    let held_by_module = module.map_or(&BLOCKS[..], |(blocks, _)| blocks);
    if is_whole_module {
        return Some((held_by_module.to_vec(), WHOLE_BLOCK));
    }
    // A bare `gate` is a router, unless a pattern such as `(gate|up)_proj` completes it.
    let completed = words.contains(&"_proj");
    let (mut blocks, mut projections) = (Vec::new(), 0);
    for word in words.iter().filter(|word| completed || **word != "gate") {
        let name = word.strip_suffix("_proj").unwrap_or(word);
        for (kinds, bits, _) in PROJECTION_WORDS.iter().filter(|(.., names)| names.contains(&name)) {
            blocks.extend(kinds.iter().filter(|kind| held_by_module.contains(kind)));
            projections |= bits;
        }
    }
    // A projection right under the MLP's module belongs to the dense MLP, and not to experts inside it.
    if held_by_module == FEEDS || words.contains(&"mixer") && held_by_module == BLOCKS {
        blocks.retain(|block| !matches!(block, SharedExperts | RoutedExperts));
    }
    Some((blocks, projections))
}

/// The layers that an entry names, which are all of them unless it gives numbers after `layers`.
fn layers_named(entry: &str, count: usize) -> Vec<usize> {
    let after = entry.split_once("layers").map_or("", |(_, after)| after);
    let after = after.trim_start_matches("[.]").trim_start_matches(['\\', '.']);
    let end = after.find(|c: char| !c.is_ascii_digit() && !"[]()|-?:".contains(c)).unwrap_or(after.len());
    let (pattern, rest) = after.split_at(end);
    if !pattern.contains(|c: char| c.is_ascii_digit()) || rest.starts_with('+') {
        return (0..count).collect();
    }
    match pattern.parse::<usize>() {
        // As a glob, `layers.1*` takes in layers 10 to 19 too.
        Ok(_) if rest.starts_with('*') => {
            (0..count).filter(|layer| layer.to_string().starts_with(pattern)).collect()
        }
        Ok(layer) => (layer < count).then_some(layer).into_iter().collect(),
        Err(_) if pattern.len() > MAX_LAYER_PATTERN_BYTES => Vec::new(),
        Err(_) => {
            let choices = pattern.trim_matches(['(', ')', '?', ':']).split('|');
            let is_named = |layer: &usize| choices.clone().any(|choice| spells(choice, &layer.to_string()));
            (0..count).filter(is_named).collect()
        }
    }
}

/// Whether a run of digits and classes of digits, such as `1[0-4]`, matches the number.
fn spells(pattern: &str, number: &str) -> bool {
    let mut rest = pattern;
    for digit in number.bytes() {
        let class = rest.strip_prefix('[').and_then(|inside| inside.split_once(']'));
        let Some((class, after)) = class.or(rest.split_at_checked(1)) else { return false };
        let class = class.as_bytes();
        let in_range =
            class.windows(3).any(|range| range[1] == b'-' && (range[0]..=range[2]).contains(&digit));
        if !in_range && !class.contains(&digit) {
            return false;
        }
        rest = after;
    }
    rest.is_empty()
}
