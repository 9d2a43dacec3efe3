//! Coasting: repeating an iteration of the cohort alone without running the schedule.
//!
//! If the engine is steady, nothing is on the agenda and no other event falls at this instant, then
//! ending the iteration wakes nobody and settling would only form the same batch again. The clock is
//! still summed iteration by iteration, since a change in its last bit can reorder events.

use super::batch::Batch;
use super::iteration::checked_duration;
use super::residents::{cohort_fits, grant_cohort};
use crate::error::{Result, placed};
use crate::state::World;
use crate::state::calendar::Event;
use crate::state::footprint::Footprint;

/// Iterations in one call at most, so that an interrupt is noticed.
const LONGEST_COAST: u64 = 4096;

/// Handles the end of an engine's iteration, and of the following ones that end before `until` and
/// before any other event. Gives how many ended; 0 if the first needs the plain path.
#[inline(never)]
pub(crate) fn coast(world: &mut World<'_>, index: usize, until: f64) -> Result<u64> {
    let (engine, next_event) = (&world.engines[index], world.calendar.next_time());
    let Some(tape) = engine.code.tape.as_ref().filter(|_| engine.steady) else { return Ok(0) };
    if next_event <= world.now || !world.agenda.is_empty() {
        return Ok(0);
    }
    let (until, mut ended) = (until.min(next_event), 0);
    loop {
        let engine = &mut world.engines[index];
        engine.finish_cohort(world.now);
        let stride = u64::from(engine.stride() as u32);
        let growth = engine.cohort.growth(stride);
        if engine.cohort.has_exit_within(stride) || !cohort_fits(world, index, growth, Footprint::default()) {
            // The plain path finds the cohort finished, and does the rest of this end.
            world.engines[index].steady = false;
            super::end_iteration(world, index)?;
            return Ok(ended + 1);
        }
        grant_cohort(world, index, stride, growth)?;
        let engine = &mut world.engines[index];
        let batch = Batch::of_cohort(engine);
        let duration = checked_duration(tape.value_at(batch.kv_decode, &mut engine.memo), &batch)
            .map_err(|error| placed(error, engine.spec.at))?;
        engine.begin(world.now, &batch, duration);
        let end = world.now + duration;
        ended += 1;
        if end >= until || ended == LONGEST_COAST {
            world.calendar.add(end, Event::IterationEnd { engine: index as u32 });
            return world.spend(ended as usize).map(|()| ended);
        }
        world.now = end;
    }
}
