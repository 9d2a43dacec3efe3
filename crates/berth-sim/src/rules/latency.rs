//! A run's latency: its job is at its stages from the start, but takes none of their capacity until it arrives.

use smallvec::SmallVec;

use super::jobs;
use crate::error::Result;
use crate::state::World;
use crate::state::calendar::{Event, Ticket};
use crate::state::stage::{InTransit, PlainJob, Server};
use crate::state::task::{State, TaskId};

pub(crate) fn start(
    world: &mut World<'_>,
    task: TaskId,
    stages: SmallVec<[usize; 2]>,
    work: f64,
    latency: f64,
) {
    let now = world.now;
    for &stage in &stages {
        world.stages[stage].enter_in_transit(now);
    }
    let ticket = world.calendar.add(now + latency, Event::LatencyEnd { task });
    let job = jobs::create(world, Some(task), work);
    world.in_transit.insert(task, InTransit { job, stages });
    world.tasks[task].state = State::InTransit(ticket);
}

/// The event is void if the job was dropped meanwhile.
pub(crate) fn end(world: &mut World<'_>, task: TaskId, ticket: Ticket) -> Result {
    if world.tasks[task].state != State::InTransit(ticket) {
        return Ok(());
    }
    let Some(InTransit { job, stages }) = remove(world, task) else { return Ok(()) };
    if job.work > 0.0 {
        return jobs::arrive(world, PlainJob { arrived: world.now, ..job }, stages);
    }
    // With no work it completes at once, even at a busy stage.
    for stage in stages {
        world.stages[stage].enter(world.now);
        world.stages[stage].complete(world.now, job.created, world.now);
        world.agenda.flows_changed |= matches!(world.stages[stage].server, Server::Shared { .. });
    }
    world.wake(task)
}

/// Takes a task's job away from its stages.
pub(crate) fn remove(world: &mut World<'_>, task: TaskId) -> Option<InTransit> {
    let waiting = world.in_transit.remove(&task)?;
    for &stage in &waiting.stages {
        world.stages[stage].leave_in_transit(world.now);
    }
    Some(waiting)
}
