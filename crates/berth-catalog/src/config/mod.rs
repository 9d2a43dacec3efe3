//! Sizing a model from its Hugging Face `config.json` or its Mistral `params.json`. Biases and the norms
//! inside a block are left out.

mod attention;
mod family;
mod feeds;
mod fields;
mod layers;
mod modules;
pub(crate) mod pooling;
mod positions;
mod quantization;
mod recurrent;
mod towers;
mod unread;

use berth_files::{did_you_mean, excerpt, thousands};
use serde_json::Value;

use family::Family;
use fields::Fields;
pub(crate) use fields::Object;
use layers::{Feed, Mixer, Stack};

use crate::error::invalid;
use crate::model::MAX_PARAMS;
use crate::{CheckpointFormat, Dtype, Model, Params, Result};

const ASSUMED_CONTEXT_TOKENS: u32 = 131_072;
/// The entry of `families.toml` for Mistral's `params.json`.
const MISTRAL_PARAMS: &str = "mistral_params";

/// What the other files in a checkpoint's folder say about it.
#[derive(Default)]
pub(crate) struct Companions {
    /// The contents of `hf_quant_config.json`.
    pub(crate) quantization: Option<Object>,
    /// The contents of sentence-transformers' `modules.json`.
    pub(crate) modules: Vec<Value>,
}

/// Python writes an unbounded limit as `Infinity`, which JSON lacks, and Mamba's configs have one.
pub(crate) fn parse_value(text: &str) -> berth_files::Result<Value> {
    berth_files::parse_json(&text.replace("Infinity", "1e308"))
}

pub(crate) fn parse(text: &str) -> berth_files::Result<Object> {
    match parse_value(text)? {
        Value::Object(config) => Ok(config),
        _ => Err(berth_files::Error::new(
            "this is JSON, but not the object of fields that a model's config is",
        )
        .remedy(GIVE_A_CONFIG)),
    }
}

const GIVE_A_CONFIG: &str = "give --model the checkpoint's config.json or its folder";

pub(crate) fn size(name: &str, config: &Object, companions: &Companions) -> Result<Model> {
    size_and_track(name, config, companions).map(|(model, _)| model)
}

/// Sizes a config that a user wrote, and takes any field of `typed` that is not read for a mistake.
pub(crate) fn size_strictly(name: &str, config: &Object, typed: &Object) -> Result<Model> {
    let (model, fields) = size_and_track(name, config, &Companions::default())?;
    let was_typed = |name: &str| typed.contains_key(name.split('.').next().unwrap_or(name));
    match fields.unread().into_iter().find(|(name, _)| was_typed(name)) {
        Some((name, _)) => {
            let hint = did_you_mean(&name, fields.asked());
            Err(invalid!("the field {} has no effect on this model{hint}", excerpt(&name)))
        }
        None => Ok(model),
    }
}

/// The model, and the config with a record of which of its fields were read.
fn size_and_track<'a>(
    name: &str,
    config: &'a Object,
    companions: &Companions,
) -> Result<(Model, Fields<'a>)> {
    let fields = Fields::of(config);
    let model_type = model_type(&fields)?;
    pooling::check_generates(config, &companions.modules)?;
    let listed = Family::listed(model_type);
    let family = listed.map_or_else(|| Family::assumed(model_type, &fields), Ok)?;
    if let Some(reason) = &family.refused {
        return Err(family::refusal(model_type, reason));
    }
    let fields = fields.in_family(family);

    let (mut model, stack) = decoder(name, model_type, &fields, family).map_err(|error| match listed {
        Some(_) => error.within(format_args!("architecture {}", excerpt(model_type))),
        None => family::refusal(model_type, error),
    })?;
    model.has_remote_code = config.contains_key("auto_map");
    let quant_method = config.get("quantization_config").and_then(|scheme| scheme["quant_method"].as_str());
    model.quant_method = quant_method.map(str::to_ascii_lowercase);
    quantization::apply(&mut model, &stack, family, &fields, companions.quantization.as_ref());
    if listed.is_none() {
        if let Some(field) = unread::sign_of_another_block(&fields) {
            return Err(family::refusal(
                model_type,
                format!("its field {} is not understood", excerpt(&field)),
            ));
        }
        model.assumptions.push(format!(
            "the architecture {} is not known, so it is sized as Llama's blocks with gated MLPs and {} output matrix",
            excerpt(model_type),
            if model.params.head == 0 { "a tied" } else { "an untied" },
        ));
    }
    model.assumptions.extend(unread::warning(&fields));
    Ok((model, fields))
}

fn model_type<'a>(fields: &Fields<'a>) -> Result<&'a str> {
    let stated = fields.text(&["model_type"]).filter(|name| !name.is_empty());
    // Some of Mistral's files call their type "transformer".
    let mistrals_names =
        ["dim", "n_layers", "hidden_dim"].into_iter().filter(|name| fields.has(name)).count();
    if stated.is_none_or(|name| name == "transformer") && mistrals_names >= 2 {
        return Ok(MISTRAL_PARAMS);
    }
    if let Some(base) = fields.text(&["base_model_name_or_path"]).filter(|_| fields.has("peft_type")) {
        return Err(invalid!("this is an adapter's config; give --model its base model, {}", excerpt(base)));
    }
    let class = || fields.list("architectures")?.first()?.as_str();
    stated
        .or_else(class)
        .ok_or_else(|| invalid!("this is no model's config: it has no `model_type`; {GIVE_A_CONFIG}"))
}

fn decoder(name: &str, model_type: &str, fields: &Fields, family: &Family) -> Result<(Model, Stack)> {
    let h = fields.float(&["hidden_size", "n_embd", "d_model", "n_embed"])?;
    let vocab = fields.float(&["vocab_size", "padded_vocab_size"])?;
    if fields.size(&["word_embed_proj_dim"])?.is_some_and(|width| f64::from(width) != h) {
        return Err(invalid!("embeddings narrower than the model cannot be sized"));
    }
    let mut assumptions = Vec::new();
    let context = positions::context_tokens(fields)?.unwrap_or_else(|| {
        let assumed = thousands(ASSUMED_CONTEXT_TOKENS.into());
        assumptions.push(format!("the config states no context, so {assumed} tokens are assumed"));
        ASSUMED_CONTEXT_TOKENS
    });
    let stack = Stack::read(fields, h, context)?;
    let layers = stack.layers.len() as u32;

    let (attention, attention_params) = attention::read(fields, family, &stack, h)?;
    let recurrent_layers = stack.count(|layer| family.parallel_mamba || layer.mixer == Mixer::Recurrent);
    let recurrent =
        (recurrent_layers > 0).then(|| recurrent::read(fields, h, recurrent_layers)).transpose()?;
    let expert_layers = stack.count(|layer| layer.feed.has_experts());
    let experts =
        (expert_layers > 0).then(|| feeds::experts(fields, family, h, expert_layers)).transpose()?;
    let widths = feeds::mlp_widths(fields, family, &stack, h)?;
    let (tower_params, towers_left_out) = towers::read(fields);
    assumptions.extend(towers_left_out.into_iter().map(|section| {
        format!("its `{section}` states no width and depth, so the weights of that tower are left out")
    }));

    let times = |layers: u32, each: f64| f64::from(layers) * each;
    let of_experts =
        |part: fn(&feeds::ExpertBlock) -> f64| times(expert_layers, experts.as_ref().map_or(0.0, part));
    let norms = 1 + stack.count(|l| l.mixer != Mixer::None) + stack.count(|l| l.feed != Feed::None);
    let positions = if family.learned_positions { f64::from(context) } else { 0.0 };
    let tied =
        fields.optional_flag("tie_embedding")?.map_or_else(|| fields.flag("tie_word_embeddings"), Ok)?;
    // Gemma 4 may look up a small embedding for each layer, and mixes it in through three matrices.
    let layer_inputs = times(layers, fields.count(&["hidden_size_per_layer_input"])?.map_or(0.0, f64::from));
    let layer_input_vocab = fields.count(&["vocab_size_per_layer_input"])?.map_or(vocab, f64::from);
    let params = Params {
        attention: whole(attention_params + times(stack.count(|l| l.mixer == Mixer::Matrix), h * h))?,
        recurrent: whole(recurrent.map_or(0.0, |(_, params)| params))?,
        mlp: whole(
            feeds::matrices(fields, family) * h * widths.iter().sum::<f64>()
                + times(stack.count(|l| l.feed == Feed::Matrix), h * h)
                + 3.0 * h * layer_inputs,
        )?,
        shared_experts: whole(of_experts(|block| block.shared))?,
        routed_experts: whole(of_experts(|block| block.routed))?,
        other: whole(of_experts(|block| block.router) + times(norms, h))?,
        embedding: whole((vocab + positions) * h)?,
        head: whole(if tied { 0.0 } else { vocab * h })?,
        lookup: whole(layer_input_vocab * layer_inputs)?,
        vision: whole(tower_params)?,
    };

    // A checkpoint in float32 is served in 16 bits.
    let half = fields.text(&["torch_dtype", "dtype"]) == Some("float16");
    let rotates = !family.no_rotary && !family.learned_positions;
    let model = Model {
        name: name.to_owned(),
        checkpoint: None,
        has_remote_code: false,
        quant_method: None,
        format: if model_type == MISTRAL_PARAMS {
            CheckpointFormat::Mistral
        } else {
            CheckpointFormat::HuggingFace
        },
        architecture: model_type.to_owned(),
        layers,
        hidden_size: h as u32,
        vocab_size: vocab as u32,
        context_tokens: context,
        rotary_table_bytes: if rotates {
            positions::rotary_table_bytes(fields, &attention, context)
        } else {
            0
        },
        attention,
        recurrent: recurrent.map(|(recurrent, _)| recurrent),
        mlp_layers: widths.len() as u32,
        mlp_width: widths.iter().copied().fold(0.0, f64::max) as u32,
        experts: experts.map(|block| block.experts),
        params,
        dtype: if half { Dtype::Fp16 } else { Dtype::Bf16 },
        quantization: None,
        other_quantizations: Vec::new(),
        kv_dtype: None,
        assumptions,
    };
    Ok((model, stack))
}

/// A count of parameters or bytes as a whole number, unless it is beyond any real model.
fn whole(count: f64) -> Result<u64> {
    if count <= MAX_PARAMS {
        Ok(count as u64)
    } else {
        Err(invalid!("its sizes come to {count:.1e} parameters, and the limit is {MAX_PARAMS:.0e}"))
    }
}
