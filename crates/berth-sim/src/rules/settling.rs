//! What follows every event: ready sessions execute, pools admit, engines start and stages re-plan.

use super::{admission, execution, growth, jobs};
use crate::engine;
use crate::error::Result;
use crate::state::World;
use crate::state::task::State;

#[inline(never)]
pub(crate) fn settle(world: &mut World<'_>) -> Result {
    run_and_sweep(world)?;
    // Whatever else happens at this instant may join the batch, so engines wait for it.
    if world.calendar.next_time() > world.now {
        let mut from = 0;
        while let Some(index) = world.agenda.engines.take_from(from) {
            engine::attempt(world, index)?;
            from = index + 1;
        }
    }
    while let Some(stage) = world.agenda.replans.take_from(0) {
        jobs::replan_ps(world, stage)?;
    }
    if world.agenda.flows_changed {
        jobs::replan_flows(world)?;
    }
    Ok(())
}

#[inline]
pub(crate) fn run_and_sweep(world: &mut World<'_>) -> Result {
    loop {
        run_ready(world)?;
        sweep(world)?;
        if world.agenda.ready.is_empty() {
            return Ok(());
        }
    }
}

#[inline(always)]
pub(crate) fn run_ready(world: &mut World<'_>) -> Result {
    while let Some((id, generation)) = world.agenda.ready.pop_front() {
        let task = &mut world.tasks[id];
        if task.state == State::Ready && task.generation == generation {
            task.state = State::Executing;
            world.step()?;
            execution::resume(world, id)?;
        }
    }
    Ok(())
}

/// Serves each pool's growers and then its queue, in pool order. Only marked pools are visited:
/// one that is not marked has nobody waiting, or nobody who could fit before a release marks it.
#[inline(always)]
pub(crate) fn sweep(world: &mut World<'_>) -> Result {
    let mut from = 0;
    while let Some(pool) = world.agenda.pools.take_from(from) {
        growth::serve_growers(world, pool)?;
        admission::serve_queue(world, pool)?;
        from = pool + 1;
    }
    Ok(())
}
