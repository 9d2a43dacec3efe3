//! Rows that each stand for many requests, gathered into a load curve.

use std::collections::HashSet;

use berth_files::{Error, Result, compact};

use super::collect::too_many;
use super::labels::ModelNumber;
use crate::curve::MAX_BUCKETS;
use crate::{Bucket, LoadCurve, Traffic};

/// Gaps between rows count as equal if they differ by less than this share.
const GAP_TOLERANCE: f64 = 0.05;

/// One model's or one project's part of a bucket. The tokens are sums.
#[derive(Clone, Copy)]
pub(super) struct BucketRow {
    pub(super) start_s: f64,
    pub(super) end_s: Option<f64>,
    pub(super) model: ModelNumber,
    /// None in a report that counts only tokens.
    pub(super) requests: Option<f64>,
    pub(super) prompt_tokens: f64,
    pub(super) output_tokens: f64,
    pub(super) cached_tokens: f64,
}

impl BucketRow {
    /// The bucket stays, so that the curve keeps its span.
    fn empty(&mut self) {
        *self =
            Self { requests: Some(0.0), prompt_tokens: 0.0, output_tokens: 0.0, cached_tokens: 0.0, ..*self };
    }

    fn has_tokens(&self) -> bool {
        self.prompt_tokens > 0.0 && self.output_tokens > 0.0
    }

    fn whole_requests(&self) -> u64 {
        self.requests.unwrap_or(0.0).round() as u64
    }
}

#[derive(Default)]
pub(super) struct BucketRows {
    rows: Vec<BucketRow>,
    pub(super) tell_of_cache: bool,
    /// Whether the counts of requests come from `--rate`, `--prompt` or `--output`.
    pub(super) counts_are_made_up: bool,
}

impl BucketRows {
    pub(super) fn add(&mut self, row: BucketRow) -> Result<()> {
        if self.rows.len() == MAX_BUCKETS {
            return Err(too_many("buckets", MAX_BUCKETS as u64));
        }
        if row.end_s.is_some_and(|end_s| end_s <= row.start_s) {
            return Err(Error::new("the bucket does not end after it starts"));
        }
        if let Some(requests) = row.requests.filter(|&requests| requests > 0.0) {
            Bucket::check(requests, row.prompt_tokens / requests, row.output_tokens / requests)?;
        }
        self.rows.push(row);
        Ok(())
    }

    /// Empties the rows that have no prompts or no output, such as embeddings, and gives their requests.
    pub(super) fn take_those_without_tokens(&mut self) -> Vec<(ModelNumber, u64)> {
        let mut taken = Vec::new();
        for row in self.rows.iter_mut().filter(|row| !row.has_tokens()) {
            taken.extend(Some((row.model, row.whole_requests())).filter(|&(_, requests)| requests > 0));
            row.empty();
        }
        taken
    }

    /// Each row's model, with its requests or, if those are not known yet, with 1.
    pub(super) fn models(&self) -> impl Iterator<Item = (ModelNumber, u64)> {
        self.rows.iter().map(|row| (row.model, row.requests.map_or(1, |_| row.whole_requests())))
    }

    pub(super) fn requests_by_model(&self) -> impl Iterator<Item = (ModelNumber, u64)> {
        self.rows.iter().map(|row| (row.model, row.whole_requests()))
    }

    pub(super) fn keep_models(&mut self, models: &HashSet<ModelNumber>) {
        self.rows.iter_mut().filter(|row| !models.contains(&row.model)).for_each(BucketRow::empty);
    }

    /// Gives requests to the rows that count only tokens, from the one flag that says how large a request is.
    pub(super) fn supply_counts(&mut self, traffic: &Traffic, notes: &mut Vec<String>) -> Result<()> {
        let uncounted = || self.rows.iter().filter(|row| row.requests.is_none());
        if uncounted().next().is_none() {
            return Ok(());
        }
        // A row's requests are its prompt and output tokens, each times its weight.
        let ([prompt_weight, output_weight], basis) = match (traffic.prompt, traffic.output, traffic.rate) {
            (Some(prompt), None, None) => ([f64::from(prompt).recip(), 0.0], format!("`--prompt {prompt}`")),
            (None, Some(output), None) => ([0.0, f64::from(output).recip()], format!("`--output {output}`")),
            (None, None, Some(rate)) => {
                let first_s = self.rows.iter().map(|row| row.start_s).fold(f64::INFINITY, f64::min);
                let last_s =
                    self.rows.iter().map(|row| row.end_s.unwrap_or(row.start_s)).fold(first_s, f64::max);
                let tokens: f64 = uncounted().map(|row| row.prompt_tokens + row.output_tokens).sum();
                ([rate * (last_s - first_s) / tokens; 2], format!("`--rate {}`", compact(rate)))
            }
            _ => {
                return Err(Error::new("the report counts tokens but no requests").remedy(
                    "give exactly one of `--prompt TOKENS` or `--output TOKENS`, the mean length of a request, \
                     or `--rate PER_S`, the mean rate",
                ));
            }
        };
        // Rounding the running sum keeps the total. A row with tokens has at least one request.
        let (mut exact, mut given) = (0.0, 0.0);
        for row in self.rows.iter_mut().filter(|row| row.requests.is_none()) {
            exact += row.prompt_tokens * prompt_weight + row.output_tokens * output_weight;
            let requests = (exact.round() - given).max(1.0);
            Bucket::check(requests, row.prompt_tokens / requests, row.output_tokens / requests)?;
            given += requests;
            row.requests = Some(requests);
        }
        self.counts_are_made_up = true;
        notes.push(format!("the report counts no requests, so their number follows from {basis}"));
        Ok(())
    }

    pub(super) fn into_curve(mut self, notes: &mut Vec<String>) -> Result<LoadCurve> {
        self.rows.sort_by(|one, other| one.start_s.total_cmp(&other.start_s));
        let groups: Vec<_> = self.rows.chunk_by(|one, other| one.start_s == other.start_s).collect();
        let starts_s: Vec<_> = groups.iter().map(|rows| rows[0].start_s).collect();
        let ends_s: Option<Vec<_>> =
            groups.iter().map(|rows| rows.iter().find_map(|row| row.end_s)).collect();
        let ends_s = ends_s.map_or_else(|| implied_ends_s(&starts_s, notes), Ok)?;
        // Counts that come from rates have fractions. Rounding their running sum keeps the total.
        let (mut exact, mut given) = (0.0, 0);
        let mut buckets = Vec::new();
        for (rows, end_s) in groups.iter().zip(ends_s) {
            let sum = |part: fn(&BucketRow) -> f64| rows.iter().map(part).sum::<f64>();
            let stated = sum(|row| row.requests.unwrap_or(0.0));
            let mean = |tokens: f64| if stated > 0.0 { tokens / stated } else { 0.0 };
            exact += stated;
            let requests = exact.round() as u64 - given;
            given += requests;
            buckets.push(Bucket {
                start_s: rows[0].start_s - starts_s[0],
                span_s: end_s - rows[0].start_s,
                requests,
                prompt_tokens: mean(sum(|row| row.prompt_tokens)),
                output_tokens: mean(sum(|row| row.output_tokens)),
                cached_tokens: self.tell_of_cache.then(|| mean(sum(|row| row.cached_tokens))),
            });
        }
        LoadCurve::new(buckets)
    }
}

/// When buckets end that state only their start. Each lasts until the next. But if most are equally long, a
/// longer gap is a stretch for which the export wrote no rows.
fn implied_ends_s(starts_s: &[f64], notes: &mut Vec<String>) -> Result<Vec<f64>> {
    let gaps_s: Vec<_> = starts_s.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let Some(&last_gap_s) = gaps_s.last() else {
        return Err(Error::new("one bucket alone does not show how long it lasts")
            .remedy("add a row with 0 requests at its end"));
    };
    let mut sorted_s = gaps_s.clone();
    sorted_s.sort_by(f64::total_cmp);
    let usual_s = sorted_s[(sorted_s.len() - 1) / 2];
    let usual_count = gaps_s.iter().filter(|&gap_s| (gap_s / usual_s - 1.0).abs() < GAP_TOLERANCE).count();
    let is_regular = usual_count * 2 > gaps_s.len();
    let has_missing_rows = |gap_s: f64| is_regular && gap_s > 1.5 * usual_s;
    if gaps_s.iter().any(|&gap_s| has_missing_rows(gap_s)) {
        let span = compact(usual_s.round());
        notes.push(format!("some buckets of {span} s have no row, and are taken to have no requests"));
    }
    let spans_s = gaps_s
        .iter()
        .chain([&last_gap_s])
        .map(|&gap_s| if has_missing_rows(gap_s) { usual_s } else { gap_s });
    Ok(starts_s.iter().zip(spans_s).map(|(start_s, span_s)| start_s + span_s).collect())
}
