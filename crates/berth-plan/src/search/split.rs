//! Fleets that prefill on one group of replicas and decode on another.

use berth_catalog::SiliconClass;
use berth_physics::Layout;
use berth_traffic::Trace;
use serde::Serialize;

use super::Search;
use super::bounds::Demand;
use super::candidate::Candidate;
use super::frontier::Frontier;
use crate::deployment::{Deployment, Group};
use crate::error::Result;
use crate::target::Metric;

/// Each decode layout is paired with this many of the cheapest prefill groups of its maker. KV moves only
/// between chips of one maker, whose engines lay it out alike.
const PREFILL_CHOICES: usize = 2;
/// The most fleets simulated for each side.
const MOST_TRIALS: usize = 600;

/// The cheapest passing fleet of each kind.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Disaggregation {
    pub aggregated_price_hr: Option<f64>,
    pub split_price_hr: Option<f64>,
    pub split_wins: bool,
    pub reason: String,
}

impl Disaggregation {
    pub(super) fn new(aggregated: Option<&Candidate>, split: Option<&Candidate>) -> Self {
        let split_wins =
            split.is_some_and(|split| aggregated.is_none_or(|one| split.price_hr() < one.price_hr()));
        let reason = match (aggregated, split) {
            (None, None) => "neither meets the targets",
            (Some(_), None) => "no split that was tried meets the targets",
            (None, Some(_)) => "only a split keeps prompts from stalling decoding",
            _ if split_wins => "prompts never stall decoding, so each side needs fewer or cheaper chips",
            _ => {
                "each side of a split needs its own weights and headroom, which costs more than the stalls that it removes"
            }
        };
        let price_hr = |fleet: Option<&Candidate>| fleet.map(Candidate::price_hr);
        Self {
            aggregated_price_hr: price_hr(aggregated),
            split_price_hr: price_hr(split),
            split_wins,
            reason: reason.into(),
        }
    }
}

impl Search<'_> {
    /// Sizes prefill alone, then searches decode layouts behind the cheapest prefill groups. The whole
    /// of every fleet is simulated, but not every pairing is tried.
    pub(super) fn cheapest_split(&self, layouts: &[Deployment]) -> Result<(Option<Candidate>, usize)> {
        let on_gpus = || layouts.iter().filter(|layout| layout.serving.silicon.class == SiliconClass::Gpu);
        let (prefills, sized) = self.prefill_groups(on_gpus())?;
        let mut pairs = Vec::new();
        for (decode, prefill) in
            on_gpus().flat_map(|decode| prefills.iter().map(move |prefill| (decode, prefill)))
        {
            let (decoder, prefiller) = (&decode.serving, &prefill.layout);
            if decoder.silicon.maker() != prefill.silicon.maker()
                || decoder.layout.weight_dtype != prefiller.weight_dtype
            {
                continue;
            }
            // Alone, prefill paid for no transfer and held no KV for one, so it may need more.
            for replicas in [prefill.replicas, prefill.replicas + prefill.replicas.div_ceil(4)] {
                let replicas = replicas.min(self.job.limits.max_replicas);
                pairs.push(Deployment {
                    prefill: Some(Group { replicas, ..prefill.clone() }),
                    ..decode.clone()
                });
            }
        }
        let mut frontier = Frontier::new(self.families(pairs, self.demand).0, self.sample, self.runner);
        Ok((self.pick(&mut frontier, MOST_TRIALS)?, sized + frontier.screened))
    }

    /// The cheapest groups that give first tokens in time when they do nothing else.
    fn prefill_groups<'d>(
        &self,
        layouts: impl Iterator<Item = &'d Deployment>,
    ) -> Result<(Vec<Group>, usize)> {
        let mut prompts: Trace = self.sample.trace.as_ref().clone();
        prompts.requests.iter_mut().for_each(|request| request.output_tokens = 1);
        let mut workload = self.sample.with_trace(prompts, self.sample.weights.clone());
        workload.targets.retain(|target| target.metric != Metric::Tpot);
        let demand = Demand::new(&workload, &self.job.features);
        let alone = layouts.map(|deployment| {
            let Layout { pp, ep, dp_attention, .. } = deployment.serving.layout;
            let mut alone = deployment.clone();
            alone.serving.layout = Layout { pp, ep, dp_attention, ..deployment.serving.prefill_layout() };
            alone.features.speculation = None;
            alone
        });
        let mut frontier = Frontier::new(self.families(alone.collect(), &demand).0, &workload, self.runner);
        let mut groups: Vec<Group> = Vec::new();
        while let Some(found) = frontier.next_passing(MOST_TRIALS)? {
            let group = found.deployment.serving;
            let alike = |other: &Group| {
                other.silicon.maker() == group.silicon.maker()
                    && other.layout.weight_dtype == group.layout.weight_dtype
            };
            if groups.iter().filter(|other| alike(other)).count() + 1 == PREFILL_CHOICES {
                frontier.close(|family| alike(&family.deployment(1, 0).serving));
            }
            groups.push(group);
        }
        Ok((groups, frontier.screened))
    }
}
