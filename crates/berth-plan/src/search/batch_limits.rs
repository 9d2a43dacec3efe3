//! The search for batch limits under which one fleet meets its targets.
//!
//! A small token budget keeps prompts from stalling decodes, and makes them wait longer. A large one computes
//! prompts most cheaply, so that fewer decodes meet one. Either end can be best, or a budget between them. So a
//! trial probes both ends, and looks between them only where their results give reason to. A cap on the requests in
//! a step trades waiting for decoding in the same way.

use std::collections::BTreeMap;

use berth_catalog::Schedule;
use berth_physics::Layout;
use serde::{Deserialize, Serialize};

use super::bounds::{Bounds, StepLimits};
use super::judge::{Outcome, Shortfall};
use crate::error::Result;

/// The token budgets that are tried beside the engine's own, for each rank of data-parallel attention.
const BUDGETS: [u32; 11] = [256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192];
/// The caps that are tried leave these shares of the TPOT target to the decodes, and the rest to prompts.
const DECODE_SHARES: [f64; 4] = [0.9, 0.75, 0.6, 0.45];
/// Where prompts are long and answers short, each request in a batch stalls the others, and a tiny batch can be best.
const SMALL_CAPS: [u32; 8] = [1, 2, 3, 4, 6, 8, 12, 16];
/// One more cap fills this much of the KV cache with requests of the mean length, which avoids preemption.
const KV_SHARE: f64 = 0.9;
/// How far a run must have got to be worth repeating with another budget, by the number of untried budgets beside
/// its own: one, two, three, or more. Budgets that lie close together give much the same result.
const NEAR_MISS_PROGRESS: [f64; 4] = [0.85, 0.7, 0.6, 0.33];
/// No budget saves a fleet whose best run got less far than this.
const HOPELESS_PROGRESS: f64 = 0.05;
/// A run that ran out of KV and got this far is repeated with a budget so small that a smaller frees little more.
const KV_MISS_PROGRESS: f64 = 0.15;
const FRUGAL_TOKENS: u32 = 512;
/// Nothing is gained between two budgets that failed in the same way if one got this share as far as the other.
const LEVEL_PROGRESS: f64 = 0.95;
/// Requests had time to spare, or had none, if the run had used this share of the misses allowed for waiting.
const LITTLE_WAITING: f64 = 0.15;
const MUCH_WAITING: f64 = 0.5;
/// Below this share of the misses allowed for decoding, the budget is small enough to protect decodes.
const LITTLE_SLOW_DECODING: f64 = 0.5;

/// How hard a search tries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Effort {
    /// For an answer that must be the cheapest.
    Thorough,
    /// For one that need only be cheap: no caps on the batch, and no second look at a near miss.
    Quick,
}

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
    /// The index of the budget to try first.
    first: usize,
    /// The largest budget whose full step is within the TPOT target.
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
        let (replica, demand) = (&bounds.started.serving, bounds.demand);
        let own = &replica.settings;
        let mut budgets = vec![(own.max_num_batched_tokens, stated)];
        // A budget matters only where chunks of prompts share steps with decodes, or ranks divide it.
        let is_chunked = own.schedule != Schedule::PrefillFirst && replica.chunk_tokens().is_finite();
        if stated.tokens.is_none() && bounds.started.prefill.is_none() && (is_chunked || own.dp_attention) {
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
        let protects = |&&(tokens, _): &&(u32, _)| bounds.step_s(1.0, tokens.into()) <= demand.longest_step_s;
        let protective_tokens = budgets.iter().rfind(protects).unwrap_or(&budgets[0]).0;

        let may_cap = stated.requests.is_none() && demand.longest_step_s.is_finite();
        let request_caps = if may_cap { request_caps(bounds) } else { Vec::new() };
        Self { first: budgets.len() - 1, budgets, protective_tokens, request_caps }
    }

    /// A large budget takes memory from the KV cache, and may leave too little to start.
    pub(super) fn without_budgets_that_cannot_start(mut self, starts: impl Fn(BatchLimits) -> bool) -> Self {
        while self.budgets.len() > 1 && self.budgets.pop_if(|&mut (_, limits)| !starts(limits)).is_some() {}
        Self { first: self.budgets.len() - 1, ..self }
    }

    /// The loosest limits, under which a replica carries the most.
    pub(super) fn widest(&self, bounds: &Bounds) -> StepLimits {
        let own = &bounds.started.serving.settings;
        let tokens =
            self.budgets.last().and_then(|(_, limits)| limits.tokens).unwrap_or(own.max_num_batched_tokens);
        StepLimits { tokens, requests: own.max_num_seqs }
    }

    /// The choices that the bounds leave for this many replicas, starting near `hint`. None if they leave none.
    pub(super) fn viable(&self, bounds: &Bounds, replicas: f64, hint: Option<BatchLimits>) -> Option<Self> {
        let (widest, own) = (self.widest(bounds), &bounds.started.serving.settings);
        let mut budgets = self.budgets.clone();
        budgets.retain(|&(tokens, _)| {
            let tokens = tokens.min(widest.tokens);
            let chunk_tokens = if bounds.started.prefill.is_some() { f64::INFINITY } else { tokens.into() };
            bounds.may_keep_up(replicas, StepLimits { tokens, ..widest })
                && bounds.worst_idle_overrun(chunk_tokens) <= 1.0
        });
        let mut request_caps = self.request_caps.clone();
        request_caps.retain(|&requests| bounds.may_keep_up(replicas, StepLimits { requests, ..widest }));
        let wanted = hint.map_or(u32::MAX, |hint| hint.tokens.unwrap_or(own.max_num_batched_tokens));
        let first =
            budgets.partition_point(|&(tokens, _)| tokens < wanted).min(budgets.len().checked_sub(1)?);
        Some(Self { budgets, first, request_caps, ..*self })
    }

    /// The limits that passed, or else those that came closest, with their outcome.
    pub(super) fn tune(
        &self,
        effort: Effort,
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
            next = self.next_budget(effort, &tried);
        }
        let (index, mut closest) = closest_of(&tried);
        closest.had_idle_replica = tried.values().all(|outcome| outcome.had_idle_replica);
        let best = (self.budgets[index].1, closest);
        match effort {
            Effort::Thorough => self.try_caps(&tried, best, run),
            Effort::Quick => Ok(best),
        }
    }

    /// Where tokens came too slowly while requests had time to spare, a smaller batch may do. Gives the limits that
    /// passed, or else whichever of them and `best` came closest.
    fn try_caps(
        &self,
        tried: &BTreeMap<usize, Outcome>,
        mut best: (BatchLimits, Outcome),
        mut run: impl FnMut(BatchLimits) -> Result<Outcome>,
    ) -> Result<(BatchLimits, Outcome)> {
        // The smallest such budget protects decodes best, and the largest makes most of the few places in the batch.
        let mut with_time_to_spare = tried.iter().filter(|(_, outcome)| has_time_to_spare(outcome));
        for (&index, uncapped) in with_time_to_spare.next().into_iter().chain(with_time_to_spare.next_back())
        {
            let (tokens, limits) = self.budgets[index];
            let mut a_cap_protects_decodes = false;
            // The smallest cap goes first, because if tokens come too slowly even under that one, no cap helps.
            for &cap in
                self.request_caps.iter().rev().filter(|&&cap| cap < uncapped.peak_running && cap <= tokens)
            {
                let limits = BatchLimits { requests: Some(cap), ..limits };
                let outcome = run(limits)?;
                if outcome.met_targets() {
                    return Ok((limits, outcome));
                }
                if outcome.progress > best.1.progress {
                    best = (limits, outcome);
                }
                if !only_waited(&outcome) {
                    break;
                }
                a_cap_protects_decodes = true;
            }
            if !a_cap_protects_decodes {
                break;
            }
        }
        Ok(best)
    }

    /// The index of the budget to try after those that failed, if there is a reason to try one.
    fn next_budget(&self, effort: Effort, tried: &BTreeMap<usize, Outcome>) -> Option<usize> {
        let likeliest = self.next_end(tried).or_else(|| next_between_opposites(tried));
        if effort == Effort::Quick {
            return likeliest;
        }
        likeliest
            .or_else(|| self.next_below_protective(tried))
            .or_else(|| self.next_default(tried))
            .or_else(|| self.next_for_more_kv(tried))
            .or_else(|| self.next_beside_near_miss(tried))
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

    /// A large batch of decodes can leave too little of the TPOT target even for the protective budget.
    fn next_below_protective(&self, tried: &BTreeMap<usize, Outcome>) -> Option<usize> {
        let (&smallest, outcome) = tried.first_key_value()?;
        let is_protective = self.budgets[smallest].0 <= self.protective_tokens;
        (is_protective && has_time_to_spare(outcome) && smallest > 0).then(|| smallest.saturating_sub(2))
    }

    /// The engine's own budget, which a user would try first, unless the fleet is hopeless.
    fn next_default(&self, tried: &BTreeMap<usize, Outcome>) -> Option<usize> {
        let default = self.budgets.iter().position(|(_, limits)| limits.tokens.is_none())?;
        (closest_of(tried).1.progress >= HOPELESS_PROGRESS && !tried.contains_key(&default))
            .then_some(default)
    }

    /// A small budget leaves more memory to the KV cache, so it may shorten waits where that ran out.
    fn next_for_more_kv(&self, tried: &BTreeMap<usize, Outcome>) -> Option<usize> {
        let (_, outcome) = closest_of(tried);
        let frugal = self.budgets.iter().position(|&(tokens, _)| tokens >= FRUGAL_TOKENS)?;
        (outcome.ran_out_of_kv && outcome.progress >= KV_MISS_PROGRESS && !tried.contains_key(&frugal))
            .then_some(frugal)
    }

    /// Halfway from the best budget to the nearest one that was tried on either side.
    fn next_beside_near_miss(&self, tried: &BTreeMap<usize, Outcome>) -> Option<usize> {
        let (best, outcome) = closest_of(tried);
        let is_level = |other: &Outcome| {
            other.shortfall == outcome.shortfall && other.progress > outcome.progress * LEVEL_PROGRESS
        };
        let below = match tried.range(..best).next_back() {
            Some((_, other)) if is_level(other) => best..best,
            Some((&index, _)) => index + 1..best,
            None => best.saturating_sub(2)..best,
        };
        let above = match tried.range(best + 1..).next() {
            Some((_, other)) if is_level(other) => best..best,
            Some((&index, _)) => best + 1..index,
            None => best + 1..self.budgets.len(),
        };
        let widest = if above.len() > below.len() { above } else { below };
        let needed = NEAR_MISS_PROGRESS[widest.len().checked_sub(1)?.min(NEAR_MISS_PROGRESS.len() - 1)];
        (outcome.progress >= needed).then(|| widest.start.midpoint(widest.end - 1))
    }
}

/// The caps on the requests in a step that may bring tokens within the TPOT target, descending.
fn request_caps(bounds: &Bounds) -> Vec<u32> {
    let (replica, demand) = (&bounds.started.serving, bounds.demand);
    let own_cap = replica.settings.max_num_seqs;
    let counts: Vec<u32> = (1..16).chain((16..=own_cap).step_by(8)).collect();
    let largest_within = |share: f64| {
        let within = counts
            .partition_point(|&count| bounds.step_s(count.into(), 0.0) <= share * demand.longest_step_s);
        counts[..within].last().copied()
    };
    let mut caps = Vec::from_iter(DECODE_SHARES.into_iter().filter_map(largest_within));
    let smallest = caps.last().copied().unwrap_or(own_cap);
    caps.extend(SMALL_CAPS.into_iter().filter(|&cap| cap < smallest));
    caps.push((f64::from(replica.requests_that_fit(demand.mean_context) as u32) * KV_SHARE) as u32);
    caps.retain(|&cap| 0 < cap && cap < own_cap);
    caps.sort_unstable_by(|a, b| b.cmp(a));
    caps.dedup();
    caps
}

/// The next budget above one under which requests only waited too long, if under a larger one they only decoded
/// too slowly. Decoding suffers as soon as the budget grows, so the smallest step is the likeliest to pass.
fn next_between_opposites(tried: &BTreeMap<usize, Outcome>) -> Option<usize> {
    let mut neighbours = tried.iter().zip(tried.iter().skip(1));
    neighbours.find_map(|((&smaller, waited), (&larger, slowed))| {
        let are_opposites = only_waited(waited)
            && slowed.shortfall == Some(Shortfall::Decoding)
            && slowed.waiting_strain < MUCH_WAITING;
        (are_opposites && larger - smaller > 1).then_some(smaller + 1)
    })
}

/// Tokens came too slowly, while requests could have waited longer.
fn has_time_to_spare(outcome: &Outcome) -> bool {
    outcome.shortfall == Some(Shortfall::Decoding) && outcome.waiting_strain < LITTLE_WAITING
}

fn only_waited(outcome: &Outcome) -> bool {
    outcome.shortfall == Some(Shortfall::Waiting) && outcome.decoding_strain < LITTLE_SLOW_DECODING
}

fn closest_of(tried: &BTreeMap<usize, Outcome>) -> (usize, Outcome) {
    let closest = tried.iter().max_by(|a, b| a.1.progress.total_cmp(&b.1.progress));
    closest.map(|(&index, &outcome)| (index, outcome)).expect("one budget was tried")
}
