//! Rows of any format, gathered into a trace.

use std::hash::BuildHasher;
use std::ops::RangeInclusive;

use berth_files::{Error, Result, thousands};
use rustc_hash::FxBuildHasher;

use super::clock::Clock;
use super::fields::Fields;
use crate::trace::{MAX_REQUESTS, MAX_TOKENS};
use crate::{BlockHashes, Loaded, Origin, Request, Trace, Traffic};

/// The most block ids in a trace, each request counting as one more.
const MAX_BLOCK_IDS: usize = 48_000_000;

/// A length or block size.
pub(super) fn tokens(count: u64) -> Result<u32> {
    if count > MAX_TOKENS {
        let (count, most) = (thousands(count), thousands(MAX_TOKENS));
        return Err(Error::new(format!("{count} tokens are more than the limit of {most}")));
    }
    Ok(count as u32)
}

/// A block id that is written as text, such as a digest.
pub(super) fn block_id(text: &str) -> u64 {
    text.parse().unwrap_or_else(|_| FxBuildHasher.hash_one(text))
}

pub(super) struct Collector {
    pub(super) clock: Clock,
    /// The block ids of the row that is added next.
    pub(super) ids: Vec<u64>,
    /// The block size that a flag or the file states.
    pub(super) block_tokens: Option<u32>,
    usual_block_tokens: Option<u32>,
    /// The block sizes that give every row so far its count of ids.
    possible_block_tokens: RangeInclusive<u32>,
    timed: bool,
    trace: Trace,
    origin: Origin,
}

impl Collector {
    pub(super) fn new(fields: &Fields, traffic: &Traffic) -> Self {
        Self {
            clock: Clock::new(traffic.time_unit, fields.time_unit),
            ids: Vec::new(),
            block_tokens: traffic.block_tokens,
            usual_block_tokens: fields.usual_block_tokens,
            possible_block_tokens: 1..=u32::MAX,
            timed: fields.time.is_some(),
            trace: Trace { hashes: fields.hashes.map(|_| BlockHashes::new(1)), ..Trace::default() },
            origin: Origin { format: fields.format.to_owned(), ..Origin::default() },
        }
    }

    pub(super) fn add(&mut self, request: Request) -> Result<()> {
        if self.rows() >= MAX_REQUESTS {
            return Err(too_many("rows", MAX_REQUESTS));
        }
        if request.prompt_tokens == 0 || request.output_tokens == 0 {
            self.origin.failed_rows += 1;
            self.origin.failed_prompt_tokens += u64::from(request.prompt_tokens);
        } else {
            self.trace.requests.push(request);
            self.add_ids(request.prompt_tokens)?;
        }
        self.ids.clear();
        Ok(())
    }

    fn rows(&self) -> u64 {
        self.trace.requests.len() as u64 + self.origin.failed_rows
    }

    fn add_ids(&mut self, prompt_tokens: u32) -> Result<()> {
        let Some(hashes) = &mut self.trace.hashes else { return Ok(()) };
        if hashes.entries() + self.ids.len() > MAX_BLOCK_IDS {
            return Err(too_many("block ids", MAX_BLOCK_IDS as u64));
        }
        hashes.push(&self.ids);
        if let (None, count @ 1..) = (self.block_tokens, self.ids.len() as u32) {
            // count = ceil(prompt / block)
            let most = (prompt_tokens - 1).checked_div(count - 1).unwrap_or(u32::MAX);
            let (least_so_far, most_so_far) = self.possible_block_tokens.clone().into_inner();
            self.possible_block_tokens =
                prompt_tokens.div_ceil(count).max(least_so_far)..=most.min(most_so_far);
            if self.possible_block_tokens.is_empty() {
                let cause =
                    format!("{count} block ids for {prompt_tokens} prompt tokens fit no one block size");
                return Err(Error::new(cause).remedy("state the size with `--block-tokens`"));
            }
        }
        Ok(())
    }

    /// The stated size, else the format's own if the ids allow it, else the least power of two that they allow.
    fn settled_block_tokens(&self) -> u32 {
        let possible = &self.possible_block_tokens;
        let likely = self.usual_block_tokens.into_iter().chain(possible.start().checked_next_power_of_two());
        let inferred = { likely }.find(|size| possible.contains(size));
        self.block_tokens.or(inferred).unwrap_or(*possible.start())
    }

    pub(super) fn finish(self, file: &str) -> Result<(Loaded, bool)> {
        let (rows, block_tokens) = (thousands(self.rows()), self.settled_block_tokens());
        let Self { mut trace, mut origin, timed, .. } = self;
        let failed = format!("{} of {rows} rows have no prompt or no output", thousands(origin.failed_rows));
        let mut notes = Vec::new();
        match (trace.requests.len(), origin.failed_rows) {
            (0, 0) => return Err(Error::new("the trace has no requests")),
            (0, _) => return Err(Error::new(format!("every request failed: {failed}"))),
            (_, 0) => {}
            _ => notes.push(format!("{failed}: dropped as failed requests")),
        }
        trace.hashes.take_if(|hashes| hashes.entries() == trace.requests.len());
        if let Some(hashes) = &mut trace.hashes {
            hashes.block_tokens = block_tokens;
        }
        if !trace.requests.is_sorted_by_key(|request| request.arrival_s) {
            trace.sort();
            notes.push("the rows are not in order of time: sorted".to_owned());
        }
        trace.start_at_zero();
        trace.requests.shrink_to_fit();
        origin.file = Some(file.to_owned());
        Ok((Loaded { trace, origin, notes }, timed))
    }
}

fn too_many(what: &str, most: u64) -> Error {
    Error::new(format!("the trace has more than {} {what}", thousands(most))).remedy("split it by time")
}
