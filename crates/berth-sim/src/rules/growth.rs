//! Growing and shrinking an allocation.

use berth_lang::program::Preempt;

use super::{eviction, leases, preemption, settling, ticks};
use crate::error::{Result, fail};
use crate::state::World;
use crate::state::footprint::Footprint;
use crate::state::pool::{Grower, PoolId};
use crate::state::task::{Part, State, Task, TaskId};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Growth {
    Done,
    /// The task is in the pool's line of growers.
    Stalled,
    /// The task was itself preempted.
    Undone,
}

/// The innermost hold's part of a pool, else the oldest lease's.
fn target<'t>(task: &'t mut Task<'_>, pool: PoolId) -> Option<&'t mut Part> {
    match (task.hold_on(pool), task.lease_on(pool)) {
        (None, Some(lease)) => Some(&mut task.leases[lease].part),
        _ => task.part_mut(pool),
    }
}

/// Grows if that fits, or in any case with `overdraw`.
#[inline]
fn try_grow(world: &mut World<'_>, id: TaskId, pool: PoolId, amount: f64, overdraw: bool) -> Result<bool> {
    let Some(part) = target(&mut world.tasks[id], pool) else { return Ok(true) };
    let shape = world.pools[pool].shape;
    let (grown, promised) = (shape.up(part.allocation + amount), part.promised(&shape));
    let need = shape.growth(part.allocation, grown);
    if !overdraw && !world.pools[pool].fits(need, promised) {
        return Ok(false);
    }
    eviction::make_room(world, pool, need)?;
    if let Some(part) = target(&mut world.tasks[id], pool) {
        part.allocation = grown;
        world.pools[pool].allocate(world.now, need);
        world.pools[pool].promise(promised, part.promised(&shape));
    }
    Ok(true)
}

/// Grows a task's allocation, preempting as the pool says.
#[inline]
pub(crate) fn grow(world: &mut World<'_>, id: TaskId, pool: PoolId, amount: f64) -> Result<Growth> {
    let setbacks = world.tasks[id].setbacks;
    while !try_grow(world, id, pool, amount, false)? {
        let victim = match &world.pools[pool].spec.preempt {
            Preempt::None => None,
            Preempt::Holds { keys, .. } => preemption::preempt(world, pool, keys)?,
            Preempt::Leases { keys, suspend_by, .. } => {
                match leases::preempt(world, pool, keys, !suspend_by.is_empty())? {
                    Some(victim) if victim == id => return Ok(Growth::Done),
                    victim => victim,
                }
            }
        };
        if victim.is_none() {
            world.pools[pool].growers.push_back(Grower { task: id, amount });
            world.agenda.pools.add(pool);
            return Ok(Growth::Stalled);
        }
        if world.tasks[id].setbacks != setbacks {
            return Ok(Growth::Undone);
        }
    }
    Ok(Growth::Done)
}

/// `grow P (amount)`.
pub(crate) fn grow_statement(world: &mut World<'_>, id: TaskId, pool: PoolId, amount: f64) -> Result {
    let (task, spec, shape) = (&mut world.tasks[id], world.pools[pool].spec, world.pools[pool].shape);
    if task.hold_on(pool).is_none() {
        let Some(index) = task.lease_on(pool) else {
            return fail(format!("`grow` finds no hold or lease of `{}`", world.pools[pool].label()));
        };
        let lease = &mut task.leases[index];
        let grown = shape.up(lease.part.allocation + amount);
        if grown > spec.cap {
            return fail(format!(
                "a lease grows to {grown} units, past the cap of `{}`",
                world.pools[pool].label()
            ));
        }
        if lease.suspended {
            lease.part.allocation = grown;
            return Ok(());
        }
        if matches!(spec.preempt, Preempt::Leases { every: Some(_), .. }) {
            ticks::need_lease_tick(world, pool);
            return try_grow(world, id, pool, amount, true).map(drop);
        }
    }
    if grow(world, id, pool, amount)? == Growth::Stalled {
        world.tasks[id].state = State::Growing(pool);
    }
    Ok(())
}

/// Serves a pool's stalled growers from the front, up to the first that does not fit.
#[inline]
pub(crate) fn serve_growers(world: &mut World<'_>, pool: PoolId) -> Result {
    while let Some(&Grower { task, amount }) = world.pools[pool].growers.front()
        && try_grow(world, task, pool, amount, false)?
    {
        world.pools[pool].growers.pop_front();
        match world.tasks[task].state {
            State::OnEngine(engine) => {
                world.tasks[task].job.stalled = false;
                world.stir(engine);
            }
            _ => world.wake(task)?,
        }
    }
    Ok(())
}

/// `shrink P (amount)`.
pub(crate) fn shrink(world: &mut World<'_>, id: TaskId, pool: PoolId, amount: f64) -> Result {
    let (task, shape) = (&mut world.tasks[id], world.pools[pool].shape);
    let lease = task.lease_on(pool).filter(|_| task.hold_on(pool).is_none());
    let suspended = lease.is_some_and(|index| task.leases[index].suspended);
    let Some(part) = target(task, pool) else {
        return fail(format!("`shrink` finds no hold or lease of `{}`", world.pools[pool].label()));
    };
    let shrunk = shape.up((part.allocation - amount).max(if lease.is_some() { 0.0 } else { part.position }));
    if lease.is_some() && shrunk <= 0.0 {
        return fail(format!(
            "`shrink` leaves nothing of a lease of `{}`; `release` it",
            world.pools[pool].label()
        ));
    }
    if shrunk < part.allocation {
        let (freed, promised) = (shape.growth(shrunk, part.allocation), part.promised(&shape));
        part.reserved -= part.allocation - shrunk;
        (part.allocation, part.position) = (shrunk, part.position.min(shrunk));
        world.pools[pool].promise(promised, part.promised(&shape));
        world.pools[pool].free(world.now, if suspended { Footprint::default() } else { freed });
        world.made_room(pool);
    }
    serve_growers(world, pool)?;
    settling::sweep(world)
}
