//! The sizes of the dense MLPs and of one layer of experts. `h` is the model's width.

use serde_json::Value;

use super::family::Family;
use super::fields::Fields;
use super::layers::{Feed, Stack};
use crate::error::invalid;
use crate::{Experts, Result};

pub(super) const EXPERT_COUNT: &[&str] =
    &["num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts"];

const WIDTH: &[&str] = &["intermediate_size", "ffn_hidden_size", "n_inner", "ffn_dim", "block_ff_dim"];

/// Matrices in an MLP: gate, up and down, or only the last two.
pub(super) fn matrices(fields: &Fields, family: &Family) -> f64 {
    let squared_relu = fields.text(&["mlp_hidden_act"]) == Some("relu2");
    if family.plain_mlp || squared_relu { 2.0 } else { 3.0 }
}

/// The width of each dense MLP in the model.
pub(super) fn mlp_widths(fields: &Fields, family: &Family, stack: &Stack, h: f64) -> Result<Vec<f64>> {
    // Gemma 4 may give a layer that makes no keys or values an MLP twice as wide.
    let borrowing_scale = if fields.flag("use_double_wide_mlp")? { 2.0 } else { 1.0 };
    let (own, borrowing) = stack.split_at_borrowing();
    let scaled =
        own.iter().map(|layer| (layer, 1.0)).chain(borrowing.iter().map(|layer| (layer, borrowing_scale)));
    scaled
        .filter(|(layer, _)| layer.feed.has_mlp())
        .map(|(layer, scale)| match layer.feed {
            Feed::MlpOfWidth(width) => Ok(width),
            _ => Ok(scale * mlp_width(fields, family, h)?),
        })
        .collect()
}

fn mlp_width(fields: &Fields, family: &Family, h: f64) -> Result<f64> {
    // MiniMax-M3, Llama 4 and Granite's hybrids keep `intermediate_size` for their experts.
    let apart = ["dense_intermediate_size", "intermediate_size_mlp", "shared_intermediate_size"];
    if let Some(width) = fields.nonzero(&apart)? {
        return Ok(f64::from(width));
    }
    if family.plain_mlp && fields.size(WIDTH)?.is_none() {
        return Ok(h * f64::from(fields.size(&["expansion_ratio"])?.unwrap_or(4)));
    }
    let width = fields.float(WIDTH)?;
    if !fields.flag("block_auto_adjust_ff_dim")? {
        return Ok(width);
    }
    // LFM2 states the width of a plain MLP and takes two thirds of it, rounded up.
    let scale = fields.value("block_ffn_dim_multiplier").and_then(Value::as_f64).unwrap_or(1.0).abs();
    let unit = fields.float(&["block_multiple_of"])?;
    Ok((((2.0 * width / 3.0).floor() * scale).floor() / unit).ceil() * unit)
}

/// The parameters of one layer of experts.
pub(super) struct ExpertBlock {
    pub(super) experts: Experts,
    pub(super) routed: f64,
    pub(super) shared: f64,
    pub(super) router: f64,
}

pub(super) fn experts(fields: &Fields, family: &Family, h: f64, layers: u32) -> Result<ExpertBlock> {
    let count = fields.require(EXPERT_COUNT)?;
    let per_token = fields.require(&[
        "num_experts_per_tok",
        "experts_per_token",
        "num_experts_per_token",
        "top_k_experts",
        "moe_top_k",
        "moe_topk",
        "moe_k",
    ])?;
    if per_token > count {
        return Err(invalid!("`num_experts_per_tok` ({per_token}) is above the number of experts ({count})"));
    }
    let width = fields.size(&["moe_intermediate_size"])?.map_or_else(|| fields.require(WIDTH), Ok)?;
    let shared_count = fields.count(&[
        "n_shared_experts",
        "num_shared_experts",
        "num_shared_expert",
        "moe_num_shared_experts",
    ])?;
    let shared_width = fields.count(&[
        "moe_shared_expert_intermediate_size",
        "shared_expert_intermediate_size",
        "shared_intermediate_size",
    ])?;
    let shared_width = shared_width
        .map_or(f64::from(width) * f64::from(shared_count.unwrap_or(family.shared_expert.into())), f64::from);
    // Latent experts work in a narrower space, with one projection into it and one out.
    let latent_width = fields.nonzero(&["moe_latent_size", "routed_expert_hidden_size"])?;
    let latent = latent_width.map(f64::from);
    let matrices = matrices(fields, family);
    Ok(ExpertBlock {
        experts: Experts { layers, count, per_token, width, latent_width },
        routed: f64::from(count) * matrices * latent.unwrap_or(h) * f64::from(width),
        shared: matrices * h * shared_width + 2.0 * h * latent.unwrap_or(0.0),
        router: h * f64::from(count),
    })
}
