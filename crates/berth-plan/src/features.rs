//! What a deployment does beyond running replicas.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::autoscale::policy::ScalingPolicy;
use crate::error::{Error, Result, within};

const MAX_DRAFT_TOKENS: u32 = 32;
const MAX_OFFLOAD_GB: f64 = 1e6;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Features {
    pub routing: Routing,
    /// On, as in vLLM and SGLang. It matters only to traffic that shares prefixes.
    pub prefix_caching: bool,
    /// CPU memory that extends the prefix cache, for each replica that computes prompts, in decimal GB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kv_offload_gb: Option<f64>,
    /// The engine serves requests by the `priority` that they carry, as workloads that share replicas need.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub priority_scheduling: bool,
    pub speculation: Option<Speculation>,
    /// From prefill to decode replicas, for each chip; the link between nodes if absent.
    pub kv_link_gb_s: Option<f64>,
    /// How many replicas of each group are paid for but down.
    pub spare: u32,
    /// The share of real runs whose latency the slow end, and so a verdict of `passes`, is to cover.
    pub confidence: f64,
    /// The number of replicas that decode follows the load.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscale: Option<ScalingPolicy>,
}

impl Default for Features {
    fn default() -> Self {
        Self {
            routing: Routing::default(),
            prefix_caching: true,
            kv_offload_gb: None,
            priority_scheduling: false,
            speculation: None,
            kv_link_gb_s: None,
            spare: 0,
            confidence: berth_physics::DEFAULT_CONFIDENCE,
            autoscale: None,
        }
    }
}

impl Features {
    pub(crate) fn check(&self) -> Result<()> {
        within("--confidence", self.confidence, 0.5..=0.99)?;
        if let Some(rate) = self.kv_link_gb_s {
            within("--kv-link-gb-s", rate, 0.01..=1e4)?;
        }
        if let Some(gb) = self.kv_offload_gb {
            within("--kv-offload-gb", gb, 0.0..=MAX_OFFLOAD_GB)?;
            if gb > 0.0 && !self.prefix_caching {
                return Err(Error::new(
                    "--kv-offload-gb extends the prefix cache; leave out --no-prefix-caching",
                ));
            }
        }
        if let Some(speculation) = &self.speculation {
            within("--draft-tokens", speculation.draft_tokens, 1..=MAX_DRAFT_TOKENS)?;
            within("--acceptance-rate", speculation.acceptance_rate, 0.0..=1.0)?;
            within("--draft-cost", speculation.draft_cost, 0.0..=1.0)?;
        }
        if self.autoscale.is_some() && self.spare > 0 {
            return Err(Error::new(
                "--spare cannot go with --autoscale; raise the least replicas, or lower the threshold",
            ));
        }
        self.autoscale.as_ref().map_or(Ok(()), ScalingPolicy::check)
    }
}

/// How a request's replica is chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Routing {
    RoundRobin,
    /// The fewest requests running or waiting.
    #[default]
    LeastLoad,
    /// The longest cached prefix, unless that replica is much busier than another.
    CacheAffinity,
    /// A hash of the session's id, as in vLLM's production-stack.
    Session,
    /// The `cache_aware` policy of SGLang's router.
    Sglang,
    /// The default scorers of llm-d's endpoint picker.
    LlmD,
    /// Dynamo's KV router.
    Dynamo,
}

impl Routing {
    pub fn all() -> impl Iterator<Item = Self> {
        ROUTINGS.into_iter().map(|(routing, _)| routing)
    }

    /// Whether it looks at what the replicas have cached.
    pub fn is_cache_aware(self) -> bool {
        matches!(self, Self::CacheAffinity | Self::Sglang | Self::LlmD | Self::Dynamo)
    }
}

const ROUTINGS: [(Routing, &str); 7] = [
    (Routing::RoundRobin, "round-robin"),
    (Routing::LeastLoad, "least-load"),
    (Routing::CacheAffinity, "cache-affinity"),
    (Routing::Session, "session"),
    (Routing::Sglang, "sglang"),
    (Routing::LlmD, "llm-d"),
    (Routing::Dynamo, "dynamo"),
];

impl fmt::Display for Routing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(ROUTINGS[*self as usize].1)
    }
}

impl FromStr for Routing {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = ROUTINGS.iter().find(|(_, name)| berth_files::same_name(name, text));
        found.map(|&(routing, _)| routing).ok_or_else(|| {
            let names = ROUTINGS.map(|(_, name)| name).join(", ");
            Error::new(format!("unknown routing {}; use one of {names}", berth_files::excerpt(text)))
        })
    }
}

/// A draft proposes tokens, and one step of the model verifies them all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Speculation {
    pub draft_tokens: u32,
    /// The chance that a draft token is accepted, given that those before it were.
    pub acceptance_rate: f64,
    /// The time to draft one token, as a share of the model's decode step for one request.
    pub draft_cost: f64,
    /// For the launch line: a checkpoint, or `mtp` for the model's own prediction layers.
    pub draft_model: Option<String>,
}

impl Speculation {
    /// What an EAGLE head or a prediction layer costs beside a large model.
    pub const DEFAULT_DRAFT_COST: f64 = berth_physics::StepCost::USUAL_DRAFT_COST;

    /// The accepted run and the model's own next token: 1 + a + … + a^k.
    pub fn tokens_per_step(&self) -> f64 {
        berth_fit::Draft { tokens: self.draft_tokens, acceptance_rate: self.acceptance_rate }
            .tokens_per_step()
    }
}
