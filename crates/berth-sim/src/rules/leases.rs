//! Leases: allocations that outlive their hold until they expire, are released or are taken away.

use std::rc::Rc;

use berth_lang::program::{Expr, Preempt};

use super::preemption::least_victim;
use super::{eviction, release, settling, ticks};
use crate::error::Result;
use crate::limits::EPSILON;
use crate::state::World;
use crate::state::calendar::{Event, Ticket};
use crate::state::footprint::Footprint;
use crate::state::pool::PoolId;
use crate::state::task::{Lease, TaskId};

pub(crate) fn start<'a>(world: &mut World<'a>, id: TaskId, mut lease: Lease<'a>, time: f64) {
    let pool = lease.part.pool;
    if time.is_finite() {
        let session = world.tasks[id].root;
        lease.expiry = Some(world.calendar.add(world.now + time, Event::LeaseExpiry { task: id, session }));
    }
    world.tasks[id].leases.push(lease);
    world.pools[pool].leases += 1;
    world.made_room(pool);
    ticks::need_lease_tick(world, pool);
}

pub(crate) fn end(world: &mut World<'_>, id: TaskId, index: usize) -> Result {
    let lease = world.tasks[id].leases.remove(index);
    world.pools[lease.part.pool].leases -= 1;
    if lease.suspended {
        return Ok(());
    }
    release::free(world, id, lease.part, &lease.chain, lease.cache, lease.attributes)
}

/// The lease is with the task that took it, or has passed to that task's session.
pub(crate) fn expire(world: &mut World<'_>, ticket: Ticket, owners: [TaskId; 2]) -> Result {
    for id in owners {
        if let Some(index) = world.tasks[id].leases.iter().position(|lease| lease.expiry == Some(ticket)) {
            end(world, id, index)?;
            return settling::sweep(world);
        }
    }
    Ok(())
}

/// Passes the leases of a leg that ends to its session.
pub(crate) fn bequeath(world: &mut World<'_>, leg: TaskId, session: TaskId) {
    while !world.tasks[leg].leases.is_empty() {
        let mut lease = world.tasks[leg].leases.remove(0);
        let (id, pool) = (lease.part.pool, &mut world.pools[lease.part.pool]);
        lease.attributes = lease.cache.map(|_| Rc::from(&world.tasks[leg].attributes[..]));
        if !lease.suspended {
            match (world.tasks[leg].is_holder(id), world.tasks[session].is_holder(id)) {
                (false, false) => pool.rename_holder(leg, session),
                (false, true) => pool.remove_holder(world.now, leg),
                (true, false) => pool.add_holder(world.now, session),
                (true, true) => {}
            }
        }
        world.tasks[session].leases.push(lease);
    }
}

/// Takes one lease of a pool away, and gives the task that lost it.
pub(crate) fn preempt(
    world: &mut World<'_>,
    pool: PoolId,
    keys: &[Expr],
    suspends: bool,
) -> Result<Option<TaskId>> {
    let lessees = world.pools[pool].holder_order().filter(|&id| world.tasks[id].part(pool).is_none());
    let Some(victim) = least_victim(world, pool, keys, lessees)? else { return Ok(None) };
    let leases = &world.tasks[victim].leases;
    let oldest = leases.iter().take_while(|lease| lease.part.pool != pool || lease.suspended).count();
    world.pools[pool].counters.preemptions += 1;
    if suspends {
        let lease = &mut world.tasks[victim].leases[oldest];
        lease.suspended = true;
        let part = lease.part.take_pins();
        release::free(world, victim, part, &None, None, None)?;
        ticks::need_lease_tick(world, pool);
    } else {
        end(world, victim, oldest)?;
    }
    Ok(Some(victim))
}

/// A lease tick: resumes what fits, then brings the pool back under its cap.
pub(crate) fn enforce_cap(world: &mut World<'_>, pool: PoolId) -> Result {
    let spec = world.pools[pool].spec;
    let Preempt::Leases { keys, suspend_by, .. } = &spec.preempt else { return Ok(()) };
    if !suspend_by.is_empty() {
        resume_suspended(world, pool, suspend_by)?;
    }
    while world.pools[pool].used() > spec.cap + EPSILON
        && preempt(world, pool, keys, !suspend_by.is_empty())?.is_some()
    {}
    eviction::make_room(world, pool, Footprint::default())?;
    settling::sweep(world)
}

fn resume_suspended(world: &mut World<'_>, pool: PoolId, keys: &[Expr]) -> Result {
    let suspended =
        world.tasks.iter().filter(|(_, task)| task.lease_on(pool).is_some() && !task.is_holder(pool));
    let mut waiting: Vec<TaskId> = suspended.map(|(id, _)| id).collect();
    waiting.sort_by_key(|&id| world.tasks[id].admission);
    let mut order = Vec::new();
    while let Some(next) = least_victim(world, pool, keys, waiting.iter().copied())? {
        waiting.retain(|&id| id != next);
        order.push(next);
    }
    for id in order {
        let Some(index) = world.tasks[id].lease_on(pool) else { continue };
        let need = world.pools[pool].shape.hold(world.tasks[id].leases[index].part.allocation);
        if world.pools[pool].fits(need, Footprint::default()) {
            eviction::make_room(world, pool, need)?;
            world.pools[pool].allocate(world.now, need);
            world.pools[pool].add_holder(world.now, id);
            world.tasks[id].leases[index].suspended = false;
        }
    }
    Ok(())
}
