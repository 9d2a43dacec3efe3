//! `scaler`: reading the load, and starting, draining and stopping a family's members.

use crate::error::Result;
use crate::eval::Scope;
use crate::state::World;
use crate::state::calendar::Event;

/// While members drain, they are looked at this many times in a period.
const DRAIN_CHECKS_A_PERIOD: f64 = 15.0;

pub(crate) fn begin(world: &mut World<'_>) {
    for index in 0..world.scalers.len() {
        tell_observer(world, index);
        schedule(world, index);
    }
}

/// Does whatever is due. Each scaler has one such event pending.
pub(crate) fn act(world: &mut World<'_>, index: usize) -> Result {
    let counts = |world: &World<'_>| (world.scalers[index].ready, world.scalers[index].paid());
    let (now, before) = (world.now, counts(world));
    take_reading_if_due(world, index)?;
    let scaler = &mut world.scalers[index];
    if scaler.next_decision_time() <= now
        && let Some(load) = scaler.reading.take()
    {
        scaler.decide(now, load);
        take_reading_if_due(world, index)?;
    }
    stop_drained(world, index);
    world.scalers[index].finish_starts(now);
    if counts(world) != before {
        tell_observer(world, index);
    }

    // A run without a horizon ends when nothing more can happen, so scalers alone must not keep it going.
    let others_are_pending = world.calendar.pending() >= world.scalers.len() || !world.agenda.is_empty();
    if others_are_pending || world.script.program.settings.horizon.is_finite() {
        schedule(world, index);
    }
    Ok(())
}

/// A draining member still reports its load, as a stopping server is still scraped.
fn take_reading_if_due(world: &mut World<'_>, index: usize) -> Result {
    let scaler = &world.scalers[index];
    if scaler.next_reading_time() > world.now {
        return Ok(());
    }
    let mut load = 0.0;
    for member in (0..scaler.ready).chain(scaler.draining.iter().copied()) {
        load +=
            Scope { member, ..Scope::machine(world) }.amount(&scaler.spec.signal, "a scaler's `signal`")?;
    }
    world.spend(scaler.paid())?;
    world.scalers[index].reading = Some(load);
    Ok(())
}

fn stop_drained(world: &mut World<'_>, index: usize) {
    let spec = world.scalers[index].spec;
    let mut draining = std::mem::take(&mut world.scalers[index].draining);
    draining.retain(|&member| {
        let pools = || spec.pools.iter().map(|&pool| world.pool_members[pool].start + member);
        let has_work = world.stages[world.stage_members[spec.stage].start + member].jobs() > 0
            || pools().any(|pool| world.pools[pool].holders() > 0 || !world.pools[pool].queue().is_empty());
        if !has_work {
            for pool in pools() {
                world.pools[pool].empty_cache(world.now);
            }
        }
        has_work
    });
    world.scalers[index].draining = draining;
}

fn schedule(world: &mut World<'_>, index: usize) {
    let scaler = &world.scalers[index];
    let mut time = scaler.next_reading_time().min(scaler.next_decision_time()).min(scaler.next_start_time());
    if !scaler.draining.is_empty() {
        time = time.min(world.now + scaler.spec.period / DRAIN_CHECKS_A_PERIOD);
    }
    world.calendar.add(time.max(world.now), Event::Scaler { scaler: index as u32 });
}

fn tell_observer(world: &mut World<'_>, index: usize) {
    let (now, scaler) = (world.now, &world.scalers[index]);
    world.recorder.tell(|observer| observer.scaled(index, now, scaler.ready, scaler.paid()));
}

/// The members of a stage's family that are ready, and those that are paid for. Without a scaler, all are both.
pub(crate) fn ready_and_paid(world: &World<'_>, stage: usize) -> (usize, usize) {
    let scaler = world.scalers.iter().find(|scaler| world.stage_members[scaler.spec.stage].contains(&stage));
    let all = world.stages[stage].spec.members();
    scaler.map_or((all, all), |scaler| (scaler.ready, scaler.paid()))
}
