//! The sizes of a model's attention layers. `h` is the model's width, H and K are a layer's query and KV
//! heads, and d and v are the widths of a key and of a value.

use std::collections::BTreeMap;

use super::family::Family;
use super::fields::{Fields, whole_number};
use super::layers::{Layer, Mixer, Stack};
use crate::error::invalid;
use crate::model::INDEX_SCALE_BYTES;
use crate::{Attention, Borrowing, Compressed, Heads, Indexers, Latent, Result, Sparse};

/// DeepSeek-V4's layers with this many tokens to an entry have an indexer, and build their entries from
/// overlapping groups of tokens, which takes twice the matrices.
const INDEXED_COMPRESSION: u32 = 4;

fn count(layers: &[Layer], mixer: Mixer) -> u32 {
    layers.iter().filter(|layer| layer.mixer == mixer).count() as u32
}

/// The attention layers, and the parameters of them all.
pub(super) fn read(fields: &Fields, family: &Family, stack: &Stack, h: f64) -> Result<(Attention, f64)> {
    let mut attention = Attention {
        heads: fields.require(&["num_attention_heads", "n_head", "n_heads"])?,
        kv_heads: 1,
        full_layers: count(&stack.layers, Mixer::Full),
        window_layers: count(&stack.layers, Mixer::Window),
        window_tokens: stack.window_tokens,
        ..Attention::default()
    };
    if attention.layers() == 0 {
        return Err(invalid!("a model without attention layers cannot be sized"));
    }
    let params = if fields.has("compress_ratios") {
        compressed(fields, stack, &mut attention, h)?
    } else if let Some(rank) = fields.nonzero(&["kv_lora_rank"])? {
        latent(fields, &mut attention, h, rank)? + token_indexers(fields, stack, &mut attention, h)?
    } else {
        grouped(fields, family, stack, &mut attention, h)? + block_indexers(fields, stack, &mut attention, h)?
    };
    Ok((attention, params))
}

/// A layer has queries and an output of h·H·(d + v), keys and values of h·K·(d + v), and perhaps a gate.
fn grouped(
    fields: &Fields,
    family: &Family,
    stack: &Stack,
    attention: &mut Attention,
    h: f64,
) -> Result<f64> {
    let usual = usual_heads(fields, attention.heads, stack.heads_in_group, h)?;
    let window = window_heads(fields, usual)?;
    // Gemma 4's full layers may use their keys as values, though engines still cache both.
    let keys_are_values = fields.flag("attention_k_eq_v")?;
    let global_kv_heads = fields.size(&["num_global_key_value_heads"])?.filter(|_| keys_are_values);
    let full = divisible(Heads { kv_heads: global_kv_heads.unwrap_or(usual.kv_heads), ..usual })?;
    Heads {
        heads: attention.heads,
        kv_heads: attention.kv_heads,
        head_dim: attention.head_dim,
        value_head_dim: attention.value_head_dim,
    } = full;
    attention.window_heads = Some(window).filter(|window| *window != full && attention.window_layers > 0);

    let (own, borrowing) = stack.split_at_borrowing();
    attention.borrowing = (!borrowing.is_empty()).then(|| Borrowing {
        full_layers: count(borrowing, Mixer::Full),
        window_layers: count(borrowing, Mixer::Window),
    });
    let stated_gate =
        fields.optional_flag("attn_output_gate")?.or(fields.optional_flag("attention_output_gate")?);
    let wide_gate = f64::from(stated_gate.unwrap_or(family.output_gate));
    let head_gate = f64::from(fields.flag("use_head_wise_attn_gate")?);
    let params = |mixer: Mixer, heads: Heads, has_values: bool| {
        let [heads, kv_heads, d, v] =
            [heads.heads, heads.kv_heads, heads.head_dim, heads.value_head_dim].map(f64::from);
        let queries = h * heads * (d + v + wide_gate * v + head_gate);
        let keys = h * kv_heads * (d + f64::from(has_values) * v);
        f64::from(count(&stack.layers, mixer)) * queries + f64::from(count(own, mixer)) * keys
    };
    Ok(params(Mixer::Full, full, !keys_are_values) + params(Mixer::Window, window, true))
}

fn usual_heads(fields: &Fields, heads: u32, heads_in_group: Option<u32>, h: f64) -> Result<Heads> {
    let kv_heads = if let Some(group) = heads_in_group {
        heads / group
    } else if fields.flag("multi_query_attention")? {
        fields.require(&["multi_query_group_num"])?
    } else if fields.flag("multi_query")? && !fields.flag("new_decoder_architecture")? {
        1
    } else {
        fields.size(&["num_key_value_heads", "num_kv_heads", "n_head_kv", "kv_n_heads"])?.unwrap_or(heads)
    };
    let head_dim =
        fields.size(&["head_dim", "kv_channels", "attention_head_dim"])?.unwrap_or(h as u32 / heads);
    if head_dim == 0 {
        return Err(invalid!("`num_attention_heads` ({heads}) is above `hidden_size` ({h})"));
    }
    let value_head_dim = fields.size(&["v_head_dim"])?.unwrap_or(head_dim);
    divisible(Heads { heads, kv_heads, head_dim, value_head_dim })
}

/// The heads of the sliding layers, which are the usual ones unless the config gives them their own.
fn window_heads(fields: &Fields, usual: Heads) -> Result<Heads> {
    let head_dim = fields.size(&["swa_head_dim"])?.unwrap_or(usual.head_dim);
    divisible(Heads {
        heads: fields.size(&["swa_num_attention_heads"])?.unwrap_or(usual.heads),
        kv_heads: fields.size(&["swa_num_key_value_heads"])?.unwrap_or(usual.kv_heads),
        head_dim,
        value_head_dim: fields.size(&["swa_v_head_dim", "v_head_dim"])?.unwrap_or(head_dim),
    })
}

fn divisible(layer: Heads) -> Result<Heads> {
    let Heads { heads, kv_heads, .. } = layer;
    if heads.is_multiple_of(kv_heads) {
        Ok(layer)
    } else {
        Err(invalid!("`num_key_value_heads` ({kv_heads}) must divide `num_attention_heads` ({heads})"))
    }
}

/// Queries go through rank q, if there is one, and keys and values through rank r. Of a key's width,
/// p is rotated by position and n is not.
fn latent(fields: &Fields, attention: &mut Attention, h: f64, kv_lora_rank: u32) -> Result<f64> {
    let plain = fields.require(&["qk_nope_head_dim"])?;
    let rope = fields
        .count(&["qk_rope_head_dim"])?
        .ok_or_else(|| invalid!("the config has no `qk_rope_head_dim`"))?;
    attention.head_dim = plain + rope;
    attention.value_head_dim = fields.require(&["v_head_dim"])?;
    attention.latent = Some(Latent { kv_lora_rank, rope_head_dim: rope });

    let [heads, r, n, p, v] =
        [attention.heads, kv_lora_rank, plain, rope, attention.value_head_dim].map(f64::from);
    let q = fields.nonzero(&["q_lora_rank"])?.map(f64::from);
    let queries = q.map_or(h * heads * (n + p), |q| h * q + q * heads * (n + p));
    let gate = f64::from(fields.flag("mla_use_output_gate")?) * h * heads * v;
    Ok(f64::from(attention.layers()) * (queries + h * (r + p) + r * heads * (n + v) + heads * v * h + gate))
}

/// Sparse attention as DeepSeek has it: `layers` of the `sparse_layers` have an indexer, which keeps an
/// FP8 key for every `tokens_per_entry` tokens.
fn sparse_with_fp8_keys(
    fields: &Fields,
    top_tokens: u32,
    sparse_layers: u32,
    layers: u32,
    tokens_per_entry: u32,
) -> Result<Sparse> {
    let (index_heads, index_head_dim) =
        (fields.require(&["index_n_heads"])?, fields.require(&["index_head_dim"])?);
    let indexers =
        Indexers { sparse_layers, layers, entry_bytes: index_head_dim + INDEX_SCALE_BYTES, tokens_per_entry };
    Ok(Sparse { top_tokens, index_heads, index_head_dim, indexers: Some(indexers) })
}

/// The indexers of latent attention, which pick single tokens.
fn token_indexers(fields: &Fields, stack: &Stack, attention: &mut Attention, h: f64) -> Result<f64> {
    let Some(top_tokens) = fields.nonzero(&["index_topk"])? else { return Ok(0.0) };
    // A layer may reuse the picks of the one before it. The config lists those layers or gives their period.
    let kinds = stack.per_layer(fields, "indexer_types")?;
    let period = fields.nonzero(&["index_topk_freq"])?.unwrap_or(1);
    let offset = fields.count(&["index_skip_topk_offset"])?.unwrap_or(2);
    let has_indexer = |index: u32| match kinds {
        Some(kinds) => kinds[index as usize] != "shared",
        None => (index + 1).saturating_sub(offset).is_multiple_of(period),
    };
    let indexed =
        (0..).zip(&stack.layers).filter(|(index, layer)| layer.mixer.is_attention() && has_indexer(*index));
    let layers = indexed.count() as u32;
    let tokens_per_entry = fields.nonzero(&["index_kpool"])?.unwrap_or(1);
    let sparse = sparse_with_fp8_keys(fields, top_tokens, attention.layers(), layers, tokens_per_entry)?;
    attention.sparse = Some(sparse);
    let (heads, width) = (f64::from(sparse.index_heads), f64::from(sparse.index_head_dim));
    let q = fields.nonzero(&["q_lora_rank"])?.map_or(h, f64::from);
    Ok(f64::from(layers) * (q * heads * width + h * (width + heads)))
}

/// MiniMax-M3's indexers, which pick blocks of tokens and keep their keys in 16 bits.
fn block_indexers(fields: &Fields, stack: &Stack, attention: &mut Attention, h: f64) -> Result<f64> {
    let marks = stack.per_layer(fields, "sparse_attention_config.sparse_attention_freq")?;
    let layers = marks.unwrap_or_default().iter().filter(|mark| **mark == 1).count() as u32;
    if layers == 0 || fields.optional_flag("sparse_attention_config.use_sparse_attention")? == Some(false) {
        return Ok(0.0);
    }
    let index_heads = fields.require(&["sparse_attention_config.sparse_num_index_heads"])?;
    let index_head_dim = fields.require(&["sparse_attention_config.sparse_index_dim"])?;
    let blocks = fields.require(&["sparse_attention_config.sparse_topk_blocks"])?;
    let top_tokens = blocks.saturating_mul(fields.require(&["sparse_attention_config.sparse_block_size"])?);
    let indexers =
        Indexers { sparse_layers: layers, layers, entry_bytes: 2 * index_head_dim, tokens_per_entry: 1 };
    attention.sparse = Some(Sparse { top_tokens, index_heads, index_head_dim, indexers: Some(indexers) });
    Ok(f64::from(layers) * h * (f64::from(index_heads) + 1.0) * f64::from(index_head_dim))
}

/// DeepSeek-V4. Every layer caches one entry of d numbers for each token in a short window, as both key
/// and value. Most layers also keep one entry for every few tokens before that. Queries go through
/// rank q, and the output through g groups of rank o.
fn compressed(fields: &Fields, stack: &Stack, attention: &mut Attention, h: f64) -> Result<f64> {
    let head_dim = fields.require(&["head_dim"])?;
    let rope_head_dim = fields.count(&["qk_rope_head_dim"])?.unwrap_or(0).min(head_dim);
    (attention.head_dim, attention.value_head_dim) = (head_dim, head_dim);
    attention.latent = Some(Latent { kv_lora_rank: head_dim - rope_head_dim, rope_head_dim });

    let mut layers_by_ratio = BTreeMap::new();
    for ratio in stack.per_layer(fields, "compress_ratios")?.unwrap_or_default() {
        *layers_by_ratio.entry(whole_number("compress_ratios", ratio)?).or_insert(0) += 1;
    }
    let (heads, d) = (f64::from(attention.heads), f64::from(head_dim));
    let (q, o, g) =
        (fields.float(&["q_lora_rank"])?, fields.float(&["o_lora_rank"])?, fields.float(&["o_groups"])?);
    let mut params =
        f64::from(attention.layers()) * (h * q + q * heads * d + h * d + heads * d * o + g * o * h);
    for (tokens_per_entry, layers) in layers_by_ratio.into_iter().filter(|(ratio, _)| *ratio > 0) {
        let indexed = tokens_per_entry == INDEXED_COMPRESSION;
        attention.compressed.push(Compressed { layers, tokens_per_entry, indexed });
        let each = if indexed {
            let top_tokens = fields.require(&["index_topk"])? * tokens_per_entry;
            let sparse = sparse_with_fp8_keys(fields, top_tokens, layers, layers, tokens_per_entry)?;
            attention.sparse = Some(sparse);
            let (index_heads, width) = (f64::from(sparse.index_heads), f64::from(sparse.index_head_dim));
            4.0 * h * d + q * index_heads * width + h * (4.0 * width + index_heads)
        } else {
            2.0 * h * d
        };
        params += f64::from(layers) * each;
    }
    Ok(params)
}
