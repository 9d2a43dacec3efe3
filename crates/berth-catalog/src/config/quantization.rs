//! How a quantised checkpoint stores its weights.

use berth_files::excerpt;
use serde_json::Value;

use super::coverage::Modules;
use super::fields::{Fields, Object};
use crate::error::invalid;
use crate::{Coverage, Dtype, Model, Quantization, Result};

/// The lists in which the methods name the modules that they leave alone.
const SKIP_LISTS: [&str; 6] = [
    "ignore",
    "modules_to_not_convert",
    "exclude_modules",
    "ignored_layers",
    "exclude",
    "llm_int8_skip_modules",
];

/// Sets the model's quantisation and KV type from its config, or else from the file beside it.
pub(super) fn apply(model: &mut Model, config: &Fields, beside: Option<&Object>) {
    let Some(section) = config.section(&["quantization_config", "compression_config"]).or(beside) else {
        return;
    };
    let fields = Fields::of(section.get("quantization").and_then(Value::as_object).unwrap_or(section));
    let mut quantization = format(&fields, model).unwrap_or_else(|cause| {
        model.assumptions.push(format!(
            "{cause}, so its weights are taken as 16-bit unless --weight-dtype says otherwise"
        ));
        None
    });
    if let Some(quantization) = &mut quantization {
        let skipped = SKIP_LISTS.iter().filter_map(|name| fields.list(name)).flatten();
        quantization.covers = quantization.covers.less(Modules::named(skipped).share_of(model));
    }
    model.quantization = quantization;
    let scheme = fields.value("kv_cache_scheme");
    if fields.text(&["kv_cache_quant_algo"]) == Some("FP8") || scheme.is_some_and(|s| s["num_bits"] == 8) {
        model.kv_dtype = Some(Dtype::Fp8);
    }
}

/// `None` where only the KV cache is quantised.
fn format(fields: &Fields, model: &Model) -> Result<Option<Quantization>> {
    let unknown = |what: &str| invalid!("the quantisation {} is not known", excerpt(what));
    if let Some(algorithm) = fields.text(&["quant_algo"]) {
        return Ok(Some(match algorithm.to_ascii_uppercase().as_str() {
            "W4A16_NVFP4" => Quantization { arithmetic: None, ..Quantization::plain(Dtype::Nvfp4) },
            name if name.starts_with("NVFP4") => Quantization::plain(Dtype::Nvfp4),
            name if name.contains("FP8") && !name.starts_with("W4") => Quantization::plain(Dtype::Fp8),
            name if name.contains("AWQ") => Quantization::plain(Dtype::Int4),
            name if name.starts_with("W8A8") || name.starts_with("INT8") => Quantization::plain(Dtype::Int8),
            _ => return Err(unknown(algorithm)),
        }));
    }
    let method = fields.text(&["quant_method"]).unwrap_or_default();
    Ok(Some(match method.to_ascii_lowercase().as_str() {
        "fp8" | "fbgemm_fp8" | "mxfp8" => Quantization {
            block: fields.nonzero(&["weight_block_size"]).unwrap_or(None),
            ..Quantization::plain(Dtype::Fp8)
        },
        "mxfp4" => Quantization { covers: Coverage::ROUTED_EXPERTS, ..Quantization::plain(Dtype::Mxfp4) },
        "compressed-tensors" | "compressed_tensors" => return compressed(fields, model),
        "quark" => match fields.value("global_quant_config").and_then(|c| c["weight"]["dtype"].as_str()) {
            Some("fp4") => Quantization::plain(Dtype::Mxfp4),
            Some(dtype) => Quantization::plain(dtype.parse().map_err(|_| unknown(dtype))?),
            None => return Err(unknown(method)),
        },
        // A 4-byte scale for 64 weights.
        "bitsandbytes" if fields.flag("load_in_4bit")? => integers(4, 4.0 / 64.0)?,
        "bitsandbytes" => integers(8, 0.0)?,
        // AWQ, GPTQ and their kin: a 2-byte scale and a zero point for each group.
        _ => match fields.size(&["bits", "w_bit"])? {
            Some(bits) => integers(bits, (2.0 + f64::from(bits) / 8.0) / group_size(fields))?,
            None if method.is_empty() && fields.value("kv_cache_quant_algo").is_some() => return Ok(None),
            None => return Err(unknown(method)),
        },
    }))
}

/// Weights that share a scale. A group of -1, or none, is a whole row, whose one scale is negligible.
fn group_size(fields: &Fields) -> f64 {
    fields.value("group_size").and_then(Value::as_f64).filter(|size| *size >= 1.0).unwrap_or(f64::INFINITY)
}

/// Integer weights that are widened to 16 bits for arithmetic.
fn integers(bits: u32, scale_bytes: f64) -> Result<Quantization> {
    if bits > 8 {
        return Err(invalid!("quantised weights have at most 8 `bits`, not {bits}"));
    }
    let dtype = if bits > 4 { Dtype::Int8 } else { Dtype::Int4 };
    let bytes_per_weight = f64::from(bits) / 8.0 + scale_bytes;
    Ok(Quantization { bytes_per_weight, arithmetic: None, ..Quantization::plain(dtype) })
}

/// A checkpoint may give each group of modules a format; the one that holds most weights stands for all.
fn compressed(fields: &Fields, model: &Model) -> Result<Option<Quantization>> {
    let groups = fields.section(&["config_groups"]).into_iter().flat_map(Object::values);
    let formats =
        groups.filter_map(|group| Some(compressed_group(group, group["weights"].as_object()?, model)));
    let covered = |quantization: &Quantization| quantization.covers.params_of(model);
    Ok(formats.collect::<Result<Vec<_>>>()?.into_iter().max_by(|a, b| covered(a).total_cmp(&covered(b))))
}

fn compressed_group(group: &Value, weights: &Object, model: &Model) -> Result<Quantization> {
    let weights = Fields::of(weights);
    let (bits, size) = (weights.require(&["num_bits"])?, group_size(&weights));
    let mut format = match (weights.text(&["type"]), bits) {
        (Some("float"), 8) => Quantization::plain(Dtype::Fp8),
        (Some("float"), 4) => Quantization::plain(if size == 32.0 { Dtype::Mxfp4 } else { Dtype::Nvfp4 }),
        _ => integers(bits, 2.0 / size)?,
    };
    format.arithmetic = match group["input_activations"]["num_bits"].as_u64() {
        Some(8) if group["input_activations"]["type"] == "float" => Some(Dtype::Fp8),
        Some(8) => Some(Dtype::Int8),
        Some(4) => Some(format.dtype),
        _ => None,
    };
    format.block = weights.nonzero(&["block_structure"]).unwrap_or(None);
    if let Some(targets) =
        group["targets"].as_array().filter(|targets| !targets.iter().any(|t| t == "Linear"))
    {
        format.covers = Modules::named(targets).share_of(model);
    }
    Ok(format)
}
