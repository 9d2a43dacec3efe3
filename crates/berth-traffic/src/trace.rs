//! Requests in memory.

use std::ops::Range;

use serde::{Deserialize, Serialize};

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

/// Requests in order of arrival.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    pub requests: Vec<Request>,
    /// Which prompts share a prefix, if the trace says.
    pub hashes: Option<BlockHashes>,
}

impl Trace {
    /// From the first arrival to the last.
    pub fn duration_s(&self) -> f64 {
        let ends = self.requests.first().zip(self.requests.last());
        ends.map_or(0.0, |(first, last)| last.arrival_s - first.arrival_s)
    }

    /// These requests as a trace of their own, which starts at 0.
    pub fn slice(&self, requests: Range<usize>) -> Self {
        let hashes = self.hashes.as_ref().map(|hashes| hashes.select(requests.clone()));
        let mut slice = Self { requests: self.requests[requests].to_vec(), hashes };
        slice.start_at_zero();
        slice
    }

    /// Makes the same requests arrive this many times as fast.
    pub fn scale_rate(&mut self, factor: f64) {
        self.requests.iter_mut().for_each(|request| request.arrival_s /= factor);
    }

    pub(crate) fn start_at_zero(&mut self) {
        let start_s = self.requests.first().map_or(0.0, |first| first.arrival_s);
        self.requests.iter_mut().for_each(|request| request.arrival_s -= start_s);
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&Request) -> bool) {
        let kept = (0..self.requests.len()).filter(|&index| keep(&self.requests[index]));
        self.hashes = self.hashes.as_ref().map(|hashes| hashes.select(kept));
        self.requests.retain(keep);
        self.start_at_zero();
    }

    /// Requests that arrive together keep their order.
    pub(crate) fn sort(&mut self) {
        if let Some(hashes) = &mut self.hashes {
            let mut order: Vec<_> = (0..self.requests.len()).collect();
            order.sort_by(|&a, &b| self.requests[a].arrival_s.total_cmp(&self.requests[b].arrival_s));
            *hashes = hashes.select(order);
        }
        self.requests.sort_by(|a, b| a.arrival_s.total_cmp(&b.arrival_s));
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
