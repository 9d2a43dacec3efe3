//! What is known of one replica, and the conditions that several rules share.

use super::Class;
use super::case::{Case, Test};
use crate::physics::Physics;
use crate::thresholds::Thresholds;
use crate::trace::{Sample, Signal};
use crate::window::{Figures, Window, mean, ratio};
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
}

impl Evidence<'_> {
    pub(super) fn case(&self) -> Case<'_> {
        Case::new(self.thresholds)
    }

    /// None if the samples cannot tell.
    pub(crate) fn waiting_persists(&self) -> Option<bool> {
        match self.waits(&mut self.case()) {
            Test::Unknown(_) => None,
            test => Some(test.holds()),
        }
    }

    /// The size of a batch that stays put while requests wait and the cache has room: the engine's limit.
    pub(crate) fn evident_batch_limit(&self) -> Option<f64> {
        let case = &mut self.case();
        let cache_binds =
            self.window.share(self.kv_is_full(case)) >= Some(case.threshold("kv.min_blocked_share"));
        let budget_binds = !self.fixed_slots && self.prefill_fills_steps(case).holds();
        let pinned = self.waits(case).holds() && self.batch_is_pinned(case).holds();
        self.figures.peak_running.filter(|_| pinned && !cache_binds && !budget_binds)
    }

    /// Requests wait in most samples, and for long enough to matter.
    pub(super) fn waits(&self, case: &mut Case) -> Test {
        let Some(waiting) = case.observe("waiting", self.figures.waiting) else {
            return Test::unknown("the number of waiting requests");
        };
        let needed = case.threshold("waiting.min_samples");
        if (self.window.gauge(Signal::Waiting).count() as f64) < needed {
            return Test::Unknown(format!(
                "{} or more samples, to see whether waiting persists",
                number(needed)
            ));
        }
        let least = case.threshold("waiting.min_requests");
        let share = self.window.share(|sample| Some(sample.get(Signal::Waiting)? >= least)).unwrap_or(0.0);
        case.derive("waiting_share", Some(share));
        if share < case.threshold("waiting.min_share") {
            return Test::Fails(match share > 0.0 {
                true => format!("requests wait in only {} of samples", percent(share)),
                false => "nothing waits".into(),
            });
        }
        // Little's law. The engine's own queue time is recorded only when a request ends, so it lags.
        let wait_ms = case.derive("implied_wait_ms", ratio(Some(waiting * 1e3), self.figures.completion_rps));
        match wait_ms.filter(|&ms| ms < case.threshold("waiting.min_wait_ms")) {
            Some(ms) => Test::Fails(format!("a request waits only about {} ms", number(ms))),
            None => Test::Holds(format!("the queue holds {} on average", count(waiting, "request"))),
        }
    }

    /// The batch stays at one size while requests wait, as it does under a limit on sequences.
    pub(super) fn batch_is_pinned(&self, case: &mut Case) -> Test {
        let least = case.threshold("waiting.min_requests");
        let running = |sample: &Sample| {
            sample.get(Signal::Running).filter(|_| sample.get(Signal::Waiting) >= Some(least))
        };
        let Some(peak) = case.observe("peak_running", self.figures.peak_running) else {
            return Test::unknown("the number of running requests");
        };
        let limit = case.observe("max_num_seqs", self.window.peak(Signal::MaxNumSeqs)).unwrap_or(peak);
        let pinned =
            mean(self.window.samples.iter().filter_map(running).map(|it| f64::from(it >= AT_LIMIT * limit)));
        let Some(pinned) = case.derive("pinned_share", pinned) else {
            return Test::Fails("every request is admitted".into());
        };
        match peak > 0.0 && (self.fixed_slots || pinned >= case.threshold("scheduler.min_pinned_share")) {
            true => Test::Holds(format!("the batch stays at {}", number(peak))),
            false => Test::Fails("the batch is at no fixed limit".into()),
        }
    }

    /// Whether the cache has no room for one more request of the running ones' mean size. It moves in whole
    /// blocks and dips after a preemption, so a full cache often reads well under 100%.
    pub(super) fn kv_is_full(&self, case: &mut Case) -> impl Fn(&Sample) -> Option<bool> + use<> {
        let (high, least) = (case.threshold("kv.high_usage"), case.threshold("kv.min_usage"));
        move |sample| {
            let usage = sample.get(Signal::KvUsage)?;
            let next = ratio(Some(usage), sample.get(Signal::Running)).unwrap_or(0.0);
            Some(usage >= high || usage >= least && usage + next > 1.0)
        }
    }

    /// A GPU exporter's figure, else the cost model's.
    pub(super) fn compute_use(&self, case: &mut Case) -> Option<f64> {
        let derived = case.derive("model_compute_use", self.physics.map(|it| it.compute_use));
        case.observe("compute_use", self.figures.compute_use).or(derived)
    }

    pub(super) fn bandwidth_use(&self, case: &mut Case) -> Option<f64> {
        let derived = case.derive("model_bandwidth_use", self.physics.map(|it| it.bandwidth_use));
        case.observe("bandwidth_use", self.figures.bandwidth_use).or(derived)
    }

    /// Whether larger steps would raise throughput, if the cost model is at hand.
    pub(super) fn batching_pays(&self, case: &mut Case) -> Option<Test> {
        let gain = case.derive("batching_gain", self.physics.map(|it| it.batching_gain))?;
        let pays = gain >= case.threshold("scheduler.min_batching_gain");
        let only = if pays { "" } else { "only " };
        Some(Test::of(pays, format!("steps of twice the size would give {only}{gain:.2}× the throughput")))
    }

    /// Which of compute and bandwidth takes longer, where the cost model has the two together filling the
    /// time and larger steps would not help. Neither need be high on its own, since they take turns.
    pub(super) fn larger_of_two(&self, case: &mut Case) -> Option<Class> {
        let physics =
            self.physics.filter(|_| self.figures.compute_use.or(self.figures.bandwidth_use).is_none())?;
        let filled = physics.compute_use + physics.bandwidth_use >= case.threshold("physics.combined_use");
        let larger =
            if physics.compute_use >= physics.bandwidth_use { Class::Compute } else { Class::Bandwidth };
        (filled && !self.batching_pays(case)?.holds()).then_some(larger)
    }

    /// Arithmetic takes the engine's time, by the matrix units' use or by the shape of its steps.
    pub(super) fn compute_is_busy(&self, case: &mut Case) -> Test {
        let by_use = match self.compute_use(case) {
            Some(used) => Test::of(
                used >= case.threshold("compute.high_use")
                    || self.larger_of_two(case) == Some(Class::Compute),
                format!("arithmetic takes {} of the time", percent(used)),
            ),
            None => Test::unknown("compute use (a GPU exporter, or --model and --silicon)"),
        };
        let by_shape = match (self.prefill_fills_steps(case), self.batching_pays(case)) {
            (Test::Holds(_), Some(Test::Holds(pays))) => Test::Fails(pays),
            (shape, _) => shape,
        };
        match (by_use, by_shape) {
            (Test::Fails(low), Test::Fails(_)) => Test::Fails(low),
            (by_use, by_shape) => by_use.or(by_shape),
        }
    }

    /// Prompts make up nearly all the work, in steps large enough to be bound by arithmetic.
    ///
    /// With KV cache to spare, a request waits for a place in the batch or for the step's token budget.
    /// A batch at no fixed limit therefore shows that prompts use up the budget. A pinned batch is
    /// ambiguous, and needs the time in prefill to show it.
    pub(super) fn prefill_fills_steps(&self, case: &mut Case) -> Test {
        let figures = self.figures;
        let prefill = case.observe("prefill_tok_s", figures.prefill_tok_s);
        let Some((prefill, output)) = prefill.zip(case.observe("output_tok_s", figures.output_tok_s)) else {
            return Test::unknown("prompt and output token rates");
        };
        let Some(share) = case.derive("prefill_token_share", ratio(Some(prefill), Some(prefill + output)))
        else {
            return Test::Fails("no token was counted".into());
        };
        let steps_per_s = figures.steps_per_s.or_else(|| ratio(Some(output), figures.running));
        let step_tokens = case.derive("step_tokens", ratio(Some(prefill + output), steps_per_s));
        let steps =
            step_tokens.map_or(String::new(), |it| format!(" in steps of about {}", count(it, "token")));
        let clause = format!("prompts are {} of the work{steps}", percent(share));
        let step_tokens = step_tokens.unwrap_or(f64::INFINITY);
        if share < case.threshold("compute.prefill_token_share")
            || step_tokens < case.threshold("compute.min_step_tokens")
        {
            return Test::Fails(clause);
        }
        if !self.batch_is_pinned(case).holds() {
            return Test::Holds(clause);
        }
        // Little's law again: the mean number of requests in prefill.
        let started =
            figures.prefill_ms.zip(self.window.rate(Signal::TtftCount)).map(|(ms, rps)| ms / 1e3 * rps);
        let prefilling = started.or_else(|| self.window.rate(Signal::PrefillSum).filter(|it| *it > 0.0));
        let time_share = case.derive("prefill_time_share", ratio(prefilling, figures.running));
        let always = case
            .derive("prefilling", prefilling)
            .is_none_or(|it| it >= case.threshold("compute.min_prefilling"));
        let fills = time_share.is_some_and(|it| it >= case.threshold("compute.prefill_time_share"))
            || always && step_tokens >= case.threshold("compute.large_step_tokens");
        if fills { Test::Holds(clause) } else { Test::Fails("most of the time goes to decoding".into()) }
    }

    /// Requests are in the server, and not one step or token was counted.
    pub(crate) fn is_stalled(&self) -> bool {
        let rates = [self.figures.steps_per_s, self.figures.output_tok_s, self.figures.prefill_tok_s];
        rates.iter().flatten().copied().reduce(f64::max) == Some(0.0)
            && self.window.share(|sample| Some(crate::window::in_flight(sample)? > 0.0)) == Some(1.0)
    }
}
