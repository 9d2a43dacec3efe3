//! The unknown of a search, as a ladder whose higher rungs pass more easily and cost more.

use std::ops::RangeInclusive;

use super::batch_limits::BatchLimits;
use super::demand::Demand;
use super::family::Family;
use super::judge::Rigour;
use super::testbed::TrialTraffic;
use super::trial::Trial;
use crate::deployment::Deployment;
use crate::features::Routing;

/// Routers from the simplest to run to the most elaborate. Of two fleets that are otherwise alike, the one
/// with the simpler router wins.
pub(super) const ROUTERS: [Routing; 5] =
    [Routing::LeastLoad, Routing::Session, Routing::Sglang, Routing::LlmD, Routing::Dynamo];

/// What the search minimises. The later fields break ties.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) struct Cost {
    /// US$ an hour where the unknown is a number of replicas, and otherwise the rung itself.
    pub(super) objective: f64,
    chips: u32,
    /// The slow end of the error band: the better known fleet wins.
    slowdown: f64,
    router: usize,
}

impl Cost {
    pub(super) const UNLIMITED: Self = Self::below(f64::INFINITY);

    /// Less than that of any fleet with this objective.
    pub(super) const fn below(objective: f64) -> Self {
        Self { objective: objective - 1e-6, chips: 0, slowdown: 0.0, router: 0 }
    }

    pub(super) fn new(objective: f64, fleet: &Deployment, family: &Family) -> Self {
        Self {
            // Equal prices stay equal, in whatever order they were multiplied.
            objective: (objective * 1e6).round() / 1e6,
            chips: fleet.chips(),
            slowdown: family.started.evidence.slowdown(),
            router: ROUTERS.iter().position(|&router| router == fleet.features.routing).unwrap_or(0),
        }
    }
}

pub(super) trait Ladder {
    /// The rungs that the bounds leave. Empty if they leave none.
    fn rungs(&self) -> RangeInclusive<u32>;

    /// Never falls as the rung rises.
    fn cost(&self, rung: u32) -> Cost;

    /// The rung that would just pass if a real fleet needed `overhead` times what an even load needs.
    fn expected_rung(&self, overhead: f64) -> u32;

    /// The inverse of [`Self::expected_rung`].
    fn overhead_at(&self, rung: u32) -> f64;

    /// The number of rungs, from this one, that make a difference of about this many percent. At least one.
    fn rungs_for(&self, percent: u32, from: u32) -> u32;

    /// The trial of a rung, which starts from the batch limits of `hint`. None if the bounds rule it out.
    fn trial(&self, rung: u32, hint: Option<BatchLimits>, traffic: &TrialTraffic) -> Option<Trial>;
}

/// The unknown is the number of a family's replicas, spares included.
#[derive(Clone)]
pub(super) struct ReplicaCount<'a> {
    pub(super) family: Family,
    demand: &'a Demand,
    rigour: Rigour,
    /// The replicas, as a fraction, that the demand would need if it arrived perfectly evenly.
    pub(super) for_even_load: f64,
    /// The same if it arrived at random.
    for_random_load: f64,
    /// The multiple of its limit that the worst target reaches with a replica for each request.
    pub(super) idle_overrun: f64,
    pub(super) least: u32,
    most: u32,
}

impl<'a> ReplicaCount<'a> {
    pub(super) fn new(family: Family, demand: &'a Demand, rigour: Rigour, most: u32) -> Self {
        let bounds = family.bounds(demand, rigour);
        let widest = family.limits.widest(&bounds);
        let for_even_load = bounds.replicas_for_even_load(widest);
        let for_random_load = bounds.replicas_for_random_load(widest).max(for_even_load);
        let least = bounds.least_replicas(for_even_load).ceil().max(1.0) as u32;
        let least = least.saturating_add(family.template().features.spare);
        let idle_overrun = bounds.worst_idle_overrun(f64::INFINITY);
        Self { family, demand, rigour, for_even_load, for_random_load, idle_overrun, least, most }
    }

    /// No fewer replicas than this fraction can carry the demand.
    pub(super) fn least_fraction(&self) -> f64 {
        self.family.bounds(self.demand, self.rigour).least_replicas(self.for_even_load)
    }

    fn spare(&self) -> u32 {
        self.family.template().features.spare
    }

    /// The fleet of a rung. Whole instances may hold more replicas than the rung asks for, and are filled.
    pub(super) fn fleet(&self, rung: u32, limits: BatchLimits) -> Deployment {
        let mut fleet = self.family.fleet(rung, limits);
        let idle_chips = fleet.rental(&fleet.serving).map_or(0, |rental| rental.idle_chips);
        let most = (rung + idle_chips / fleet.serving.layout.chips()).min(self.most);
        let price_hr = fleet.price_hr();
        let paid_for =
            (rung..=most).rev().find(|&replicas| fleet.with_replicas(replicas).price_hr() <= price_hr);
        fleet.serving.replicas = paid_for.unwrap_or(rung);
        fleet
    }

    /// The replicas that the load needs if decoding may be as slow as it likes, spares included.
    pub(super) fn replicas_for_prompts(&self) -> u32 {
        let unhurried = Demand { longest_step_s: f64::INFINITY, ..self.demand.clone() };
        let bounds = self.family.bounds(&unhurried, self.rigour);
        bounds.replicas_for_even_load(self.family.limits.widest(&bounds)).ceil() as u32 + self.spare()
    }

    pub(super) fn stated_limits(&self) -> BatchLimits {
        BatchLimits::of(&self.family.template().serving.layout)
    }
}

impl Ladder for ReplicaCount<'_> {
    fn rungs(&self) -> RangeInclusive<u32> {
        self.least..=if self.idle_overrun <= 1.0 { self.most } else { 0 }
    }

    fn cost(&self, rung: u32) -> Cost {
        let fleet = self.fleet(rung, self.stated_limits());
        Cost::new(fleet.price_hr().unwrap_or(f64::INFINITY), &fleet, &self.family)
    }

    fn expected_rung(&self, overhead: f64) -> u32 {
        ((self.for_random_load * overhead).ceil() as u32).saturating_add(self.spare())
    }

    fn overhead_at(&self, rung: u32) -> f64 {
        // The true need lies somewhere between this count and the one below.
        (f64::from(rung - self.spare()) - 0.5) / self.for_random_load
    }

    fn rungs_for(&self, percent: u32, from: u32) -> u32 {
        // A small fleet moves by single replicas at first, and then faster than its percentages would.
        (from.max(8).saturating_mul(percent) / 100).max(1)
    }

    fn trial(&self, rung: u32, hint: Option<BatchLimits>, traffic: &TrialTraffic) -> Option<Trial> {
        let fleet = self.fleet(rung, self.stated_limits());
        let bounds = self.family.bounds(self.demand, self.rigour);
        let choices =
            self.family.limits.viable(&bounds, f64::from(fleet.serving.replicas - self.spare()), hint)?;
        Some(traffic.judging(fleet, choices, self.rigour, 1.0))
    }
}
