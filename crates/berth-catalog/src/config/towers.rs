//! The vision and audio towers that an engine loads beside a text model, to within a few percent.

use super::fields::{Fields, Object};

/// Towers whose MLPs are gated, though their activation does not show it.
const GATED_TYPES: [&str; 2] = ["pixtral", "gemma4_vision"];
/// Step's tower states only its `width`, and its MLP is this many times wider.
const STEP_MLP_RATIO: f64 = 35.0 / 6.0;
const USUAL_MLP_RATIO: f64 = 4.0;

/// The parameters of the towers that can be sized, and the names of the sections that cannot.
pub(super) fn read(fields: &Fields) -> (f64, Vec<&'static str>) {
    // The tower in Mistral's own format is Pixtral's.
    let is_pixtral = fields.has("vision_encoder");
    let (mut params, mut left_out) = (0.0, Vec::new());
    for name in ["vision_config", "audio_config"] {
        let Some(section) = fields.section(&[name]).filter(|section| !section.is_empty()) else { continue };
        match tower_params(section, is_pixtral) {
            Some(tower) => params += tower,
            None => left_out.push(name),
        }
    }
    (params, left_out)
}

/// A transformer block has 4·h² in attention and two or three matrices in its MLP.
fn tower_params(section: &Object, is_pixtral: bool) -> Option<f64> {
    let fields = Fields::of(section);
    let h = fields.float(&["embed_dim", "hidden_size", "vt_hidden_size", "width", "d_model"]).ok()?;
    let layer_names = ["num_hidden_layers", "depth", "vt_num_hidden_layers", "layers", "encoder_layers"];
    let layers = fields.float(&layer_names).ok()?;
    let ratio = if fields.has("width") { STEP_MLP_RATIO } else { USUAL_MLP_RATIO };
    let width =
        fields.float(&["intermediate_size", "vt_intermediate_size", "encoder_ffn_dim"]).unwrap_or(ratio * h);
    let gated = is_pixtral
        || fields.text(&["model_type"]).is_some_and(|name| GATED_TYPES.contains(&name))
        || (fields.text(&["hidden_act"]) == Some("silu") && fields.has("intermediate_size"));
    Some(layers * (4.0 * h * h + if gated { 3.0 } else { 2.0 } * h * width))
}
