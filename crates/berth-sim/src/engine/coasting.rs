//! Coasting: iterations of the cohort alone, without running the schedule.
//!
//! If an engine is steady, nothing is on the agenda and no other event falls at this instant, then
//! ending its iteration wakes nobody and settling would only form the same batch again. The clock is
//! still summed iteration by iteration, since a change in its last bit can reorder events.

use smallvec::SmallVec;

use super::Flight;
use super::batch::Batch;
use super::cohort_service::{cohort_fits, grant_cohort};
use super::iteration::checked_duration;
use crate::error::{Result, placed};
use crate::state::World;
use crate::state::calendar::Event;
use crate::state::footprint::Footprint;

/// Iterations in one call at most, so that an interrupt is noticed.
const LONGEST_COAST: u64 = 4096;

/// Handles the end of an engine's iteration, and of the following ones that end before `until` and
/// before any other event. Gives how many ended; 0 if the first needs the plain path.
#[inline(always)]
pub(crate) fn coast(world: &mut World<'_>, index: usize, until: f64) -> Result<u64> {
    let next_event = world.calendar.next_time();
    if !world.engines[index].steady || next_event <= world.now || !world.agenda.is_empty() {
        return Ok(0);
    }
    let (until, mut ended) = (if next_event < until { next_event } else { until }, 0);
    loop {
        world.engines[index].finish_cohort(world.now);
        ended += 1;
        let Some(end) = step(world, index)? else {
            // The plain path finds the cohort finished, and does the rest of this end.
            return super::end_iteration(world, index).map(|()| ended);
        };
        if end >= until || ended == LONGEST_COAST || !world.engines[index].steady {
            world.calendar.add(end, Event::IterationEnd { engine: index as u32 });
            return world.spend(ended as usize).map(|()| ended);
        }
        world.now = end;
    }
}

/// Starts an iteration of an idle engine whose schedule is known to serve the cohort and nobody else,
/// and says whether it could.
#[inline]
pub(super) fn set_off(world: &mut World<'_>, index: usize) -> Result<bool> {
    let engine = &world.engines[index];
    if !engine.residents.is_empty()
        || engine.cohort.is_empty()
        || engine.cohort.len() > engine.code.serves_alone
    {
        return Ok(false);
    }
    let queue = engine.queues.iter().map(|&pool| &world.pools[pool]).find(|pool| !pool.queue().is_empty());
    let awake = queue.filter(|pool| !pool.asleep);
    if awake.is_some_and(|pool| !pool.selects_front() || !engine.is_late(&pool.queue()[0], world.now)) {
        return Ok(false);
    }
    let steady = awake.is_none();
    let engine = &mut world.engines[index];
    engine.steady = steady;
    engine.flights.push(Flight { grants: std::mem::take(&mut engine.spare_grants), end: world.now });
    let Some(end) = step(world, index)? else {
        let engine = &mut world.engines[index];
        engine.spare_grants = engine.flights.pop().map(|flight| flight.grants).unwrap_or_default();
        return Ok(false);
    };
    world.calendar.add(end, Event::IterationEnd { engine: index as u32 });
    Ok(true)
}

/// Starts a step of the cohort in the engine's flight, and gives its end. `None` if some member needs
/// the plain path. Members that complete in this step go into the flight as plain residents.
#[inline(always)]
fn step(world: &mut World<'_>, index: usize) -> Result<Option<f64>> {
    let engine = &world.engines[index];
    let Some(tape) = &engine.code.tape else { return Ok(None) };
    let stride = u64::from(engine.stride() as u32);
    let (growth, some_leave) = (engine.cohort.growth(stride), engine.cohort.has_exit_within(stride));
    if !cohort_fits(world, index, growth, Footprint::default())
        || (some_leave && !engine.cohort.exits_complete(stride))
    {
        return Ok(None);
    }
    grant_cohort(world, index, stride, growth)?;
    let engine = &mut world.engines[index];
    let batch = Batch::of_cohort(engine);
    let duration = checked_duration(tape.value(&batch, &mut engine.memo), &batch)
        .map_err(|error| placed(error, engine.spec.at))?;
    engine.begin(world.now, &batch, duration);
    if some_leave {
        let completing: SmallVec<[_; 4]> = std::iter::from_fn(|| engine.cohort.next_exit(stride)).collect();
        // Each goes to the front of the batch, which so ends up in admission order.
        for &id in completing.iter().rev() {
            engine.single_out(&mut world.tasks, id);
        }
        engine.steady = false;
    }
    Ok(Some(world.now + duration))
}
