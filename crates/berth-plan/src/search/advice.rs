//! What a user should know beside the pick: what doubt costs, what a longer context would cost, what offloading
//! would save, and where the traffic is too little to judge.

use berth_files::thousands;
use serde::Serialize;

use super::backlog::LEAST_LIFETIMES;
use super::candidate::{Candidate, Verdict};
use super::job::PlanJob;
use super::ladder::Cost;
use super::sizing::{FleetSearch, Sizing, most_promising};
use crate::deployment::Deployment;
use crate::error::Result;

/// A percentile that fewer requests than this lie above is mostly chance.
const LEAST_REQUESTS_IN_A_TAIL: f64 = 10.0;
/// About half of the CPU memory that a server of eight accelerators has for each.
const OFFLOAD_GB_A_CHIP: f64 = 128.0;
/// Offloading is tried on this many of the most promising layouts, where a cache could hold this share of the prompts.
const LAYOUTS_FOR_OFFLOAD: usize = 3;
const LEAST_HIT_RATIO_FOR_OFFLOAD: f64 = 0.5;

/// A cheaper fleet is marginal, so measuring it may lower the price.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Doubt {
    pub fleet: String,
    pub price_hr: f64,
    /// What it would save if the measurement bears the prediction out.
    pub saving_hr: f64,
    /// The commands that measure it and plan again. They need the user's own words, so the caller fills them in.
    pub commands: Vec<String>,
    /// Its index among the plan's alternatives.
    #[serde(skip)]
    pub alternative: usize,
}

impl Doubt {
    /// `alternatives` are cheapest first.
    pub(super) fn new(pick: &Candidate, alternatives: &[Candidate]) -> Option<Self> {
        let alternative = alternatives.iter().position(|other| other.verdict == Verdict::Marginal)?;
        let (fleet, price_hr) =
            (alternatives[alternative].fleet.label(), alternatives[alternative].price_hr());
        let saving_hr = pick.price_hr() - price_hr;
        (saving_hr > 0.0).then_some(Self { fleet, price_hr, saving_hr, commands: Vec::new(), alternative })
    }
}

/// The pick takes shorter requests than the model can.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FullContext {
    /// The model's context.
    pub tokens: u32,
    /// The cheapest fleet that passes with it. None if there is none.
    pub fleet: Option<String>,
    pub price_hr: Option<f64>,
}

impl FullContext {
    pub(super) fn new(job: &PlanJob, cheapest: Option<&Candidate>) -> Self {
        Self {
            tokens: job.model.context_tokens,
            fleet: cheapest.map(|fleet| fleet.fleet.label()),
            price_hr: cheapest.map(Candidate::price_hr),
        }
    }
}

/// A cheaper fleet passes if it keeps evicted prefixes in CPU memory.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OffloadSaving {
    pub kv_offload_gb: f64,
    pub fleet: String,
    pub price_hr: f64,
    pub saving_hr: f64,
}

impl Sizing<'_> {
    /// If the pick's context is cut short, the cheapest fleet that has the model's whole context. The outer option
    /// is none if it is not cut, or if the user cut it.
    pub(super) fn with_full_context(
        &self,
        pick: &Candidate,
        layouts: &[Deployment],
    ) -> Result<Option<Option<Candidate>>> {
        let tokens = self.job.model.context_tokens;
        if self.job.layout.max_model_len.is_some() || pick.deployment.context_tokens() == tokens {
            return Ok(None);
        }
        let whole_context = layouts.iter().filter_map(|layout| layout.with_whole_context());
        let dearer = Sizing { floor_hr: pick.price_hr(), ..*self };
        Ok(Some(dearer.cheapest(whole_context.collect(), Cost::UNLIMITED)?.0))
    }

    pub(super) fn offload_saving(
        &self,
        pick: &Candidate,
        search: &FleetSearch,
    ) -> Result<Option<OffloadSaving>> {
        let attainable = pick.summary.prefix_cache.map_or(0.0, |cache| cache.attainable_hit_ratio);
        let has_histories = self.testbed.given.workload.trace.shares_prefixes();
        if self.job.features.kv_offload_gb.is_some()
            || !has_histories
            || attainable < LEAST_HIT_RATIO_FOR_OFFLOAD
        {
            return Ok(None);
        }
        let offloading = most_promising(search).into_iter().map(|index| {
            let mut layout = search.brackets[index].ladder.family.template().clone();
            layout.features.kv_offload_gb =
                Some(OFFLOAD_GB_A_CHIP * f64::from(layout.serving.layout.chips()));
            layout
        });
        let mut layouts: Vec<Deployment> = Vec::new();
        for layout in offloading {
            if layouts.len() < LAYOUTS_FOR_OFFLOAD && !layouts.contains(&layout) {
                layouts.push(layout);
            }
        }
        let mut search = self.search_on(&self.testbed.searched, self.ladders(layouts)).quick();
        let cheaper = self.verified(&mut search, Cost::below(pick.price_hr()))?;
        Ok(cheaper.map(|cheaper| OffloadSaving {
            kv_offload_gb: cheaper.deployment.features.kv_offload_gb.unwrap_or_default(),
            fleet: cheaper.fleet.label(),
            price_hr: cheaper.price_hr(),
            saving_hr: pick.price_hr() - cheaper.price_hr(),
        }))
    }

    /// Where a trace is too short to bear out the verdict on `shown`. Synthetic traffic is drawn long enough.
    pub(super) fn warnings(&self, shown: &Candidate) -> Vec<String> {
        let (workload, summary) = (&self.testbed.given.workload, &shown.summary);
        let mut warnings = Vec::new();
        if self.testbed.is_endless() {
            return warnings;
        }
        let rarest = workload
            .targets
            .iter()
            .filter(|target| target.percentile < 100.0)
            .max_by(|a, b| a.percentile.total_cmp(&b.percentile));
        if let Some(target) = rarest {
            let needed = (LEAST_REQUESTS_IN_A_TAIL / (1.0 - target.percentile / 100.0)).round() as u64;
            if summary.requests < needed {
                warnings.push(format!(
                    "the trace has too few requests to judge a p{}: {} where that takes {}; other traffic like it may \
                     need a larger fleet, so give a longer trace",
                    target.percentile,
                    thousands(summary.requests),
                    thousands(needed)
                ));
            }
        }
        let (duration_s, answer_s) =
            (workload.trace.duration_s(), summary.e2e_ms.map_or(0.0, |e2e| e2e.mean / 1e3));
        if workload.concurrency.is_none() && duration_s < LEAST_LIFETIMES * answer_s {
            warnings.push(format!(
                "the trace is too short to show a steady state: it lasts {duration_s:.0} s and a request takes \
                 {answer_s:.0} s, so the fleet may not keep up with more of it; give a longer trace, or --rate, \
                 --prompt and --output"
            ));
        }
        warnings
    }
}
