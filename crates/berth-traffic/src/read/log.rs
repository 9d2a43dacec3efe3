//! What one row means: a request, a bucket of requests, a call that is left out, or nothing.

use berth_files::{Error, Result};

use super::buckets::BucketRow;
use super::codex::CodexEvents;
use super::collect::{Call, Collector, fingerprint};
use super::fields::{Field, Fields};
use super::formats::{Kind, RowKind, is_false};
use super::row::{Row, tokens};
use super::usage::Usage;
use crate::Skipped;

/// Reads the rows of one file into a collector, which may hold other files' rows too.
pub(super) struct Log {
    pub(super) fields: Fields,
    /// Whether a request must have both lengths.
    is_strict: bool,
    codex: CodexEvents,
}

impl Log {
    pub(super) fn begin(fields: Fields, is_strict: bool, collector: &mut Collector) -> Result<Self> {
        collector.begin_file(&fields)?;
        Ok(Self { fields, is_strict, codex: CodexEvents::default() })
    }

    pub(super) fn read(&mut self, row: &impl Row, collector: &mut Collector) -> Result<()> {
        collector.count_row()?;
        match self.fields.format.kind {
            Kind::Dataset | Kind::Log => self.read_call(row, collector),
            Kind::Codex => self.codex.read(row, &self.fields, collector),
            Kind::BucketSums | Kind::BucketMeans => self.read_bucket(row, collector),
        }
    }

    pub(super) fn end(mut self, collector: &mut Collector) -> Result<()> {
        self.codex.end_session(collector)
    }

    fn read_call(&self, row: &impl Row, collector: &mut Collector) -> Result<()> {
        let fields = &self.fields;
        let mut rules = fields.rules.iter();
        let rule = rules.find(|&&(place, rule)| row.is_filled(place) && rule.matches(&row.text(place)));
        let kind = rule.map(|(_, rule)| rule.then);
        let is_call = match fields.format.request_has.is_empty() {
            true => self.is_strict || kind.is_some() || self.has_time_or_length(row),
            false => row.has(&fields.request_has),
        };
        if !is_call || kind == Some(RowKind::NoCall) {
            return Ok(());
        }
        let model = collector.models.number(row.label(&fields.model), row.label(&fields.model_alias))?;
        if self.is_strict {
            require(row, &fields.prompt)?;
            require(row, &fields.output)?;
        }
        let mut usage = Usage::of(row, fields)?;
        let skipped = match kind {
            Some(RowKind::Failed) => Some(Skipped::Failed),
            Some(RowKind::CachedReply) => Some(Skipped::CachedReply),
            Some(RowKind::NotAGeneration) => Some(Skipped::NotAGeneration),
            // A server that is cut off before its first token has still read the prompt.
            Some(RowKind::Cancelled) if usage.prompt > 0 => {
                usage.output = usage.output.max(1);
                None
            }
            _ => None,
        };
        // A reply's first line may show no output yet, and a later line then completes it.
        let reply_id = row.label(&fields.reply_id).map(|id| fingerprint(&id));
        let is_empty = usage.prompt == 0 && usage.trusted_cache == 0 || usage.output == 0;
        if let Some(reason) = skipped.or((is_empty && reply_id.is_none()).then_some(Skipped::NoTokens)) {
            collector.skip(model, reason, 1, usage.prompt);
            return Ok(());
        }
        for (field, count) in [(&fields.prompt, usage.prompt), (&fields.output, usage.output)] {
            tokens(count).map_err(|error| row.locate(field.choices[0][0], error))?;
        }

        let session = row.label(&fields.session).map(|id| fingerprint(&id));
        let previous_turn = row.label(&fields.previous_turn).map(|id| fingerprint(&id));
        let agent = row.label(&fields.agent).filter(|id| !is_false(id)).map(|id| fingerprint(&id));
        let hash_ids = fields.hash_ids.filter(|&place| row.is_filled(place));
        if let (Some(_), Some(place)) = (hash_ids, fields.block_tokens.filter(|&place| row.is_filled(place)))
        {
            let size = tokens(row.whole(place)?).map_err(|error| row.locate(place, error))?;
            collector.block_size.state(size);
        }
        let call = Call {
            arrival_s: row.seconds(&fields.time, &mut collector.clock)?,
            usage,
            model,
            turn: collector.sessions.turn(session, previous_turn, agent, row.amount(&fields.think)?),
            reply_id,
        };
        collector.add(call, &hash_ids.map(|place| row.block_ids(place)).unwrap_or_default())
    }

    fn has_time_or_length(&self, row: &impl Row) -> bool {
        [&self.fields.prompt, &self.fields.output, &self.fields.time].into_iter().any(|field| row.has(field))
    }

    fn read_bucket(&self, row: &impl Row, collector: &mut Collector) -> Result<()> {
        let fields = &self.fields;
        if !self.has_time_or_length(row) {
            return Ok(());
        }
        if !fields.time.exists() {
            return Err(Error::new("the buckets have no times")
                .remedy("add a column `time_s` with each bucket's start, or name it with `--time-column`"));
        }
        let start_s = row.seconds(&fields.time, &mut collector.clock)?;
        let end_s =
            row.has(&fields.end).then(|| row.seconds(&fields.end, &mut collector.clock)).transpose()?;
        let (requests, [prompt_tokens, output_tokens, cached_tokens]) = match fields.format.kind {
            Kind::BucketMeans => {
                require(row, &fields.requests)?;
                let requests = row.amount(&fields.requests)?.unwrap_or(0.0);
                if requests > 0.0 {
                    require(row, &fields.prompt)?;
                    require(row, &fields.output)?;
                }
                let sum = |mean: &Field| row.amount(mean).map(|mean| mean.unwrap_or(0.0) * requests);
                (Some(requests), [sum(&fields.prompt)?, sum(&fields.output)?, sum(&fields.cache_read)?])
            }
            _ => {
                let Usage { prompt, output, cache_read, .. } = Usage::of(row, fields)?;
                let cached = cache_read.unwrap_or(0);
                if prompt > 0 || output > 0 {
                    require(row, &fields.requests)?;
                    require(row, &fields.prompt)?;
                }
                // Reads above the input prove that the input leaves them out.
                let prompt = if cached > prompt { prompt.saturating_add(cached) } else { prompt };
                (row.amount(&fields.requests)?, [prompt, output, cached].map(|sum| sum as f64))
            }
        };
        let model = collector.models.number(row.label(&fields.model), None)?;
        collector.buckets.add(BucketRow {
            start_s,
            end_s,
            model,
            requests,
            prompt_tokens,
            output_tokens,
            cached_tokens,
        })
    }
}

/// Fails, in the row's own words, if the file has this field and the row has no value for it.
fn require(row: &impl Row, field: &Field) -> Result<()> {
    match field.choices.first() {
        Some(places) if !row.has(field) => row.whole(places[0]).map(drop),
        _ => Ok(()),
    }
}
