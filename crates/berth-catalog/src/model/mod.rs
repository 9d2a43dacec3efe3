//! Model architectures, reduced to the counts that decide memory and time.

mod hub;
mod load;
mod summary;
mod weights;

use serde::{Deserialize, Serialize};

pub use summary::{AttentionKind, Summary};
pub use weights::{Coverage, Quantization, WeightPart, Weights};

use crate::error::in_range;
use crate::{Dtype, Result};

/// Dozens of times the largest model in use.
pub(crate) const MAX_PARAMS: f64 = 1e14;

/// A model's text decoder, and how its checkpoint stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// The catalog key, Hugging Face id or file name.
    pub name: String,
    /// What an engine is told to serve: a Hugging Face id or a checkpoint's folder.
    pub checkpoint: Option<String>,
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
    pub quantization: Option<Quantization>,
    /// The KV cache's type, where the checkpoint names one.
    pub kv_dtype: Option<Dtype>,
    /// What was taken for granted because the config does not say. Show these to the user.
    pub assumptions: Vec<String>,
}

/// The layers that keep a KV cache.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attention {
    pub heads: u32,
    /// 1 for latent attention, whose cache every rank holds whole.
    pub kv_heads: u32,
    /// Width of a query or key head.
    pub head_dim: u32,
    pub value_head_dim: u32,
    /// Layers that keep every token.
    pub full_layers: u32,
    /// Layers that keep only the last `window_tokens` (a sliding window or a chunk).
    pub window_layers: u32,
    pub window_tokens: u32,
    pub latent: Option<Latent>,
    pub sparse: Option<Sparse>,
}

/// Multi-head latent attention: a layer caches `kv_lora_rank + rope_head_dim` numbers a token.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latent {
    pub kv_lora_rank: u32,
    pub rope_head_dim: u32,
}

/// Sparse attention: an indexer picks the `top_tokens` that a query reads, though all are stored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sparse {
    pub top_tokens: u32,
    pub index_heads: u32,
    pub index_head_dim: u32,
}

/// Mamba, linear-attention or convolution layers, whose state does not grow with the sequence.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recurrent {
    pub layers: u32,
    /// For one sequence, over all those layers.
    pub state_elements: u64,
    pub state_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Experts {
    pub layers: u32,
    /// Routed experts in a layer.
    pub count: u32,
    pub per_token: u32,
    pub width: u32,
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
    /// A vision tower, which engines load but which is no part of the text model's total.
    pub vision: u64,
}

impl Attention {
    pub fn layers(&self) -> u32 {
        self.full_layers + self.window_layers
    }

    /// Numbers that one layer caches for one token, over all KV heads.
    pub fn kv_elements(&self) -> u64 {
        match self.latent {
            Some(latent) => u64::from(latent.kv_lora_rank) + u64::from(latent.rope_head_dim),
            None => u64::from(self.kv_heads) * (u64::from(self.head_dim) + u64::from(self.value_head_dim)),
        }
    }

    /// Bytes that the sparse-attention indexer caches for one token over all layers: an FP8 key and
    /// its 4-byte scale in each.
    pub fn indexer_bytes_per_token(&self) -> u64 {
        self.sparse.map_or(0, |sparse| u64::from(self.layers()) * (u64::from(sparse.index_head_dim) + 4))
    }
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
        within("kv_heads", attention.kv_heads, 1, attention.heads)?;
        for (name, size) in [
            ("hidden_size", self.hidden_size),
            ("context_tokens", self.context_tokens),
            ("head_dim", attention.head_dim),
            ("value_head_dim", attention.value_head_dim),
        ] {
            within(name, size, 1, 1 << 28)?;
        }
        if let Some(experts) = self.experts {
            within("per_token", experts.per_token, 1, experts.count)?;
            within("experts.layers", experts.layers, 1, layers)?;
        }
        if let Some(quantization) = &self.quantization {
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
        f64::from(self.attention.full_layers) * self.attention.kv_elements() as f64 * kv_dtype.bytes()
    }

    /// The part that is kept only for the last `attention.window_tokens`.
    pub fn window_kv_bytes_per_token(&self, kv_dtype: Dtype) -> f64 {
        f64::from(self.attention.window_layers) * self.attention.kv_elements() as f64 * kv_dtype.bytes()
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
