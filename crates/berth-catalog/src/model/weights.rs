//! How weights are stored, and so how many bytes each part of a model takes.

use std::ops::Add;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::{Dtype, Model};

/// One format of a checkpoint's weights, and which of them are stored in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quantization {
    /// The nearest named format: 3-bit GPTQ is `Int4`.
    pub dtype: Dtype,
    /// This includes scales and zero points.
    pub bytes_per_weight: f64,
    /// What the products are computed in, on a chip that has it. `None` when only weights are
    /// quantised, so that arithmetic is 16-bit.
    pub arithmetic: Option<Dtype>,
    /// The side of a block that shares a scale, which every rank's slice must be a multiple of.
    pub block: Option<u32>,
    pub covers: Coverage,
}

impl Quantization {
    /// A format as it is usually applied: to every block, and in GGUF to the embeddings too.
    pub(crate) fn plain(dtype: Dtype) -> Self {
        let arithmetic = (dtype != Dtype::Int4 && !dtype.is_gguf()).then_some(dtype);
        let ends = if dtype.is_gguf() { 1.0 } else { 0.0 };
        let covers = Coverage { head: ends, embedding: ends, ..Coverage::BLOCKS };
        Self { dtype, bytes_per_weight: dtype.bytes(), arithmetic, block: None, covers }
    }
}

/// The share of each kind of weight that is stored in a format, from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub attention: f64,
    pub recurrent: f64,
    pub mlp: f64,
    pub shared_experts: f64,
    pub routed_experts: f64,
    /// The output matrix, also where it is the input matrix.
    #[serde(default, skip_serializing_if = "is_default")]
    pub head: f64,
    /// An input matrix of its own, and other tables that are looked up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub embedding: f64,
}

impl Coverage {
    /// Everything between the input matrix and the output matrix.
    pub(crate) const BLOCKS: Self = Self {
        attention: 1.0,
        recurrent: 1.0,
        mlp: 1.0,
        shared_experts: 1.0,
        routed_experts: 1.0,
        head: 0.0,
        embedding: 0.0,
    };

    pub fn is_only_routed_experts(&self) -> bool {
        self.attention + self.recurrent + self.mlp + self.shared_experts == 0.0
    }

    /// How many of the model's parameters this covers.
    pub(crate) fn params_of(&self, model: &Model) -> f64 {
        let params = &model.params;
        let (head, looked_up) = model.end_params();
        self.attention * params.attention as f64
            + self.recurrent * params.recurrent as f64
            + self.mlp * params.mlp as f64
            + self.shared_experts * params.shared_experts as f64
            + self.routed_experts * params.routed_experts as f64
            + self.head * head as f64
            + self.embedding * looked_up as f64
    }
}

/// Weights that a step treats alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct WeightPart {
    pub params: f64,
    pub bytes: f64,
    /// How many of `params` are multiplied in fewer than 16 bits, on a chip that can.
    pub low_precision_params: f64,
    /// How many of `bytes` hold weights of 4 bits or fewer, which have to be unpacked.
    pub packed_bytes: f64,
}

impl WeightPart {
    pub fn scaled(self, share: f64) -> Self {
        Self {
            params: self.params * share,
            bytes: self.bytes * share,
            low_precision_params: self.low_precision_params * share,
            packed_bytes: self.packed_bytes * share,
        }
    }
}

impl Add for WeightPart {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            params: self.params + other.params,
            bytes: self.bytes + other.bytes,
            low_precision_params: self.low_precision_params + other.low_precision_params,
            packed_bytes: self.packed_bytes + other.packed_bytes,
        }
    }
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
    /// The output matrix, which is read in every step even when it is the input matrix.
    pub head: WeightPart,
    /// What is held but not read whole by a step: tables that are looked up, and a vision tower.
    pub idle_bytes: f64,
    /// What the low-precision products outside the routed experts are computed in. Of several
    /// formats this is the widest, and of none it is the experts'.
    pub arithmetic: Dtype,
    pub expert_arithmetic: Dtype,
}

impl Weights {
    pub fn bytes(&self) -> f64 {
        self.attention.bytes + self.mlp.bytes + self.experts.bytes + self.head.bytes + self.idle_bytes
    }
}

impl Model {
    /// Every format in which the checkpoint stores quantised weights.
    pub fn quantizations(&self) -> impl Iterator<Item = &Quantization> {
        self.quantization.iter().chain(&self.other_quantizations)
    }

    /// Drops the formats that hold no weights, and makes the one that holds most the model's own.
    pub(crate) fn set_quantizations(&mut self, mut formats: Vec<Quantization>) {
        formats.retain(|format| format.covers.params_of(self) > 0.0);
        formats.sort_by(|a, b| b.covers.params_of(self).total_cmp(&a.covers.params_of(self)));
        let mut formats = formats.into_iter();
        self.quantization = formats.next();
        self.other_quantizations = formats.collect();
    }

    /// The parameters of the output matrix, and of the tables that are only looked up.
    fn end_params(&self) -> (u64, u64) {
        match self.params.head {
            0 => (self.params.embedding, self.params.lookup),
            head => (head, self.params.embedding + self.params.lookup),
        }
    }

    pub fn weights(&self) -> Weights {
        let params = &self.params;
        let (head, looked_up) = self.end_params();
        let expert_arithmetic = self.arithmetic(|covers| covers.routed_experts);
        let arithmetic = self.arithmetic(|covers| covers.attention + covers.recurrent + covers.mlp);
        Weights {
            attention: self.stored(params.attention, |covers| covers.attention)
                + self.stored(params.recurrent, |covers| covers.recurrent),
            mlp: self.stored(params.mlp, |covers| covers.mlp)
                + self.stored(params.shared_experts, |covers| covers.shared_experts)
                + self.stored(params.other, |_| 0.0),
            experts: self.stored(params.routed_experts, |covers| covers.routed_experts),
            head: self.stored(head, |covers| covers.head),
            idle_bytes: self.stored(looked_up, |covers| covers.embedding).bytes
                + self.stored(params.vision, |_| 0.0).bytes,
            arithmetic: arithmetic.or(expert_arithmetic).unwrap_or(self.dtype),
            expert_arithmetic: expert_arithmetic.unwrap_or(self.dtype),
        }
    }

    /// One kind of weight, of which `share` tells how much each format holds. The rest is not quantised.
    fn stored(&self, params: u64, share: fn(&Coverage) -> f64) -> WeightPart {
        let (params, wide_bytes) = (params as f64, self.dtype.bytes());
        let mut part = WeightPart { params, bytes: params * wide_bytes, ..WeightPart::default() };
        for format in self.quantizations() {
            let covered = params * share(&format.covers);
            part.bytes -= covered * (wide_bytes - format.bytes_per_weight);
            if format.arithmetic.is_some() {
                part.low_precision_params += covered;
            }
            if format.dtype.bits() <= 4 {
                part.packed_bytes += covered * format.bytes_per_weight;
            }
        }
        part
    }

    fn arithmetic(&self, share: fn(&Coverage) -> f64) -> Option<Dtype> {
        let formats = self.quantizations().filter(|format| share(&format.covers) > 0.0);
        formats.filter_map(|format| format.arithmetic).max_by_key(|dtype| dtype.bits())
    }

    /// This model as a checkpoint of that type usually stores it, or itself if it already has the type.
    ///
    /// Published 4-bit checkpoints of expert models leave latent attention in 16 bits, and MXFP4
    /// ones all attention.
    pub fn with_weight_dtype(&self, dtype: Dtype) -> Self {
        if dtype == self.weight_dtype() {
            return self.clone();
        }
        let unquantized = Self { quantization: None, other_quantizations: Vec::new(), ..self.clone() };
        if dtype.bits() >= 16 {
            return Self { dtype, ..unquantized };
        }
        let mut format = Quantization::plain(dtype);
        let wide_attention = dtype.bits() == 4
            && !dtype.is_gguf()
            && self.experts.is_some()
            && (dtype == Dtype::Mxfp4 || self.attention.latent.is_some());
        if wide_attention {
            format.covers = Coverage { attention: 0.0, recurrent: 0.0, ..format.covers };
        }
        Self { quantization: Some(format), ..unquantized }
    }
}
