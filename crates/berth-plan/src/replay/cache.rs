//! What the prefix cache saved, what it could have saved, and where the difference went.

use berth_sim::CacheUse;
use berth_traffic::{Prefixes, UnlimitedCaches, Visit, hits_by_cache_size};
use serde::{Deserialize, Serialize};

use super::served::Served;
use crate::workload::Workload;

/// The curve runs from a sixteenth of the real cache to 64 times it, with two points for each doubling.
const CURVE_STEPS: std::ops::RangeInclusive<i32> = -8..=12;

/// Shares of all prompt tokens. The hit ratio and the four losses add up to the attainable ratio.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CacheSummary {
    /// What one cache without a limit, shared by all replicas, would have saved.
    pub attainable_hit_ratio: f64,
    /// The part of the hit ratio that was loaded from CPU memory.
    pub offload_hit_ratio: f64,
    /// The prefix had been computed only on other replicas.
    pub lost_to_routing: f64,
    /// The replica had computed the prefix and dropped it.
    pub lost_to_eviction: f64,
    /// The replica had the prefix, but no saved window or recurrent state at its end.
    pub lost_to_checkpoints: f64,
    /// The replica was still computing the prefix for another request.
    pub lost_to_overlap: f64,
}

/// The hit ratio that the same requests would have with other sizes of cache, under least-recently-used eviction.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct CacheCurve {
    /// The prompt tokens that one replica can keep: on its accelerators, or in CPU memory if that is more.
    pub actual_tokens: f64,
    pub points: Vec<CachePoint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct CachePoint {
    /// Of one replica.
    pub tokens: f64,
    /// If each request goes to the replica that it went to.
    pub hit_ratio: f64,
    /// If the replicas had one cache of all their sizes together, which is the most that routing can do.
    pub pooled_hit_ratio: f64,
}

/// What the simulator tells of a request beyond [`Served`].
#[derive(Clone, Copy, Default)]
pub(super) struct Lookup {
    /// The replica that computed its prompt.
    pub(super) replica: u32,
    loaded: u32,
    without_checkpoint: u32,
}

impl Lookup {
    pub(super) fn new(replica: u32, found: CacheUse) -> Self {
        Self { replica, loaded: found.loaded as u32, without_checkpoint: found.without_checkpoint as u32 }
    }
}

/// A replay's answered requests, warm-up included, as its caches saw them.
pub(super) struct CacheHistory<'a> {
    pub(super) workload: &'a Workload<'a>,
    pub(super) prefixes: &'a Prefixes,
    pub(super) served: &'a [Served],
    /// By index in the trace.
    pub(super) lookups: &'a [Lookup],
    pub(super) block_tokens: u32,
    /// In a split, the replicas that cache prompts never see an output.
    pub(super) keeps_outputs: bool,
}

impl CacheHistory<'_> {
    fn in_order_of(&self, time_s: impl Fn(&Served) -> f64) -> Vec<&Served> {
        let mut ordered: Vec<_> = self.served.iter().collect();
        ordered.sort_by(|a, b| time_s(a).total_cmp(&time_s(b)));
        ordered
    }

    fn weight(&self, served: &Served) -> f64 {
        if served.counts { self.workload.weight(served.request as usize) } else { 0.0 }
    }

    fn prompt_tokens(&self) -> f64 {
        self.served
            .iter()
            .map(|served| self.weight(served) * f64::from(served.prompt_tokens))
            .sum::<f64>()
            .max(1.0)
    }

    /// Compares each request's hit with three caches without a limit: one for the whole fleet, one for each
    /// replica, and one for each replica that holds only what had been computed by then.
    pub(super) fn summary(&self) -> CacheSummary {
        let [mut of_fleet, mut of_replica, mut computed] =
            [(); 3].map(|()| UnlimitedCaches::new(self.prefixes));
        // The last token of an output is never read, so it has no KV.
        let kept = |served: &Served| {
            served.prompt_tokens + if self.keeps_outputs { served.output_tokens - 1 } else { 0 }
        };
        let mut by_first_token = self.in_order_of(|served| served.first_token_s).into_iter().peekable();
        let (mut summary, all_tokens) = (CacheSummary::default(), self.prompt_tokens());
        for served in self.in_order_of(|served| served.admitted_s) {
            while let Some(done) = by_first_token.next_if(|done| done.first_token_s <= served.admitted_s) {
                computed.add_first(
                    self.lookups[done.request as usize].replica,
                    done.request as usize,
                    kept(done),
                );
            }
            let (request, lookup) = (served.request as usize, self.lookups[served.request as usize]);
            let usable =
                |tokens: u32| tokens.min(served.prompt_tokens - 1) / self.block_tokens * self.block_tokens;
            let present = served.cached_tokens + lookup.without_checkpoint;
            let ever_computed = usable(computed.find(lookup.replica, request)).max(present);
            let on_replica =
                usable(of_replica.add_first(lookup.replica, request, kept(served))).max(ever_computed);
            let attainable = usable(of_fleet.add_first(0, request, kept(served))).max(on_replica);
            let share = |tokens: u32| self.weight(served) * f64::from(tokens) / all_tokens;
            summary.attainable_hit_ratio += share(attainable);
            summary.offload_hit_ratio += share(lookup.loaded);
            summary.lost_to_routing += share(attainable - on_replica);
            summary.lost_to_overlap += share(on_replica - ever_computed);
            summary.lost_to_eviction += share(ever_computed - present);
            summary.lost_to_checkpoints += share(lookup.without_checkpoint);
        }
        summary
    }

    pub(super) fn curve(&self, actual_tokens: f64, replicas: u32) -> CacheCurve {
        let sizes: Vec<f64> =
            CURVE_STEPS.map(|step| (actual_tokens * 2f64.powf(f64::from(step) / 2.0)).round()).collect();
        let hits = |visits: &[&Served], sizes: &[f64]| {
            let visit =
                |served: &&Served| Visit { request: served.request as usize, weight: self.weight(served) };
            let visits: Vec<_> = visits.iter().map(visit).collect();
            hits_by_cache_size(self.prefixes, &self.workload.trace.requests, &visits, sizes)
        };
        let mut visits = self.in_order_of(|served| served.admitted_s);
        let pooled = hits(&visits, &sizes.iter().map(|size| size * f64::from(replicas)).collect::<Vec<_>>());
        let replica_of = |served: &Served| self.lookups[served.request as usize].replica;
        visits.sort_by_key(|served| replica_of(served));
        let mut routed = vec![0.0; sizes.len()];
        for of_replica in visits.chunk_by(|a, b| replica_of(a) == replica_of(b)) {
            routed.iter_mut().zip(hits(of_replica, &sizes)).for_each(|(sum, tokens)| *sum += tokens);
        }
        let all_tokens = self.prompt_tokens();
        let point = |index: usize| CachePoint {
            tokens: sizes[index],
            hit_ratio: routed[index] / all_tokens,
            pooled_hit_ratio: pooled[index] / all_tokens,
        };
        CacheCurve { actual_tokens, points: (0..sizes.len()).map(point).collect() }
    }
}
