//! A scaler: the controller that decides how many members of a family take work.

use serde::{Deserialize, Serialize};

use super::{Expr, Program};

/// A shorter period would spend a run on decisions alone.
const LEAST_PERIOD: f64 = 1e-3;

/// The first members of a family are ready, and the others are starting, draining or off. The algorithm is that
/// of Kubernetes' Horizontal Pod Autoscaler.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scaler {
    /// The declaration of the family's stage. Its size is the most members.
    pub stage: usize,
    /// A member has drained once its stage and its members of these pools are idle. Their caches are then emptied.
    pub pools: Vec<usize>,
    /// The load of the member [`Expr::Member`].
    pub signal: Expr,
    /// The load that one member should carry.
    pub target: f64,
    /// Nothing changes while the load is within this share of the target.
    pub tolerance: f64,
    pub least: f64,
    /// The members that are ready at time 0.
    pub initial: f64,
    /// The time between decisions.
    pub period: f64,
    /// The age of the signal that a decision reads.
    pub delay: f64,
    /// The time from asking for a member until it is ready.
    pub startup: f64,
    pub up: ScalingRules,
    pub down: ScalingRules,
    /// The time within which the rules limit a change.
    pub limit_period: f64,
}

/// What slows a change in one direction.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScalingRules {
    /// The count moves only as far as every recommendation within this time agrees.
    pub window: f64,
    /// It changes by at most this many members or this percentage, whichever is more.
    pub members: f64,
    pub percent: f64,
}

impl Scaler {
    /// The first rule that it breaks.
    pub(crate) fn broken_rule(&self, program: &Program) -> Option<&'static str> {
        let Some(stage) = program.stages.get(self.stage).filter(|stage| stage.size.is_some()) else {
            return Some("a scaler scales a family or an array of stages");
        };
        let is_of_the_family =
            |&pool: &usize| program.pools.get(pool).is_some_and(|pool| pool.size == stage.size);
        let is_a_count = |count: f64| count.fract() == 0.0 && (1.0..=stage.members() as f64).contains(&count);
        let of_rules = [self.up, self.down].map(|rules| [rules.window, rules.members, rules.percent]);
        let own = [self.target, self.tolerance, self.period, self.delay, self.startup, self.limit_period];
        let rules = [
            (
                own.iter()
                    .chain(of_rules.as_flattened())
                    .all(|setting| (0.0..f64::INFINITY).contains(setting)),
                "a scaler's settings are finite and not negative",
            ),
            (self.target > 0.0, "a scaler needs a `target` above 0"),
            (self.period >= LEAST_PERIOD, "a scaler needs a `period` of at least 0.001"),
            (self.delay <= self.period, "a scaler's `delay` is at most its `period`"),
            (
                is_a_count(self.least) && is_a_count(self.initial) && self.least <= self.initial,
                "`least` and `initial` are whole numbers that rise from 1 to the family's size",
            ),
            (self.pools.iter().all(is_of_the_family), "a scaler's `pools` have the size of its family"),
            (
                program.scalers.iter().filter(|other| other.stage == self.stage).count() <= 1,
                "a family has at most one scaler",
            ),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map(|(_, rule)| rule)
    }
}
