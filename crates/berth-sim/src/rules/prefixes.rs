//! The chain that describes a session's sequence, and how much of it a pool has cached.

use std::rc::Rc;

use berth_lang::program::Prefix;
use smallvec::SmallVec;

use super::publishing;
use crate::code::HoldCode;
use crate::error::Result;
use crate::eval::Scope;
use crate::state::World;
use crate::state::cache::{Chain, Key, Segment, Stamp};
use crate::state::pool::{Pool, PoolId};
use crate::state::task::Task;

/// The chain of a hold that is being asked for.
#[inline]
pub(crate) fn chain(scope: &Scope<'_, '_>, code: &HoldCode<'_>, task: &Task<'_>) -> Result<Chain> {
    let segments = match &code.spec.prefix {
        None => return Ok(None),
        Some(Prefix::Trace) => return Ok(trace_chain(scope.world, task)),
        Some(Prefix::Chain(segments)) => segments,
    };
    let mut chain = Vec::with_capacity(segments.len());
    for ((key, length), &source) in segments.iter().zip(&code.sources) {
        // Adding 0 makes -0 the same key as 0.
        let value = if source == Key::SERIAL { task.serial } else { (scope.value(key)? + 0.0).to_bits() };
        let length = scope.amount(length, "the length of a prefix")?;
        if length > 0.0 {
            chain.push(Segment { key: Key { source, value }, length });
        }
    }
    Ok(Some(chain.into()))
}

/// A segment for each stretch that the session's request may share with others, then the rest as its own.
fn trace_chain(world: &World<'_>, task: &Task<'_>) -> Chain {
    let (prefixes, session) = (world.script.source.prefixes()?, &world.tasks[task.root].session);
    let build = || {
        let stretches =
            prefixes.stretches(session.trace_session).filter(|stretch| stretch.end > stretch.start);
        let shared = stretches.map(|stretch| Segment {
            key: Key { source: Key::TRACE, value: stretch.branch.into() },
            length: f64::from(stretch.end - stretch.start),
        });
        let last_first: SmallVec<[Segment; 8]> =
            [Segment::private(task.serial)].into_iter().chain(shared).collect();
        last_first.into_iter().rev().collect()
    };
    Some(Rc::clone(session.trace_chain.get_or_init(build)))
}

/// A pool without blocks knows only the plain chain.
#[inline]
pub(crate) fn in_pool<'c>(chain: &'c Chain, pool: &Pool<'_>) -> &'c Chain {
    if pool.shape.block.is_some() { chain } else { &None }
}

#[inline]
pub(crate) fn cached_along(pool: &Pool<'_>, chain: &Chain, serial: u64) -> f64 {
    if pool.blocks().is_some() {
        let [own, offloaded] = publishing::find(pool, chain, serial, f64::INFINITY);
        return own.resumable.max(offloaded.resumable);
    } else if pool.cache().is_empty() {
        return 0.0;
    }
    pool.shape.down(pool.cache().find(in_pool(chain, pool), serial).length)
}

/// `cachedin(P)`.
pub(crate) fn cached_in(world: &World<'_>, task: &Task<'_>, pool: PoolId) -> f64 {
    let hold = task.asking.iter().chain(task.holds.iter().rev()).find(|hold| hold.part(pool).is_some());
    let kept = || world.tasks[task.root].session.kept_chains.iter().find(|(kept_in, _)| *kept_in == pool);
    let chain = hold.map(|hold| &hold.chain).or_else(|| kept().map(|(_, chain)| chain));
    cached_along(&world.pools[pool], chain.unwrap_or(&None), task.serial)
}

/// `matched(P)`.
pub(crate) fn matched(world: &World<'_>, task: &Task<'_>, pool: PoolId) -> f64 {
    let (pool, chain) = (&world.pools[pool], trace_chain(world, task));
    match pool.blocks() {
        Some(blocks) => publishing::matched_in(blocks, &chain, task.serial),
        None => cached_along(pool, &chain, task.serial),
    }
}

/// `offloaded(P)`.
pub(crate) fn offloaded(world: &World<'_>, task: &Task<'_>, pool: PoolId) -> f64 {
    let offload = world.pools[pool].offload.as_ref();
    offload.map_or(0.0, |offload| {
        publishing::matched_in(&offload.blocks, &trace_chain(world, task), task.serial)
    })
}

/// A copy of attributes for a stamp, in a pool whose keys or spill could read it.
pub(crate) fn remembered(pool: &Pool<'_>, attributes: &[f64]) -> Option<Rc<[f64]>> {
    (!pool.spec.evict_by.is_empty() || pool.spec.spill.is_some()).then(|| attributes.into())
}

pub(crate) fn stamp(world: &mut World<'_>, attributes: Option<Rc<[f64]>>) -> Stamp {
    world.numbers.releases += 1;
    Stamp { time: world.now, release: world.numbers.releases, attributes }
}
