//! One group's replica, with the questions that every engine's command line asks of it.

use berth_catalog::{CheckpointFormat, Dtype, EngineKind, SiliconClass};
use berth_physics::{Layout, Replica, Settings};

use super::draft::Draft;
use super::family::ModelFamily;
use super::process::{Process, Variable, Word};
use super::router::{Router, RouterProgram};
use super::{dynamo, llama_cpp, sglang, trtllm, vllm};
use crate::deployment::Deployment;

/// The port on which every replica serves.
pub const SERVER_PORT: u16 = 8000;
/// Most engines listen only on loopback unless told otherwise, where no router or container network reaches them.
pub(super) const EVERY_ADDRESS: &str = "0.0.0.0";
/// The first releases that have all the parsers of `launch_families.toml` for the models that they run.
const PARSERS_FROM: [(EngineKind, (u32, u32)); 3] =
    [(EngineKind::Vllm, (0, 16)), (EngineKind::Sglang, (1, 0)), (EngineKind::Trtllm, (1, 3))];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// Prefills and decodes.
    Both,
    Prefill,
    Decode,
}

impl Role {
    /// `prefill` or `decode`; none outside a split.
    pub(super) fn side_name(self) -> Option<&'static str> {
        match self {
            Self::Both => None,
            Self::Prefill => Some("prefill"),
            Self::Decode => Some("decode"),
        }
    }
}

pub(super) struct Server<'a> {
    pub(super) deployment: &'a Deployment,
    pub(super) layout: &'a Layout,
    pub(super) replica: &'a Replica,
    pub(super) role: Role,
    pub(super) family: &'static ModelFamily,
    /// Both sides of a split get the draft, because their handshake compares it.
    pub(super) draft: Option<&'a Draft>,
    pub(super) router: Option<&'a Router>,
}

/// A count that is worth a flag.
pub(super) fn above_one(count: u32) -> Option<u32> {
    (count > 1).then_some(count)
}

impl Server<'_> {
    pub(super) fn process(&self) -> Process {
        match self.settings().engine.kind {
            _ if self.is_dynamo_worker() => dynamo::worker(self),
            EngineKind::Vllm => vllm::process(self),
            EngineKind::Sglang => sglang::process(self),
            EngineKind::Trtllm => trtllm::process(self),
            EngineKind::LlamaCpp => llama_cpp::process(self),
        }
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.replica.settings
    }

    pub(super) fn is_dynamo_worker(&self) -> bool {
        self.router.is_some_and(|router| router.program == RouterProgram::Dynamo)
    }

    /// The CPU memory that extends this replica's prefix cache. The decode side of a split has no such cache.
    pub(super) fn offload_bytes(&self) -> Option<f64> {
        let features = &self.deployment.features;
        let has_cache = features.prefix_caching && self.role != Role::Decode;
        features.kv_offload_gb.filter(|&gb| has_cache && gb > 0.0).map(|gb| gb * 1e9)
    }

    /// The batch limit of one rank of data-parallel attention, which cannot be above the tokens of its step.
    pub(super) fn requests_per_rank(&self) -> u32 {
        let settings = self.settings();
        settings.max_num_seqs.div_ceil(settings.attention_dp()).min(settings.chunk_tokens())
    }

    /// Whether the engine turns 16-bit weights into FP8 as it loads them. Any other change of type needs
    /// another checkpoint.
    pub(super) fn converts_to_fp8(&self) -> bool {
        let model = &self.deployment.model;
        let can_convert = match self.replica.silicon.class {
            SiliconClass::Gpu | SiliconClass::Cpu => true,
            SiliconClass::Tpu => model.experts.is_none(),
            SiliconClass::Neuron => false,
        };
        matches!(self.settings().engine.kind, EngineKind::Vllm | EngineKind::Sglang)
            && model.format != CheckpointFormat::Gguf
            && can_convert
            && model.quantization.is_none()
            && self.settings().weight_dtype == Dtype::Fp8
    }

    /// The model's checkpoint if this engine can serve it in the simulated type, and otherwise a gap for one.
    pub(super) fn checkpoint(&self) -> Word {
        let (model, wanted) = (&self.deployment.model, self.settings().weight_dtype);
        let wants_gguf = self.settings().engine.kind == EngineKind::LlamaCpp;
        let casts = !wants_gguf
            && model.format != CheckpointFormat::Gguf
            && model.quantization.is_none()
            && wanted.bits() >= 16;
        let has_the_type = wanted == model.weight_dtype() || casts || self.converts_to_fp8();
        let usable =
            model.checkpoint.as_deref().filter(|path| has_the_type && (is_gguf(path) || !wants_gguf));
        usable.map_or(Variable::Model.into(), super::path_argument)
    }

    /// The type to compute in, where the engine would choose another. Both sides of a split must agree on it.
    pub(super) fn compute_dtype(&self) -> Option<&'static str> {
        let mut groups = self.deployment.prefill.iter().chain([&self.deployment.serving]);
        if self.replica.model.dtype == Dtype::Fp32 {
            Some("float32")
        } else if groups.any(|group| group.silicon.fp16_only) || self.layout.weight_dtype == Some(Dtype::Fp16)
        {
            Some("half")
        } else {
            None
        }
    }

    /// Whether a 16-bit KV cache was simulated although the checkpoint asks for a narrower one.
    pub(super) fn widens_kv(&self) -> bool {
        let declared = self.deployment.model.kv_dtype;
        self.settings().kv_dtype.bits() == 16 && declared.is_some_and(|dtype| dtype.bits() < 16)
    }

    /// An older release may refuse a parser's name, and would then not start at all.
    pub(super) fn knows_parsers(&self) -> bool {
        let engine = self.settings().engine;
        PARSERS_FROM.iter().any(|&(kind, from)| kind == engine.kind && engine.release() >= from)
    }

    /// Running a checkpoint's own Python is the user's choice, except for its publisher's copy of a model
    /// that cannot load otherwise.
    pub(super) fn trusts_remote_code(&self) -> bool {
        let owner = self.deployment.model.checkpoint.as_deref().and_then(|id| id.split_once('/'));
        owner.is_some_and(|(owner, _)| self.family.remote_code_from.as_deref() == Some(owner))
            && self.checkpoint() != Variable::Model.into()
    }
}

pub(super) fn is_gguf(path: &str) -> bool {
    path.to_ascii_lowercase().ends_with(".gguf")
}
