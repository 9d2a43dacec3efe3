//! Requests in memory.

/// One request. Both lengths are at least 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Request {
    /// Seconds after the start of the trace.
    pub arrival_s: f64,
    pub prompt_tokens: u32,
    pub output_tokens: u32,
}

/// Requests in order of arrival.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace {
    pub requests: Vec<Request>,
    /// Which prompts share a prefix, if the trace says.
    pub hashes: Option<BlockHashes>,
}

/// One id for each block of each prompt. Prompts share as many tokens as their leading ids agree.
#[derive(Clone, Debug, PartialEq)]
pub struct BlockHashes {
    block_tokens: u32,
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
}
