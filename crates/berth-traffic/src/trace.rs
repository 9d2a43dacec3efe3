//! Requests in memory.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::{Playback, Prefixes};

/// The most requests in a trace: 800 MB of memory, and twice Azure's week of conversations.
pub(crate) const MAX_REQUESTS: u64 = 50_000_000;

/// The longest prompt or output: ten times the longest context that a model has.
pub(crate) const MAX_TOKENS: u64 = 100_000_000;

/// Ten years, within which a float still tells microseconds apart.
pub(crate) const MAX_SPAN_S: f64 = 3650.0 * 86_400.0;

/// One request. Both lengths are at least 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(f64, u32, u32)", into = "(f64, u32, u32)")]
pub struct Request {
    /// Seconds after the start of the trace.
    pub arrival_s: f64,
    pub prompt_tokens: u32,
    pub output_tokens: u32,
}

impl Request {
    /// The context that the request needs.
    pub fn total_tokens(&self) -> u64 {
        u64::from(self.prompt_tokens) + u64::from(self.output_tokens)
    }
}

impl From<(f64, u32, u32)> for Request {
    fn from((arrival_s, prompt_tokens, output_tokens): (f64, u32, u32)) -> Self {
        Self { arrival_s, prompt_tokens, output_tokens }
    }
}

impl From<Request> for (f64, u32, u32) {
    fn from(request: Request) -> Self {
        (request.arrival_s, request.prompt_tokens, request.output_tokens)
    }
}

/// A request's place in its session. Requests are named by their index in the trace.
///
/// A turn is sent once the answer that it `follows` has ended, and so have all the answers that are
/// `awaited_by` it. Its prompt continues the request that it follows, if the same agent made that one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// A number that the requests of one session share. A request outside any session has one of its own.
    pub session: u32,
    /// 0 for the session's main line of turns, and a number of its own for each sub-agent.
    pub agent: u32,
    /// The earlier request whose answer this one waits for. A sub-agent's first request follows the answer
    /// that started the sub-agent.
    pub follows: Option<u32>,
    /// On a sub-agent's last request: the parent's later request, which waits for this answer too.
    pub awaited_by: Option<u32>,
    /// The pause between the end of the last awaited answer and this request. Without one, the request is
    /// sent at its own time, or when that answer ends if that is later.
    pub think_s: Option<f64>,
}

impl Turn {
    /// A turn of the session's main line that follows nothing yet. See [`Trace::chain_turns`].
    pub fn of_session(session: u32) -> Self {
        Self { session, ..Self::default() }
    }
}

/// Requests in order of arrival. Each optional table has one entry for each request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    pub requests: Vec<Request>,
    /// Which prompts share a prefix, if the trace says. Ids mean the same in every session.
    pub hashes: Option<BlockHashes>,
    /// Which requests form sessions. Their times are those of the server that made the log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turns: Option<Vec<Turn>>,
    /// The prompt tokens that the logging server found in its cache.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cached_tokens: Option<Vec<u32>>,
    /// The workload that each request belongs to. Class 0 has the highest priority.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub classes: Option<Vec<u8>>,
    /// What the requests share, where that cannot be worked out from the tables above: in copies of sessions
    /// and in merged traces. Read it through [`Trace::prefixes`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stated_prefixes: Option<Prefixes>,
    /// False for a request that is served but left out of every figure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counted: Option<Vec<bool>>,
    #[serde(default)]
    pub playback: Playback,
}

impl FromIterator<Request> for Trace {
    fn from_iter<I: IntoIterator<Item = Request>>(requests: I) -> Self {
        Self::new(requests.into_iter().collect())
    }
}

impl Trace {
    /// Requests that have nothing to do with each other.
    pub fn new(requests: Vec<Request>) -> Self {
        Self { requests, ..Self::default() }
    }

    pub fn with_hashes(self, hashes: BlockHashes) -> Self {
        Self { hashes: Some(hashes), ..self }
    }

    pub fn with_turns(self, turns: Vec<Turn>) -> Self {
        assert_eq!(turns.len(), self.requests.len(), "each request needs a turn");
        Self { turns: Some(turns), ..self }
    }

    pub fn with_cached_tokens(self, cached_tokens: Vec<u32>) -> Self {
        assert_eq!(cached_tokens.len(), self.requests.len(), "each request needs a count of cached tokens");
        Self { cached_tokens: Some(cached_tokens), ..self }
    }

    pub fn with_classes(self, classes: Vec<u8>) -> Self {
        assert_eq!(classes.len(), self.requests.len(), "each request needs a class");
        Self { classes: Some(classes), ..self }
    }

    /// Makes each turn that follows nothing follow the previous request of its session and agent. This is for
    /// logs that name only each row's session, and the requests must be in order of arrival.
    pub fn chain_turns(&mut self) {
        let mut latest = FxHashMap::default();
        for (index, turn) in (0..).zip(self.turns.iter_mut().flatten()) {
            turn.follows = turn.follows.or(latest.insert((turn.session, turn.agent), index));
        }
    }

    /// How many sessions the requests form, if the trace has sessions.
    pub fn session_count(&self) -> Option<usize> {
        let sessions = self.turns.as_ref()?.iter().map(|turn| turn.session);
        Some(sessions.collect::<FxHashSet<_>>().len())
    }

    /// The class of the request at this index: 0 if the trace has no classes.
    pub fn class_of(&self, request: usize) -> u8 {
        self.classes.as_ref().map_or(0, |classes| classes[request])
    }

    /// From the first arrival to the last.
    pub fn duration_s(&self) -> f64 {
        let ends = self.requests.first().zip(self.requests.last());
        ends.map_or(0.0, |(first, last)| last.arrival_s - first.arrival_s)
    }

    /// These requests as a trace of their own, which starts at 0.
    pub fn slice(&self, requests: Range<usize>) -> Self {
        let mut slice = self.part(requests);
        slice.start_at_zero();
        slice
    }

    /// [`Trace::select`] for a part that is played by itself, to which the whole's warm-up does not apply.
    pub(crate) fn part(&self, indices: impl Iterator<Item = usize> + Clone) -> Self {
        let (range, mut part) = (self.counted_range(), self.select(indices.clone()));
        let counts = indices.map(|index| range.contains(&index) && self.may_count(index));
        part.counted = counts.clone().any(|counts| !counts).then(|| counts.collect());
        part.playback = Playback { concurrency: self.playback.concurrency, ..Playback::default() };
        part
    }

    /// The requests at these indices, in this order, with their times and all that is known about them.
    /// A turn whose predecessor is left out follows the nearest earlier one that is kept.
    pub fn select(&self, indices: impl IntoIterator<Item = usize, IntoIter: Clone>) -> Self {
        fn pick<T: Copy>(table: &[T], indices: impl Iterator<Item = usize>) -> Vec<T> {
            indices.map(|index| table[index]).collect()
        }
        let indices = indices.into_iter();
        Self {
            requests: pick(&self.requests, indices.clone()),
            hashes: self.hashes.as_ref().map(|hashes| hashes.select(indices.clone())),
            turns: self.turns.as_ref().map(|turns| select_turns(turns, indices.clone())),
            cached_tokens: self.cached_tokens.as_ref().map(|cached| pick(cached, indices.clone())),
            classes: self.classes.as_ref().map(|classes| pick(classes, indices.clone())),
            stated_prefixes: self.stated_prefixes.as_ref().map(|prefixes| prefixes.select(indices.clone())),
            counted: self.counted.as_ref().map(|counted| pick(counted, indices.clone())),
            playback: self.playback,
        }
    }

    /// Makes the same requests arrive this many times as fast, with pauses that are as much shorter.
    /// For more users at the same pace, see [`Trace::grown`].
    pub fn scale_rate(&mut self, factor: f64) {
        self.requests.iter_mut().for_each(|request| request.arrival_s /= factor);
        let pauses = self.turns.iter_mut().flatten().filter_map(|turn| turn.think_s.as_mut());
        pauses.for_each(|think_s| *think_s /= factor);
    }

    pub(crate) fn start_at_zero(&mut self) {
        let start_s = self.requests.first().map_or(0.0, |first| first.arrival_s);
        self.requests.iter_mut().for_each(|request| request.arrival_s -= start_s);
    }

    fn has_tables(&self) -> bool {
        self.hashes.is_some()
            || self.turns.is_some()
            || self.cached_tokens.is_some()
            || self.classes.is_some()
            || self.stated_prefixes.is_some()
            || self.counted.is_some()
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&Request) -> bool) {
        if self.has_tables() {
            *self = self.select((0..self.requests.len()).filter(|&index| keep(&self.requests[index])));
        } else {
            self.requests.retain(keep);
        }
        self.start_at_zero();
    }

    /// Puts the requests in order of arrival; those that arrive together keep their order. A turn that is
    /// dated before an answer that it waits for no longer waits for it, so that no turns wait in a circle.
    pub fn sort(&mut self) {
        if !self.has_tables() {
            return self.requests.sort_by(|a, b| a.arrival_s.total_cmp(&b.arrival_s));
        }
        *self = self.select(self.order_of_arrival().iter().copied());
    }

    pub(crate) fn order_of_arrival(&self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.requests.len()).collect();
        order.sort_by(|&a, &b| self.requests[a].arrival_s.total_cmp(&self.requests[b].arrival_s));
        order
    }

    /// Drops the ids that lie beyond the end of their prompt.
    pub(crate) fn trim_hashes(&mut self) {
        if let Some(hashes) = &mut self.hashes {
            let mut trimmed = BlockHashes::new(hashes.block_tokens);
            for (index, request) in self.requests.iter().enumerate() {
                let (ids, blocks) = (hashes.of(index), request.prompt_tokens.div_ceil(hashes.block_tokens));
                trimmed.push(&ids[..ids.len().min(blocks as usize)]);
            }
            *hashes = trimmed;
        }
    }
}

/// The turns at these indices, with their links renumbered.
fn select_turns(turns: &[Turn], indices: impl Iterator<Item = usize> + Clone) -> Vec<Turn> {
    let mut new_index = vec![None; turns.len()];
    (0..).zip(indices.clone()).for_each(|(new, old)| new_index[old] = Some(new));
    let mut nearest_kept = new_index.clone();
    for (old, turn) in turns.iter().enumerate() {
        nearest_kept[old] =
            nearest_kept[old].or(turn.follows.and_then(|before| nearest_kept[before as usize]));
    }
    let renumber = |(own, old): (u32, usize)| {
        let turn = turns[old];
        let follows = turn.follows.and_then(|before| nearest_kept[before as usize]);
        let awaited_by = turn.awaited_by.and_then(|later| new_index[later as usize]);
        Turn {
            follows: follows.filter(|&before| before < own),
            awaited_by: awaited_by.filter(|&later| later > own),
            ..turn
        }
    };
    (0..).zip(indices).map(renumber).collect()
}

/// One id for each block of each prompt. Prompts share as many tokens as their leading ids agree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlockHashes {
    pub(crate) block_tokens: u32,
    ids: Vec<u64>,
    /// Where each request's ids end in `ids`.
    ends: Vec<usize>,
}

impl BlockHashes {
    pub fn new(block_tokens: u32) -> Self {
        Self { block_tokens, ids: Vec::new(), ends: Vec::new() }
    }

    /// Tokens that one id stands for; a prompt's last block may be shorter.
    pub fn block_tokens(&self) -> u32 {
        self.block_tokens
    }

    /// Adds the ids of the next request.
    pub fn push(&mut self, ids: &[u64]) {
        self.ids.extend_from_slice(ids);
        self.ends.push(self.ids.len());
    }

    /// The ids of the request at this index of the trace.
    pub fn of(&self, request: usize) -> &[u64] {
        let start = request.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.ids[start..self.ends[request]]
    }

    /// What is held, in words of eight bytes.
    pub(crate) fn entries(&self) -> usize {
        self.ids.len() + self.ends.len()
    }

    fn select(&self, requests: impl IntoIterator<Item = usize>) -> Self {
        let mut selected = Self::new(self.block_tokens);
        requests.into_iter().for_each(|request| selected.push(self.of(request)));
        selected
    }
}
