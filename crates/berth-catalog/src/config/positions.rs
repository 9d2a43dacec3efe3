//! How long a model's context is, and the table of rotary positions that goes with it.

use serde_json::Value;

use super::fields::{Fields, MAX_FIELD, Object};
use crate::{Attention, Result};

const TABLE_ENTRY_BYTES: f64 = 2.0;
/// No published model stretches its positions by more than a few hundred times.
const MAX_STRETCH: f64 = 1024.0;

/// The section on rotary positions, if it stretches them by this method.
fn stretching<'a>(fields: &Fields<'a>, method: &str) -> Option<&'a Object> {
    let rope = fields.section(&["rope_scaling", "rope_parameters"])?;
    // A model with several kinds of layer may have a section for each.
    let rope = rope.get("full_attention").and_then(Value::as_object).unwrap_or(rope);
    Some(rope).filter(|rope| Fields::of(rope).text(&["rope_type", "type"]) == Some(method))
}

/// The stated context, or what YaRN stretches it to, as engines take it.
pub(super) fn context_tokens(fields: &Fields) -> Result<Option<u32>> {
    let stated = fields.size(&[
        "max_position_embeddings",
        "n_positions",
        "seq_length",
        "max_seq_len",
        "model_max_length",
        "max_sequence_length",
    ])?;
    let stretched = stretching(fields, "yarn").and_then(|rope| {
        let number = |name| rope.get(name).and_then(Value::as_f64);
        Some(number("factor")? * number("original_max_position_embeddings")?)
    });
    let stretched = stretched.filter(|tokens| (1.0..=MAX_FIELD as f64).contains(tokens));
    Ok(stated.max(stretched.map(|tokens| tokens as u32)))
}

/// An engine computes a row for every position of the context, whatever length it is told to serve.
/// Layers with heads of another width need a table of their own.
pub(super) fn rotary_table_bytes(fields: &Fields, attention: &Attention, context: u32) -> u64 {
    let rotated_share = fields.value("partial_rotary_factor").and_then(Value::as_f64).unwrap_or(1.0);
    let window_dim =
        attention.window_heads.map(|heads| heads.head_dim).filter(|dim| *dim != attention.head_dim);
    let width = match attention.latent {
        Some(latent) => f64::from(latent.rope_head_dim),
        None => f64::from(attention.head_dim + window_dim.unwrap_or(0)) * rotated_share.clamp(0.0, 1.0),
    };
    let stretch = stretching(fields, "linear").and_then(|rope| rope.get("factor")?.as_f64()).unwrap_or(1.0);
    (f64::from(context) * stretch.clamp(1.0, MAX_STRETCH) * width * TABLE_ENTRY_BYTES) as u64
}
