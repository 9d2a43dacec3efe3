//! A large fleet in miniature: a share of its replicas under the same share of its users.
//!
//! Fewer replicas absorb bursts less well, so a scale model errs on the side of failing.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::deployment::Deployment;
use crate::workload::Workload;

/// With fewer replicas than this, the router has too little to choose from to stand for a large fleet's.
const LEAST_REPLICAS: u32 = 6;
/// Sessions differ widely in their cost, so a model keeps at least this many.
const LEAST_SESSIONS: f64 = 300.0;
/// A model that keeps more than this share saves too little time.
const MOST_SHARE: f64 = 0.6;

/// A model with about `requests` of the workload's. None if it would not be much smaller, or not be faithful:
/// a split has two sides to scale, and strangers that share prefixes would share less.
pub(super) fn of<'a>(
    fleet: &Deployment,
    workload: &Workload<'a>,
    requests: usize,
) -> Option<(Deployment, Workload<'a>)> {
    let (trace, spare) = (&workload.trace, fleet.features.spare);
    let serving = fleet.serving.replicas - spare;
    let wanted_share = requests as f64 / trace.requests.len() as f64;
    if wanted_share > MOST_SHARE || f64::from(LEAST_REPLICAS) > MOST_SHARE * f64::from(serving) {
        return None;
    }
    if fleet.prefill.is_some()
        || fleet.features.autoscale.is_some()
        || trace.shares_prefixes() && trace.turns.is_none()
    {
        return None;
    }
    let least_share = trace.session_count().map_or(0.0, |sessions| LEAST_SESSIONS / sessions as f64);
    let replicas = ((wanted_share.max(least_share) * f64::from(serving)).ceil() as u32).max(LEAST_REPLICAS);
    let share = f64::from(replicas) / f64::from(serving);
    (share <= MOST_SHARE).then(|| (fleet.with_replicas(replicas + spare), thinned(workload, share)))
}

/// A random `share` of the users, with their sessions whole. Random arrivals stay random, and peaks stay in place.
pub(super) fn thinned<'a>(workload: &Workload<'a>, share: f64) -> Workload<'a> {
    let (trace, sessions) = (&workload.trace, workload.trace.sessions());
    let lottery = BuildHasherDefault::<DefaultHasher>::default();
    let mut tickets: Vec<_> =
        (0..sessions.count()).map(|session| (lottery.hash_one(session as u64), session)).collect();
    let winners = ((share * tickets.len() as f64).round() as usize).clamp(1, tickets.len());
    tickets.select_nth_unstable(winners - 1);
    let mut kept: Vec<usize> = tickets[..winners]
        .iter()
        .flat_map(|&(_, session)| sessions.of(session))
        .map(|&index| index as usize)
        .collect();
    kept.sort_unstable();

    let scaled = |count: u32| (f64::from(count) * share).round() as u32;
    let mut thinned = trace.select(kept.iter().copied());
    thinned.playback.warmup_requests = scaled(trace.playback.warmup_requests);
    thinned.playback.concurrency = workload.concurrency.map(|clients| scaled(clients).max(1));
    let weights = workload.weights.as_ref().map(|weights| kept.iter().map(|&index| weights[index]).collect());
    let concurrency = thinned.playback.concurrency;
    Workload { concurrency, ..workload.with_trace(thinned, weights) }
}
