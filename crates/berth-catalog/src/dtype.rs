//! Number formats of weights and of the KV cache.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::error::invalid;
use berth_files::excerpt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
pub enum Dtype {
    Fp32,
    Bf16,
    Fp16,
    Fp8,
    Int8,
    Nvfp4,
    Mxfp4,
    Int4,
    /// One of llama.cpp's types.
    Gguf(GgufType),
}

/// A type that llama.cpp quantises a checkpoint to, or keeps its cache in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GgufType(u8);

/// Each GGUF type's name, its nominal bits, and its average bits over every parameter of Llama 3.1 8B
/// (llama.cpp's `tools/quantize/README.md`). The last two are also cache types, and take the bits of
/// their blocks: 18 and 34 bytes for 32 numbers.
const GGUF_TYPES: [(&str, u32, f64); 10] = [
    ("q2_k", 2, 3.16),
    ("q3_k_m", 3, 4.00),
    ("iq4_xs", 4, 4.46),
    ("q4_k_s", 4, 4.67),
    ("q4_k_m", 4, 4.89),
    ("q5_k_s", 5, 5.57),
    ("q5_k_m", 5, 5.70),
    ("q6_k", 6, 6.56),
    ("q4_0", 4, 4.50),
    ("q8_0", 8, 8.50),
];

/// Each format's name, then the spellings that engines and checkpoints use.
const SPELLINGS: [(Dtype, &[&str]); 8] = [
    (Dtype::Fp32, &["fp32", "float32", "f32"]),
    (Dtype::Bf16, &["bf16", "bfloat16"]),
    (Dtype::Fp16, &["fp16", "float16", "f16", "half"]),
    (Dtype::Fp8, &["fp8", "float8", "fp8_e4m3", "fp8_e5m2", "float8_e4m3fn"]),
    (Dtype::Int8, &["int8", "w8a8"]),
    (Dtype::Nvfp4, &["nvfp4", "fp4"]),
    (Dtype::Mxfp4, &["mxfp4"]),
    (Dtype::Int4, &["int4", "awq", "gptq", "w4a16"]),
];

impl Dtype {
    pub fn name(self) -> &'static str {
        match self {
            Self::Gguf(GgufType(index)) => GGUF_TYPES[usize::from(index)].0,
            _ => SPELLINGS.iter().find(|(dtype, _)| *dtype == self).expect("every format is spelt").1[0],
        }
    }

    pub fn is_gguf(self) -> bool {
        matches!(self, Self::Gguf(_))
    }

    pub(crate) fn gguf_types() -> impl Iterator<Item = Self> {
        (0..GGUF_TYPES.len() as u8).map(|index| Self::Gguf(GgufType(index)))
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Fp32 => 32,
            Self::Bf16 | Self::Fp16 => 16,
            Self::Fp8 | Self::Int8 => 8,
            Self::Nvfp4 | Self::Mxfp4 | Self::Int4 => 4,
            Self::Gguf(GgufType(index)) => GGUF_TYPES[usize::from(index)].1,
        }
    }

    /// Bytes for one number with its share of the scales: a byte for 16 in NVFP4, a byte for 32 in
    /// MXFP4, and a 2-byte scale with a 4-bit zero point for 128 in INT4.
    pub fn bytes(self) -> f64 {
        let scales = match self {
            Self::Nvfp4 => 1.0 / 16.0,
            Self::Mxfp4 => 1.0 / 32.0,
            Self::Int4 => 2.5 / 128.0,
            Self::Gguf(GgufType(index)) => return GGUF_TYPES[usize::from(index)].2 / 8.0,
            _ => 0.0,
        };
        f64::from(self.bits()) / 8.0 + scales
    }

    /// The usual format that takes about this many bytes a number.
    pub fn nearest(bytes: f64) -> Self {
        match bytes {
            ..0.75 => Self::Int4,
            ..1.5 => Self::Fp8,
            ..3.0 => Self::Bf16,
            _ => Self::Fp32,
        }
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Dtype {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let wanted = text.trim().to_ascii_lowercase();
        let found = SPELLINGS.iter().find(|(_, spellings)| spellings.contains(&wanted.as_str()));
        let gguf = || Self::gguf_types().find(|dtype| dtype.name() == wanted);
        found.map(|(dtype, _)| *dtype).or_else(gguf).ok_or_else(|| {
            let all = SPELLINGS.iter().map(|(dtype, _)| *dtype).chain(Self::gguf_types());
            let names: Vec<_> = all.map(Self::name).collect();
            invalid!("unknown dtype {}; use one of {}", excerpt(text), names.join(", "))
        })
    }
}

impl From<Dtype> for &str {
    fn from(dtype: Dtype) -> Self {
        dtype.name()
    }
}

impl TryFrom<String> for Dtype {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}
