//! The rows of one file or many, gathered as they are read. No text is kept but the names of models.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use berth_files::{Error, Result, thousands};
use rustc_hash::FxHashMap;

use super::blocks::{BlockSize, MAX_BLOCK_IDS};
use super::buckets::BucketRows;
use super::clock::Clock;
use super::fields::Fields;
use super::formats::Kind;
use super::labels::{ModelNumber, Models, NO_SESSION, Sessions};
use super::row::tokens;
use super::usage::Usage;
use crate::trace::MAX_REQUESTS;
use crate::{BlockHashes, Request, Skipped, Trace, Traffic, Turn};

/// The most requests with sessions or cache counts, which take up to ten times the memory of others.
const MAX_DETAILED_REQUESTS: u64 = 10_000_000;

/// Stands for an id, so that the id's text need not be kept.
pub(super) fn fingerprint(id: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    id.hash(&mut hasher);
    hasher.finish()
}

/// One request as its row gives it.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub(super) arrival_s: f64,
    pub(super) usage: Usage,
    pub(super) model: ModelNumber,
    pub(super) turn: Option<Turn>,
    /// Calls with the same id are one request.
    pub(super) reply_id: Option<u64>,
}

/// What the rows of a file are. Files are read together only if they agree in this.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    TimedRequests,
    UntimedRequests,
    /// Sessions whose times count from their own start.
    UnscheduledSessions,
    Buckets,
    /// One whole trace in the exact format, which needs no finishing.
    Exact,
}

#[derive(Clone, Copy, Default)]
pub(super) struct SkippedRows {
    pub(super) rows: u64,
    pub(super) prompt_tokens: u64,
}

pub(super) struct Collector {
    pub(super) clock: Clock,
    pub(super) block_size: BlockSize,
    pub(super) models: Models,
    pub(super) sessions: Sessions,
    pub(super) buckets: BucketRows,
    /// The requests in the order of their rows. Some may yet turn out to have no tokens.
    pub(super) trace: Trace,
    /// Each request's model and [`Usage::trusted_cache`], once any request has one.
    pub(super) model_of: Option<Vec<ModelNumber>>,
    pub(super) trusted_cache: Option<Vec<u32>>,
    pub(super) skipped: BTreeMap<(ModelNumber, Skipped), SkippedRows>,
    /// The names of the formats that were read, and whether any is a log that the user did not lay out.
    pub(super) formats: Vec<&'static str>,
    pub(super) has_logs: bool,
    pub(super) content: Option<Content>,
    pub(super) lone_session_ids_are_made_up: bool,
    /// What the pages of an API's reply said of further pages: one page that says no is the last.
    pub(super) has_more_pages: Option<bool>,
    pub(super) notes: Vec<String>,
    request_of_reply: FxHashMap<u64, u32>,
    rows: u64,
}

impl Collector {
    pub(super) fn new(traffic: &Traffic) -> Self {
        Self {
            clock: Clock::new(traffic.time_unit),
            block_size: BlockSize::new(traffic.block_tokens),
            models: Models::default(),
            sessions: Sessions::default(),
            buckets: BucketRows::default(),
            trace: Trace::default(),
            model_of: None,
            trusted_cache: None,
            skipped: BTreeMap::new(),
            formats: Vec::new(),
            has_logs: false,
            content: None,
            lone_session_ids_are_made_up: false,
            has_more_pages: None,
            notes: Vec::new(),
            request_of_reply: FxHashMap::default(),
            rows: 0,
        }
    }

    pub(super) fn begin_file(&mut self, fields: &Fields) -> Result<()> {
        let format = fields.format;
        let content = match format.kind {
            Kind::BucketSums | Kind::BucketMeans => Content::Buckets,
            _ if fields.time.exists() => Content::TimedRequests,
            _ => Content::UntimedRequests,
        };
        self.begin_format(&format.name, content)?;
        self.clock.expect_unit(fields.time_unit)?;
        self.block_size.usual = self.block_size.usual.or(format.block_tokens);
        self.has_logs |= !matches!(format.kind, Kind::Dataset | Kind::BucketMeans);
        self.lone_session_ids_are_made_up |= format.makes_up_sessions;
        self.buckets.tell_of_cache |= fields.cache_read.exists() || fields.separate_cache_read.exists();
        Ok(())
    }

    pub(super) fn begin_format(&mut self, name: &'static str, content: Content) -> Result<()> {
        if *self.content.get_or_insert(content) != content {
            let earlier = self.formats.join(", ");
            let cause =
                format!("its rows ({name}) are not timed like those of the files before it ({earlier})");
            return Err(Error::new(cause).remedy("keep each kind of file in a folder of its own"));
        }
        if !self.formats.contains(&name) {
            self.formats.push(name);
        }
        Ok(())
    }

    pub(super) fn take_exact(&mut self, trace: Trace) -> Result<()> {
        if self.content.is_some() {
            return Err(Error::new(
                "its rows name each other by their place, so it cannot be joined to other files",
            )
            .remedy("give the file itself, not its folder"));
        }
        self.trace = trace;
        self.begin_format("berth's exact CSV", Content::Exact)
    }

    pub(super) fn count_row(&mut self) -> Result<()> {
        self.rows += 1;
        if self.rows > MAX_REQUESTS { Err(too_many("rows", MAX_REQUESTS)) } else { Ok(()) }
    }

    pub(super) fn skip(&mut self, model: ModelNumber, reason: Skipped, rows: u64, prompt_tokens: u64) {
        let skipped = self.skipped.entry((model, reason)).or_default();
        skipped.rows += rows;
        skipped.prompt_tokens = skipped.prompt_tokens.saturating_add(prompt_tokens);
    }

    pub(super) fn has_reply(&self, id: u64) -> bool {
        self.request_of_reply.contains_key(&id)
    }

    pub(super) fn add(&mut self, call: Call, block_ids: &[u64]) -> Result<()> {
        let Call { arrival_s, usage, model, turn, reply_id } = call;
        let request = Request::from((arrival_s, tokens(usage.prompt)?, tokens(usage.output)?));
        let cached = usage.cache_read.map(tokens).transpose()?;
        let trusted = Some(tokens(usage.trusted_cache)?).filter(|&tokens| tokens > 0);
        let count = self.trace.requests.len();
        let index =
            reply_id.map_or(count, |id| *self.request_of_reply.entry(id).or_insert(count as u32) as usize);
        let outside_sessions = Turn::of_session(NO_SESSION);
        if index == count {
            self.trace.requests.push(request);
            set(&mut self.trace.turns, index, turn, outside_sessions);
            set(&mut self.model_of, index, model.is_named().then_some(model), ModelNumber::default());
            self.add_block_ids(request.prompt_tokens, block_ids)?;
        } else {
            // The lines of one reply: the earliest has its time, and the one with most output has its usage.
            let earlier = &mut self.trace.requests[index];
            if arrival_s < earlier.arrival_s {
                earlier.arrival_s = arrival_s;
                set(&mut self.trace.turns, index, turn, outside_sessions);
            }
            if request.output_tokens < earlier.output_tokens {
                return Ok(());
            }
            *earlier = Request { arrival_s: earlier.arrival_s, ..request };
        }
        set(&mut self.trace.cached_tokens, index, cached, 0);
        set(&mut self.trusted_cache, index, trusted, 0);
        let is_detailed = self.trace.turns.is_some() || self.trace.cached_tokens.is_some();
        if is_detailed && count as u64 >= MAX_DETAILED_REQUESTS {
            return Err(too_many("requests with sessions or cache counts", MAX_DETAILED_REQUESTS));
        }
        Ok(())
    }

    fn add_block_ids(&mut self, prompt_tokens: u32, ids: &[u64]) -> Result<()> {
        if self.trace.hashes.is_none() && !ids.is_empty() {
            let hashes = self.trace.hashes.insert(BlockHashes::new(1));
            (1..self.trace.requests.len()).for_each(|_| hashes.push(&[]));
        }
        let Some(hashes) = &mut self.trace.hashes else { return Ok(()) };
        if hashes.entries() + ids.len() > MAX_BLOCK_IDS {
            return Err(too_many("block ids", MAX_BLOCK_IDS as u64));
        }
        hashes.push(ids);
        self.block_size.observe(prompt_tokens, ids.len() as u32)
    }
}

/// Sets one request's entry in a table that is only made once some request has a value for it.
fn set<T: Copy>(table: &mut Option<Vec<T>>, index: usize, value: Option<T>, absent: T) {
    if value.is_some() || table.is_some() {
        let table = table.get_or_insert_default();
        table.resize(table.len().max(index + 1), absent);
        table[index] = value.unwrap_or(absent);
    }
}

pub(super) fn too_many(what: &str, most: u64) -> Error {
    Error::new(format!("the trace has more than {} {what}", thousands(most))).remedy("split it by time")
}
