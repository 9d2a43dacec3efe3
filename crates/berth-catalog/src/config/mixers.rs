//! The sizes of one attention block and of one recurrent block. `h` is the model's width.

use super::fields::Fields;
use super::layers::{Mixer, Stack};
use crate::error::invalid;
use crate::{Attention, Latent, Result, Sparse};

/// The attention layers, and the parameters of one.
pub(super) fn attention(fields: &Fields, stack: &Stack, h: f64, gated: bool) -> Result<(Attention, f64)> {
    let heads = fields.require(&["num_attention_heads", "n_head", "n_heads"])?;
    let mut attention = Attention {
        heads,
        kv_heads: 1,
        head_dim: 0,
        value_head_dim: 0,
        full_layers: stack.count(|layer| layer.mixer == Mixer::Full),
        window_layers: stack.count(|layer| layer.mixer == Mixer::Window),
        window_tokens: stack.window_tokens,
        latent: None,
        sparse: None,
    };
    if attention.layers() == 0 {
        return Err(invalid!("a model without attention layers cannot be sized"));
    }
    let params = match fields.nonzero(&["kv_lora_rank"])? {
        Some(rank) => latent(fields, &mut attention, h, rank)?,
        None => {
            attention.kv_heads = kv_heads(fields, heads, stack.heads_in_group)?;
            grouped(fields, &mut attention, h, gated)?
        }
    };
    Ok((attention, params))
}

fn kv_heads(fields: &Fields, heads: u32, heads_in_group: Option<u32>) -> Result<u32> {
    let kv_heads = if let Some(group) = heads_in_group {
        heads / group
    } else if fields.flag("multi_query_attention")? {
        fields.require(&["multi_query_group_num"])?
    } else if fields.flag("multi_query")? && !fields.flag("new_decoder_architecture")? {
        1
    } else {
        fields.size(&["num_key_value_heads", "num_kv_heads", "n_head_kv", "kv_n_heads"])?.unwrap_or(heads)
    };
    if !heads.is_multiple_of(kv_heads) {
        return Err(invalid!(
            "`num_key_value_heads` ({kv_heads}) must divide `num_attention_heads` ({heads})"
        ));
    }
    Ok(kv_heads)
}

/// Queries and output 2·h·H·d, keys and values 2·h·K·d, and h·H·d for an output gate.
fn grouped(fields: &Fields, attention: &mut Attention, h: f64, gated: bool) -> Result<f64> {
    let named = fields.size(&["head_dim", "kv_channels", "attention_head_dim"])?;
    let head_dim = named.unwrap_or(h as u32 / attention.heads);
    if head_dim == 0 {
        return Err(invalid!("`num_attention_heads` ({}) is above `hidden_size` ({h})", attention.heads));
    }
    (attention.head_dim, attention.value_head_dim) = (head_dim, head_dim);
    let query_sized = if fields.optional_flag("attn_output_gate")?.unwrap_or(gated) { 3.0 } else { 2.0 };
    Ok(h * f64::from(head_dim)
        * (query_sized * f64::from(attention.heads) + 2.0 * f64::from(attention.kv_heads)))
}

/// Queries through rank q (if any), keys and values through rank r, and the output; then the indexer.
fn latent(fields: &Fields, attention: &mut Attention, h: f64, kv_lora_rank: u32) -> Result<f64> {
    let (plain, rope) = (fields.require(&["qk_nope_head_dim"])?, fields.require(&["qk_rope_head_dim"])?);
    attention.head_dim = plain + rope;
    attention.value_head_dim = fields.require(&["v_head_dim"])?;
    attention.latent = Some(Latent { kv_lora_rank, rope_head_dim: rope });
    fields.count(&["num_key_value_heads"])?;

    let [heads, r, n, p, v] =
        [attention.heads, kv_lora_rank, plain, rope, attention.value_head_dim].map(f64::from);
    let q = fields.nonzero(&["q_lora_rank"])?.map(f64::from);
    let queries = q.map_or(h * heads * (n + p), |q| h * q + q * heads * (n + p));
    let mut params = queries + h * (r + p) + r * heads * (n + v) + heads * v * h;
    if let Some(top_tokens) = fields.nonzero(&["index_topk"])? {
        let (index_heads, index_head_dim) =
            (fields.require(&["index_n_heads"])?, fields.require(&["index_head_dim"])?);
        attention.sparse = Some(Sparse { top_tokens, index_heads, index_head_dim });
        let (heads, width) = (f64::from(index_heads), f64::from(index_head_dim));
        // A layer may reuse the choice of the one before it.
        let reusing =
            fields.list("indexer_types").into_iter().flatten().filter(|kind| *kind == "shared").count();
        let share = (1.0 - reusing as f64 / f64::from(attention.layers())).max(0.0);
        params += share * (q.unwrap_or(h) * heads * width + h * (width + heads));
    }
    Ok(params)
}

/// One recurrent block, and the numbers that it keeps for one sequence.
pub(super) struct RecurrentBlock {
    pub(super) params: f64,
    pub(super) state: f64,
    /// The last inputs of its short convolution.
    pub(super) conv_state: f64,
}

/// Tells the kind of block by the fields that size it.
pub(super) fn recurrent(fields: &Fields, h: f64) -> Result<RecurrentBlock> {
    let has = |name| fields.value(name).is_some();
    if has("linear_num_value_heads") {
        gated_delta(fields, h)
    } else if has("mamba_num_heads") || has("mamba_n_heads") {
        mamba2(fields, h)
    } else if has("mamba_dt_rank") {
        mamba1(fields, h)
    } else if let Some(section) = fields.section(&["linear_attn_config"]) {
        channel_gated_delta(&Fields::of(section), h)
    } else if has("linear_num_heads") {
        channel_gated_delta(fields, h)
    } else if let Some(kernel) = fields.size(&["conv_L_cache"])?.map(f64::from) {
        Ok(RecurrentBlock { params: 4.0 * h * h + kernel * h, state: 0.0, conv_state: h * (kernel - 1.0) })
    } else {
        Err(invalid!("its recurrent layers are of a kind that cannot be sized"))
    }
}

/// Qwen3-Next's linear attention, with keys `a` and values `b` wide in all.
fn gated_delta(fields: &Fields, h: f64) -> Result<RecurrentBlock> {
    let (key_dim, value_heads) =
        (fields.float(&["linear_key_head_dim"])?, fields.float(&["linear_num_value_heads"])?);
    let a = fields.float(&["linear_num_key_heads"])? * key_dim;
    let b = value_heads * fields.float(&["linear_value_head_dim"])?;
    let kernel = fields.float(&["linear_conv_kernel_dim"])?;
    Ok(RecurrentBlock {
        params: h * (2.0 * a + 2.0 * b + 2.0 * value_heads) + b * h + kernel * (2.0 * a + b),
        state: b * key_dim,
        conv_state: (2.0 * a + b) * (kernel - 1.0),
    })
}

/// Kimi's linear attention: four full projections, and two gates through rank d.
fn channel_gated_delta(fields: &Fields, h: f64) -> Result<RecurrentBlock> {
    let (heads, d) =
        (fields.float(&["linear_num_heads", "num_heads"])?, fields.float(&["linear_head_dim", "head_dim"])?);
    let (inner, kernel) = (heads * d, fields.float(&["linear_conv_kernel_dim", "short_conv_kernel_size"])?);
    Ok(RecurrentBlock {
        params: 4.0 * h * inner + 2.0 * d * (h + inner) + h * heads + 3.0 * inner * kernel,
        state: inner * d,
        conv_state: 3.0 * inner * (kernel - 1.0),
    })
}

fn mamba2(fields: &Fields, h: f64) -> Result<RecurrentBlock> {
    let heads = fields.float(&["mamba_num_heads", "mamba_n_heads"])?;
    let inner = match fields.text(&["mamba_d_head"]) {
        Some("auto") => h * fields.float(&["mamba_expand"])?,
        _ => heads * fields.float(&["mamba_head_dim", "mamba_d_head"])?,
    };
    let state = fields.float(&["ssm_state_size", "mamba_d_state", "mamba_state_dim"])?;
    let conv = inner + 2.0 * fields.float(&["n_groups", "mamba_n_groups", "mamba_num_groups"])? * state;
    let kernel = fields.float(&["conv_kernel", "mamba_d_conv"])?;
    Ok(RecurrentBlock {
        params: h * (inner + conv + heads) + inner * h + conv * kernel,
        state: inner * state,
        conv_state: conv * (kernel - 1.0),
    })
}

fn mamba1(fields: &Fields, h: f64) -> Result<RecurrentBlock> {
    let inner = h * fields.float(&["mamba_expand"])?;
    let (state, kernel) = (fields.float(&["mamba_d_state"])?, fields.float(&["mamba_d_conv"])?);
    let rank = match fields.text(&["mamba_dt_rank"]) {
        Some("auto") => (h / 16.0).ceil(),
        _ => fields.float(&["mamba_dt_rank"])?,
    };
    Ok(RecurrentBlock {
        params: inner * (3.0 * h + 2.0 * rank + 3.0 * state + kernel),
        state: inner * state,
        conv_state: inner * (kernel - 1.0),
    })
}
