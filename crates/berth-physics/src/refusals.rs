//! The layouts that an engine refuses to start, although they would fit in memory.
//!
//! These rules guard what berth recommends. A measured run has evidently started, so it is sized without them.

use std::sync::LazyLock;

use berth_catalog::{Dtype, EngineKind, Model, Silicon, SiliconClass};
use serde::Deserialize;

use crate::{Layout, Settings, Unrunnable};

/// vLLM's attention kernels on GPUs take blocks of a multiple of this many tokens.
const VLLM_BLOCK_STEP_TOKENS: u32 = 16;
/// llama.cpp's `LLAMA_MAX_SEQ`.
const LLAMA_CPP_MAX_SLOTS: u32 = 256;

/// See `data/refusals.toml`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Refusal {
    engines: Vec<EngineKind>,
    from: (u32, u32),
    families: Vec<String>,
    other_maker_than: Option<String>,
    weights: Vec<Dtype>,
    block_scales: bool,
    quant_method: Option<String>,
    kv: Vec<Dtype>,
    stated_kv: Vec<Dtype>,
    architectures: Vec<String>,
    float16: bool,
    sparse_attention: bool,
    reason: String,
}

static REFUSALS: LazyLock<Vec<Refusal>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        refusal: Vec<Refusal>,
    }
    toml::from_str::<File>(include_str!("../data/refusals.toml")).expect("refusals.toml is valid").refusal
});

/// An empty list is a condition that was left out.
fn allows<T: PartialEq>(list: &[T], value: &T) -> bool {
    list.is_empty() || list.contains(value)
}

impl Refusal {
    fn applies(&self, model: &Model, silicon: &Silicon, settings: &Settings) -> bool {
        let block_scales = model.quantization.as_ref().is_some_and(|weights| weights.block.is_some());
        let kv_is_stated = settings.kv_dtype != model.kv_dtype.unwrap_or(model.dtype);
        self.engines.contains(&settings.engine.kind)
            && settings.engine.release() >= self.from
            && allows(&self.families, &silicon.family)
            && self.other_maker_than.as_ref().is_none_or(|maker| maker != silicon.maker())
            && allows(&self.weights, &settings.weight_dtype)
            && (!self.block_scales || block_scales)
            && (self.quant_method.is_none() || self.quant_method == model.quant_method)
            && allows(&self.kv, &settings.kv_dtype)
            && (self.stated_kv.is_empty() || (kv_is_stated && self.stated_kv.contains(&settings.kv_dtype)))
            && allows(&self.architectures, &model.architecture)
            && (!self.float16 || silicon.fp16_only || model.dtype == Dtype::Fp16)
            && (!self.sparse_attention || model.attention.sparse.is_some())
    }

    fn explain(&self, silicon: &Silicon, settings: &Settings) -> String {
        (self.reason.replace("{weights}", settings.weight_dtype.name()))
            .replace("{kv}", settings.kv_dtype.name())
            .replace("{silicon}", &silicon.key)
    }
}

impl Layout {
    /// Refuses a layout that its engine would not start with this model on this accelerator.
    pub fn check_engine_accepts(&self, model: &Model, silicon: &Silicon) -> Result<(), Unrunnable> {
        self.check()?;
        let retyped = self.weight_dtype.map(|dtype| model.with_weight_dtype(dtype));
        let model = retyped.as_ref().unwrap_or(model);
        let settings = self.resolve(model, silicon)?;
        let listed = REFUSALS.iter().find(|refusal| refusal.applies(model, silicon, &settings));
        let reason = listed.map(|refusal| refusal.explain(silicon, &settings));
        reason.or_else(|| refused_count(silicon, &settings)).map(Unrunnable::Refused).map_or(Ok(()), Err)
    }
}

/// The rules that are arithmetic on a layout's counts.
fn refused_count(silicon: &Silicon, settings: &Settings) -> Option<String> {
    let Settings { tp, pp, ep, nodes, block_size, max_num_seqs, .. } = *settings;
    let chips = settings.chips();
    match settings.engine.kind {
        EngineKind::LlamaCpp if nodes > 1 => {
            Some(format!("llama.cpp's server runs on one node, and {chips} × {} take {nodes}", silicon.key))
        }
        EngineKind::LlamaCpp if ep > 1 || settings.dp_attention => {
            Some("llama.cpp has no expert or data parallelism; leave out --ep and --dp-attention".into())
        }
        EngineKind::LlamaCpp if tp > 1 && pp > 1 => {
            Some("llama.cpp splits a model by tensors or by layers, not both; use --tp or --pp".into())
        }
        EngineKind::LlamaCpp if max_num_seqs > LLAMA_CPP_MAX_SLOTS => Some(format!(
            "llama.cpp has at most {LLAMA_CPP_MAX_SLOTS} slots, but max-num-seqs is {max_num_seqs}"
        )),
        _ if !chips.is_multiple_of(nodes) => {
            Some(format!("tp × pp is {chips}, which cannot be divided evenly among {nodes} nodes"))
        }
        EngineKind::Vllm
            if silicon.class == SiliconClass::Gpu && !block_size.is_multiple_of(VLLM_BLOCK_STEP_TOKENS) =>
        {
            Some(format!(
                "vLLM's block size on a GPU is a multiple of {VLLM_BLOCK_STEP_TOKENS}, but block-size is {block_size}"
            ))
        }
        EngineKind::Sglang if !settings.chunk_tokens().is_multiple_of(block_size) => Some(format!(
            "SGLang needs each rank's max-num-batched-tokens, {}, to be a multiple of block-size {block_size}",
            settings.chunk_tokens()
        )),
        _ => None,
    }
}
