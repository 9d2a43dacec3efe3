//! What each layer is made of.

use serde_json::Value;

use super::feeds::EXPERT_COUNT;
use super::fields::{Fields, shown, whole_number};
use crate::Result;
use crate::error::invalid;

/// The block that mixes tokens.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mixer {
    Full,
    Window,
    Recurrent,
    /// One square matrix in the place of attention.
    Matrix,
    None,
}

/// The block that works on each token alone.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Feed {
    Mlp,
    /// An MLP with a width of its own.
    MlpOfWidth(f64),
    Experts,
    ExpertsBesideMlp,
    Matrix,
    None,
}

impl Feed {
    pub(super) fn has_experts(self) -> bool {
        matches!(self, Self::Experts | Self::ExpertsBesideMlp)
    }

    pub(super) fn has_mlp(self) -> bool {
        matches!(self, Self::Mlp | Self::MlpOfWidth(_) | Self::ExpertsBesideMlp)
    }
}

impl Mixer {
    pub(super) fn is_attention(self) -> bool {
        matches!(self, Self::Full | Self::Window)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Layer {
    pub(super) mixer: Mixer,
    pub(super) feed: Feed,
}

#[derive(Default)]
pub(super) struct Stack {
    pub(super) layers: Vec<Layer>,
    pub(super) window_tokens: u32,
    /// Query heads to a KV head, where only the layers say it.
    pub(super) heads_in_group: Option<u32>,
    /// How many layers at the end read an earlier layer's cache and make no keys or values.
    pub(super) borrowing_layers: usize,
}

/// Ten times the deepest model in use.
const MAX_LAYERS: u32 = 1280;

const LAYERS: &[&str] = &["num_hidden_layers", "n_layer", "num_layers", "n_layers"];

impl Stack {
    pub(super) fn read(fields: &Fields, hidden: f64, context: u32) -> Result<Self> {
        let lone_blocks = lone_blocks(fields)?;
        let count = match &lone_blocks {
            Some(layers) => fields.size(LAYERS)?.unwrap_or(layers.len() as u32),
            None => fields.require(LAYERS)?,
        };
        if count > MAX_LAYERS {
            return Err(invalid!("`{}` is {count}, and the limit is {MAX_LAYERS}", LAYERS[0]));
        }
        check_lists_of_layers(fields)?;
        if let Some(layers) = lone_blocks {
            let layers = each_layer("hybrid_override_pattern", &layers, count)?.to_vec();
            return Ok(Self { layers, ..Self::default() });
        }
        if let Some(blocks) = fields.list("block_configs") {
            return searched_blocks(each_layer("block_configs", blocks, count)?, hidden);
        }
        // A window as long as the context never fills, but layers with heads of their own stay apart.
        let window = window_tokens(fields)?.filter(|window| *window < context || fields.has("swa_head_dim"));
        let beside_mlp = fields.optional_flag("enable_moe_block")?;
        let has_experts =
            fields.count(EXPERT_COUNT)?.is_some_and(|count| count > 1) && beside_mlp != Some(false);
        let layer = |index| {
            let mixer = match mixer(fields, index, count)? {
                Mixer::Window if window.is_none() => Mixer::Full,
                mixer => mixer,
            };
            let feed = if !has_experts || !is_expert_layer(fields, index, count)? {
                Feed::Mlp
            } else if beside_mlp == Some(true) {
                Feed::ExpertsBesideMlp
            } else {
                Feed::Experts
            };
            Ok(Layer { mixer, feed })
        };
        let layers: Vec<_> = (0..count).map(layer).collect::<Result<_>>()?;
        let slides = layers.iter().any(|layer| layer.mixer == Mixer::Window);
        let borrowing_layers = fields.count(&["num_kv_shared_layers"])?.unwrap_or(0);
        if borrowing_layers >= count {
            return Err(invalid!(
                "`num_kv_shared_layers` ({borrowing_layers}) must be below the {count} layers"
            ));
        }
        Ok(Self {
            layers,
            window_tokens: window.filter(|_| slides).unwrap_or(0),
            heads_in_group: None,
            borrowing_layers: borrowing_layers as usize,
        })
    }

    /// The layers that make keys and values of their own, and the last ones, which borrow them.
    pub(super) fn split_at_borrowing(&self) -> (&[Layer], &[Layer]) {
        self.layers.split_at(self.layers.len() - self.borrowing_layers)
    }

    /// The entries of a per-layer list, if the config has it.
    pub(super) fn per_layer<'a>(
        &self,
        fields: &Fields<'a>,
        name: &'static str,
    ) -> Result<Option<&'a [Value]>> {
        fields.list(name).map(|list| each_layer(name, list, self.layers.len() as u32)).transpose()
    }

    pub(super) fn count(&self, holds: impl Fn(&Layer) -> bool) -> u32 {
        self.layers.iter().filter(|layer| holds(layer)).count() as u32
    }
}

/// Lists of layer numbers are searched once for each layer, so one that no model needs is refused first.
fn check_lists_of_layers(fields: &Fields) -> Result<()> {
    /// A layer's number, a comma and a space.
    const MAX_ENTRY_BYTES: usize = 6;
    let lists = [
        "attn_layer_indices",
        "full_attn_idxs",
        "linear_attn_config.full_attn_layers",
        "linear_attn_config.kda_layers",
        "moe_layers",
        "moe_layers_enum",
        "mlp_only_layers",
    ];
    let entries = |name| match fields.value(name) {
        Some(Value::Array(list)) => list.len(),
        Some(Value::String(text)) => text.len() / MAX_ENTRY_BYTES,
        _ => 0,
    };
    match lists.into_iter().find(|name| entries(name) > MAX_LAYERS as usize) {
        Some(name) => Err(invalid!("`{name}` lists more than the limit of {MAX_LAYERS} layers")),
        None => Ok(()),
    }
}

/// A list with an entry for each layer. Entries past the last are for multi-token prediction.
fn each_layer<'a, T>(name: &str, list: &'a [T], count: u32) -> Result<&'a [T]> {
    list.get(..count as usize)
        .ok_or_else(|| invalid!("`{name}` has {} entries for {count} layers", list.len()))
}

fn window_tokens(fields: &Fields) -> Result<Option<u32>> {
    let switched_off = fields.optional_flag("use_sliding_window")? == Some(false);
    if switched_off || fields.value("sliding_window").is_some_and(|window| *window == -1) {
        return Ok(None);
    }
    match fields.list("sliding_window") {
        Some(pattern) => {
            let windows = pattern.iter().filter(|window| !window.is_null());
            let sizes = windows.map(|window| whole_number("sliding_window", window));
            Ok(sizes.collect::<Result<Vec<_>>>()?.into_iter().max().filter(|window| *window > 0))
        }
        None => fields.nonzero(&["sliding_window", "sliding_window_size", "attention_chunk_size"]),
    }
}

/// The evidence in order of precedence. A `Window` layer of a model without a window is full.
fn mixer(fields: &Fields, index: u32, count: u32) -> Result<Mixer> {
    let full_or = |full: bool, other| if full { Mixer::Full } else { other };
    let names = |list: &[Value], index: u32| list.iter().any(|entry| *entry == index);
    if fields.has("compress_ratios") {
        return Ok(Mixer::Window);
    }
    if let Some(types) = fields.list("layer_types") {
        let kind = &each_layer("layer_types", types, count)?[index as usize];
        return match kind.as_str().unwrap_or_default() {
            "full_attention" | "attention" | "deepseek_sparse_attention" | "indexed_attention" | "hybrid" => {
                Ok(Mixer::Full)
            }
            "sliding_attention" | "chunked_attention" => Ok(Mixer::Window),
            "linear_attention" | "mamba" | "conv" => Ok(Mixer::Recurrent),
            _ => Err(invalid!("layers of type {} cannot be sized", shown(kind))),
        };
    }
    if let Some(pattern) = fields.list("hybrid_layer_pattern") {
        let slides = each_layer("hybrid_layer_pattern", pattern, count)?[index as usize] == 1;
        return Ok(full_or(!slides, Mixer::Window));
    }
    // A repeating pattern of windows, in which null is a full layer.
    if let Some(pattern) = fields.list("sliding_window").filter(|pattern| !pattern.is_empty()) {
        return Ok(full_or(pattern[index as usize % pattern.len()].is_null(), Mixer::Window));
    }
    if let Some(interval) = fields.size(&["full_attention_interval"])? {
        return Ok(full_or((index + 1).is_multiple_of(interval), Mixer::Recurrent));
    }
    if let Some(full) = fields.list("attn_layer_indices").or(fields.list("full_attn_idxs")) {
        return Ok(full_or(names(full, index), Mixer::Recurrent));
    }
    if let Some(full) = fields.list("linear_attn_config.full_attn_layers") {
        // Kimi counts its layers from 1, and GLM from 0.
        let linear = fields.list("linear_attn_config.kda_layers").unwrap_or_default();
        let first = u32::from(!names(linear, 0) && !names(full, 0));
        return Ok(full_or(names(full, index + first), Mixer::Recurrent));
    }
    if let Some(period) = fields.size(&["attn_layer_period"])? {
        let offset = fields.count(&["attn_layer_offset"])?.unwrap_or(0);
        return Ok(full_or(index % period == offset, Mixer::Recurrent));
    }
    // Letters for local and global, repeated: "LLLG".
    if let Some(pattern) = fields.text(&["sliding_window_pattern"]) {
        return Ok(full_or(pattern.bytes().cycle().nth(index as usize) == Some(b'G'), Mixer::Window));
    }
    if let Some(period) = fields.nonzero(&["sliding_window_pattern", "_sliding_window_pattern"])? {
        return Ok(full_or((index + 1).is_multiple_of(period), Mixer::Window));
    }
    Ok(full_or(index < fields.count(&["max_window_layers"])?.unwrap_or(0), Mixer::Window))
}

fn is_expert_layer(fields: &Fields, index: u32, count: u32) -> Result<bool> {
    let names = |list: &[Value]| list.iter().any(|entry| *entry == index);
    for name in ["mlp_layer_types", "moe_layer_freq"] {
        if let Some(kinds) = fields.list(name) {
            let kind = &each_layer(name, kinds, count)?[index as usize];
            return Ok(*kind == "sparse" || *kind == 1);
        }
    }
    if let Some(listed) = fields.text(&["moe_layers_enum"]) {
        return Ok(listed.split(',').any(|layer| layer.trim().parse() == Ok(index)));
    }
    if let Some(listed) = fields.list("moe_layers").or(fields.list("moe_layers_enum")) {
        return Ok(names(listed));
    }
    let first = fields.count(&["first_k_dense_replace", "num_dense_layers", "moe_layer_start_index"])?;
    let period = fields.size(&["moe_layer_freq", "expert_layer_period"])?.unwrap_or(1);
    let step = fields.size(&["decoder_sparse_step", "interleave_moe_layer_step", "moe_layer_interval"])?;
    Ok(index >= first.unwrap_or(0)
        && index % period == fields.count(&["expert_layer_offset"])?.unwrap_or(0)
        && (index + 1).is_multiple_of(step.unwrap_or(1))
        && !fields.list("mlp_only_layers").is_some_and(names))
}

/// Nemotron-H, where a layer is one block only: as a character each, or as a list of names.
fn lone_blocks(fields: &Fields) -> Result<Option<Vec<Layer>>> {
    let block = |name: &str| match name {
        "*" | "attention" | "full_attention" => Ok(Layer { mixer: Mixer::Full, feed: Feed::None }),
        "M" | "mamba" | "linear_attention" => Ok(Layer { mixer: Mixer::Recurrent, feed: Feed::None }),
        "-" | "mlp" => Ok(Layer { mixer: Mixer::None, feed: Feed::Mlp }),
        "E" | "moe" => Ok(Layer { mixer: Mixer::None, feed: Feed::Experts }),
        _ => Err(invalid!("layers of type {} cannot be sized", berth_files::excerpt(name))),
    };
    if let Some(pattern) = fields.text(&["hybrid_override_pattern"]) {
        return pattern.split_inclusive(|_| true).map(block).collect::<Result<_>>().map(Some);
    }
    let listed = fields.list("layers_block_type").filter(|_| fields.has("mamba_num_heads"));
    listed
        .map(|names| names.iter().map(|name| block(name.as_str().unwrap_or_default())).collect())
        .transpose()
}

/// Nemotron's searched architectures, where every layer has sizes of its own.
fn searched_blocks(blocks: &[Value], hidden: f64) -> Result<Stack> {
    let mut heads_in_group = None;
    let mut layer = |block: &Value| {
        let part = |name| block[name].as_object().ok_or_else(|| invalid!("a block has no `{name}`"));
        let (attention, ffn) = (Fields::of(part("attention")?), Fields::of(part("ffn")?));
        let mixer = if attention.flag("no_op")? {
            Mixer::None
        } else if attention.flag("replace_with_linear")? {
            Mixer::Matrix
        } else {
            let group = attention.require(&["n_heads_in_group"])?;
            if *heads_in_group.get_or_insert(group) != group {
                return Err(invalid!("layers with different numbers of KV heads cannot be sized"));
            }
            Mixer::Full
        };
        let feed = if ffn.flag("no_op")? {
            Feed::None
        } else if ffn.flag("replace_with_linear")? {
            Feed::Matrix
        } else {
            let multiple = ffn.value("ffn_mult").and_then(Value::as_f64).filter(|multiple| *multiple > 0.0);
            let multiple = multiple.ok_or_else(|| invalid!("a block has no `ffn_mult` above zero"))?;
            Feed::MlpOfWidth(((2.0 * multiple * hidden / 3.0).floor() / 256.0).ceil() * 256.0)
        };
        Ok(Layer { mixer, feed })
    };
    let layers = blocks.iter().map(&mut layer).collect::<Result<_>>()?;
    Ok(Stack { layers, heads_in_group, ..Stack::default() })
}
