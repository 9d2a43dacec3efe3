//! Model architectures, reduced to the counts that decide memory and time.

mod attention;
mod hub;
mod load;
mod summary;
mod weights;

use serde::{Deserialize, Serialize};

pub(crate) use attention::INDEX_SCALE_BYTES;
pub use attention::{Attention, Borrowing, Compressed, Heads, Indexers, Latent, LayerGroup, Sparse};
pub use summary::{AttentionKind, Summary};
pub use weights::{Coverage, Quantization, WeightPart, Weights};

use crate::error::in_range;
use crate::{Dtype, Result};

/// Dozens of times the largest model in use.
pub(crate) const MAX_PARAMS: f64 = 1e14;
/// No width or context that a config may state goes beyond this, even where two of them are added.
const MAX_SIZE: u32 = 1 << 28;

/// A model's text decoder, and how its checkpoint stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// The catalog key, Hugging Face id or file name.
    pub name: String,
    /// What an engine is told to serve: a Hugging Face id, a checkpoint's folder or a `.gguf` file.
    pub checkpoint: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub format: CheckpointFormat,
    /// The config names Python files in the checkpoint, which an engine runs only if it is told to trust them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_remote_code: bool,
    /// The config's `quant_method`, such as `gptq`, in lower case. Not every accelerator runs every method.
    #[serde(default, skip_serializing_if = "is_default")]
    pub quant_method: Option<String>,
    /// The config's `model_type`.
    pub architecture: String,
    pub layers: u32,
    pub hidden_size: u32,
    pub vocab_size: u32,
    /// The longest request, prompt and output together.
    pub context_tokens: u32,
    pub attention: Attention,
    pub recurrent: Option<Recurrent>,
    /// Layers with a dense MLP, and its width.
    pub mlp_layers: u32,
    pub mlp_width: u32,
    pub experts: Option<Experts>,
    pub params: Params,
    /// The type of activations and of weights that are not quantised.
    pub dtype: Dtype,
    /// The format that holds most of the quantised weights.
    pub quantization: Option<Quantization>,
    /// The other formats of a checkpoint in mixed precision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub other_quantizations: Vec<Quantization>,
    /// The table of rotary positions that an engine computes at start-up for the model's whole context.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rotary_table_bytes: u64,
    /// The KV cache's type, where the checkpoint names one.
    pub kv_dtype: Option<Dtype>,
    /// What was taken for granted because the config does not say. Show these to the user.
    pub assumptions: Vec<String>,
}

/// How a checkpoint is laid out on disk, which decides how an engine is told to load it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckpointFormat {
    #[default]
    HuggingFace,
    /// A folder with Mistral's `params.json` and no `config.json`.
    Mistral,
    /// A `.gguf` file.
    Gguf,
}

/// Lets a stored model leave out the fields that it has no use for.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Mamba, linear-attention or convolution layers, whose state does not grow with the sequence.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recurrent {
    pub layers: u32,
    /// For one sequence, over all those layers.
    pub state_elements: u64,
    pub state_bytes: u64,
    /// The state in 32 bits, where the config names no type for it and an engine may choose that one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wide_state_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Experts {
    pub layers: u32,
    /// Routed experts in a layer.
    pub count: u32,
    pub per_token: u32,
    pub width: u32,
    /// The width of what an expert takes and gives, where that is narrower than the model.
    #[serde(default, skip_serializing_if = "is_default")]
    pub latent_width: Option<u32>,
}

/// Parameters by what they do, summed over the layers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Params {
    pub attention: u64,
    pub recurrent: u64,
    pub mlp: u64,
    pub shared_experts: u64,
    pub routed_experts: u64,
    /// Routers and norms, which are never quantised.
    pub other: u64,
    /// The input matrix, and learned positions.
    pub embedding: u64,
    /// The output matrix; 0 when it is the input matrix.
    pub head: u64,
    /// Further tables that a token is looked up in, such as an embedding for each layer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lookup: u64,
    /// Vision and audio towers, which engines load but which are no part of the text model's total.
    pub vision: u64,
}

impl Model {
    /// Refuses counts that no sizing gives, for a model that was read back from a file.
    pub fn check(&self) -> Result<()> {
        let within =
            |name, value: u32, least: u32, most: u32| in_range(name, value.into(), least.into(), most.into());
        let (attention, p) = (&self.attention, &self.params);
        let layers = within("layers", self.layers, 1, u16::MAX.into())? as u32;
        within("window_layers", attention.window_layers, 0, layers)?;
        within("full_layers", attention.full_layers, (attention.window_layers == 0).into(), layers)?;
        within("window_tokens", attention.window_tokens, (attention.window_layers > 0).into(), u32::MAX)?;
        within("hidden_size", self.hidden_size, 1, MAX_SIZE)?;
        within("context_tokens", self.context_tokens, 1, MAX_SIZE)?;
        for group in attention.groups() {
            within("layers", group.layers, 1, layers)?;
            within("kv_heads", group.heads.kv_heads, 1, group.heads.heads)?;
            within("head_dim", group.heads.head_dim, 1, MAX_SIZE)?;
            within("value_head_dim", group.heads.value_head_dim, 1, MAX_SIZE)?;
            within("tokens_per_entry", group.tokens_per_entry, 1, MAX_SIZE)?;
        }
        if let Some(indexers) = attention.indexers() {
            within("tokens_per_entry", indexers.tokens_per_entry, 1, MAX_SIZE)?;
        }
        if let Some(recurrent) = self.recurrent {
            within("recurrent.layers", recurrent.layers, 1, layers)?;
        }
        if let Some(experts) = self.experts {
            within("per_token", experts.per_token, 1, experts.count)?;
            within("experts.layers", experts.layers, 1, layers)?;
        }
        for quantization in self.quantizations() {
            in_range("bytes_per_weight", quantization.bytes_per_weight, 0.125, 4.0)?;
            in_range("covers", quantization.covers.params_of(self), 0.0, 8.0 * MAX_PARAMS)?;
        }
        for count in [
            p.attention,
            p.recurrent,
            p.mlp,
            p.shared_experts,
            p.routed_experts,
            p.other,
            p.embedding,
            p.head,
            p.lookup,
            p.vision,
        ] {
            in_range("params", count as f64, 0.0, MAX_PARAMS)?;
        }
        Ok(())
    }

    pub fn total_params(&self) -> u64 {
        let p = &self.params;
        p.attention
            + p.recurrent
            + p.mlp
            + p.shared_experts
            + p.routed_experts
            + p.other
            + p.embedding
            + p.head
            + p.lookup
    }

    /// The total less the routed experts that a token does not use.
    pub fn active_params(&self) -> u64 {
        let unused = self.experts.map_or(0, |experts| {
            self.params.routed_experts / u64::from(experts.count)
                * u64::from(experts.count - experts.per_token)
        });
        self.total_params() - unused
    }

    /// Over all attention layers, before any window fills and with no copies across ranks.
    pub fn kv_bytes_per_token(&self, kv_dtype: Dtype) -> f64 {
        self.full_kv_bytes_per_token(kv_dtype) + self.window_kv_bytes_per_token(kv_dtype)
    }

    /// The part that is kept for every token.
    pub fn full_kv_bytes_per_token(&self, kv_dtype: Dtype) -> f64 {
        self.attention.cached_bytes_per_token(false, kv_dtype)
    }

    /// The part that is kept only for the last `attention.window_tokens`.
    pub fn window_kv_bytes_per_token(&self, kv_dtype: Dtype) -> f64 {
        self.attention.cached_bytes_per_token(true, kv_dtype)
    }

    /// Recurrent state of one sequence.
    pub fn state_bytes(&self) -> f64 {
        self.recurrent.map_or(0.0, |recurrent| recurrent.state_bytes as f64)
    }

    /// The type that the checkpoint is known by: its quantised one, or else its 16-bit one.
    pub fn weight_dtype(&self) -> Dtype {
        self.quantization.as_ref().map_or(self.dtype, |quantization| quantization.dtype)
    }
}
