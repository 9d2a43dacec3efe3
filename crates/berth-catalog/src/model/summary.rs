//! A model as the few numbers of its model card, and the fuller shape that they imply.

use serde::{Deserialize, Serialize};

use super::MAX_PARAMS;
use crate::error::{in_range, invalid};
use crate::{Attention, CheckpointFormat, Dtype, Experts, Latent, Model, Params, Quantization, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Summary {
    pub name: String,
    /// In billions.
    pub total_params_b: f64,
    pub active_params_b: f64,
    pub n_layers: u32,
    pub n_kv_heads: u32,
    pub head_dim: u32,
    pub n_heads: u32,
    #[serde(default = "two")]
    pub bytes_per_param: f64,
    #[serde(default = "two")]
    pub bytes_per_kv: f64,
    #[serde(default)]
    pub attn: AttentionKind,
    #[serde(default)]
    pub kv_lora_rank: u32,
    #[serde(default)]
    pub qk_rope_head_dim: u32,
    /// A format's name, where its width does not tell it: `int8`, `nvfp4`.
    #[serde(default)]
    pub weight_fmt: String,
    #[serde(default)]
    pub kv_fmt: String,
}

fn two() -> f64 {
    2.0
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AttentionKind {
    #[default]
    #[serde(alias = "mha", alias = "mqa")]
    Gqa,
    Mla,
}

/// A summary has no context, so none that models offer is ruled out.
const ASSUMED_CONTEXT_TOKENS: u32 = 1 << 20;
/// Only the share of experts that a token uses matters to a step, not their number.
const ASSUMED_EXPERTS_PER_TOKEN: u32 = 8;
/// Attention is at most this share of what a token uses, whatever its heads suggest.
const MAX_ATTENTION_SHARE: f64 = 0.45;
const MAX_SIZE: f64 = 16384.0;

impl Model {
    pub fn summary(&self) -> Summary {
        let (attention, weight_dtype) = (&self.attention, self.weight_dtype());
        let kv_dtype = self.kv_dtype.unwrap_or(self.dtype);
        let width = |dtype: Dtype| f64::from(dtype.bits()) / 8.0;
        Summary {
            name: self.name.clone(),
            total_params_b: self.total_params() as f64 / 1e9,
            active_params_b: self.active_params() as f64 / 1e9,
            n_layers: self.layers,
            n_kv_heads: if attention.latent.is_some() { attention.heads } else { attention.kv_heads },
            head_dim: attention.value_head_dim,
            n_heads: attention.heads,
            bytes_per_param: width(weight_dtype),
            bytes_per_kv: width(kv_dtype),
            attn: if attention.latent.is_some() { AttentionKind::Mla } else { AttentionKind::Gqa },
            kv_lora_rank: attention.latent.map_or(0, |latent| latent.kv_lora_rank),
            qk_rope_head_dim: attention.latent.map_or(0, |latent| latent.rope_head_dim),
            weight_fmt: String::new(),
            kv_fmt: String::new(),
        }
    }
}

impl Summary {
    /// `origin` in this summary's precision, if the summary still has its shape; else [`Summary::model`].
    pub fn model_from(&self, origin: &Model) -> Result<Model> {
        let before = origin.summary();
        if self.shape() != before.shape() {
            return self.model();
        }
        let (weight_dtype, kv_dtype) = self.dtypes()?;
        let kept = self.bytes_per_param == before.bytes_per_param && self.weight_fmt.is_empty();
        let model = if kept { origin.clone() } else { origin.with_weight_dtype(weight_dtype) };
        Ok(Model { name: self.name.clone(), kv_dtype: narrow(kv_dtype), ..model })
    }

    fn shape(&self) -> impl PartialEq {
        let sizes = [self.n_layers, self.n_kv_heads, self.head_dim, self.n_heads];
        (
            self.total_params_b,
            self.active_params_b,
            sizes,
            self.attn,
            self.kv_lora_rank,
            self.qk_rope_head_dim,
        )
    }

    /// The types of the weights and of the KV cache.
    pub fn dtypes(&self) -> Result<(Dtype, Dtype)> {
        let dtype = |field, bytes, format: &str| {
            let nearest = Dtype::nearest(in_range(field, bytes, 0.125, 4.0)?);
            Ok::<_, crate::Error>(
                format.parse().ok().filter(|named: &Dtype| named.bits() == nearest.bits()).unwrap_or(nearest),
            )
        };
        Ok((
            dtype("bytes_per_param", self.bytes_per_param, &self.weight_fmt)?,
            dtype("bytes_per_kv", self.bytes_per_kv, &self.kv_fmt)?,
        ))
    }

    /// A model with these totals, in which every layer keeps a full cache.
    pub fn model(&self) -> Result<Model> {
        let total = in_range("total_params_b", self.total_params_b, 1e-4, MAX_PARAMS / 1e9)? * 1e9;
        let least_active = self.total_params_b / 1000.0;
        let active =
            in_range("active_params_b", self.active_params_b, least_active, self.total_params_b)? * 1e9;
        let attention = self.attention()?;
        let (weight_dtype, kv_dtype) = self.dtypes()?;

        let [layers, heads, kv_heads, d] =
            [self.n_layers, self.n_heads, self.n_kv_heads, self.head_dim].map(f64::from);
        let by_heads = layers * 2.0 * heads * d * (heads + kv_heads) * d;
        let attention_params = by_heads.min(MAX_ATTENTION_SHARE * active);
        let hidden = attention_params / (layers * 2.0 * (heads + kv_heads) * d);

        // With k of E experts in use, total − active = routed × (1 − k/E).
        let k = f64::from(ASSUMED_EXPERTS_PER_TOKEN);
        let count = (k * (total - attention_params) / (active - attention_params)).ceil();
        let routed = if active < total && count > k { (total - active) / (1.0 - k / count) } else { 0.0 };
        let mlp = total - attention_params - routed;
        let width = |params: f64| ((params / (layers * 3.0 * hidden)) as u32).max(1);
        let experts = (routed > 0.0).then(|| Experts {
            layers: self.n_layers,
            count: count as u32,
            per_token: ASSUMED_EXPERTS_PER_TOKEN,
            width: width(routed / count),
            latent_width: None,
        });

        let quantized = self.bytes_per_param != 2.0;
        Ok(Model {
            name: self.name.clone(),
            checkpoint: None,
            has_remote_code: false,
            quant_method: None,
            format: CheckpointFormat::HuggingFace,
            architecture: "summary".to_owned(),
            layers: self.n_layers,
            hidden_size: (hidden.round() as u32).max(1),
            vocab_size: 0,
            context_tokens: ASSUMED_CONTEXT_TOKENS,
            attention,
            recurrent: None,
            mlp_layers: if experts.is_some() { 0 } else { self.n_layers },
            mlp_width: width(mlp),
            experts,
            params: Params {
                attention: attention_params.round() as u64,
                mlp: mlp.round() as u64,
                routed_experts: routed.round() as u64,
                ..Params::default()
            },
            dtype: Dtype::Bf16,
            quantization: quantized.then(|| Quantization {
                bytes_per_weight: self.bytes_per_param,
                ..Quantization::plain(weight_dtype)
            }),
            other_quantizations: Vec::new(),
            rotary_table_bytes: 0,
            kv_dtype: narrow(kv_dtype),
            assumptions: vec![
                "its width and experts are inferred from its totals, and its context is unknown".into(),
            ],
        })
    }

    fn attention(&self) -> Result<Attention> {
        let size = |field, size: u32| in_range(field, f64::from(size), 1.0, MAX_SIZE).map(|_| size);
        let (heads, kv_heads) = (size("n_heads", self.n_heads)?, size("n_kv_heads", self.n_kv_heads)?);
        let latent = match self.attn {
            AttentionKind::Gqa if !heads.is_multiple_of(kv_heads) => {
                return Err(invalid!("`n_kv_heads` ({kv_heads}) must divide `n_heads` ({heads})"));
            }
            AttentionKind::Gqa => None,
            AttentionKind::Mla => Some(Latent {
                kv_lora_rank: size("kv_lora_rank", self.kv_lora_rank)?,
                rope_head_dim: in_range("qk_rope_head_dim", self.qk_rope_head_dim.into(), 0.0, MAX_SIZE)?
                    as u32,
            }),
        };
        Ok(Attention {
            heads,
            kv_heads: if latent.is_some() { 1 } else { kv_heads },
            head_dim: size("head_dim", self.head_dim)? + latent.map_or(0, |latent| latent.rope_head_dim),
            value_head_dim: self.head_dim,
            full_layers: size("n_layers", self.n_layers)?,
            latent,
            ..Attention::default()
        })
    }
}

/// A KV type worth naming: any but the 16-bit default.
fn narrow(kv_dtype: Dtype) -> Option<Dtype> {
    Some(kv_dtype).filter(|dtype| dtype.bits() != 16)
}
