//! One run of one replica under one load.

use std::sync::Arc;

use berth_catalog::{Dtype, EngineKind, Model, Silicon};
use berth_files::{Error, Result, thousands};
use berth_physics::{Layout, Profile, Replica, Unrunnable};
use serde::{Deserialize, Serialize};

/// The most requests in a case, and the longest prompt or output.
pub const MAX_REQUESTS: u32 = 1_000_000;
const MAX_TOKENS: f64 = 1e7;
/// Load generators usually send ten requests for each client, and some hundreds in an open loop.
const REQUESTS_PER_CLIENT: u32 = 10;
const OPEN_LOOP_REQUESTS: u32 = 500;
/// The spread of lengths that are known only to vary.
const UNKNOWN_SPREAD: f64 = 0.5;
/// TensorRT-LLM's token limit is set for the workload: its longest prompt beside the decodes, or this.
const LEAST_TUNED_TOKENS: u32 = 2048;
/// What an operator tries when a model does not fit at the engine's default fraction.
const RAISED_FRACTIONS: [f64; 2] = [0.95, 0.99];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub model: Arc<Model>,
    pub silicon: Arc<Silicon>,
    pub layout: Layout,
    /// Means over the requests.
    pub prompt_tokens: f64,
    pub output_tokens: f64,
    /// Lengths are uniform within this share of their means; `None` if they vary in an unknown way.
    pub length_spread: Option<f64>,
    pub load: Load,
    pub num_requests: Option<u32>,
    pub stat: Stat,
    pub measured: Figures,
    /// Who measured it. Used only to leave a whole source out of a fit.
    pub source: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "load", rename_all = "lowercase")]
pub enum Load {
    /// All at once.
    Burst {
        concurrency: u32,
    },
    /// Each client sends its next request when its last has ended.
    Closed {
        concurrency: u32,
    },
    Poisson {
        rate_rps: f64,
    },
}

/// Which statistic over the requests the latencies are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stat {
    #[default]
    Mean,
    Median,
    /// The longest TTFT, with the mean TPOT.
    Tail,
}

/// Measured or predicted. TPOT includes stalls for other requests' prompts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    pub ttft_ms: Option<f64>,
    pub tpot_ms: Option<f64>,
    pub output_tok_s: Option<f64>,
}

impl Figures {
    pub(crate) fn each(self) -> [Option<f64>; 3] {
        [self.ttft_ms, self.tpot_ms, self.output_tok_s]
    }

    pub(crate) fn from_each([ttft_ms, tpot_ms, output_tok_s]: [Option<f64>; 3]) -> Self {
        Self { ttft_ms, tpot_ms, output_tok_s }
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }
}

impl Load {
    pub fn concurrency(self) -> Option<u32> {
        match self {
            Self::Burst { concurrency } | Self::Closed { concurrency } => Some(concurrency),
            Self::Poisson { .. } => None,
        }
    }
}

impl Case {
    /// Equal lengths, the mean, and nothing measured.
    pub fn new(
        model: impl Into<Arc<Model>>,
        silicon: impl Into<Arc<Silicon>>,
        layout: Layout,
        (prompt_tokens, output_tokens): (f64, f64),
        load: Load,
    ) -> Self {
        Self {
            model: model.into(),
            silicon: silicon.into(),
            layout,
            prompt_tokens,
            output_tokens,
            length_spread: Some(0.0),
            load,
            num_requests: None,
            stat: Stat::Mean,
            measured: Figures::default(),
            source: String::new(),
        }
    }

    /// Refuses lengths, loads and measurements that make no sense.
    pub fn check(&self) -> Result<()> {
        let most = f64::from(MAX_REQUESTS);
        let rate = if let Load::Poisson { rate_rps } = self.load { Some(rate_rps) } else { None };
        let ranges = [
            ("prompt_tokens", Some(self.prompt_tokens), 1.0, MAX_TOKENS),
            ("output_tokens", Some(self.output_tokens), 1.0, MAX_TOKENS),
            ("length_spread", self.length_spread, 0.0, 1.0),
            ("concurrency", self.load.concurrency().map(f64::from), 1.0, most),
            ("rate_rps", rate, 1e-6, 1e6),
            ("num_requests", self.num_requests.map(f64::from), 1.0, most),
            ("ttft_ms", self.measured.ttft_ms, 1e-3, 1e9),
            ("tpot_ms", self.measured.tpot_ms, 1e-3, 1e9),
            ("output_tok_s", self.measured.output_tok_s, 1e-6, 1e9),
        ];
        for (name, value, min, max) in ranges {
            if let Some(value) = value.filter(|value| !(min..=max).contains(value)) {
                let (value, max) = (berth_files::compact(value), thousands(max as u64));
                return Err(Error::new(format!("{name} is {value}, but must be from {min} to {max}")));
            }
        }
        self.layout.check().map_err(Error::new)
    }

    /// The requests in the run.
    pub fn requests(&self) -> u32 {
        match self.load {
            Load::Burst { concurrency } => concurrency,
            Load::Closed { concurrency } => {
                let usual = concurrency.saturating_mul(REQUESTS_PER_CLIENT).min(MAX_REQUESTS);
                self.num_requests.unwrap_or(usual)
            }
            Load::Poisson { .. } => self.num_requests.unwrap_or(OPEN_LOOP_REQUESTS),
        }
    }

    /// The stated spread of lengths, or else a usual one that stays within the context.
    pub fn spread(&self) -> f64 {
        let context = f64::from(self.layout.max_model_len.unwrap_or(self.model.context_tokens));
        let room = context / (self.prompt_tokens + self.output_tokens) - 1.0;
        self.length_spread.unwrap_or(room.clamp(0.0, UNKNOWN_SPREAD))
    }

    /// Whether no request ever shares the engine with another.
    pub fn is_lone(&self) -> bool {
        self.load.concurrency() == Some(1)
    }

    /// The layout, with what the case leaves open set as its operator must have.
    pub fn launched(&self, profile: &Profile) -> Result<(Layout, Replica), Unrunnable> {
        let stretch = 1.0 + self.spread();
        let mut layout = self.layout;
        if layout.engine.kind == EngineKind::Trtllm {
            let tokens = (self.prompt_tokens * stretch).ceil() as u32 + self.load.concurrency().unwrap_or(0);
            layout.max_num_batched_tokens.get_or_insert(tokens.max(LEAST_TUNED_TOKENS));
            // Its FP8 checkpoints carry the scales of an FP8 cache.
            if layout.weight_dtype.unwrap_or(self.model.weight_dtype()) == Dtype::Fp8 {
                layout.kv_dtype.get_or_insert(Dtype::Fp8);
            }
        }
        let longest = ((self.prompt_tokens + self.output_tokens) * stretch).ceil() as u64;
        let launch = |layout: Layout| {
            let replica = Replica::with_any_context(&self.model, &self.silicon, &layout, profile)?;
            if replica.pool.longest_request() < longest {
                let (longest, holds) = (thousands(longest), thousands(replica.pool.longest_request()));
                let cause = format!("a request of {longest} tokens does not fit in a KV cache of {holds}");
                return Err(Unrunnable::Memory(cause));
            }
            Ok((layout, replica))
        };
        launch(layout).or_else(|error| {
            let raised = RAISED_FRACTIONS.into_iter().filter(|_| layout.gpu_memory_utilization.is_none());
            let mut tried =
                raised.map(|share| launch(Layout { gpu_memory_utilization: Some(share), ..layout }));
            tried.find(Result::is_ok).unwrap_or(Err(error))
        })
    }
}
