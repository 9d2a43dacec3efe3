//! Fleets that prefill on one group of replicas and decode on another.

use berth_catalog::{EngineKind, SiliconClass};
use berth_physics::Layout;
use serde::Serialize;

use super::candidate::Candidate;
use super::demand::Demand;
use super::ladder::Cost;
use super::sizing::Sizing;
use super::testbed::{Testbed, TrialTraffic};
use crate::deployment::{Deployment, Group};
use crate::error::Result;
use crate::target::Metric;

/// Each decode layout is paired with this many of the cheapest prefill groups of its maker. KV moves only
/// between chips of one maker, whose engines lay it out alike.
const PREFILL_CHOICES: usize = 2;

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

impl Sizing<'_> {
    /// Sizes prefill alone, then searches decode layouts behind the cheapest prefill groups. The whole
    /// of every fleet is simulated, but not every pairing is tried.
    pub(super) fn cheapest_split(&self, layouts: &[Deployment]) -> Result<(Option<Candidate>, usize)> {
        let on_gpus = || {
            layouts.iter().filter(|layout| {
                layout.serving.silicon.class == SiliconClass::Gpu
                    && layout.serving.layout.engine.kind != EngineKind::LlamaCpp
            })
        };
        let (prefills, sized) = self.prefill_groups(on_gpus())?;
        let mut pairs = Vec::new();
        for (decode, prefill) in
            on_gpus().flat_map(|decode| prefills.iter().map(move |prefill| (decode, prefill)))
        {
            let decoder = &decode.serving;
            if !can_share_kv(decoder, prefill) {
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
        let (split, search) = self.cheapest(pairs, Cost::UNLIMITED)?;
        Ok((split, sized + search.fleets_tried))
    }

    /// The cheapest groups that give first tokens in time when they do nothing else.
    fn prefill_groups<'d>(
        &self,
        layouts: impl Iterator<Item = &'d Deployment>,
    ) -> Result<(Vec<Group>, usize)> {
        let prompts = prompts_alone(&self.testbed.searched);
        let testbed = &Testbed { searched: prompts, ..self.testbed.clone() };
        let demand = &Demand::new(&testbed.searched, &self.job.features);
        let sizing = Sizing { testbed, demand, ..*self };
        let alone = layouts.map(|deployment| {
            let Layout { pp, ep, dp_attention, .. } = deployment.serving.layout;
            let mut alone = deployment.clone();
            alone.serving.layout = Layout { pp, ep, dp_attention, ..deployment.serving.prefill_layout() };
            alone.features.speculation = None;
            alone
        });
        let mut search = sizing.search_on(&testbed.searched, sizing.ladders(alone.collect()));
        let mut groups: Vec<Group> = Vec::new();
        while let Some(found) = search.cheapest(Cost::UNLIMITED)? {
            let ladder = search.brackets.remove(found.bracket).ladder;
            let mut group = ladder.fleet(found.rung, found.judgement.limits).serving;
            // Only the token budget can be stated for the prefill side.
            (group.layout.max_num_seqs, group.layout.max_model_len) = (None, self.job.layout.max_model_len);
            if groups.iter().filter(|other| can_share_kv(other, &group)).count() + 1 == PREFILL_CHOICES {
                search
                    .brackets
                    .retain(|other| !can_share_kv(&other.ladder.family.template().serving, &group));
            }
            groups.push(group);
        }
        Ok((groups, search.fleets_tried))
    }
}

fn can_share_kv(one: &Group, other: &Group) -> bool {
    let types = |group: &Group| (group.layout.engine, group.layout.weight_dtype, group.layout.kv_dtype);
    one.silicon.maker() == other.silicon.maker() && types(one) == types(other)
}

/// The same traffic with one output token for each request, and so without TPOT targets.
fn prompts_alone<'a>(traffic: &TrialTraffic<'a>) -> TrialTraffic<'a> {
    let mut alone = traffic.clone();
    alone.workload.trace.to_mut().requests.iter_mut().for_each(|request| request.output_tokens = 1);
    alone.workload.targets.retain(|target| target.metric != Metric::Tpot);
    alone
}
