//! Synthetic sessions of a stated or a published shape.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use berth_files::{Error, Result, excerpt};
use rand::Rng;
use rand_distr::{Distribution, LogNormal};
use serde::{Deserialize, Serialize};

use crate::synthetic::{self, Stream};
use crate::trace::MAX_TOKENS;
use crate::{Request, Trace, Traffic, Turn};

/// The share of its history that a compacted session keeps, as a summary.
const SUMMARY_SHARE: f64 = 0.1;

static PRESETS: LazyLock<BTreeMap<Preset, Shape>> = LazyLock::new(|| {
    toml::from_str(include_str!("../data/workloads.toml")).expect("workloads.toml is valid")
});

/// A kind of traffic whose shape is published.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    Chat,
    Rag,
    Agent,
}

impl fmt::Display for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["chat", "rag", "agent"][*self as usize])
    }
}

impl FromStr for Preset {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = PRESETS.keys().find(|preset| preset.to_string().eq_ignore_ascii_case(text));
        found.copied().ok_or_else(|| Error::new(format!("{} is not `chat`, `rag` or `agent`", excerpt(text))))
    }
}

/// A lognormal distribution, whose standard deviation is `spread` times its mean.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Quantity {
    pub(crate) mean: f64,
    pub(crate) spread: f64,
}

impl Quantity {
    fn draws(self, seed: u64, stream: Stream) -> Result<impl FnMut() -> f64> {
        let factor = LogNormal::from_mean_cv(1.0, self.spread).map_err(Error::new)?;
        let mut random = synthetic::random(seed, stream);
        Ok(move || self.mean * factor.sample(&mut random))
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Shape {
    /// The first prompt of a session.
    pub(crate) prompt: Quantity,
    common_share: f64,
    output: Quantity,
    pub(crate) turns: Quantity,
    /// What a turn adds to the last prompt and its answer.
    turn_tokens: Quantity,
    think_s: Quantity,
    /// The share of turns that rewrite their history, so that only the common text can be reused.
    #[serde(default)]
    rewriting_share: f64,
}

impl Shape {
    /// The preset, if any, with the figures that the user states. Stated turns and pauses are exact.
    pub(crate) fn of(traffic: &Traffic) -> Self {
        let single_requests = Self { turns: Quantity { mean: 1.0, spread: 0.0 }, ..Self::default() };
        let preset = traffic.workload.map_or(single_requests, |preset| PRESETS[&preset]);
        let length = |stated: Option<u32>, usual: Quantity| Quantity {
            mean: stated.map_or(usual.mean, f64::from),
            spread: traffic.spread.unwrap_or(usual.spread),
        };
        let exactly = |mean: f64| Quantity { mean, spread: 0.0 };
        Self {
            prompt: length(traffic.prompt, preset.prompt),
            output: length(traffic.output, preset.output),
            turns: traffic.turns.map(f64::from).map_or(preset.turns, exactly),
            turn_tokens: length(traffic.turn_tokens, preset.turn_tokens),
            think_s: traffic.think.map_or(preset.think_s, exactly),
            ..preset
        }
    }

    pub(crate) fn has_turns(&self) -> bool {
        self.turns.mean > 1.0
    }

    /// Draws sessions of at most `most_turns` until there are `count` requests. Each session starts at time 0.
    ///
    /// If the mean first request fits the context, every request is made to fit it. A session that would
    /// outgrow it is compacted: it goes on from its first prompt and a summary of its history.
    pub(crate) fn draw(
        &self,
        count: u64,
        most_turns: u64,
        context_tokens: Option<u32>,
        seed: u64,
    ) -> Result<Drawn> {
        let room = context_tokens.map(f64::from).filter(|&room| self.prompt.mean + self.output.mean <= room);
        let room = room.unwrap_or(MAX_TOKENS as f64);
        let common = (self.common_share * self.prompt.mean).floor();
        let mut own_prompt =
            Quantity { mean: self.prompt.mean - common, ..self.prompt }.draws(seed, Stream::Prompts)?;
        let mut output = self.output.draws(seed, Stream::Outputs)?;
        let mut turns = self.turns.draws(seed, Stream::Turns)?;
        let mut added = self.turn_tokens.draws(seed, Stream::TurnTokens)?;
        let mut think_s = self.think_s.draws(seed, Stream::Pauses)?;
        let mut rewrites = synthetic::random(seed, Stream::Rewrites);

        let (mut requests, mut links, mut compactions) = (Vec::new(), Vec::new(), 0);
        for session in 0.. {
            let left = count - requests.len() as u64;
            if left == 0 {
                break;
            }
            let first = common + own_prompt().round().max(1.0);
            let (mut history, mut last_prompt) = (first, first);
            for turn in 0..(turns().round() as u64).clamp(1, most_turns.min(left)) {
                let output = output().round().clamp(1.0, self.output.mean.max((room / 4.0).floor()));
                let new = if turn == 0 { 0.0 } else { added().round() };
                if turn > 0 && history + new + output > room {
                    history = first.min(history) + (SUMMARY_SHARE * (history - first).max(0.0)).floor();
                    compactions += 1;
                }
                let mut prompt = history + new;
                if turn > 0 && rewrites.random_bool(self.rewriting_share) {
                    // A prompt that is shorter than the last one is known not to continue it.
                    prompt = prompt.min(last_prompt - 1.0);
                }
                let prompt = prompt.min(room - output).max(1.0);
                (history, last_prompt) = (prompt + output, prompt);
                let follows = (turn > 0).then(|| requests.len() as u32 - 1);
                if self.has_turns() {
                    links.push(Turn {
                        follows,
                        think_s: follows.map(|_| think_s()),
                        ..Turn::of_session(session)
                    });
                }
                requests.push(Request::from((0.0, prompt as u32, output as u32)));
            }
        }
        let mut trace = Trace { turns: self.has_turns().then_some(links), ..Trace::new(requests) };
        trace.time_turns();
        if common > 0.0 {
            trace = trace.with_common_prefix(common as u32);
        }
        Ok(Drawn { trace, compactions })
    }
}

pub(crate) struct Drawn {
    pub(crate) trace: Trace,
    pub(crate) compactions: u64,
}
