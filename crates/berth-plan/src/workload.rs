//! What a fleet is asked to serve, and how fast.

use std::borrow::Cow;

use berth_traffic::{LoadCurve, MAX_CONCURRENCY, Prefixes, Request, Trace, Traffic};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, within};
use crate::target::{Metric, Target};

/// Polled during a run; `true` ends it with [`Error::Interrupted`].
pub type Interrupt<'a> = &'a (dyn Fn() -> bool + Sync);

#[derive(Clone, Serialize, Deserialize)]
pub struct Workload<'a> {
    pub trace: Cow<'a, Trace>,
    pub targets: Vec<Target>,
    /// Every prompt starts with the same this many tokens. For traces whose block hashes, if any, are of sessions.
    pub shared_prefix_tokens: Option<u32>,
    /// Clients, or sessions that are open at once. As one ends the next starts, whatever its time in the trace.
    pub concurrency: Option<u32>,
    /// What the trace was drawn from, if it is synthetic. Such traffic lasts for ever, so a search judges fleets
    /// on a draw of its own that shows the steady state.
    pub synthetic: Option<Traffic>,
    /// The trace is a part of longer traffic. An autoscaler then starts with its most replicas and not its least.
    #[serde(default)]
    pub is_excerpt: bool,
    /// A curve that is too large to draw, of which the trace is the busiest stretch.
    #[serde(skip)]
    pub undrawn_curve: Option<&'a LoadCurve>,
    #[serde(skip)]
    pub interrupt: Option<Interrupt<'a>>,
    /// How many requests of a longer trace each one stands for; 1 if absent.
    pub(crate) weights: Option<Vec<f32>>,
    /// Where workloads share a pool: for each target, the class of the requests that it holds for.
    pub(crate) target_classes: Vec<u8>,
}

impl<'a> Workload<'a> {
    /// The trace as it asks to be played, with no targets.
    pub fn new(trace: &'a Trace) -> Self {
        Self {
            trace: Cow::Borrowed(trace),
            targets: Vec::new(),
            shared_prefix_tokens: None,
            concurrency: trace.playback.concurrency,
            synthetic: None,
            is_excerpt: false,
            undrawn_curve: None,
            interrupt: None,
            weights: None,
            target_classes: Vec::new(),
        }
    }

    /// The same demands on other requests.
    pub(crate) fn with_trace(&self, trace: Trace, weights: Option<Vec<f32>>) -> Self {
        let (targets, synthetic) = (self.targets.clone(), self.synthetic.clone());
        Self {
            trace: Cow::Owned(trace),
            targets,
            synthetic,
            weights,
            target_classes: self.target_classes.clone(),
            ..*self
        }
    }

    /// A copy that shares the trace.
    pub(crate) fn borrowed(&self) -> Workload<'_> {
        let (targets, synthetic, weights) =
            (self.targets.clone(), self.synthetic.clone(), self.weights.clone());
        Workload {
            trace: Cow::Borrowed(&self.trace),
            targets,
            synthetic,
            weights,
            target_classes: self.target_classes.clone(),
            ..*self
        }
    }

    /// The class of a request, if classes have targets of their own.
    pub(crate) fn class_for_targets(&self, request: usize) -> Option<u8> {
        (!self.target_classes.is_empty()).then(|| self.trace.class_of(request))
    }

    /// Whether the target at this index holds for a request.
    pub(crate) fn holds_for(&self, target: usize, request: usize) -> bool {
        self.target_classes.get(target).is_none_or(|&class| class == self.trace.class_of(request))
    }

    /// The requests that the target at this index holds for, with their indices and weights.
    pub(crate) fn judged_by(&self, target: usize) -> impl Iterator<Item = (usize, f64)> {
        let judged = self.judged(self.targets[target].metric).map(|(request, _, weight)| (request, weight));
        judged.filter(move |&(request, _)| self.holds_for(target, request))
    }

    /// A user's mean pause before a request.
    pub(crate) fn mean_pause_s(&self) -> f64 {
        let pauses_s = self.trace.turns.iter().flatten().filter_map(|turn| turn.think_s);
        pauses_s.sum::<f64>() / self.trace.requests.len() as f64
    }

    /// Whether the requests come from users who wait for their answers: in sessions, or as a number of clients.
    pub(crate) fn has_users(&self) -> bool {
        self.trace.turns.is_some() || self.concurrency.is_some()
    }

    /// `factor` times the traffic: more users where there are users, and otherwise faster arrivals.
    pub(crate) fn scaled(&self, factor: f64) -> Result<Self> {
        if self.has_users() && self.weights.is_none() {
            let concurrency = self.concurrency.map(|clients| (f64::from(clients) * factor).ceil() as u32);
            let grown = self.trace.grown(factor, 0).map_err(Error::new)?;
            return Ok(Self { concurrency, ..self.with_trace(grown, None) });
        }
        let mut faster = self.trace.as_ref().clone();
        faster.scale_rate(factor);
        Ok(self.with_trace(faster, self.weights.clone()))
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.trace.requests.is_empty() {
            return Err(Error::new("the traffic has no requests"));
        }
        self.targets.iter().try_for_each(Target::check)?;
        if let Some(tokens) = self.shared_prefix_tokens {
            if self.trace.hashes.is_some() && self.trace.turns.is_none() {
                return Err(Error::new(
                    "the trace's block hashes say what is shared; leave out --shared-prefix",
                ));
            }
            let longest = self.trace.requests.iter().map(|request| request.prompt_tokens).max();
            within("--shared-prefix, a part of the prompt,", tokens, 1..=longest.unwrap_or(1))?;
        }
        self.concurrency.map_or(Ok(()), |clients| within("--concurrency", clients, 1..=MAX_CONCURRENCY))
    }

    pub(crate) fn shares_prefixes(&self) -> bool {
        self.trace.shares_prefixes() || self.shared_prefix_tokens.is_some()
    }

    pub(crate) fn prefixes(&self) -> Option<Prefixes> {
        self.trace.prefixes(self.shared_prefix_tokens)
    }

    /// Whether the requests are of more than one class.
    pub(crate) fn has_priorities(&self) -> bool {
        self.trace.classes.as_ref().is_some_and(|classes| classes.iter().any(|&class| class != classes[0]))
    }

    pub(crate) fn longest_tokens(&self) -> u32 {
        let lengths = self.trace.requests.iter().map(|r| r.prompt_tokens.saturating_add(r.output_tokens));
        lengths.max().unwrap_or(0)
    }

    /// What a request counts for, if the simulator finds it sent neither in a warm-up nor in a fade-out.
    pub(crate) fn weight(&self, request: usize) -> f64 {
        if !self.trace.may_count(request) {
            return 0.0;
        }
        self.weights.as_ref().map_or(1.0, |weights| f64::from(weights[request]))
    }

    /// The requests that have this metric, with their indices and weights.
    pub(crate) fn judged(&self, metric: Metric) -> impl Iterator<Item = (usize, &Request, f64)> {
        (self.trace.requests.iter().enumerate())
            .filter(move |(_, request)| metric != Metric::Tpot || request.output_tokens > 1)
            .map(|(index, request)| (index, request, self.weight(index)))
    }
}
