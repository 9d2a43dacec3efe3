//! Block ids, and the size of the blocks that they stand for.

use std::hash::BuildHasher;
use std::ops::RangeInclusive;

use berth_files::{Error, Result};
use rustc_hash::FxBuildHasher;

/// The most block ids in a trace, each request counting as one more.
pub(super) const MAX_BLOCK_IDS: usize = 48_000_000;

/// A block id that is written as text, such as a digest.
pub(super) fn block_id(text: &str) -> u64 {
    text.parse().unwrap_or_else(|_| FxBuildHasher.hash_one(text))
}

/// The ids in a cell such as `[1 2 3]` or `a1,b2`.
pub(super) fn block_ids_in(text: &str) -> Vec<u64> {
    text.split(|c: char| !c.is_alphanumeric() && c != '-').filter(|id| !id.is_empty()).map(block_id).collect()
}

pub(super) struct BlockSize {
    /// The size that a flag or the file states.
    stated: Option<u32>,
    /// The size that the format is published with.
    pub(super) usual: Option<u32>,
    /// The sizes that give every row so far its count of ids.
    possible: RangeInclusive<u32>,
}

impl BlockSize {
    pub(super) fn new(stated: Option<u32>) -> Self {
        Self { stated, usual: None, possible: 1..=u32::MAX }
    }

    /// The first size that is stated holds.
    pub(super) fn state(&mut self, tokens: u32) {
        self.stated = self.stated.or(Some(tokens).filter(|&tokens| tokens > 0));
    }

    /// Narrows the possible sizes by one prompt, whose count of ids is its length over the size, rounded up.
    pub(super) fn observe(&mut self, prompt_tokens: u32, ids: u32) -> Result<()> {
        if self.stated.is_some() || ids == 0 || prompt_tokens == 0 {
            return Ok(());
        }
        let least = prompt_tokens.div_ceil(ids).max(*self.possible.start());
        let most = (prompt_tokens - 1).checked_div(ids - 1).unwrap_or(u32::MAX).min(*self.possible.end());
        self.possible = least..=most;
        if self.possible.is_empty() {
            let cause = format!("{ids} block ids for {prompt_tokens} prompt tokens fit no one block size");
            return Err(Error::new(cause).remedy("state the size with `--block-tokens`"));
        }
        Ok(())
    }

    /// The stated size, else the format's own if the ids allow it, else the least power of two that they allow.
    pub(super) fn tokens(&self) -> u32 {
        let least = *self.possible.start();
        let mut likely = self.usual.into_iter().chain(least.checked_next_power_of_two());
        self.stated.or(likely.find(|size| self.possible.contains(size))).unwrap_or(least)
    }
}
