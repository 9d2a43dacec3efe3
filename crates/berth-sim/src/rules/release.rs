//! Giving pools back, and what stays cached of them.

use std::rc::Rc;

use berth_lang::program::{Expr, Preempt, attribute};

use super::{eviction, leases, prefixes, publishing, settling};
use crate::error::Result;
use crate::eval::Scope;
use crate::state::World;
use crate::state::cache::Chain;
use crate::state::footprint::Footprint;
use crate::state::pool::PoolId;
use crate::state::task::{Lease, Part, TaskId};

/// How much of an allocation counts as computed, and so can be cached.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Done {
    /// The position if the hold is advanced, else the allocation.
    AsUsual,
    Position,
}

/// The end of a hold's body.
pub(crate) fn end_hold(world: &mut World<'_>, id: TaskId) -> Result {
    finish_hold(world, id)?;
    settling::sweep(world)
}

/// Ends the innermost hold normally: its leased pool lives on, and the others are given back.
pub(crate) fn finish_hold(world: &mut World<'_>, id: TaskId) -> Result {
    let Some(hold) = world.tasks[id].holds.last() else { return Ok(()) };
    let (level, lease) = (world.tasks[id].holds.len() - 1, hold.code.spec.lease.as_ref());
    while let Some(part) = world.tasks[id].holds[level].parts.first() {
        let (pool, time) = (part.pool, lease.filter(|(leased, _)| *leased == part.demand));
        world.tasks[id].preempted_at.retain(|&(preempted_in, _)| preempted_in != pool);
        match time {
            Some((_, time)) => start_lease(world, id, level, time)?,
            None => give_back(world, id, level, 0, Done::AsUsual)?,
        }
    }
    let task = &mut world.tasks[id];
    task.holds.pop();
    task.attributes[attribute::COMPUTED] = 0.0;
    Ok(())
}

/// Gives back all of the innermost hold, whatever its `lease`.
pub(crate) fn pop_hold(world: &mut World<'_>, id: TaskId, done: Done) -> Result {
    let level = world.tasks[id].holds.len() - 1;
    while !world.tasks[id].holds[level].parts.is_empty() {
        give_back(world, id, level, 0, done)?;
    }
    world.tasks[id].holds.pop();
    Ok(())
}

/// `release P`.
pub(crate) fn release_statement(world: &mut World<'_>, id: TaskId, pool: PoolId) -> Result {
    let task = &mut world.tasks[id];
    if let Some(level) = task.hold_on(pool) {
        task.preempted_at.retain(|&(preempted_in, _)| preempted_in != pool);
        let index = task.holds[level].parts.iter().take_while(|part| part.pool != pool).count();
        give_back(world, id, level, index, Done::AsUsual)?;
    } else if let Some(lease) = task.lease_on(pool) {
        leases::end(world, id, lease)?;
    }
    settling::sweep(world)
}

/// Takes a part out of its hold, with its position set to what is done.
fn take_part(world: &mut World<'_>, id: TaskId, level: usize, index: usize, done: Done) -> (Part, Chain) {
    let hold = &mut world.tasks[id].holds[level];
    let mut part = hold.parts.remove(index);
    if done == Done::AsUsual && !hold.advanced {
        part.position = part.allocation;
    }
    let pool = &mut world.pools[part.pool];
    pool.promise(part.promised(&{ pool.shape }), Footprint::default());
    part.reserved = 0.0;
    (part, prefixes::in_pool(&hold.chain, pool).clone())
}

fn give_back(world: &mut World<'_>, id: TaskId, level: usize, index: usize, done: Done) -> Result {
    let cache = world.tasks[id].holds[level].cache();
    let (part, chain) = take_part(world, id, level, index, done);
    free(world, id, part, &chain, cache, None)
}

fn start_lease(world: &mut World<'_>, id: TaskId, level: usize, time: &Expr) -> Result {
    let time = Scope::task(world, id).value(time)?.max(0.0);
    let cache = world.tasks[id].holds[level].cache();
    let (part, chain) = take_part(world, id, level, 0, Done::AsUsual);
    leases::start(
        world,
        id,
        Lease { part, chain, cache, expiry: None, suspended: false, attributes: None },
        time,
    );
    Ok(())
}

/// Frees a part that its task no longer lists. `cache` reads `attributes` if given, else the task's.
pub(crate) fn free(
    world: &mut World<'_>,
    id: TaskId,
    mut part: Part,
    chain: &Chain,
    cache: Option<&Expr>,
    attributes: Option<Rc<[f64]>>,
) -> Result {
    let (now, shape) = (world.now, world.pools[part.pool].shape);
    let scope = Scope::task(world, id);
    let scope = Scope { attributes: attributes.as_deref().unwrap_or(scope.attributes), ..scope };
    let keep =
        cache.map(|cache| scope.value(cache)).transpose()?.map(|c| shape.down(c.max(0.0).min(part.position)));
    let kept = keep
        .filter(|&keep| keep > 0.0)
        .map(|keep| (keep, prefixes::remembered(&world.pools[part.pool], scope.attributes)));

    let owner = world.tasks[id].owner();
    if world.pools[part.pool].blocks().is_some() {
        publishing::release(world, owner.serial, chain, &mut part, keep.unwrap_or(0.0))?;
    } else {
        let pool = &mut world.pools[part.pool];
        let unpinned = if part.pinned.is_empty() {
            0.0
        } else {
            pool.cache_mut(now).unpin(&part.pinned, keep == Some(0.0))
        };
        pool.free(now, shape.hold(part.allocation) - Footprint::cached(part.read - unpinned));
    }
    if !world.tasks[id].is_holder(part.pool) {
        world.pools[part.pool].remove_holder(now, id);
    }
    if let Some((keep, attributes)) = kept {
        if world.pools[part.pool].blocks().is_none() {
            let stamp = prefixes::stamp(world, attributes);
            world.pools[part.pool].cache_mut(now).keep(chain, owner, keep, &stamp);
        }
        let kept_chains = &mut world.tasks[owner.task].session.kept_chains;
        kept_chains.retain(|(pool, _)| *pool != part.pool);
        if chain.is_some() {
            kept_chains.push((part.pool, chain.clone()));
        }
    }
    world.made_room(part.pool);
    if matches!(world.pools[part.pool].spec.preempt, Preempt::Leases { every: Some(_), .. }) {
        eviction::make_room(world, part.pool, Footprint::default())?;
    }
    Ok(())
}
