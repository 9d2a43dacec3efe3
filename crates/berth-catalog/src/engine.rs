//! Serving engines and their defaults.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::error::invalid;
use crate::{Error, Silicon};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EngineKind {
    #[default]
    Vllm,
    Sglang,
    Trtllm,
    LlamaCpp,
}

/// Each engine's name, then its other spellings with the punctuation taken out.
const SPELLINGS: [(EngineKind, &[&str]); 4] = [
    (EngineKind::Vllm, &["vllm"]),
    (EngineKind::Sglang, &["sglang"]),
    (EngineKind::Trtllm, &["trtllm", "tensorrtllm", "trt"]),
    (EngineKind::LlamaCpp, &["llamacpp", "llamaserver"]),
];

impl EngineKind {
    pub fn name(self) -> &'static str {
        SPELLINGS[self as usize].1[0]
    }
}

/// An engine and perhaps its release, written `vllm` or `vllm@0.11`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Engine {
    pub kind: EngineKind,
    /// Major and minor; none means the current release.
    pub version: Option<(u32, u32)>,
}

/// How an engine fills a step and what it does when the KV cache runs out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Schedule {
    /// Decodes first, then prompt chunks in the same step; the newest request is preempted.
    Mixed,
    /// A step is prompts or decodes, and prompts go first.
    PrefillFirst,
    /// As `Mixed`, but a request is admitted only with room for its whole output.
    NoEvict,
}

/// What an engine uses on a chip when it is given no flags.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct EngineDefaults {
    /// Covers everything in vLLM, but only weights and KV in SGLang.
    pub gpu_memory_utilization: f64,
    pub max_num_seqs: u32,
    pub max_num_batched_tokens: u32,
    pub block_tokens: u32,
    pub schedule: Schedule,
}

#[derive(Deserialize)]
struct Facts {
    current_release: (u32, u32),
    #[serde(default)]
    years: BTreeMap<String, (u32, u32)>,
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    from: Option<(u32, u32)>,
    below: Option<(u32, u32)>,
    min_gib: Option<f64>,
    family: Option<String>,
    key: Option<String>,
    gpu_memory_utilization: Option<f64>,
    max_num_seqs: Option<u32>,
    max_num_batched_tokens: Option<u32>,
    block_tokens: Option<u32>,
    schedule: Option<Schedule>,
}

static FACTS: LazyLock<BTreeMap<EngineKind, Facts>> =
    LazyLock::new(|| toml::from_str(include_str!("../data/engines.toml")).expect("engines.toml is valid"));

impl Rule {
    fn holds(&self, version: (u32, u32), silicon: &Silicon) -> bool {
        self.from.is_none_or(|from| version >= from)
            && self.below.is_none_or(|below| version < below)
            && self.min_gib.is_none_or(|gib| silicon.memory_bytes() >= gib * f64::from(1 << 30))
            && self.family.as_ref().is_none_or(|family| *family == silicon.family)
            && self.key.as_ref().is_none_or(|key| *key == silicon.key)
    }
}

impl Engine {
    /// From a table's `engine` and `engine_version` cells. `None` for an engine that is not known;
    /// a version that cannot be read counts as none.
    pub fn named(name: &str, version: &str) -> Option<Self> {
        let name: String = name.to_ascii_lowercase().chars().filter(char::is_ascii_alphanumeric).collect();
        let (kind, _) = SPELLINGS.iter().find(|(_, spellings)| spellings.contains(&name.as_str()))?;
        let of_year = || FACTS[kind].years.get(version.trim()).copied();
        Some(Self { kind: *kind, version: major_minor(version).or_else(of_year) })
    }

    /// The release that was named, or else the current one.
    pub fn release(&self) -> (u32, u32) {
        self.version.unwrap_or(FACTS[&self.kind].current_release)
    }

    pub fn defaults(&self, silicon: &Silicon) -> EngineDefaults {
        let (facts, version) = (&FACTS[&self.kind], self.release());
        let latest_first = || facts.rules.iter().rev().filter(|rule| rule.holds(version, silicon));
        let found = || {
            Some(EngineDefaults {
                gpu_memory_utilization: latest_first().find_map(|rule| rule.gpu_memory_utilization)?,
                max_num_seqs: latest_first().find_map(|rule| rule.max_num_seqs)?,
                max_num_batched_tokens: latest_first().find_map(|rule| rule.max_num_batched_tokens)?,
                block_tokens: latest_first().find_map(|rule| rule.block_tokens)?,
                schedule: latest_first().find_map(|rule| rule.schedule)?,
            })
        };
        found().expect("an engine's first rule sets every value")
    }
}

/// `0.11` from `v0.11.2rc1`.
fn major_minor(version: &str) -> Option<(u32, u32)> {
    let (major, rest) = version.trim().trim_start_matches(['v', 'V']).split_once('.')?;
    let minor = rest.split(|c: char| !c.is_ascii_digit()).next()?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

impl From<EngineKind> for Engine {
    fn from(kind: EngineKind) -> Self {
        Self { kind, version: None }
    }
}

impl FromStr for Engine {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (name, version) = text.split_once('@').unwrap_or((text, ""));
        let engine = Self::named(name, version).ok_or_else(|| {
            let names = SPELLINGS.map(|(kind, _)| kind.name());
            invalid!("unknown engine `{name}`; use one of {}, with a release as vllm@0.11", names.join(", "))
        })?;
        if engine.version.is_none() && !version.is_empty() {
            return Err(invalid!("`{version}` is not a release of {name}; write it as {name}@0.11"));
        }
        Ok(engine)
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.version {
            Some((major, minor)) => write!(f, "{}@{major}.{minor}", self.kind.name()),
            None => f.write_str(self.kind.name()),
        }
    }
}

impl From<Engine> for String {
    fn from(engine: Engine) -> Self {
        engine.to_string()
    }
}

impl TryFrom<String> for Engine {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}
