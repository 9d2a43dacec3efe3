//! What is known of one replica, and the conditions that several rules share.

use super::builder::{Condition, FindingBuilder};
use super::pools::MemoryPool;
use crate::figures::Figures;
use crate::finding::Class;
use crate::pace::{Pace, SlowTokens};
use crate::physics::Physics;
use crate::scrape::Adapter;
use crate::stats::{mean, ratio};
use crate::thresholds::Thresholds;
use crate::trace::{Sample, Signal, Source};
use crate::window::{Window, in_flight};
use crate::words::{count, number, percent};

/// A batch within this share of its peak is at the limit: finished requests leave before the gauge is set.
const AT_LIMIT: f64 = 0.95;

pub(crate) struct Evidence<'a> {
    pub(crate) window: &'a Window<'a>,
    pub(crate) figures: &'a Figures,
    pub(crate) physics: Option<&'a Physics>,
    pub(crate) thresholds: &'a Thresholds,
    /// The engine admits by slots alone.
    pub(crate) fixed_slots: bool,
    /// Set if tokens come so slowly that the server is not healthy, whatever the rules find.
    pub(crate) slow_tokens: Option<SlowTokens>,
}

impl<'a> Evidence<'a> {
    pub(crate) fn new(
        window: &'a Window<'a>,
        figures: &'a Figures,
        physics: Option<&'a Physics>,
        thresholds: &'a Thresholds,
        source: &Source,
    ) -> Self {
        let fixed_slots = Adapter::of_source(source).is_some_and(|adapter| adapter.fixed_slots);
        let slow_tokens = Pace::new(source, thresholds).slow_tokens(window, figures, physics);
        Self { window, figures, physics, thresholds, fixed_slots, slow_tokens }
    }

    pub(super) fn start_finding(&self) -> FindingBuilder<'_> {
        FindingBuilder::new(self.thresholds)
    }

    /// None if the samples cannot tell.
    pub(crate) fn waiting_persists(&self) -> Option<bool> {
        match self.requests_wait(&mut self.start_finding()) {
            Condition::Unknown(_) => None,
            condition => Some(condition.holds()),
        }
    }

    /// The size of a batch that stays put while requests wait and the cache has room: the engine's limit.
    pub(crate) fn evident_batch_limit(&self) -> Option<f64> {
        let finding = &mut self.start_finding();
        let cache_binds = self.full_pool().is_some();
        let budget_binds = !self.fixed_slots && self.prefill_fills_steps(finding).holds();
        let pinned = self.requests_wait(finding).holds() && self.batch_is_pinned(finding).holds();
        self.figures.peak_running.filter(|_| pinned && !cache_binds && !budget_binds)
    }

    /// Requests wait in most samples, and for long enough to matter.
    pub(super) fn requests_wait(&self, finding: &mut FindingBuilder) -> Condition {
        let Some(waiting) = finding.observe("waiting", self.figures.waiting) else {
            return Condition::unknown("the number of waiting requests");
        };
        let needed = finding.threshold("waiting.min_samples");
        if (self.window.gauge(Signal::Waiting).count() as f64) < needed {
            return Condition::Unknown(format!(
                "{} or more samples, to see whether waiting persists",
                number(needed)
            ));
        }
        let least = finding.threshold("waiting.min_requests");
        let share = self.window.share(|sample| Some(sample.get(Signal::Waiting)? >= least)).unwrap_or(0.0);
        finding.derive("waiting_share", Some(share));
        if share < finding.threshold("waiting.min_share") {
            return Condition::Fails(match share > 0.0 {
                true => format!("requests wait in only {} of samples", percent(share)),
                false => "nothing waits".into(),
            });
        }
        // Little's law. The engine's own queue time is recorded only when a request ends, so it lags.
        let wait_ms =
            finding.derive("implied_wait_ms", ratio(Some(waiting * 1e3), self.figures.completion_rps));
        match wait_ms.filter(|&ms| ms < finding.threshold("waiting.min_wait_ms")) {
            Some(ms) => Condition::Fails(format!("a request waits only about {} ms", number(ms))),
            None => Condition::Holds(format!("the queue holds {} on average", count(waiting, "request"))),
        }
    }

    /// The batch stays at one size while requests wait, as it does under a limit on sequences.
    pub(super) fn batch_is_pinned(&self, finding: &mut FindingBuilder) -> Condition {
        let least = finding.threshold("waiting.min_requests");
        let running = |sample: &Sample| {
            sample.get(Signal::Running).filter(|_| sample.get(Signal::Waiting) >= Some(least))
        };
        let Some(peak) = finding.observe("peak_running", self.figures.peak_running) else {
            return Condition::unknown("the number of running requests");
        };
        let limit = finding.observe("max_num_seqs", self.window.peak(Signal::MaxNumSeqs)).unwrap_or(peak);
        let pinned =
            mean(self.window.samples.iter().filter_map(running).map(|it| f64::from(it >= AT_LIMIT * limit)));
        let Some(pinned) = finding.derive("pinned_share", pinned) else {
            return Condition::Fails("every request is admitted".into());
        };
        match peak > 0.0 && (self.fixed_slots || pinned >= finding.threshold("scheduler.min_pinned_share")) {
            true => Condition::Holds(format!("the batch stays at {}", number(peak))),
            false => Condition::Fails("the batch is at no fixed limit".into()),
        }
    }

    /// A test of whether a sample shows a pool with no room for one more request of the running ones' mean
    /// size. A cache moves in whole blocks and dips after a preemption, so a full one often reads well under 100%.
    pub(super) fn is_full(
        &self,
        pool: MemoryPool,
        finding: &mut FindingBuilder,
    ) -> impl Fn(&Sample) -> Option<bool> + use<> {
        let (high, least) = (finding.threshold("kv.high_usage"), finding.threshold("kv.min_usage"));
        let batch_cap = if pool == MemoryPool::State { self.state_pool_cap(finding) } else { None };
        move |sample| {
            let running = sample.get(Signal::Running);
            if batch_cap.zip(running).is_some_and(|(cap, running)| running >= AT_LIMIT * cap) {
                return Some(true);
            }
            let usage = sample.get(pool.usage()).or(batch_cap.map(|_| 0.0))?;
            let one_more = ratio(Some(usage), running).unwrap_or(0.0);
            Some(usage >= high || usage >= least && usage + one_more > 1.0)
        }
    }

    /// The batch at which the state pool admits no more. SGLang reserves more slots for a request than it
    /// uses, so the pool may read only 80% there. Its log states the cap; in metrics it shows as a batch that
    /// stays at one size while most of the pool is in use.
    fn state_pool_cap(&self, finding: &mut FindingBuilder) -> Option<f64> {
        if let Some(stated) = finding.observe("state_pool_seqs", self.window.peak(Signal::StatePoolSeqs)) {
            return Some(stated);
        }
        let mostly_used = self.window.peak(Signal::StateUsage)? >= finding.threshold("kv.min_state_usage");
        self.figures.peak_running.filter(|_| mostly_used && self.batch_is_pinned(finding).holds())
    }

    /// The pool that is full in the most samples, with the share of those samples. None if none is reported.
    pub(super) fn fullest_pool(&self) -> Option<(MemoryPool, f64)> {
        let shares = MemoryPool::ALL.into_iter().filter_map(|pool| {
            Some((pool, self.window.share(self.is_full(pool, &mut self.start_finding()))?))
        });
        let peak = |pool: MemoryPool| self.window.peak(pool.usage()).unwrap_or(0.0);
        shares.max_by(|a, b| a.1.total_cmp(&b.1).then(peak(a.0).total_cmp(&peak(b.0))))
    }

    /// The pool that is full often enough to limit the batch.
    pub(crate) fn full_pool(&self) -> Option<MemoryPool> {
        let (pool, share) = self.fullest_pool()?;
        (share >= self.thresholds.get("kv.min_blocked_share")).then_some(pool)
    }

    /// A GPU exporter's figure, else the cost model's.
    pub(super) fn compute_use(&self, finding: &mut FindingBuilder) -> Option<f64> {
        let derived = finding.derive("model_compute_use", self.physics.map(|it| it.compute_use));
        finding.observe("compute_use", self.figures.compute_use).or(derived)
    }

    pub(super) fn bandwidth_use(&self, finding: &mut FindingBuilder) -> Option<f64> {
        let derived = finding.derive("model_bandwidth_use", self.physics.map(|it| it.bandwidth_use));
        finding.observe("bandwidth_use", self.figures.bandwidth_use).or(derived)
    }

    /// Whether larger steps would raise throughput, if the cost model is at hand.
    pub(super) fn batching_pays(&self, finding: &mut FindingBuilder) -> Option<Condition> {
        let gain = finding.derive("batching_gain", self.physics.map(|it| it.batching_gain))?;
        let pays = gain >= finding.threshold("scheduler.min_batching_gain");
        let only = if pays { "" } else { "only " };
        Some(Condition::of(
            pays,
            format!("steps of twice the size would give {only}{gain:.2}× the throughput"),
        ))
    }

    /// Which of compute and bandwidth takes longer, where the cost model has the two together filling the
    /// time and larger steps would not help. Neither need be high on its own, since they take turns.
    pub(super) fn dominant_resource(&self, finding: &mut FindingBuilder) -> Option<Class> {
        let physics =
            self.physics.filter(|_| self.figures.compute_use.or(self.figures.bandwidth_use).is_none())?;
        let filled = physics.compute_use + physics.bandwidth_use >= finding.threshold("physics.combined_use");
        let larger =
            if physics.compute_use >= physics.bandwidth_use { Class::Compute } else { Class::Bandwidth };
        (filled && !self.batching_pays(finding)?.holds()).then_some(larger)
    }

    /// Arithmetic takes the engine's time, by the matrix units' use or by the shape of its steps.
    pub(super) fn compute_is_busy(&self, finding: &mut FindingBuilder) -> Condition {
        let by_use = match self.compute_use(finding) {
            Some(used) => Condition::of(
                used >= finding.threshold("compute.high_use")
                    || self.dominant_resource(finding) == Some(Class::Compute),
                format!("arithmetic takes {} of the time", percent(used)),
            ),
            None => Condition::unknown("compute use (a GPU exporter, or --model and --silicon)"),
        };
        let by_shape = match (self.prefill_fills_steps(finding), self.batching_pays(finding)) {
            (Condition::Holds(_), Some(Condition::Holds(pays))) => Condition::Fails(pays),
            (shape, _) => shape,
        };
        match (by_use, by_shape) {
            (Condition::Fails(low), Condition::Fails(_)) => Condition::Fails(low),
            (by_use, by_shape) => by_use.or(by_shape),
        }
    }

    /// Prompts make up nearly all the work, in steps large enough to be bound by arithmetic.
    ///
    /// With KV cache to spare, a request waits for a place in the batch or for the step's token budget.
    /// A batch at no fixed limit therefore shows that prompts use up the budget. A pinned batch is
    /// ambiguous, and needs the time in prefill to show it.
    pub(super) fn prefill_fills_steps(&self, finding: &mut FindingBuilder) -> Condition {
        let figures = self.figures;
        let prefill = finding.observe("prefill_tok_s", figures.prefill_tok_s);
        let Some((prefill, output)) = prefill.zip(finding.observe("output_tok_s", figures.output_tok_s))
        else {
            return Condition::unknown("prompt and output token rates");
        };
        let Some(share) = finding.derive("prefill_token_share", ratio(Some(prefill), Some(prefill + output)))
        else {
            return Condition::Fails("no token was counted".into());
        };
        let steps_per_s = figures.steps_per_s.or_else(|| ratio(Some(output), figures.running));
        let step_tokens = finding.derive("step_tokens", ratio(Some(prefill + output), steps_per_s));
        let steps =
            step_tokens.map_or(String::new(), |it| format!(" in steps of about {}", count(it, "token")));
        let clause = format!("prompts are {} of the work{steps}", percent(share));
        let step_tokens = step_tokens.unwrap_or(f64::INFINITY);
        if share < finding.threshold("compute.prefill_token_share")
            || step_tokens < finding.threshold("compute.min_step_tokens")
        {
            return Condition::Fails(clause);
        }
        if !self.batch_is_pinned(finding).holds() {
            return Condition::Holds(clause);
        }
        // Little's law again: the mean number of requests in prefill.
        let started =
            figures.prefill_ms.zip(self.window.rate(Signal::TtftCount)).map(|(ms, rps)| ms / 1e3 * rps);
        let prefilling = started.or_else(|| self.window.rate(Signal::PrefillSum).filter(|it| *it > 0.0));
        let time_share = finding.derive("prefill_time_share", ratio(prefilling, figures.running));
        let always = finding
            .derive("prefilling", prefilling)
            .is_none_or(|it| it >= finding.threshold("compute.min_prefilling"));
        let fills = time_share.is_some_and(|it| it >= finding.threshold("compute.prefill_time_share"))
            || always && step_tokens >= finding.threshold("compute.large_step_tokens");
        if fills {
            Condition::Holds(clause)
        } else {
            Condition::Fails("most of the time goes to decoding".into())
        }
    }

    /// Requests are in the server, and not one step or token was counted.
    pub(crate) fn is_stalled(&self) -> bool {
        let rates = [self.figures.steps_per_s, self.figures.output_tok_s, self.figures.prefill_tok_s];
        rates.iter().flatten().copied().reduce(f64::max) == Some(0.0)
            && self.window.share(|sample| Some(in_flight(sample)? > 0.0)) == Some(1.0)
    }
}
