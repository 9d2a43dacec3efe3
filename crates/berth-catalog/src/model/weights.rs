//! How weights are stored, and so how many bytes each part of a model takes.

use serde::{Deserialize, Serialize};

use crate::{Dtype, Model};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quantization {
    /// The nearest named format: 3-bit GPTQ is `Int4`.
    pub dtype: Dtype,
    /// With scales and zero points.
    pub bytes_per_weight: f64,
    /// What the products are computed in, on a chip that has it. `None` when only weights are
    /// quantised, so that arithmetic is 16-bit.
    pub arithmetic: Option<Dtype>,
    /// The side of a block that shares a scale, which every rank's slice must be a multiple of.
    pub block: Option<u32>,
    pub covers: Coverage,
}

impl Quantization {
    /// Every block in this format, and arithmetic too unless it is 4-bit integers.
    pub(crate) fn plain(dtype: Dtype) -> Self {
        let arithmetic = (dtype != Dtype::Int4).then_some(dtype);
        Self { dtype, bytes_per_weight: dtype.bytes(), arithmetic, block: None, covers: Coverage::ALL }
    }
}

/// The share of each kind of weight that is quantised, from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub attention: f64,
    pub recurrent: f64,
    pub mlp: f64,
    pub shared_experts: f64,
    pub routed_experts: f64,
}

impl Coverage {
    pub const ALL: Self =
        Self { attention: 1.0, recurrent: 1.0, mlp: 1.0, shared_experts: 1.0, routed_experts: 1.0 };
    pub const ROUTED_EXPERTS: Self =
        Self { attention: 0.0, recurrent: 0.0, mlp: 0.0, shared_experts: 0.0, routed_experts: 1.0 };
}

/// Weights that a step treats alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct WeightPart {
    pub params: f64,
    pub bytes: f64,
    /// How many of `params` are multiplied in [`Weights::arithmetic`]; the rest are 16-bit.
    pub low_precision_params: f64,
}

/// A checkpoint's weights over all ranks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Weights {
    /// Attention and recurrent layers, which data-parallel attention copies to every rank.
    pub attention: WeightPart,
    /// Dense MLPs, shared experts, routers and norms.
    pub mlp: WeightPart,
    /// Every routed expert of every layer.
    pub experts: WeightPart,
    /// The output matrix, read in every step even when it is the input matrix.
    pub head: WeightPart,
    /// Held but not read by a step: an untied input matrix and a vision tower.
    pub idle_bytes: f64,
    pub arithmetic: Dtype,
}

impl Weights {
    pub fn bytes(&self) -> f64 {
        self.attention.bytes + self.mlp.bytes + self.experts.bytes + self.head.bytes + self.idle_bytes
    }
}

impl Model {
    pub fn weights(&self) -> Weights {
        let (p, wide) = (&self.params, self.dtype.bytes());
        let quantization = self.quantization.as_ref();
        let narrow = quantization.map_or(wide, |q| q.bytes_per_weight);
        let covers = quantization.map_or(Coverage::ALL, |q| q.covers);
        let arithmetic = quantization.and_then(|q| q.arithmetic);
        let part = |kinds: &[(u64, f64)]| {
            let params: f64 = kinds.iter().map(|&(count, _)| count as f64).sum();
            let covered: f64 = kinds.iter().map(|&(count, share)| count as f64 * share).sum();
            WeightPart {
                params,
                bytes: covered * narrow + (params - covered) * wide,
                low_precision_params: if arithmetic.is_some() { covered } else { 0.0 },
            }
        };
        let (head, input) = if p.head == 0 { (p.embedding, 0) } else { (p.head, p.embedding) };
        Weights {
            attention: part(&[(p.attention, covers.attention), (p.recurrent, covers.recurrent)]),
            mlp: part(&[(p.mlp, covers.mlp), (p.shared_experts, covers.shared_experts), (p.other, 0.0)]),
            experts: part(&[(p.routed_experts, covers.routed_experts)]),
            head: part(&[(head, 0.0)]),
            idle_bytes: (input + p.vision) as f64 * wide,
            arithmetic: arithmetic.unwrap_or(self.dtype),
        }
    }

    /// This model as a checkpoint of that type usually stores it; itself if it already has the type.
    ///
    /// Published 4-bit checkpoints of expert models leave latent attention in 16 bits, and MXFP4
    /// ones all attention.
    pub fn with_weight_dtype(&self, dtype: Dtype) -> Self {
        if dtype == self.weight_dtype() {
            return self.clone();
        }
        if dtype.bits() >= 16 {
            return Self { dtype, quantization: None, ..self.clone() };
        }
        let wide_attention = dtype.bits() == 4
            && self.experts.is_some()
            && (dtype == Dtype::Mxfp4 || self.attention.latent.is_some());
        let attention = if wide_attention { 0.0 } else { 1.0 };
        let covers = Coverage { attention, recurrent: attention, ..Coverage::ALL };
        let quantization = Quantization { covers, ..Quantization::plain(dtype) };
        Self { quantization: Some(quantization), ..self.clone() }
    }
}
