//! The event loop.

use crate::engine;
use crate::error::{Result, fail};
use crate::eval::Scope;
use crate::observer::{Snapshot, StageSnapshot};
use crate::rules::{jobs, latency, leases, scaling, sessions, settling, ticks, trace_arrivals};
use crate::state::World;
use crate::state::calendar::{Event, Ticket};
use crate::state::stage::Server;
use crate::state::task::State;

/// Takes events until the run is over, leaves the clock at its end, and gives how many were taken.
#[inline(never)]
pub(crate) fn run(world: &mut World<'_>, snapshot_interval: Option<f64>) -> Result<u64> {
    let settings = world.script.program.settings;
    let (horizon, total) = (settings.horizon.min(f64::MAX), sessions::total(world));
    let is_over = |world: &World<'_>| total == Some(world.numbers.sessions) && world.recorder.live == 0;
    let mut snapshots = Snapshots::every(snapshot_interval);
    let mut events = 0;
    if settings.warmup > 0.0 {
        world.calendar.add(settings.warmup, Event::WarmupEnd);
    }
    sessions::begin(world)?;
    scaling::begin(world);
    loop {
        if !world.agenda.is_empty() {
            settling::settle(world)?;
        }
        let (next, over) = (world.calendar.next_time(), is_over(world) || world.recorder.stopped);
        if next > world.now || over {
            read_gauges(world)?;
        }
        if over {
            break;
        }
        if next > horizon {
            // A trace without a horizon ends when nothing more can happen.
            world.now = if settings.horizon.is_finite() { horizon } else { world.now };
            break;
        }
        snapshots.take_until(world, next)?;
        events += take_events(world, next, horizon.min(snapshots.next))?;
    }
    snapshots.take_until(world, world.now)?;
    if world.recorder.stopped {
        return Ok(events);
    }
    match settings.arrivals {
        Some(arrivals) if !is_over(world) => fail(format!(
            "{arrivals} sessions have not arrived and ended by the horizon, {horizon}; raise the horizon"
        )),
        _ if settings.warmup > 0.0 && world.now <= settings.warmup => {
            fail(format!("the last session ends at {}, within the warm-up; shorten the warm-up", world.now))
        }
        _ => Ok(events),
    }
}

/// Takes the next event, at `time`, and as many more before `until` as only keep engines coasting.
/// Gives how many it took.
#[inline(always)]
fn take_events(world: &mut World<'_>, mut time: f64, until: f64) -> Result<u64> {
    let mut taken = 0;
    while let Some((ticket, event)) = world.calendar.take() {
        world.now = time;
        let coasted = match event {
            Event::IterationEnd { engine } => engine::coast(world, engine as usize, until)?,
            _ => 0,
        };
        if coasted == 0 {
            world.step()?;
            return handle(world, ticket, event).map(|()| taken + 1);
        }
        (taken, time) = (taken + coasted, world.calendar.next_time());
        if time >= until || time <= world.now || !world.agenda.is_empty() {
            break;
        }
    }
    Ok(taken)
}

#[inline(never)]
fn handle(world: &mut World<'_>, ticket: Ticket, event: Event) -> Result {
    match event {
        Event::IterationEnd { engine } => engine::end_iteration(world, engine as usize)?,
        Event::EngineFree { engine } => world.stir(engine as usize),
        Event::Arrival => sessions::arrive(world)?,
        Event::Send { request } => trace_arrivals::send(world, request as usize)?,
        Event::LoadEnd { task } if world.tasks[task].state == State::Loading(ticket) => world.wake(task)?,
        Event::LoadEnd { .. } => {}
        Event::LatencyEnd { task } => latency::end(world, task, ticket)?,
        Event::JobEnd { stage, slot } => jobs::end_fifo_job(world, stage as usize, slot, ticket)?,
        Event::PsCompletion { stage } => jobs::end_ps_job(world, stage as usize, ticket)?,
        Event::FlowCompletion => jobs::end_flow(world, ticket)?,
        Event::LeaseExpiry { task, session } => leases::expire(world, ticket, [task, session])?,
        Event::QueueTick { pool } => ticks::queue_tick(world, pool as usize)?,
        Event::LeaseTick { pool } => ticks::lease_tick(world, pool as usize)?,
        Event::Scaler { scaler } => scaling::act(world, scaler as usize)?,
        Event::WarmupEnd => start_measuring(world),
    }
    Ok(())
}

pub(crate) fn start_measuring(world: &mut World<'_>) {
    let now = world.now;
    world.recorder.start_measuring(now);
    world.pools.iter_mut().for_each(|pool| pool.start_measuring(now));
    world.stages.iter_mut().for_each(|stage| stage.start_measuring(now));
    world.engines.iter_mut().for_each(|engine| engine.activity().start_measuring(now));
}

#[inline]
fn read_gauges(world: &mut World<'_>) -> Result {
    for (index, gauge) in world.script.program.gauges.iter().enumerate() {
        let value = Scope::machine(world).value(&gauge.value)?;
        world.recorder.gauges[index].set(world.now, value);
    }
    Ok(())
}

/// The observer's time series.
struct Snapshots {
    interval: f64,
    taken: u64,
    next: f64,
    buffer: Snapshot,
}

impl Snapshots {
    fn every(interval: Option<f64>) -> Self {
        let interval = interval.filter(|&interval| interval > 0.0).unwrap_or(f64::INFINITY);
        let next = if interval.is_finite() { 0.0 } else { f64::INFINITY };
        Self { interval, taken: 0, next, buffer: Snapshot::default() }
    }

    #[inline(always)]
    fn take_until(&mut self, world: &mut World<'_>, time: f64) -> Result {
        while self.next <= time && !world.recorder.stopped {
            self.take(world)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn take(&mut self, world: &mut World<'_>) -> Result {
        let snapshot = &mut self.buffer;
        (snapshot.time, snapshot.arrivals, snapshot.live) =
            (self.next, world.numbers.sessions, world.recorder.live);
        snapshot.pools.clear();
        snapshot.pools.extend(world.pools.iter().map(|pool| pool.snapshot()));
        snapshot.stages.clear();
        snapshot.stages.extend(world.stages.iter().map(|stage| match stage.server {
            Server::Engine(engine) => world.engines[engine].activity().snapshot(stage.jobs()),
            _ => StageSnapshot { jobs: stage.jobs(), ..StageSnapshot::default() },
        }));
        world.recorder.tell(|observer| observer.snapshot(snapshot));
        self.taken += 1;
        self.next = self.taken as f64 * self.interval;
        world.spend(snapshot.pools.len())
    }
}
