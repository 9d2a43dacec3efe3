//! How a quantised checkpoint stores its weights.

use berth_files::excerpt;
use serde_json::Value;

use super::fields::{Fields, Object};
use super::layers::Stack;
use super::modules::{Anatomy, Selection};
use super::{Family, feeds, recurrent};
use crate::error::invalid;
use crate::{Dtype, Error, Model, Quantization, Result};

/// The largest lists name each projection of each expert, which is some 100,000 entries.
const MAX_LISTED_MODULES: usize = 500_000;
const MAX_FORMATS: usize = 16;
/// MXFP8 has a one-byte scale for 32 weights.
const MXFP8_BYTES: f64 = 33.0 / 32.0;

/// The lists in which the methods name the modules that they leave alone.
const SKIP_LISTS: [&str; 6] = [
    "ignore",
    "modules_to_not_convert",
    "exclude_modules",
    "ignored_layers",
    "exclude",
    "llm_int8_skip_modules",
];

/// The formats that a checkpoint states, with the modules that each is for.
#[derive(Default)]
struct Scheme<'a> {
    /// Formats for the modules that are listed with them. The first to name a module has it.
    listed: Vec<(Quantization, Vec<&'a str>)>,
    /// The format of every other block.
    rest: Option<Quantization>,
    /// Modules that stay in 16 bits whatever else names them.
    skipped: Vec<&'a str>,
}

impl<'a> Scheme<'a> {
    fn list(&mut self, format: Quantization, modules: impl IntoIterator<Item = &'a str>) -> Result<()> {
        match self.listed.iter_mut().find(|(known, _)| *known == format) {
            Some((_, listed)) => listed.extend(modules),
            None => self.listed.push((format, modules.into_iter().collect())),
        }
        if self.listed.len() > MAX_FORMATS {
            return Err(invalid!("the checkpoint has more than {MAX_FORMATS} formats"));
        }
        Ok(())
    }

    /// Each format with the share of the model that it holds.
    fn formats(self, anatomy: &Anatomy) -> Result<Vec<Quantization>> {
        let listed_modules: usize = self.listed.iter().map(|(_, modules)| modules.len()).sum();
        if listed_modules + self.skipped.len() > MAX_LISTED_MODULES {
            return Err(invalid!("its quantisation lists more than {MAX_LISTED_MODULES} modules"));
        }
        let mut taken = anatomy.select(self.skipped);
        let mut placed = |(format, selection): (Quantization, Selection)| Quantization {
            covers: anatomy.coverage(&selection.claim(&mut taken)),
            ..format
        };
        let listed = self.listed.into_iter().map(|(format, modules)| (format, anatomy.select(modules)));
        Ok(listed.chain(self.rest.map(|format| (format, anatomy.all_blocks()))).map(&mut placed).collect())
    }
}

/// Sets the model's quantisation and KV type from its config and from the file beside it.
pub(super) fn apply(
    model: &mut Model,
    stack: &Stack,
    family: &Family,
    config: &Fields,
    beside: Option<&Object>,
) {
    let own = config.section(&["quantization_config", "compression_config", "quantization"]);
    let sections: Vec<_> = own.into_iter().chain(beside).map(inner_section).collect();
    let fp4_experts = config.text(&["expert_dtype"]) == Some("fp4");
    if sections.is_empty() {
        return;
    }
    let fields = Fields::of_sections(sections);
    let mut anatomy = Anatomy::of(model, stack, recurrent::is_delta_attention(config));
    if feeds::matrices(config, family) == 2.0 {
        anatomy = anatomy.with_plain_mlps();
    }
    match scheme(&fields, fp4_experts).and_then(|scheme| scheme.formats(&anatomy)) {
        Ok(formats) => model.set_quantizations(formats),
        Err(cause) => model.assumptions.push(format!(
            "{cause}, so its weights are taken as 16-bit unless --weight-dtype says otherwise"
        )),
    }
    let kv_bits = fields.value("kv_cache_scheme").map(|scheme| &scheme["num_bits"]);
    if fields.text(&["kv_cache_quant_algo"]) == Some("FP8") || kv_bits.is_some_and(|bits| *bits == 8) {
        model.kv_dtype = Some(Dtype::Fp8);
    }
}

/// `hf_quant_config.json` keeps its fields one level down.
fn inner_section(section: &Object) -> &Object {
    section.get("quantization").and_then(Value::as_object).unwrap_or(section)
}

fn unknown(what: &str) -> Error {
    invalid!("the quantisation {} is not known", excerpt(what))
}

fn names(list: &[Value]) -> impl Iterator<Item = &str> {
    list.iter().filter_map(Value::as_str)
}

fn scheme<'a>(fields: &Fields<'a>, fp4_experts: bool) -> Result<Scheme<'a>> {
    let method = fields.text(&["quant_method", "qformat_weight"]).unwrap_or_default().to_ascii_lowercase();
    let skipped = SKIP_LISTS.iter().filter_map(|name| fields.list(name)).flat_map(names).collect();
    let mut scheme = Scheme { skipped, ..Scheme::default() };
    match (fields.text(&["quant_algo"]), method.as_str()) {
        (Some("MIXED_PRECISION"), _) => {
            let layers = fields.section(&["quantized_layers"]);
            let layers = layers.ok_or_else(|| invalid!("the mixed precision lists no `quantized_layers`"))?;
            for (module, format) in layers {
                scheme
                    .list(modelopt(format["quant_algo"].as_str().unwrap_or_default())?, [module.as_str()])?;
            }
            // What ModelOpt skipped stays as it was in the checkpoint that it started from.
            scheme.skipped.clear();
            scheme.rest = (method == "fp8").then(|| fp8(fields));
        }
        (Some(algorithm), _) => scheme.rest = Some(modelopt(algorithm)?),
        (None, "compressed-tensors" | "compressed_tensors") => compressed(fields, &mut scheme)?,
        (None, "mxfp4") => scheme.list(Quantization::plain(Dtype::Mxfp4), ["experts"])?,
        // Only the KV cache is quantised.
        (None, "" | "modelopt") if fields.has("kv_cache_quant_algo") => {}
        (None, method) => scheme.rest = Some(uniform(fields, method)?),
    }
    if fp4_experts || fields.text(&["expert_dtype"]) == Some("fp4") {
        scheme.list(Quantization::plain(Dtype::Mxfp4), ["experts"])?;
    }
    Ok(scheme)
}

fn modelopt(algorithm: &str) -> Result<Quantization> {
    Ok(match algorithm.to_ascii_uppercase().as_str() {
        "W4A16_NVFP4" => Quantization { arithmetic: None, ..Quantization::plain(Dtype::Nvfp4) },
        "MXFP8" => mxfp8(),
        "MXFP4" => Quantization::plain(Dtype::Mxfp4),
        name if name.starts_with("NVFP4") => Quantization::plain(Dtype::Nvfp4),
        name if name.contains("FP8") && !name.starts_with("W4") => Quantization::plain(Dtype::Fp8),
        name if name.contains("AWQ") => Quantization::plain(Dtype::Int4),
        name if name.starts_with("W8A8") || name.starts_with("INT8") => Quantization::plain(Dtype::Int8),
        _ => return Err(unknown(algorithm)),
    })
}

fn fp8(fields: &Fields) -> Quantization {
    Quantization {
        block: fields.nonzero(&["weight_block_size"]).unwrap_or(None),
        ..Quantization::plain(Dtype::Fp8)
    }
}

fn mxfp8() -> Quantization {
    Quantization { bytes_per_weight: MXFP8_BYTES, ..Quantization::plain(Dtype::Fp8) }
}

/// The format of a method that treats all blocks alike.
fn uniform(fields: &Fields, method: &str) -> Result<Quantization> {
    Ok(match method {
        "fp8" | "fbgemm_fp8" | "fp8_e4m3" => fp8(fields),
        "mxfp8" => mxfp8(),
        "quark" => match fields.value("global_quant_config").and_then(|c| c["weight"]["dtype"].as_str()) {
            Some("fp4") => Quantization::plain(Dtype::Mxfp4),
            Some(dtype) => Quantization::plain(dtype.parse().map_err(|_| unknown(dtype))?),
            None => return Err(unknown(method)),
        },
        // A 4-byte scale for 64 weights.
        "bitsandbytes" if fields.flag("load_in_4bit")? => integers(4, 4.0 / 64.0)?,
        "bitsandbytes" => integers(8, 0.0)?,
        // AWQ, GPTQ and their kin have a 2-byte scale and a zero point for each group.
        _ => match fields.size(&["bits", "w_bit"])? {
            Some(bits) => integers(bits, (2.0 + f64::from(bits) / 8.0) / group_size(fields))?,
            None => return Err(unknown(method)),
        },
    })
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

/// compressed-tensors gives each group of modules a format, and `Linear` stands for all that are left.
fn compressed<'a>(fields: &Fields<'a>, scheme: &mut Scheme<'a>) -> Result<()> {
    for group in fields.section(&["config_groups"]).into_iter().flat_map(Object::values) {
        let Some(weights) = group["weights"].as_object() else { continue };
        let format = compressed_format(group, weights)?;
        match group["targets"].as_array().filter(|targets| !names(targets).any(|name| name == "Linear")) {
            Some(targets) => scheme.list(format, names(targets))?,
            None => scheme.rest = Some(format),
        }
    }
    Ok(())
}

fn compressed_format(group: &Value, weights: &Object) -> Result<Quantization> {
    let weights = Fields::of(weights);
    let (bits, size) = (weights.require(&["num_bits"])?, group_size(&weights));
    let mut format = match (weights.text(&["type"]), bits) {
        (Some("float"), 8) if size == 32.0 => mxfp8(),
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
    Ok(format)
}
