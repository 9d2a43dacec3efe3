//! The size of one recurrent block: Mamba, linear attention or a convolution. `h` is the model's width.

use super::fields::Fields;
use super::whole;
use crate::error::invalid;
use crate::{Recurrent, Result};

/// One recurrent block, and the numbers that it keeps for one sequence.
struct RecurrentBlock {
    params: f64,
    state: f64,
    /// The last inputs of its short convolution, which are always kept in 16 bits.
    conv_state: f64,
}

/// Whether the linear layers are Kimi's delta attention, whose state every engine keeps in 32 bits.
pub(super) fn is_delta_attention(fields: &Fields) -> bool {
    (fields.has("linear_attn_config") || fields.has("linear_num_heads"))
        && !fields.has("linear_num_value_heads")
}

/// The state of so many recurrent layers, and their parameters.
pub(super) fn read(fields: &Fields, h: f64, layers: u32) -> Result<(Recurrent, f64)> {
    let block = block(fields, h)?;
    let count = f64::from(layers);
    let bytes = |state_width: f64| whole(count * (block.state * state_width + block.conv_state * 2.0));
    let stated_dtype =
        fields.text(&["mamba_ssm_cache_dtype", "mamba_ssm_dtype"]).filter(|name| *name != "auto");
    let wide = stated_dtype.map_or(is_delta_attention(fields), |name| name == "float32");
    let recurrent = Recurrent {
        layers,
        state_elements: whole(count * (block.state + block.conv_state))?,
        state_bytes: bytes(if wide { 4.0 } else { 2.0 })?,
        wide_state_bytes: (stated_dtype.is_none() && !wide).then(|| bytes(4.0)).transpose()?,
    };
    Ok((recurrent, count * block.params))
}

/// Tells the kind of block by the fields that size it.
fn block(fields: &Fields, h: f64) -> Result<RecurrentBlock> {
    let has = |name| fields.has(name);
    if has("linear_num_value_heads") {
        gated_delta(fields, h)
    } else if has("mamba_num_heads") || has("mamba_n_heads") {
        mamba2(fields, h)
    } else if has("mamba_dt_rank") {
        mamba1(fields, h)
    } else if is_delta_attention(fields) {
        delta_attention(fields, h)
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

/// Kimi's delta attention: four full projections, and two gates through rank d, of which one may be full.
fn delta_attention(fields: &Fields, h: f64) -> Result<RecurrentBlock> {
    let heads = fields.float(&["linear_attn_config.num_heads", "linear_num_heads"])?;
    let d = fields.float(&["linear_attn_config.head_dim", "linear_head_dim"])?;
    let kernel = fields.float(&["linear_attn_config.short_conv_kernel_size", "linear_conv_kernel_dim"])?;
    let inner = heads * d;
    let narrow_gate = d * (h + inner);
    let full_gate =
        fields.flag("linear_attn_config.use_full_rank_gate")? | fields.flag("use_full_rank_gate")?;
    let gates = narrow_gate + if full_gate { h * inner } else { narrow_gate };
    Ok(RecurrentBlock {
        params: 4.0 * h * inner + gates + h * heads + 3.0 * inner * kernel,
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
