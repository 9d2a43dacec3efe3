//! Putting the cohort in a batch, where that gives what serving its members one by one would.

use berth_lang::program::{Phase, Publish};

use super::cohort::Growth;
use crate::error::Result;
use crate::rules::{eviction, preemption};
use crate::state::World;
use crate::state::footprint::Footprint;
use crate::state::task::HoldKind;

/// Serves the cohort ahead of the plain residents, if those who come before its last member get the
/// same tokens and memory either way. Otherwise it is dissolved, and served with them.
pub(super) fn serve_cohort(
    world: &mut World<'_>,
    index: usize,
    phase: Option<Phase>,
    serves_all: bool,
) -> Result {
    loop {
        let engine = &world.engines[index];
        let (attempt, stride) = (&engine.attempt, engine.attempt.stride as u64);
        let (mut tokens, mut more) = (engine.cohort.len() as f64, Footprint::default());
        let mut commutes = attempt.grants.iter().all(|grant| grant.tokens == f64::from(grant.tokens as u32));
        for &(_, id) in engine.residents.iter().take_while(|&&(order, _)| engine.cohort.may_follow(order)) {
            let (task, job) = (&world.tasks[id], &world.tasks[id].job);
            if job.offered == attempt.number || phase.is_some_and(|phase| phase != job.phase) {
                continue;
            }
            let want = job.want(attempt.chunk);
            tokens += want;
            commutes &=
                want == f64::from(want as u32) && (job.growing.is_none() || job.growing == engine.memory);
            // A chunk that is published may share blocks that the cohort's growth would have evicted.
            commutes &= job.phase == Phase::Decode
                || job.growing.is_none_or(|pool| world.pools[pool].spec.publish != Some(Publish::Scheduled));
            if let Some(part) = job.growing.and_then(|pool| task.part(pool)) {
                more += engine
                    .shape
                    .growth(part.allocation, engine.shape.up(part.position + want.max(attempt.stride)));
            }
        }
        let growth = engine.cohort.growth(stride);
        if !commutes || tokens > attempt.left {
            break;
        }
        if cohort_fits(world, index, growth, more) {
            let engine = &mut world.engines[index];
            engine.attempt.left -= engine.cohort.len() as f64;
            return grant_cohort(world, index, stride, growth);
        }
        if !serves_all
            || cohort_fits(world, index, growth, Footprint::default())
            || !preempt_last(world, index)?
        {
            break;
        }
        if world.engines[index].cohort.is_empty() {
            return Ok(());
        }
    }
    world.engines[index].dissolve_cohort(&mut world.tasks);
    Ok(())
}

/// Some member of the cohort will fail to grow. Under `preempt lifo` that undoes the last resident
/// before it is served, so it may as well go first, as long as no eviction would have come before.
fn preempt_last(world: &mut World<'_>, index: usize) -> Result<bool> {
    let engine = &world.engines[index];
    let last = engine.residents.last().copied().max(engine.cohort.last(|_| true));
    let (Some(memory), Some((_, id))) = (engine.memory, last) else { return Ok(false) };
    let (task, pool) = (&world.tasks[id], &world.pools[memory]);
    let is_plain_request = task.root == id && task.holds.iter().all(|hold| hold.kind != HoldKind::Body);
    if !engine.code.preempts_last
        || pool.has_cache()
        || pool.spec.reserve_held
        || !is_plain_request
        || task.job.stalled
        || task.job.offered == engine.attempt.number
        || task.part(memory).is_none()
    {
        return Ok(false);
    }
    world.engines[index].attempt.preempted += 1;
    preemption::undo(world, id, memory)?;
    Ok(true)
}

/// Whether the memory has room for the cohort's growth, and for `more` besides.
#[inline]
pub(super) fn cohort_fits(world: &World<'_>, index: usize, growth: Growth, more: Footprint) -> bool {
    let need = growth.units + more;
    need.tokens == 0.0
        || world.engines[index].memory.is_none_or(|pool| world.pools[pool].fits(need, growth.promised))
}

/// Grows the cohort's memory, which must have room, and puts the cohort in the batch.
#[inline(always)]
pub(super) fn grant_cohort(world: &mut World<'_>, index: usize, stride: u64, growth: Growth) -> Result {
    if let Some(memory) = world.engines[index].memory.filter(|_| growth.units.tokens > 0.0) {
        eviction::make_room(world, memory, growth.units)?;
        let pool = &mut world.pools[memory];
        pool.allocate(world.now, growth.units);
        pool.promise(growth.promised, Footprint::default());
    }
    world.engines[index].cohort.grant(stride, growth);
    Ok(())
}
