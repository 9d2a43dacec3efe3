//! The search for batch limits under which one fleet meets its targets.
//!
//! A small token budget keeps prompts from stalling decodes, and makes them wait longer. A large one computes
//! prompts most cheaply, so that fewer decodes meet one. Either end can be best, or a budget between them. So a
//! trial probes the middle and the ends, and looks closer only around a budget that came near to passing. A cap on
//! the requests in a step trades waiting for decoding in the same way.

use std::collections::BTreeMap;

use berth_catalog::Schedule;
use berth_physics::Layout;
use serde::{Deserialize, Serialize};

use super::bounds::{Bounds, StepLimits};
use super::judge::{Outcome, Shortfall};
use crate::error::Result;

/// The token budgets that are tried beside the engine's own, for each rank of data-parallel attention.
const BUDGETS: [u32; 11] = [256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192];
/// The first budget to try makes a full step about this many times as long as the TPOT target, as most of a
/// request's steps carry no prompt.
const FIRST_STEP_OVER_TARGET: f64 = 2.0;
/// The caps that are tried leave these shares of the TPOT target to the decodes, and the rest to prompts.
const DECODE_SHARES: [f64; 4] = [0.9, 0.75, 0.6, 0.45];
/// One more cap fills this much of the KV cache with requests of the mean length, which avoids preemption.
const KV_SHARE: f64 = 0.9;
/// A run that got this far is worth repeating with the budgets beside its own.
const NEAR_MISS_PROGRESS: f64 = 0.33;
/// Requests had time to spare, or had none, if the run had used this share of the misses allowed for waiting.
const LITTLE_WAITING: f64 = 0.15;
const MUCH_WAITING: f64 = 0.5;
/// Below this share of the misses allowed for decoding, the budget is small enough to protect decodes.
const LITTLE_SLOW_DECODING: f64 = 0.5;

/// `None` leaves a limit to the engine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct BatchLimits {
    pub(super) tokens: Option<u32>,
    pub(super) requests: Option<u32>,
}

impl BatchLimits {
    pub(super) fn of(layout: &Layout) -> Self {
        Self { tokens: layout.max_num_batched_tokens, requests: layout.max_num_seqs }
    }

    pub(super) fn applied_to(self, layout: Layout) -> Layout {
        Layout { max_num_batched_tokens: self.tokens, max_num_seqs: self.requests, ..layout }
    }
}

/// The limits that are open for one fleet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct LimitChoices {
    /// Each token budget with the limits that state it, ascending. Never empty.
    pub(super) budgets: Vec<(u32, BatchLimits)>,
    /// The budget to try first, and the largest whose full step is within the TPOT target.
    first: usize,
    protective_tokens: u32,
    /// Caps on the requests in a step, descending.
    pub(super) request_caps: Vec<u32>,
}

impl LimitChoices {
    pub(super) fn only(limits: BatchLimits) -> Self {
        Self {
            budgets: vec![(limits.tokens.unwrap_or(u32::MAX), limits)],
            first: 0,
            protective_tokens: 0,
            request_caps: Vec::new(),
        }
    }

    /// Whatever `stated` leaves open.
    pub(super) fn new(stated: BatchLimits, bounds: &Bounds) -> Self {
        let (replica, demand) = (&bounds.running.serving, bounds.demand);
        let own = &replica.settings;
        let mut budgets = vec![(own.max_num_batched_tokens, stated)];
        // A budget matters only where chunks of prompts share steps with decodes, or ranks divide it.
        let is_chunked = own.schedule != Schedule::PrefillFirst && replica.chunk_tokens().is_finite();
        if stated.tokens.is_none() && bounds.running.prefill.is_none() && (is_chunked || own.dp_attention) {
            for tokens in BUDGETS.map(|tokens| tokens * own.attention_dp()) {
                // Engines refuse more requests than tokens in a step.
                let requests = stated.requests.or((tokens < own.max_num_seqs).then_some(tokens));
                let helps = is_chunked || tokens > own.max_num_batched_tokens;
                if helps
                    && tokens != own.max_num_batched_tokens
                    && requests.is_none_or(|requests| requests <= tokens)
                {
                    budgets.push((tokens, BatchLimits { tokens: Some(tokens), requests }));
                }
            }
        }
        budgets.sort_by_key(|&(tokens, _)| tokens);
        let is_quick = |&(tokens, _): &(u32, _)| {
            tokens <= own.max_num_batched_tokens.max(BUDGETS[6] * own.attention_dp())
                && bounds.step_s(1.0, tokens.into()) <= FIRST_STEP_OVER_TARGET * demand.longest_step_s
        };
        let first = budgets.iter().rposition(is_quick).unwrap_or(0);

        let protects = |&&(tokens, _): &&(u32, _)| bounds.step_s(1.0, tokens.into()) <= demand.longest_step_s;
        let protective_tokens = budgets.iter().rfind(protects).unwrap_or(&budgets[0]).0;

        let mut request_caps = Vec::new();
        if stated.requests.is_none() && demand.longest_step_s.is_finite() {
            let fitting = replica.requests_that_fit(demand.mean_context) as u32;
            let counts: Vec<u32> = (1..16).chain((16..=own.max_num_seqs).step_by(8)).collect();
            for share in DECODE_SHARES {
                let within = counts.partition_point(|&count| {
                    bounds.step_s(count.into(), 0.0) <= share * demand.longest_step_s
                });
                request_caps.extend(counts[..within].last());
            }
            request_caps.push((f64::from(fitting) * KV_SHARE) as u32);
            request_caps.retain(|&cap| 0 < cap && cap < own.max_num_seqs);
            request_caps.sort_unstable_by(|a, b| b.cmp(a));
            request_caps.dedup();
        }
        Self { budgets, first, protective_tokens, request_caps }
    }

    /// The loosest limits, under which a replica carries the most.
    pub(super) fn widest(&self, bounds: &Bounds) -> StepLimits {
        let own = &bounds.running.serving.settings;
        let tokens =
            self.budgets.last().and_then(|(_, limits)| limits.tokens).unwrap_or(own.max_num_batched_tokens);
        StepLimits { tokens, requests: own.max_num_seqs }
    }

    /// The choices that the bounds leave for this many replicas, starting near `hint`. None if they leave none.
    pub(super) fn viable(&self, bounds: &Bounds, replicas: f64, hint: Option<BatchLimits>) -> Option<Self> {
        let (widest, own) = (self.widest(bounds), &bounds.running.serving.settings);
        let mut budgets = self.budgets.clone();
        budgets.retain(|&(tokens, _)| {
            let tokens = tokens.min(widest.tokens);
            let chunk_tokens = if bounds.running.prefill.is_some() { f64::INFINITY } else { tokens.into() };
            bounds.may_keep_up(replicas, StepLimits { tokens, ..widest })
                && bounds.worst_idle_overrun(chunk_tokens) <= 1.0
        });
        let mut request_caps = self.request_caps.clone();
        request_caps.retain(|&requests| bounds.may_keep_up(replicas, StepLimits { requests, ..widest }));
        let wanted =
            hint.map_or(self.budgets[self.first].0, |hint| hint.tokens.unwrap_or(own.max_num_batched_tokens));
        let first =
            budgets.partition_point(|&(tokens, _)| tokens < wanted).min(budgets.len().checked_sub(1)?);
        Some(Self { budgets, first, request_caps, ..*self })
    }

    /// The limits that passed, or else those that came closest, with their outcome.
    pub(super) fn tune(
        &self,
        mut run: impl FnMut(BatchLimits) -> Result<Outcome>,
    ) -> Result<(BatchLimits, Outcome)> {
        let mut tried = BTreeMap::new();
        let mut next = Some(self.first);
        while let Some(index) = next {
            let limits = self.budgets[index].1;
            let outcome = run(limits)?;
            if outcome.met_targets() {
                return Ok((limits, outcome));
            }
            tried.insert(index, outcome);
            next = self
                .next_end(&tried)
                .or_else(|| next_between_opposites(&tried))
                .or_else(|| self.next_beside_near_miss(&tried));
        }
        let (index, mut closest) = closest_of(&tried);
        closest.had_idle_replica = tried.values().all(|outcome| outcome.had_idle_replica);
        let mut best = (self.budgets[index].1, closest);

        // Where tokens came too slowly while requests had time to spare, a smaller batch may do.
        let has_time_to_spare = |outcome: &Outcome| {
            outcome.shortfall == Some(Shortfall::Decoding) && outcome.waiting_strain < LITTLE_WAITING
        };
        let Some((&index, uncapped)) = tried.iter().find(|(_, outcome)| has_time_to_spare(outcome)) else {
            return Ok(best);
        };
        let (tokens, limits) = self.budgets[index];
        for &cap in self.request_caps.iter().filter(|&&cap| cap < uncapped.peak_running && cap <= tokens) {
            let limits = BatchLimits { requests: Some(cap), ..limits };
            let outcome = run(limits)?;
            if outcome.met_targets() || outcome.progress > best.1.progress {
                best = (limits, outcome);
            }
            if !has_time_to_spare(&outcome) {
                break;
            }
        }
        Ok(best)
    }

    /// The largest budget, and then the protective one unless requests wait too long already.
    fn next_end(&self, tried: &BTreeMap<usize, Outcome>) -> Option<usize> {
        let protective =
            self.budgets.iter().rposition(|&(tokens, _)| tokens <= self.protective_tokens).unwrap_or(0);
        let may_wait_longer =
            tried.range(protective..).all(|(_, outcome)| outcome.waiting_strain < MUCH_WAITING);
        let has_slow_decodes = tried.values().any(|outcome| outcome.shortfall == Some(Shortfall::Decoding));
        let ends =
            [Some(self.budgets.len() - 1), (may_wait_longer && has_slow_decodes).then_some(protective)];
        ends.into_iter().flatten().find(|index| !tried.contains_key(index))
    }

    /// Halfway from the best budget to the nearest one that was tried on either side. A smaller budget also
    /// leaves more memory to the KV cache, so it is tried sooner where that ran out.
    fn next_beside_near_miss(&self, tried: &BTreeMap<usize, Outcome>) -> Option<usize> {
        let (best, outcome) = closest_of(tried);
        let needed = if outcome.ran_out_of_kv { NEAR_MISS_PROGRESS / 2.0 } else { NEAR_MISS_PROGRESS };
        let below =
            tried.range(..best).next_back().map_or(best.saturating_sub(2), |(&index, _)| index + 1)..best;
        let above = best + 1..tried.range(best + 1..).next().map_or(self.budgets.len(), |(&index, _)| index);
        let widest = if above.len() > below.len() { above } else { below };
        (outcome.progress >= needed && !widest.is_empty()).then(|| widest.start.midpoint(widest.end - 1))
    }
}

/// Halfway between a budget under which requests only waited too long and one under which they only decoded
/// too slowly.
fn next_between_opposites(tried: &BTreeMap<usize, Outcome>) -> Option<usize> {
    let mut neighbours = tried.iter().zip(tried.iter().skip(1));
    neighbours.find_map(|((&smaller, waited), (&larger, slowed))| {
        let are_opposites = waited.shortfall == Some(Shortfall::Waiting)
            && waited.decoding_strain < LITTLE_SLOW_DECODING
            && slowed.shortfall == Some(Shortfall::Decoding)
            && slowed.waiting_strain < MUCH_WAITING;
        (are_opposites && larger - smaller > 1).then(|| smaller.midpoint(larger))
    })
}

fn closest_of(tried: &BTreeMap<usize, Outcome>) -> (usize, Outcome) {
    let closest = tried.iter().max_by(|a, b| a.1.progress.total_cmp(&b.1.progress));
    closest.map(|(&index, &outcome)| (index, outcome)).expect("one budget was tried")
}
