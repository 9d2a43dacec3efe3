//! From gathered rows to a trace or a load curve, with notes on what was left out and merged.

use std::collections::{HashMap, HashSet};

use berth_files::{Error, Result, thousands};

use super::collect::{Collector, Content};
use super::labels::{ModelNumber, NO_SESSION, settle_sessions};
use super::row::tokens;
use super::{Recorded, Recording};
use crate::{Origin, Skipped, Traffic, Turn};

/// An emitter that leaves the cache out of its input shows it in most rows that have cached tokens. If fewer
/// than one in this many show it, those rows are taken for exceptions.
const ROWS_FOR_ONE_PROOF: u64 = 3;

impl Collector {
    pub(super) fn finish(mut self, name: &str, traffic: &Traffic) -> Result<Recording> {
        let mut origin =
            Origin { file: Some(name.to_owned()), format: self.formats.join(", "), ..Origin::default() };
        if self.has_logs {
            self.notes.insert(0, format!("the trace is read as: {}", origin.format));
        }
        if self.has_more_pages == Some(true) {
            let note = "`has_more` is true, so later pages are missing: save them all in one file or folder";
            self.notes.push(note.to_owned());
        }
        let recorded = match self.content {
            Some(Content::Buckets) => self.finish_buckets(&mut origin, traffic)?,
            Some(Content::Exact) if traffic.only_model.is_some() => {
                return Err(
                    Error::new("`--only-model`: the rows name no models").remedy("leave the flag out")
                );
            }
            Some(Content::Exact) => {
                Recorded::Requests { trace: std::mem::take(&mut self.trace), timed: true }
            }
            _ => self.finish_requests(&mut origin, traffic)?,
        };
        self.notes.extend(origin.merged_models_note());
        Ok(Recording { recorded, origin, notes: self.notes })
    }

    fn finish_buckets(&mut self, origin: &mut Origin, traffic: &Traffic) -> Result<Recorded> {
        let mut buckets = std::mem::take(&mut self.buckets);
        for (model, requests) in buckets.take_those_without_tokens() {
            self.skip(model, Skipped::NoTokens, requests, 0);
        }
        let mut selected = None;
        if let Some(name) = &traffic.only_model {
            let models = selected.insert(self.models.select(name, &self.models.count(buckets.models()))?);
            buckets.keep_models(models);
        }
        buckets.supply_counts(traffic, &mut self.notes)?;
        origin.models = self.models.count(buckets.requests_by_model());
        let requests = buckets.requests_by_model().map(|(_, requests)| requests).sum();
        self.report_skipped(origin, requests, selected.as_ref())?;
        let counts_are_made_up = buckets.counts_are_made_up;
        Ok(Recorded::Curve { curve: buckets.into_curve(&mut self.notes)?, counts_are_made_up })
    }

    fn finish_requests(&mut self, origin: &mut Origin, traffic: &Traffic) -> Result<Recorded> {
        self.fill_tables();
        self.restore_cache_in_prompts()?;
        let model_table = self.model_of.take();
        let model_of =
            |index: usize| model_table.as_ref().map_or_else(ModelNumber::default, |table| table[index]);
        let mut trace = std::mem::take(&mut self.trace);
        let all = 0..trace.requests.len();
        let has_tokens = |index: &usize| {
            trace.requests[*index].prompt_tokens.min(trace.requests[*index].output_tokens) > 0
        };
        for index in all.clone().filter(|index| !has_tokens(index)) {
            self.skip(model_of(index), Skipped::NoTokens, 1, trace.requests[index].prompt_tokens.into());
        }

        let served = all.clone().filter(has_tokens);
        origin.models = self.models.count(served.clone().map(|index| (model_of(index), 1)));
        let selected =
            traffic.only_model.as_ref().map(|name| self.models.select(name, &origin.models)).transpose()?;
        let is_selected =
            |index: &usize| selected.as_ref().is_none_or(|models| models.contains(&model_of(*index)));
        let kept = served.filter(is_selected);
        origin.models = self.models.count(kept.clone().map(|index| (model_of(index), 1)));
        let kept_count = kept.clone().count();
        self.report_skipped(origin, kept_count as u64, selected.as_ref())?;
        if kept_count < all.len() {
            trace = trace.select(kept);
        }

        if let Some(hashes) = &mut trace.hashes {
            hashes.block_tokens = self.block_size.tokens();
        }
        if !trace.requests.is_sorted_by_key(|request| request.arrival_s) {
            trace.sort();
            // Logs are written as requests end, so only a data set is expected to be in order.
            if self.content == Some(Content::TimedRequests) && !self.has_logs {
                self.notes.push("the rows are not in order of time: sorted".to_owned());
            }
        }
        origin.lone_sessions = settle_sessions(&mut trace, self.lone_session_ids_are_made_up);
        trace.start_at_zero();
        trace.requests.shrink_to_fit();
        Ok(Recorded::Requests { trace, timed: self.content == Some(Content::TimedRequests) })
    }

    /// Gives every request an entry in each table. A table that a repeated reply made can be short.
    fn fill_tables(&mut self) {
        let count = self.trace.requests.len();
        self.trace.turns.iter_mut().for_each(|turns| turns.resize(count, Turn::of_session(NO_SESSION)));
        let counts = [&mut self.trace.cached_tokens, &mut self.trusted_cache];
        counts.into_iter().flatten().for_each(|table| table.resize(count, 0));
    }

    /// Adds the cache to prompts that prove, by being shorter than their cached part, to have left it out.
    /// A gateway mixes providers, so each model is judged by itself.
    fn restore_cache_in_prompts(&mut self) -> Result<()> {
        let Some(trusted_cache) = self.trusted_cache.take() else { return Ok(()) };
        let model_of = |index: usize| self.model_of.as_ref().map(|models| models[index]);
        let with_cache = || trusted_cache.iter().copied().enumerate().filter(|&(_, cache)| cache > 0);
        let mut rows_and_proofs = HashMap::<_, (u64, u64)>::new();
        for (index, cache) in with_cache() {
            let (rows, proofs) = rows_and_proofs.entry(model_of(index)).or_default();
            *rows += 1;
            *proofs += u64::from(cache > self.trace.requests[index].prompt_tokens);
        }
        let mut restored = 0;
        for (index, cache) in with_cache() {
            let (rows, proofs) = rows_and_proofs[&model_of(index)];
            let prompt = &mut self.trace.requests[index].prompt_tokens;
            if cache > *prompt || proofs * ROWS_FOR_ONE_PROOF >= rows {
                *prompt = tokens(u64::from(*prompt) + u64::from(cache))?;
                restored += 1;
            }
        }
        if restored > 0 {
            self.notes.push(format!(
                "some rows have more cached tokens than input, so their input leaves the cache out: it is added \
                 to {} prompts",
                thousands(restored)
            ));
        }
        Ok(())
    }

    /// Counts the rows that were left out, other than those of models that the user left out.
    fn report_skipped(
        &mut self,
        origin: &mut Origin,
        kept: u64,
        selected: Option<&HashSet<ModelNumber>>,
    ) -> Result<()> {
        for (&(model, reason), skipped) in &self.skipped {
            if !model.is_named() || selected.is_none_or(|models| models.contains(&model)) {
                origin.skipped += skipped.rows;
                *origin.skipped_by_reason.entry(reason).or_default() += skipped.rows;
                if matches!(reason, Skipped::Failed | Skipped::NoTokens) {
                    origin.failed_rows += skipped.rows;
                    origin.failed_prompt_tokens =
                        origin.failed_prompt_tokens.saturating_add(skipped.prompt_tokens);
                }
            }
        }
        let (skipped, reasons) = (thousands(origin.skipped), origin.listed_skips());
        match (kept, origin.skipped) {
            (0, 0) => return Err(Error::new("the trace has no requests")),
            (0, _) => return Err(Error::new(format!("every request failed or is left out: {reasons}"))),
            (_, 0) => {}
            _ => {
                let calls = thousands(kept + origin.skipped);
                self.notes.push(format!("{skipped} of {calls} calls are left out: {reasons}"));
            }
        }
        Ok(())
    }
}
