//! Ticks: admission and lease preemption at multiples of a period, which exist only while needed.

use berth_lang::program::Preempt;
use rustc_hash::FxHashSet;

use super::{admission, leases, settling};
use crate::error::Result;
use crate::state::World;
use crate::state::calendar::Event;
use crate::state::pool::{PoolId, Waiter};

/// The first multiple of the period strictly after now.
fn next_tick(now: f64, period: f64) -> f64 {
    let first = (now / period).floor();
    let after = [first + 1.0, first + 2.0].into_iter().map(|k| k * period).find(|&time| time > now);
    after.unwrap_or(now)
}

#[inline]
pub(crate) fn need_queue_tick(world: &mut World<'_>, id: PoolId) {
    let pool = &mut world.pools[id];
    if let Some(period) = pool.spec.queue_every
        && !pool.queue().is_empty()
        && !std::mem::replace(&mut pool.queue_tick_pending, true)
    {
        world.calendar.add(next_tick(world.now, period), Event::QueueTick { pool: id as u32 });
    }
}

pub(crate) fn need_lease_tick(world: &mut World<'_>, id: PoolId) {
    let pool = &mut world.pools[id];
    if let Preempt::Leases { every: Some(period), .. } = pool.spec.preempt
        && pool.leases > 0
        && !std::mem::replace(&mut pool.lease_tick_pending, true)
    {
        world.calendar.add(next_tick(world.now, period), Event::LeaseTick { pool: id as u32 });
    }
}

/// Tries once each of those who are waiting, passing over whoever does not fit.
pub(crate) fn queue_tick(world: &mut World<'_>, id: PoolId) -> Result {
    world.pools[id].queue_tick_pending = false;
    let identity = |world: &World<'_>, waiter: &Waiter| (waiter.task, world.tasks[waiter.task].generation);
    let mut untried: FxHashSet<_> =
        world.pools[id].queue().iter().map(|waiter| identity(world, waiter)).collect();
    while let Some(place) = admission::select(world, id, |waiter| untried.contains(&identity(world, waiter)))?
    {
        untried.remove(&identity(world, &world.pools[id].queue()[place]));
        world.spend(place)?;
        if admission::try_admit(world, id, place)? {
            settling::run_and_sweep(world)?;
        }
        world.pools[id].asleep = false;
    }
    need_queue_tick(world, id);
    Ok(())
}

pub(crate) fn lease_tick(world: &mut World<'_>, id: PoolId) -> Result {
    world.pools[id].lease_tick_pending = false;
    leases::enforce_cap(world, id)?;
    need_lease_tick(world, id);
    Ok(())
}
