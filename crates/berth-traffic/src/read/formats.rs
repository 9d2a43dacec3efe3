//! The formats of `data/formats.toml`, whose opening comment explains the fields.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::TimeUnit;

pub(super) static FORMATS: LazyLock<Formats> =
    LazyLock::new(|| toml::from_str(include_str!("../../data/formats.toml")).expect("valid trace formats"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Formats {
    pub(super) text_keys: Vec<String>,
    pub(super) list_keys: Vec<String>,
    #[serde(rename = "format")]
    pub(super) named: Vec<Format>,
    pub(super) plain: Format,
}

impl Formats {
    pub(super) fn all(&self) -> impl Iterator<Item = &Format> {
        self.named.iter().chain([&self.plain])
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Format {
    pub(super) name: String,
    pub(super) kind: Kind,
    pub(super) marks: Vec<String>,
    pub(super) time: Vec<String>,
    pub(super) time_unit: Option<TimeUnit>,
    /// When a bucket ends.
    pub(super) end: Vec<String>,
    /// How many requests a bucket holds.
    pub(super) requests: Vec<String>,
    pub(super) prompt: Vec<String>,
    pub(super) output: Vec<String>,
    pub(super) cache_read: Vec<String>,
    pub(super) cache_write: Vec<String>,
    pub(super) separate_cache: SeparateCache,
    pub(super) model: Vec<String>,
    /// The name that the client asked for, where a gateway maps it to a model.
    pub(super) model_alias: Vec<String>,
    pub(super) session: Vec<String>,
    /// Whether a request without a session is given a session id of its own.
    pub(super) makes_up_sessions: bool,
    /// The `session` value of the turn before, where every turn has a value of its own.
    pub(super) previous_turn: Vec<String>,
    /// Which sub-agent of the session made the request.
    pub(super) agent: Vec<String>,
    pub(super) think: Vec<String>,
    pub(super) reply_id: Vec<String>,
    pub(super) request_has: Vec<String>,
    pub(super) rules: Vec<Rule>,
    pub(super) events: Events,
    pub(super) block_tokens: Option<u32>,
}

impl Format {
    /// Every name that the format reads.
    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        let SeparateCache { read, write, .. } = &self.separate_cache;
        let Events { line_type, event_type, forked_from, running_sum } = &self.events;
        let times = [&self.time, &self.end, &self.think];
        let counts = [&self.requests, &self.prompt, &self.output, &self.cache_read, &self.cache_write];
        let labels = [&self.model, &self.model_alias, &self.session, &self.previous_turn, &self.agent];
        let others = [&self.reply_id, read, write, line_type, event_type, forked_from, running_sum];
        let lists = times.into_iter().chain(counts).chain(labels).chain(others);
        lists.flatten().chain(self.rules.iter().map(|rule| &rule.key))
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Kind {
    #[default]
    Dataset,
    Log,
    Codex,
    BucketSums,
    BucketMeans,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SeparateCache {
    pub(super) beside: Vec<String>,
    pub(super) read: Vec<String>,
    pub(super) write: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Events {
    pub(super) line_type: Vec<String>,
    pub(super) event_type: Vec<String>,
    pub(super) forked_from: Vec<String>,
    pub(super) running_sum: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    pub(super) key: String,
    is: Option<Vec<String>>,
    is_not: Option<Vec<String>>,
    outside: Option<[f64; 2]>,
    pub(super) then: RowKind,
}

impl Rule {
    /// Whether the rule applies to a row that has this value under the rule's key.
    pub(super) fn matches(&self, value: &str) -> bool {
        let is_among = |words: &[String]| words.iter().any(|word| word.eq_ignore_ascii_case(value));
        match (&self.is, &self.is_not, self.outside) {
            (Some(words), ..) => is_among(words),
            (_, Some(words), _) => !is_among(words),
            (.., Some([least, most])) => value.parse().is_ok_and(|code| !(least..=most).contains(&code)),
            _ => !is_false(value),
        }
    }
}

/// Whether a value says "no" in the way of a flag.
pub(super) fn is_false(value: &str) -> bool {
    value == "0" || value.eq_ignore_ascii_case("false")
}

/// What a rule says that a row is.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum RowKind {
    /// A line that records something other than a call to a model.
    NoCall,
    /// The client hung up. The server had the load all the same.
    Cancelled,
    Failed,
    /// The gateway answered from its own cache.
    CachedReply,
    NotAGeneration,
}
