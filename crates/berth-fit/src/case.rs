//! One run of one deployment under one load.

use std::sync::Arc;

use berth_catalog::{Model, Silicon};
use berth_files::{Error, Result, thousands};
use berth_physics::Layout;
use serde::{Deserialize, Serialize};

/// The most requests in a case, and the longest prompt or output.
pub const MAX_REQUESTS: u32 = 1_000_000;
const MAX_TOKENS: f64 = 1e7;
const MAX_REPLICAS: f64 = 4096.0;
const MAX_DRAFT_TOKENS: f64 = 32.0;
/// Load generators usually send ten requests for each client, and some hundreds in an open loop.
const REQUESTS_PER_CLIENT: u32 = 10;
const OPEN_LOOP_REQUESTS: u32 = 500;
/// Lengths that are known only to vary are those of chat if both means are below this, and
/// otherwise uniform within this share of their means.
const CHAT_MEAN_TOKENS: f64 = 400.0;
const UNKNOWN_SPREAD: f64 = 0.5;
/// Load generators drop chat requests beyond about this many times the mean.
const CHAT_LONGEST: f64 = 4.4;

/// How the lengths of a case's requests vary around their mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lengths {
    /// Within this share of the mean.
    Uniform(f64),
    /// Exponential with its tail cut off, as in the ShareGPT conversations: most are short.
    Chat,
}

impl Lengths {
    /// The length at `quantile`, as a multiple of the mean.
    pub fn at(self, quantile: f64) -> f64 {
        /// The shortest length, and the scale and kept share of the exponential above it. They give a
        /// mean of 1, and `CHAT_LONGEST` at the top.
        const CHAT: (f64, f64, f64) = (0.03, 1.035, 0.98533);
        match self {
            Self::Uniform(spread) => 1.0 + spread * (2.0 * quantile - 1.0),
            Self::Chat => CHAT.0 - CHAT.1 * (1.0 - CHAT.2 * quantile).ln(),
        }
    }

    pub fn are_equal(self) -> bool {
        self == Self::Uniform(0.0)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub model: Arc<Model>,
    pub silicon: Arc<Silicon>,
    /// Of the replicas that decode.
    pub layout: Layout,
    pub replicas: u32,
    pub prefill: Option<PrefillReplicas>,
    pub draft: Option<Draft>,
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
    /// The table that it came from. Used only to report each table's errors.
    pub table: String,
}

/// The replicas that compute prompts in a prefill/decode split, on the case's accelerator.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PrefillReplicas {
    pub layout: Layout,
    pub replicas: u32,
}

/// Speculative decoding with a draft of the usual cost.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    pub tokens: u32,
    pub acceptance_rate: f64,
}

impl Draft {
    /// The accepted run and the model's own next token: 1 + a + … + a^k.
    pub fn tokens_per_step(self) -> f64 {
        (0..=self.tokens).map(|accepted| self.acceptance_rate.powi(accepted as i32)).sum()
    }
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
    /// Evenly spaced arrivals.
    Constant {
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
    /// The 99th percentiles over the requests.
    pub ttft_p99_ms: Option<f64>,
    pub tpot_p99_ms: Option<f64>,
}

/// How many figures there are.
pub(crate) const FIGURES: usize = 5;

impl Figures {
    pub(crate) fn each(self) -> [Option<f64>; FIGURES] {
        [self.ttft_ms, self.tpot_ms, self.output_tok_s, self.ttft_p99_ms, self.tpot_p99_ms]
    }

    pub(crate) fn from_each(each: [Option<f64>; FIGURES]) -> Self {
        let [ttft_ms, tpot_ms, output_tok_s, ttft_p99_ms, tpot_p99_ms] = each;
        Self { ttft_ms, tpot_ms, output_tok_s, ttft_p99_ms, tpot_p99_ms }
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }
}

impl Load {
    pub fn concurrency(self) -> Option<u32> {
        match self {
            Self::Burst { concurrency } | Self::Closed { concurrency } => Some(concurrency),
            Self::Poisson { .. } | Self::Constant { .. } => None,
        }
    }

    pub fn rate_rps(self) -> Option<f64> {
        match self {
            Self::Poisson { rate_rps } | Self::Constant { rate_rps } => Some(rate_rps),
            Self::Burst { .. } | Self::Closed { .. } => None,
        }
    }
}

impl Case {
    /// One replica, equal lengths, the mean, and nothing measured.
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
            replicas: 1,
            prefill: None,
            draft: None,
            prompt_tokens,
            output_tokens,
            length_spread: Some(0.0),
            load,
            num_requests: None,
            stat: Stat::Mean,
            measured: Figures::default(),
            source: String::new(),
            table: String::new(),
        }
    }

    /// Refuses lengths, loads and measurements that make no sense.
    pub fn check(&self) -> Result<()> {
        let most = f64::from(MAX_REQUESTS);
        let ranges = [
            ("prompt_tokens", Some(self.prompt_tokens), 1.0, MAX_TOKENS),
            ("output_tokens", Some(self.output_tokens), 1.0, MAX_TOKENS),
            ("length_spread", self.length_spread, 0.0, 1.0),
            ("concurrency", self.load.concurrency().map(f64::from), 1.0, most),
            ("rate_rps", self.load.rate_rps(), 1e-6, 1e6),
            ("replicas", Some(self.replicas.into()), 1.0, MAX_REPLICAS),
            ("prefill_replicas", self.prefill.map(|prefill| prefill.replicas.into()), 1.0, MAX_REPLICAS),
            ("draft_tokens", self.draft.map(|draft| draft.tokens.into()), 1.0, MAX_DRAFT_TOKENS),
            ("acceptance_rate", self.draft.map(|draft| draft.acceptance_rate), 0.0, 1.0),
            ("ttft_p99_ms", self.measured.ttft_p99_ms, 1e-3, 1e9),
            ("tpot_p99_ms", self.measured.tpot_p99_ms, 1e-3, 1e9),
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
        self.prefill.map_or(Ok(()), |prefill| prefill.layout.check()).map_err(Error::new)?;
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
            Load::Poisson { .. } | Load::Constant { .. } => self.num_requests.unwrap_or(OPEN_LOOP_REQUESTS),
        }
    }

    /// As stated, or else as is usual for these means while staying within the context.
    pub fn lengths(&self) -> Lengths {
        if let Some(spread) = self.length_spread {
            return Lengths::Uniform(spread);
        }
        let context = f64::from(self.layout.max_model_len.unwrap_or(self.model.context_tokens));
        let room = context / (self.prompt_tokens + self.output_tokens);
        if self.prompt_tokens.max(self.output_tokens) < CHAT_MEAN_TOKENS && room >= CHAT_LONGEST {
            return Lengths::Chat;
        }
        Lengths::Uniform((room - 1.0).clamp(0.0, UNKNOWN_SPREAD))
    }

    /// Whether no request ever shares the engine with another.
    pub fn is_lone(&self) -> bool {
        self.load.concurrency() == Some(1)
    }
}
