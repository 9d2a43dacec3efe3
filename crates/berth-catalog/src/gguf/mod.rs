//! Sizing a model from the header of a llama.cpp `.gguf` file.

mod fields;
mod header;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::LazyLock;

use berth_files::excerpt;
use serde::Deserialize;

use header::{BY_CONFIG, Header, MAGIC, Tensor};

use crate::config::{self, Companions};
use crate::error::invalid;
use crate::{CheckpointFormat, Coverage, Dtype, Model, Quantization, Result, own};

/// See `data/gguf.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Format {
    tensor_types: Vec<(u32, f64, f64)>,
    file_types: BTreeMap<String, Dtype>,
    architectures: BTreeMap<String, String>,
    fields: BTreeMap<String, String>,
}

static FORMAT: LazyLock<Format> =
    LazyLock::new(|| toml::from_str(include_str!("../../data/gguf.toml")).expect("gguf.toml is valid"));

/// The tensors may differ from the parameters that the metadata implies by this share, for norms, biases
/// and a draft layer, before the user is warned.
const MOST_UNEXPLAINED_SHARE: f64 = 0.05;
/// A file that averages more bytes than this for a weight is not quantised.
const LEAST_WIDE_BYTES: f64 = 1.9;

/// Whether a file starts as GGUF does. A pipe is not opened, since that would use up its first bytes.
pub(crate) fn is_gguf(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == MAGIC
}

pub(crate) fn load(path: &Path) -> Result<Model> {
    let name = path.to_string_lossy();
    let file = File::open(path).map_err(|error| invalid!("cannot read {}: {error}", excerpt(&name)))?;
    let model =
        Model::from_gguf(&own::stem(&name), BufReader::new(file)).map_err(|error| error.within(&name))?;
    Ok(Model { checkpoint: Some(name.into_owned()), ..model })
}

impl Model {
    /// Sizes the model in a GGUF file, of which only the header is read.
    pub fn from_gguf(name: &str, file: impl Read) -> Result<Self> {
        let header = Header::read(file)?;
        let stated = |key: &str| header.metadata.get(key);
        let architecture = stated("general.architecture").and_then(|name| name.as_str()).ok_or_else(|| {
            invalid!("the GGUF file names no architecture; of a model in several parts give the first, or {BY_CONFIG}")
        })?;
        if architecture == "clip" {
            return Err(invalid!("this GGUF file is a vision projector; give --model the model's own file"));
        }
        if stated(&format!("{architecture}.pooling_type")).is_some_and(|kind| *kind != 0) {
            return Err(config::pooling::refusal("its GGUF header has a pooling type"));
        }
        let parts = stated("split.count").and_then(|count| count.as_u64()).unwrap_or(1);
        let lists_every_tensor = parts <= 1 && !header.tensors.is_empty();
        let config = fields::config(&header, architecture, lists_every_tensor);
        let mut model = config::size(name, &config, &Companions::default())
            .map_err(|error| invalid!("from its GGUF header, {error}. You can also {BY_CONFIG}"))?;
        (model.format, model.dtype) = (CheckpointFormat::Gguf, Dtype::Fp16);

        let file_type =
            stated("general.file_type").and_then(|id| FORMAT.file_types.get(&id.to_string()).copied());
        if header.tensors.is_empty() {
            let dtype = file_type
                .ok_or_else(|| invalid!("the GGUF file states no type that is known; {BY_CONFIG}"))?;
            return Ok(model.with_weight_dtype(dtype));
        }
        model.set_quantizations(formats(&header.tensors, file_type)?);
        let (listed, sized) =
            (header.tensors.iter().map(Tensor::weights).sum::<f64>(), model.total_params() as f64);
        if lists_every_tensor && (listed / sized - 1.0).abs() > MOST_UNEXPLAINED_SHARE {
            model.assumptions.push(format!(
                "its GGUF tensors hold {:.2} billion parameters, but its metadata comes to {:.2} billion, which \
                 is what berth uses; to be sure, {BY_CONFIG}",
                listed / 1e9,
                sized / 1e9
            ));
        }
        Ok(model)
    }
}

/// The kinds of weight that a GGUF file may store in different types.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Mixers,
    Mlp,
    SharedExperts,
    RoutedExperts,
    Head,
    Embedding,
}

impl Kind {
    const ALL: [Self; 6] =
        [Self::Mixers, Self::Mlp, Self::SharedExperts, Self::RoutedExperts, Self::Head, Self::Embedding];

    /// `None` for norms, biases and routers, which are not quantised.
    fn of(tensor: &Tensor) -> Option<Self> {
        let has = |part: &str| tensor.name.contains(part);
        if tensor.shape.len() < 2 || has("bias") || has("ffn_gate_inp") {
            return None;
        }
        if tensor.name == "output.weight" {
            return Some(Self::Head);
        }
        let marks = [
            ("token_embd", Self::Embedding),
            ("_exps", Self::RoutedExperts),
            ("_shexp", Self::SharedExperts),
            ("ffn_", Self::Mlp),
        ];
        Some(marks.into_iter().find(|(mark, _)| has(mark)).map_or(Self::Mixers, |(_, kind)| kind))
    }

    fn coverage(self) -> Coverage {
        let is = |kind: Self| f64::from(self == kind);
        Coverage {
            attention: is(Self::Mixers),
            recurrent: is(Self::Mixers),
            mlp: is(Self::Mlp),
            shared_experts: is(Self::SharedExperts),
            routed_experts: is(Self::RoutedExperts),
            head: is(Self::Head),
            embedding: is(Self::Embedding),
        }
    }
}

/// A format for each kind of weight, with the mean bytes of its tensors. A kind that this part of a split
/// file lacks takes the mean of all the tensors.
fn formats(tensors: &[Tensor], file_type: Option<Dtype>) -> Result<Vec<Quantization>> {
    let mut sized = Vec::new();
    for tensor in tensors {
        let known = FORMAT.tensor_types.iter().find(|(id, ..)| *id == tensor.type_id);
        let (_, block_weights, block_bytes) = known
            .ok_or_else(|| invalid!("the GGUF tensor type {} is not known; {BY_CONFIG}", tensor.type_id))?;
        sized.extend(Kind::of(tensor).map(|kind| (kind, tensor.weights(), block_bytes / block_weights)));
    }
    let mean_bytes = |wanted: Option<Kind>| {
        let tensors = sized.iter().filter(|(kind, ..)| wanted.is_none_or(|wanted| wanted == *kind));
        let (weights, bytes) =
            tensors.fold((0.0, 0.0), |sum, (_, weights, each)| (sum.0 + weights, sum.1 + weights * each));
        (weights > 0.0).then(|| (bytes / weights).min(Dtype::Fp32.bytes()))
    };
    let overall = mean_bytes(None).ok_or_else(|| invalid!("the GGUF file lists no matrices; {BY_CONFIG}"))?;
    let distance = |dtype: &Dtype| (dtype.bytes() - overall).abs();
    let nearest = if overall > LEAST_WIDE_BYTES {
        Some(Dtype::nearest(overall))
    } else {
        Dtype::gguf_types().min_by(|a, b| distance(a).total_cmp(&distance(b)))
    };
    let dtype = file_type.or(nearest).expect("there are GGUF types");
    if dtype.bits() == 16 {
        return Ok(Vec::new());
    }
    let format = |kind: Kind| {
        let tied = || mean_bytes(Some(Kind::Embedding)).filter(|_| kind == Kind::Head);
        let bytes_per_weight = mean_bytes(Some(kind)).or_else(tied).unwrap_or(overall);
        Quantization { dtype, bytes_per_weight, arithmetic: None, block: None, covers: kind.coverage() }
    };
    Ok(Kind::ALL.map(format).to_vec())
}
