//! Sizing a model from its Hugging Face `config.json`. Biases and the norms inside a block are left out.

mod coverage;
mod family;
mod feeds;
mod fields;
mod layers;
mod mixers;
mod quantization;

use berth_files::{did_you_mean, excerpt, thousands};
use serde_json::Value;

use family::Family;
pub(crate) use fields::Object;
use fields::{Fields, MAX_FIELD};
use layers::{Feed, Mixer, Stack};

use crate::error::invalid;
use crate::model::MAX_PARAMS;
use crate::{Dtype, Error, Model, Params, Recurrent, Result};

const ASSUMED_CONTEXT_TOKENS: u32 = 131_072;

/// Python writes an unbounded limit as `Infinity`, which JSON lacks, and Mamba's configs have one.
pub(crate) fn parse(text: &str) -> berth_files::Result<Object> {
    berth_files::parse_json(&text.replace("Infinity", "1e308"))
}

/// Sizes a checkpoint's config. `beside` is the `hf_quant_config.json` that lies next to it, if any.
pub(crate) fn size(name: &str, config: &Object, beside: Option<&Object>) -> Result<Model> {
    sized(name, config, beside).map(|(model, _)| model)
}

/// Sizes a config, and takes any field of `typed` that is not read for a mistake.
pub(crate) fn size_strictly(name: &str, config: &Object, typed: &Object) -> Result<Model> {
    let (model, fields) = sized(name, config, None)?;
    let unread = fields.unread().find(|key| typed.contains_key(*key));
    unread.map_or(Ok(model), |key| {
        Err(invalid!(
            "the field {} has no effect on this model{}",
            excerpt(key),
            did_you_mean(key, fields.asked())
        ))
    })
}

fn sized<'a>(name: &str, config: &'a Object, beside: Option<&Object>) -> Result<(Model, Fields<'a>)> {
    let fields = Fields::of(config);
    let class = || fields.list("architectures")?.first()?.as_str();
    let model_type = fields.text(&["model_type"]).filter(|name| !name.is_empty()).or_else(class);
    let model_type =
        model_type.ok_or_else(|| invalid!("this is no model's config: it has no `model_type`"))?;
    let listed = Family::listed(model_type);
    let family = listed.map_or_else(|| Family::assumed(model_type, &fields), Ok)?;
    let fields = fields.with_defaults(&family.defaults);

    let mut model = decoder(name, model_type, &fields, family).map_err(|error| match listed {
        Some(_) => error.within(format_args!("architecture {}", excerpt(model_type))),
        None => family::refusal(model_type, error),
    })?;
    quantization::apply(&mut model, &fields, beside);
    if listed.is_none() {
        Family::confirm(model_type, &fields)?;
        model.assumptions.push(format!(
            "the architecture {} is not known, so it is sized as Llama's blocks with gated MLPs and {} output matrix",
            excerpt(model_type),
            if model.params.head == 0 { "a tied" } else { "an untied" },
        ));
    }
    Ok((model, fields))
}

fn decoder(name: &str, model_type: &str, fields: &Fields, family: &Family) -> Result<Model> {
    let h = fields.float(&["hidden_size", "n_embd", "d_model", "n_embed"])?;
    let vocab = fields.float(&["vocab_size", "padded_vocab_size"])?;
    let stated_context = context_tokens(fields)?;
    let context = stated_context.unwrap_or(ASSUMED_CONTEXT_TOKENS);
    let has_experts = fields.count(feeds::EXPERT_COUNT)?.is_some_and(|count| count > 1);
    let stack = Stack::read(fields, h, context, has_experts)?;
    let layers = stack.layers.len() as u32;
    if fields.size(&["word_embed_proj_dim"])?.is_some_and(|width| f64::from(width) != h) {
        return Err(invalid!("embeddings narrower than the model cannot be sized"));
    }

    let (attention, attention_params) = mixers::attention(fields, &stack, h, family.output_gate)?;
    let recurrent_layers = stack.count(|layer| family.parallel_mamba || layer.mixer == Mixer::Recurrent);
    let recurrent = (recurrent_layers > 0).then(|| mixers::recurrent(fields, h)).transpose()?;
    let expert_layers = stack.count(|layer| layer.feed == Feed::Experts);
    let experts =
        (expert_layers > 0).then(|| feeds::experts(fields, family, h, expert_layers)).transpose()?;
    let mut widths = Vec::new();
    for layer in &stack.layers {
        match layer.feed {
            Feed::Mlp => widths.push(feeds::mlp_width(fields, family, h)?),
            Feed::MlpOfWidth(width) => widths.push(width),
            _ => {}
        }
    }

    let times = |layers: u32, each: f64| f64::from(layers) * each;
    let of_experts =
        |part: fn(&feeds::ExpertBlock) -> f64| times(expert_layers, experts.as_ref().map_or(0.0, part));
    let norms = 1 + stack.count(|l| l.mixer != Mixer::None) + stack.count(|l| l.feed != Feed::None);
    let positions = if family.learned_positions { f64::from(context) } else { 0.0 };
    let tied =
        fields.optional_flag("tie_embedding")?.map_or_else(|| fields.flag("tie_word_embeddings"), Ok)?;
    let params = Params {
        attention: whole(
            times(attention.layers(), attention_params)
                + times(stack.count(|l| l.mixer == Mixer::Matrix), h * h),
        )?,
        recurrent: whole(times(recurrent_layers, recurrent.as_ref().map_or(0.0, |block| block.params)))?,
        mlp: whole(
            feeds::matrices(fields, family) * h * widths.iter().sum::<f64>()
                + times(stack.count(|l| l.feed == Feed::Matrix), h * h),
        )?,
        shared_experts: whole(of_experts(|block| block.shared))?,
        routed_experts: whole(of_experts(|block| block.routed))?,
        other: whole(of_experts(|block| block.router) + times(norms, h))?,
        embedding: whole((vocab + positions) * h)?,
        head: whole(if tied { 0.0 } else { vocab * h })?,
        vision: whole(fields.section(&["vision_config"]).and_then(vision_params).unwrap_or(0.0))?,
    };

    // A checkpoint in float32 is served in 16 bits.
    let half = fields.text(&["torch_dtype", "dtype"]) == Some("float16");
    let state_dtype = fields.text(&["mamba_ssm_cache_dtype", "mamba_ssm_dtype"]);
    let state_width = if state_dtype == Some("float32") { 4.0 } else { 2.0 };
    let state = |block: mixers::RecurrentBlock| {
        Ok::<_, Error>(Recurrent {
            layers: recurrent_layers,
            state_elements: whole(times(recurrent_layers, block.state + block.conv_state))?,
            state_bytes: whole(times(recurrent_layers, block.state * state_width + block.conv_state * 2.0))?,
        })
    };
    Ok(Model {
        name: name.to_owned(),
        checkpoint: None,
        architecture: model_type.to_owned(),
        layers,
        hidden_size: h as u32,
        vocab_size: vocab as u32,
        context_tokens: context,
        attention,
        recurrent: recurrent.map(state).transpose()?,
        mlp_layers: widths.len() as u32,
        mlp_width: widths.iter().copied().fold(0.0, f64::max) as u32,
        experts: experts.map(|block| block.experts),
        params,
        dtype: if half { Dtype::Fp16 } else { Dtype::Bf16 },
        quantization: None,
        kv_dtype: None,
        assumptions: match stated_context {
            Some(_) => Vec::new(),
            None => vec![format!(
                "the config states no context, so {} tokens are assumed",
                thousands(context.into())
            )],
        },
    })
}

fn whole(count: f64) -> Result<u64> {
    if count <= MAX_PARAMS {
        Ok(count as u64)
    } else {
        Err(invalid!("its sizes come to {count:.1e} parameters, and the limit is {MAX_PARAMS:.0e}"))
    }
}

/// The stated context, or what YaRN stretches it to, as engines take it.
fn context_tokens(fields: &Fields) -> Result<Option<u32>> {
    let stated = fields.size(&[
        "max_position_embeddings",
        "n_positions",
        "seq_length",
        "max_seq_len",
        "model_max_length",
        "max_sequence_length",
    ])?;
    let stretched = fields.section(&["rope_scaling", "rope_parameters"]).and_then(|rope| {
        let number = |name| rope.get(name).and_then(Value::as_f64);
        let yarn = Fields::of(rope).text(&["rope_type", "type"]) == Some("yarn");
        Some(number("factor")? * number("original_max_position_embeddings")?).filter(|_| yarn)
    });
    Ok(stated.max(
        stretched.filter(|tokens| (1.0..=MAX_FIELD as f64).contains(tokens)).map(|tokens| tokens as u32),
    ))
}

/// A vision transformer's blocks, to within a few percent: attention 4·h² and a plain MLP.
fn vision_params(config: &Object) -> Option<f64> {
    let fields = Fields::of(config);
    let h = fields.float(&["embed_dim", "hidden_size", "vt_hidden_size"]).ok()?;
    let layers = fields.float(&["num_hidden_layers", "depth", "vt_num_hidden_layers"]).ok()?;
    let width = fields.float(&["intermediate_size", "vt_intermediate_size"]).unwrap_or(4.0 * h);
    Some(layers * (4.0 * h * h + 2.0 * h * width))
}
