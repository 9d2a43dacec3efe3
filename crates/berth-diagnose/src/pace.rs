//! How fast tokens come. A server can take seconds for each with an empty cache and no queue, which none of
//! the six rules would notice.

use serde::Serialize;

use crate::figures::Figures;
use crate::physics::Physics;
use crate::scrape::Adapter;
use crate::stats::ratio;
use crate::thresholds::Thresholds;
use crate::trace::{NeutralTrace, Sample, Signal, Source, SourceKind};
use crate::window::Window;

/// A step with this many prompt tokens may take a second on a large model, so it is no sign of a fault.
const HEAVY_PREFILL_TOKENS: f64 = 512.0;
/// Running requests over the token rate is a step's time only if requests run in this share of the samples.
const MIN_BUSY_SHARE: f64 = 0.6;

/// Tokens that come too slowly for the server to be called healthy.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct SlowTokens {
    /// The mean time between two tokens of a request.
    pub token_ms: f64,
    /// What the cost model expects, if the server was described.
    pub expected_ms: Option<f64>,
    /// None if the server crawls for a reason that the metrics do not show.
    pub explanation: Option<Explanation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Explanation {
    /// The cost model expects steps about this long.
    Hardware,
    /// The steps compute many prompt tokens.
    Prefill,
}

/// Reads the time per token from the samples of one source.
pub(crate) struct Pace<'a> {
    thresholds: &'a Thresholds,
    /// The output counter moves with every step. Some engines add to it only when a request ends.
    output_is_current: bool,
}

impl<'a> Pace<'a> {
    pub(crate) fn new(source: &Source, thresholds: &'a Thresholds) -> Self {
        let output_is_current = match Adapter::of_source(source) {
            // SGLang's console prints only while it works, so its lines overstate the running requests.
            Some(adapter) if source.kind == SourceKind::Console => adapter.name != "sglang",
            Some(adapter) => {
                let mut names = source.mapped_fields.get(&Signal::OutputTokens).into_iter().flatten();
                !names.any(|name| adapter.counts_output_at_finish(name))
            }
            None => true,
        };
        Self { thresholds, output_is_current }
    }

    /// The mean time between two tokens of a request. It is known even while no request ends.
    pub(crate) fn token_ms(&self, window: &Window) -> Option<f64> {
        let timed_gaps = ratio(window.increase(Signal::TokenGapSum), window.increase(Signal::TokenGapCount));
        let seconds = timed_gaps.or_else(|| {
            let enough =
                window.gauge(Signal::Running).count() as f64 >= self.thresholds.get("waiting.min_samples");
            self.step_s(window).filter(|_| enough)
        });
        seconds.map(|seconds| seconds * 1e3)
    }

    /// The time of a step, from the rate of steps or of tokens.
    fn step_s(&self, window: &Window) -> Option<f64> {
        let busy = window.share(|sample| Some(sample.get(Signal::Running)? > 0.0));
        let busy = busy.filter(|&share| share >= MIN_BUSY_SHARE)?;
        let (running, completed) = (window.mean(Signal::Running), window.increase(Signal::Completions));
        // Requests that end with their first token, as in scoring, have no gaps between tokens.
        if ratio(window.increase(Signal::OutputTokens), completed).is_some_and(|tokens| tokens < 2.0) {
            return None;
        }
        // Once the whole batch has been replaced, a counter that moves late is about right too.
        let rate_is_right = self.output_is_current || completed >= running;
        ratio(Some(busy), window.rate(Signal::Steps))
            .or_else(|| ratio(running, window.rate(Signal::OutputTokens)).filter(|_| rate_is_right))
    }

    pub(crate) fn slow_tokens(
        &self,
        window: &Window,
        figures: &Figures,
        physics: Option<&Physics>,
    ) -> Option<SlowTokens> {
        let token_ms = self.token_ms(window)?;
        let expected_ms = physics.map(|physics| physics.expected_step_ms);
        let slowdown = ratio(Some(token_ms), expected_ms);
        if token_ms < self.thresholds.get("slow.token_ms")
            && slowdown < Some(self.thresholds.get("slow.slowdown"))
        {
            return None;
        }
        let prefill_per_step = figures.prefill_tok_s.unwrap_or(0.0) * token_ms / 1e3;
        let explanation = match slowdown {
            Some(slowdown) => {
                (slowdown < self.thresholds.get("physics.far_slower")).then_some(Explanation::Hardware)
            }
            None => (prefill_per_step >= HEAVY_PREFILL_TOKENS).then_some(Explanation::Prefill),
        };
        Some(SlowTokens { token_ms, expected_ms, explanation })
    }

    /// The first and last time of the longest stretch in which a replica's tokens were slow or did not come.
    pub(crate) fn longest_slow_episode(&self, trace: &NeutralTrace) -> Option<(f64, f64)> {
        let mut longest: Option<(f64, f64)> = None;
        for replica in &trace.replicas {
            let mut slow_since_s = None;
            for pair in replica.samples.windows(2) {
                match self.interval_is_slow(pair) {
                    Some(true) => {
                        let (start_s, end_s) = (*slow_since_s.get_or_insert(pair[0].t_s), pair[1].t_s);
                        if longest.is_none_or(|(start, end)| end_s - start_s > end - start) {
                            longest = Some((start_s, end_s));
                        }
                    }
                    Some(false) => slow_since_s = None,
                    None => {}
                }
            }
        }
        longest.filter(|(start_s, end_s)| end_s - start_s >= self.thresholds.get("slow.episode_s"))
    }

    /// Whether tokens were slow between two samples. None if requests ran and their speed is unknown.
    fn interval_is_slow(&self, pair: &[Sample]) -> Option<bool> {
        if !pair.iter().all(|sample| sample.get(Signal::Running) > Some(0.0)) {
            return Some(false);
        }
        let gained = |signal| Some(pair[1].get(signal)? - pair[0].get(signal)?).filter(|gain| *gain >= 0.0);
        let slow_s = self.thresholds.get("slow.token_ms") / 1e3;
        if let Some(gap_s) = ratio(gained(Signal::TokenGapSum), gained(Signal::TokenGapCount)) {
            return Some(gap_s >= slow_s);
        }
        let request_seconds = pair[1].get(Signal::Running)? * (pair[1].t_s - pair[0].t_s);
        let tokens = gained(Signal::OutputTokens).filter(|_| self.output_is_current)?;
        Some(request_seconds >= slow_s * tokens)
    }
}
