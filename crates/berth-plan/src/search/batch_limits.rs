//! The search for batch limits under which one fleet meets its targets.
//!
//! A smaller token budget keeps prompts from stalling decodes, and makes them wait longer. A cap on the requests
//! in a step does the same for a batch that has grown too large. So the way in which a run fell short says which
//! way to move, and a few runs find the limits that pass if there are any.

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
/// A fleet that served this share of its requests before it missed is worth trying with neighbouring budgets.
const NEAR_MISS_SHARE: f64 = 0.6;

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
    first: usize,
    /// Caps on the requests in a step, descending.
    pub(super) request_caps: Vec<u32>,
}

impl LimitChoices {
    pub(super) fn only(limits: BatchLimits) -> Self {
        Self {
            budgets: vec![(limits.tokens.unwrap_or(u32::MAX), limits)],
            first: 0,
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
        Self { budgets, first, request_caps }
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
        Some(Self { budgets, first, request_caps })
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
            next = self.next_by_bisection(&tried).or_else(|| self.next_beside_near_miss(&tried));
        }
        let (index, mut closest) = closest_of(&tried);
        closest.had_idle_replica = tried.values().all(|outcome| outcome.had_idle_replica);
        let mut best = (self.budgets[index].1, closest);

        // The smallest budget that still decoded too slowly leaves the batch itself as the cause.
        let too_slow = tried.iter().find(|(_, outcome)| outcome.shortfall == Some(Shortfall::Decoding));
        let Some((&index, uncapped)) = too_slow.filter(|(_, outcome)| !outcome.short_both_ways) else {
            return Ok(best);
        };
        let (tokens, limits) = self.budgets[index];
        for &cap in self.request_caps.iter().filter(|&&cap| cap < uncapped.peak_running && cap <= tokens) {
            let limits = BatchLimits { requests: Some(cap), ..limits };
            let outcome = run(limits)?;
            if outcome.met_targets() || outcome.share_served > best.1.share_served {
                best = (limits, outcome);
            }
            if outcome.shortfall != Some(Shortfall::Decoding) {
                break;
            }
        }
        Ok(best)
    }

    /// A budget above those that made requests wait and below those that slowed decoding.
    fn next_by_bisection(&self, tried: &BTreeMap<usize, Outcome>) -> Option<usize> {
        if tried.values().any(|outcome| outcome.short_both_ways) {
            return None;
        }
        let fell_short = |way| {
            tried.iter().filter(move |(_, outcome)| outcome.shortfall == Some(way)).map(|(&index, _)| index)
        };
        let (waited, slowed) =
            (fell_short(Shortfall::Waiting).next_back(), fell_short(Shortfall::Decoding).next());
        let open = waited.map_or(0, |index| index + 1)..slowed.unwrap_or(self.budgets.len());
        let last = open.clone().last()?;
        let stride = 1 + tried.len();
        Some(match (waited, slowed) {
            (Some(waited), None) => (waited + stride).min(last),
            (None, Some(slowed)) => slowed.saturating_sub(stride),
            _ => open.start.midpoint(last),
        })
    }

    /// Close to the edge the direction is unreliable, so the best budget's neighbours are tried. So is a smaller
    /// budget where the KV cache ran out, as it leaves more memory to the cache.
    fn next_beside_near_miss(&self, tried: &BTreeMap<usize, Outcome>) -> Option<usize> {
        let (best, outcome) = closest_of(tried);
        let is_near = outcome.share_served >= NEAR_MISS_SHARE;
        let below = best
            .checked_sub(1)
            .filter(|_| is_near || outcome.ran_out_of_kv && outcome.share_served >= NEAR_MISS_SHARE / 3.0);
        let above = Some(best + 1).filter(|&index| is_near && index < self.budgets.len());
        below.into_iter().chain(above).find(|index| !tried.contains_key(index))
    }
}

fn closest_of(tried: &BTreeMap<usize, Outcome>) -> (usize, Outcome) {
    let closest = tried.iter().max_by(|a, b| a.1.share_served.total_cmp(&b.1.share_served));
    closest.map(|(&index, &outcome)| (index, outcome)).expect("one budget was tried")
}
