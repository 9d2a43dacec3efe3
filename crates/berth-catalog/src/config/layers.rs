//! What each layer is made of.

use serde_json::Value;

use super::fields::{Fields, shown};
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
    Matrix,
    None,
}

#[derive(Clone, Copy)]
pub(super) struct Layer {
    pub(super) mixer: Mixer,
    pub(super) feed: Feed,
}

pub(super) struct Stack {
    pub(super) layers: Vec<Layer>,
    pub(super) window_tokens: u32,
    /// Query heads to a KV head, where only the layers say it.
    pub(super) heads_in_group: Option<u32>,
}

/// Ten times the deepest model in use.
const MAX_LAYERS: u32 = 1280;

const LAYERS: &[&str] = &["num_hidden_layers", "n_layer", "num_layers", "n_layers"];

impl Stack {
    pub(super) fn read(fields: &Fields, hidden: f64, context: u32, has_experts: bool) -> Result<Self> {
        let lone_blocks = lone_blocks(fields)?;
        let count = match &lone_blocks {
            Some(layers) => fields.size(LAYERS)?.unwrap_or(layers.len() as u32),
            None => fields.require(LAYERS)?,
        };
        if count > MAX_LAYERS {
            return Err(invalid!("`{}` is {count}, and the limit is {MAX_LAYERS}", LAYERS[0]));
        }
        if let Some(layers) = lone_blocks {
            let layers = each_layer("hybrid_override_pattern", &layers, count)?.to_vec();
            return Ok(Self { layers, window_tokens: 0, heads_in_group: None });
        }
        if let Some(blocks) = fields.list("block_configs") {
            return searched_blocks(each_layer("block_configs", blocks, count)?, hidden);
        }
        let window = window_tokens(fields)?.filter(|window| *window < context);
        let layer = |index| {
            let mixer = match mixer(fields, index, count)? {
                Mixer::Window if window.is_none() => Mixer::Full,
                mixer => mixer,
            };
            let experts = has_experts && is_expert_layer(fields, index)?;
            Ok(Layer { mixer, feed: if experts { Feed::Experts } else { Feed::Mlp } })
        };
        let layers: Vec<_> = (0..count).map(layer).collect::<Result<_>>()?;
        let slides = layers.iter().any(|layer| layer.mixer == Mixer::Window);
        Ok(Self { layers, window_tokens: window.filter(|_| slides).unwrap_or(0), heads_in_group: None })
    }

    pub(super) fn count(&self, holds: impl Fn(&Layer) -> bool) -> u32 {
        self.layers.iter().filter(|layer| holds(layer)).count() as u32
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
    fields.nonzero(&["sliding_window", "attention_chunk_size"])
}

/// The evidence in order of precedence. A `Window` layer of a model without a window is full.
fn mixer(fields: &Fields, index: u32, count: u32) -> Result<Mixer> {
    let full_or = |full: bool, other| if full { Mixer::Full } else { other };
    let names = |list: &[Value], index: u32| list.iter().any(|entry| *entry == index);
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
    if let Some(interval) = fields.size(&["full_attention_interval"])? {
        return Ok(full_or((index + 1).is_multiple_of(interval), Mixer::Recurrent));
    }
    if let Some(full) = fields.list("attn_layer_indices").or(fields.list("full_attn_idxs")) {
        return Ok(full_or(names(full, index), Mixer::Recurrent));
    }
    if let Some(full) = fields.value("linear_attn_config").and_then(|c| c["full_attn_layers"].as_array()) {
        return Ok(full_or(names(full, index + 1), Mixer::Recurrent));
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

fn is_expert_layer(fields: &Fields, index: u32) -> Result<bool> {
    let names = |list: &[Value]| list.iter().any(|entry| *entry == index);
    if let Some(kinds) = fields.list("mlp_layer_types").or(fields.list("moe_layer_freq")) {
        return Ok(kinds.get(index as usize).is_some_and(|kind| *kind == "sparse" || *kind == 1));
    }
    if let Some(listed) = fields.list("moe_layers") {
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
    let listed = fields.list("layers_block_type").filter(|_| fields.value("mamba_num_heads").is_some());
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
    Ok(Stack { layers, window_tokens: 0, heads_in_group })
}
