//! The search for the cheapest rung, over several ladders, at which a fleet meets its targets.
//!
//! A run that passes must go to its end, while one that fails stops early. So the search sizes the most
//! promising ladder first. Every other ladder then needs one trial, at its highest rung that would cost less,
//! and most fail it quickly. This takes it that a fleet that fails at some rung also fails below it.
//!
//! Which trials make up a round does not depend on the runner, so neither does the answer.

use std::collections::BTreeSet;

use super::batch_limits::{BatchLimits, Effort};
use super::judge::Outcome;
use super::ladder::{Cost, Ladder};
use super::testbed::TrialTraffic;
use super::trial::{Judgement, Progress, Runner};
use crate::error::Result;

/// Before any fleet has passed, one is expected to need this many times what an even load needs.
pub(super) const FIRST_OVERHEAD: f64 = 1.3;
const MOST_OVERHEAD: f64 = 8.0;
/// A fleet that got less far than this is expected to need this many times more.
const FAR_MISS_PROGRESS: f64 = 0.2;
const FAR_MISS_GROWTH: f64 = 1.25;
/// Trials that are expected to fail are run this many at a time.
const ROUND_TRIALS: usize = 8;
/// In percent: the first step down from a rung that passed, and up from one that failed.
const FIRST_STRIDE: u32 = 3;
/// In percent: the step up from a rung that failed at once, and down from one that passed without a miss. Each
/// shrinks as the run comes closer to the edge.
const FAR_MISS_STRIDE: f64 = 20.0;
const EASY_PASS_STRIDE: f64 = 12.0;
/// In percent: how far above the lowest passing rung a search may stop. A fleet that was found as a scale model is
/// costly to run at full size.
const THOROUGH_TOLERANCE: u32 = 1;
const FULL_SIZE_TOLERANCE: u32 = 2;
const QUICK_TOLERANCE: u32 = 6;
/// A scale model with this many replicas absorbs bursts almost as well as any larger fleet.
const FAITHFUL_REPLICAS: u32 = 40;

/// A ladder, and what the trials have shown of it.
pub(super) struct Bracket<L> {
    pub(super) ladder: L,
    /// No lower rung passes.
    pub(super) least: u32,
    /// The lowest rung that is known to pass.
    pub(super) passing: Option<(u32, Judgement)>,
    /// The highest rung that was tried and failed.
    pub(super) highest_miss: Option<(u32, Judgement)>,
    /// Where to start, if an earlier search has told more than the bounds do.
    pub(super) first_guess: Option<u32>,
    /// The batch limits of the latest trial that passed or came near.
    pub(super) hint: Option<BatchLimits>,
    /// Doubles with each trial that ends like the one before.
    stride_percent: u32,
    is_closed: bool,
}

impl<L: Ladder> Bracket<L> {
    pub(super) fn new(ladder: L) -> Self {
        let (least, is_closed) = (*ladder.rungs().start(), ladder.rungs().is_empty());
        let (passing, highest_miss, first_guess, hint) = Default::default();
        Self {
            ladder,
            least,
            passing,
            highest_miss,
            first_guess,
            hint,
            stride_percent: FIRST_STRIDE,
            is_closed,
        }
    }

    fn most(&self) -> u32 {
        *self.ladder.rungs().end()
    }

    pub(super) fn is_open(&self) -> bool {
        !self.is_closed && self.least <= self.most()
    }

    /// From 0 to 1, given how close a run came to the edge between passing and failing. A first guess that an
    /// earlier search has made is close, however its run went.
    fn distance_from_edge(&self, closeness: f64) -> f64 {
        if self.first_guess.is_some() { 0.0 } else { 1.0 - closeness }
    }

    /// The rung that is likely to be the lowest that passes.
    pub(super) fn guess(&self, overhead: f64) -> u32 {
        let expected = self.first_guess.unwrap_or_else(|| self.ladder.expected_rung(overhead));
        let above_miss = self.highest_miss.map_or(0, |(rung, miss)| {
            let percent = (self.distance_from_edge(miss.outcome.progress) * FAR_MISS_STRIDE) as u32;
            rung.saturating_add(self.ladder.rungs_for(percent.max(self.stride_percent), rung))
        });
        expected.max(above_miss).max(self.least).min(self.most())
    }

    /// The highest rung that costs less than `limit` and may still pass.
    fn highest_below(&self, limit: Cost) -> Option<u32> {
        if !self.is_open() || self.ladder.cost(self.least) >= limit {
            return None;
        }
        let (mut cheaper, mut dearer) = (self.least, self.most() + 1);
        while dearer - cheaper > 1 {
            let middle = cheaper.midpoint(dearer);
            *(if self.ladder.cost(middle) < limit { &mut cheaper } else { &mut dearer }) = middle;
        }
        Some(cheaper)
    }

    /// The next rung to try below one that passed. None once it is known to be the lowest, or nearly.
    fn next_below_passing(&self, tolerance_percent: u32) -> Option<u32> {
        let (passing, judgement) = self.passing?;
        let highest = self.highest_below(self.ladder.cost(passing))?;
        if passing - self.least < self.ladder.rungs_for(tolerance_percent, passing) {
            return None;
        }
        let lower = match self.highest_miss {
            Some(_) => self.least.midpoint(passing),
            None => {
                let strain = judgement.outcome.waiting_strain.max(judgement.outcome.decoding_strain);
                let ease = self.distance_from_edge(strain);
                let percent =
                    ((ease * EASY_PASS_STRIDE) as u32).max(self.stride_percent).max(tolerance_percent);
                passing.saturating_sub(self.ladder.rungs_for(percent, passing))
            }
        };
        Some(lower.clamp(self.least, highest))
    }

    fn record(&mut self, rung: u32, judgement: Judgement) {
        let passed = judgement.outcome.met_targets();
        let is_like_the_last = if passed { self.passing.is_some() } else { self.highest_miss.is_some() };
        if is_like_the_last {
            self.stride_percent = self.stride_percent.saturating_mul(3).min(10_000);
        }
        if judgement.outcome.progress >= FAR_MISS_PROGRESS {
            self.hint = Some(judgement.limits);
        }
        if passed {
            self.passing = Some((rung, judgement));
        } else {
            self.reject(rung, judgement);
            self.is_closed |= judgement.outcome.had_idle_replica && self.passing.is_none();
        }
    }

    /// Notes that no rung that costs less than this passes.
    pub(super) fn rule_out_below(&mut self, cost: Cost) {
        self.least = self.highest_below(cost).map_or(self.least, |rung| rung + 1);
        self.passing = self.passing.filter(|&(rung, _)| rung >= self.least);
    }

    /// Notes that a rung fails, even if it passed an easier test before.
    pub(super) fn reject(&mut self, rung: u32, judgement: Judgement) {
        self.least = self.least.max(rung + 1);
        self.highest_miss = Some((rung, judgement));
        self.passing = self.passing.filter(|&(passing, _)| passing > rung);
    }
}

/// A rung that passed, and the index of its bracket.
#[derive(Clone, Copy)]
pub(super) struct Passing {
    pub(super) bracket: usize,
    pub(super) rung: u32,
    pub(super) judgement: Judgement,
    pub(super) cost: Cost,
}

pub(super) struct BranchAndBound<'a, L> {
    pub(super) brackets: Vec<Bracket<L>>,
    /// How many times what an even load needs the best fleet so far has needed.
    pub(super) overhead: f64,
    pub(super) fleets_tried: usize,
    effort: Effort,
    tolerance_percent: u32,
    traffic: &'a TrialTraffic<'a>,
    runner: &'a dyn Runner,
}

impl<'a, L: Ladder> BranchAndBound<'a, L> {
    pub(super) fn new(
        ladders: impl IntoIterator<Item = L>,
        traffic: &'a TrialTraffic<'a>,
        runner: &'a dyn Runner,
    ) -> Self {
        let brackets = ladders.into_iter().map(Bracket::new).collect();
        Self {
            brackets,
            overhead: FIRST_OVERHEAD,
            fleets_tried: 0,
            effort: Effort::Thorough,
            tolerance_percent: THOROUGH_TOLERANCE,
            traffic,
            runner,
        }
    }

    /// Settles for a rung that is cheap, where a thorough search finds the cheapest.
    pub(super) fn quick(self) -> Self {
        Self { effort: Effort::Quick, tolerance_percent: QUICK_TOLERANCE, ..self }
    }

    pub(super) fn keep_only(&mut self, brackets: &BTreeSet<usize>) {
        let mut indices = 0..;
        self.brackets.retain(|_| indices.next().is_some_and(|index| brackets.contains(&index)));
    }

    /// The cheapest rung that passes and costs less than `ceiling`.
    pub(super) fn cheapest(&mut self, ceiling: Cost) -> Result<Option<Passing>> {
        loop {
            let best = self.best_so_far().filter(|best| best.cost < ceiling);
            let descent = best.and_then(|best| {
                Some((best.bracket, self.brackets[best.bracket].next_below_passing(self.tolerance_percent)?))
            });
            if let Some(best) = best.filter(|_| descent.is_none()) {
                self.overhead =
                    self.brackets[best.bracket].ladder.overhead_at(best.rung).clamp(1.0, MOST_OVERHEAD);
            }
            let round = descent.map_or_else(|| self.challengers(best, ceiling), |trial| vec![trial]);
            if round.is_empty() {
                return Ok(best);
            }
            self.run(&round)?;
        }
    }

    /// Searches the ladder of `found` again at full scale, if this search saw only a sample of `whole` or a scale model.
    pub(super) fn again_on(
        &mut self,
        whole: &'a TrialTraffic<'a>,
        found: Passing,
        ceiling: Cost,
    ) -> Result<Option<Passing>>
    where
        L: Clone,
    {
        let on_scale_model = found.judgement.scale_model_replicas.is_some();
        if !on_scale_model && self.traffic.requests() == whole.requests() {
            return Ok(Some(found));
        }
        let mut again = Self::new([self.brackets[found.bracket].ladder.clone()], whole, self.runner);
        // The batch limits that suit a scale model suit the full fleet too.
        (again.effort, again.tolerance_percent) = match on_scale_model {
            true => (Effort::Quick, self.tolerance_percent.max(FULL_SIZE_TOLERANCE)),
            false => (self.effort, self.tolerance_percent),
        };
        let bracket = &mut again.brackets[0];
        (bracket.first_guess, bracket.hint) = (Some(found.rung), Some(found.judgement.limits));
        // A small scale model asks for too much, so a lower rung may do. A miss in windows of a trace is a real one.
        if found.judgement.scale_model_replicas.is_none_or(|replicas| replicas >= FAITHFUL_REPLICAS) {
            bracket.least = found.rung;
        }
        let passing = again.cheapest(ceiling)?;
        self.fleets_tried += again.fleets_tried;
        Ok(passing.map(|passing| Passing { bracket: found.bracket, ..passing }))
    }

    fn best_so_far(&self) -> Option<Passing> {
        let passing = self.brackets.iter().enumerate().filter_map(|(index, bracket)| {
            let (rung, judgement) = bracket.passing?;
            Some(Passing { bracket: index, rung, judgement, cost: bracket.ladder.cost(rung) })
        });
        passing.reduce(|best, other| if other.cost < best.cost { other } else { best })
    }

    /// The next trials of ladders that may still beat the best, most promising first.
    fn challengers(&self, best: Option<Passing>, ceiling: Cost) -> Vec<(usize, u32)> {
        let limit = best.map_or(ceiling, |best| best.cost);
        let mut challengers = Vec::new();
        for (index, bracket) in self.brackets.iter().enumerate() {
            if best.is_some_and(|best| best.bracket == index) {
                continue;
            }
            if let Some(highest) = bracket.highest_below(limit) {
                let guess = bracket.guess(self.overhead);
                // After one miss, a ladder that has a fleet to beat is settled by its highest rung.
                let is_decisive = best.is_some() && bracket.highest_miss.is_some();
                challengers.push((
                    bracket.ladder.cost(guess),
                    index,
                    if is_decisive { highest } else { guess.min(highest) },
                ));
            }
        }
        challengers.sort_by(|a, b| a.0.partial_cmp(&b.0).expect("costs are numbers"));
        // A trial that passes lowers the limit for the others, so one that is expected to pass runs alone.
        let expects_a_pass = challengers.first().is_some_and(|&(expected, ..)| expected < limit);
        challengers.truncate(if expects_a_pass { 1 } else { ROUND_TRIALS });
        challengers.into_iter().map(|(_, index, rung)| (index, rung)).collect()
    }

    fn run(&mut self, round: &[(usize, u32)]) -> Result<()> {
        let (mut trials, mut simulated) = (Vec::new(), Vec::new());
        for &(index, rung) in round {
            let bracket = &mut self.brackets[index];
            match bracket.ladder.trial(rung, bracket.hint, self.traffic) {
                Some(trial) => {
                    trials.push(trial.with_effort(self.effort));
                    simulated.push((index, rung));
                }
                None => {
                    let limits = bracket.hint.unwrap_or_default();
                    bracket.record(
                        rung,
                        Judgement { limits, outcome: Outcome::NOT_RUN, scale_model_replicas: None },
                    );
                }
            }
        }
        self.fleets_tried += trials.len();
        self.runner.progress(Progress::Searching { fleets: self.fleets_tried });
        for ((index, rung), judgement) in
            simulated.into_iter().zip(self.traffic.judge_all(&trials, self.runner)?)
        {
            self.brackets[index].record(rung, judgement);
            // Until a fleet has passed, a miss shows that the bounds flatter every ladder.
            if self.brackets.iter().all(|bracket| bracket.passing.is_none()) {
                let growth =
                    if judgement.outcome.progress < FAR_MISS_PROGRESS { FAR_MISS_GROWTH } else { 1.0 };
                let needed = self.brackets[index].ladder.overhead_at(rung) * growth;
                self.overhead =
                    needed.clamp(self.overhead, self.overhead * FAR_MISS_GROWTH).min(MOST_OVERHEAD);
            }
        }
        Ok(())
    }
}
