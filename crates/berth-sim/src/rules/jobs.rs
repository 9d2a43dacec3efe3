//! Jobs on plain stages: starting, completing and dropping them, and re-planning those that share.

use smallvec::SmallVec;

use crate::error::{Result, fail};
use crate::eval::{Locals, Scope};
use crate::state::World;
use crate::state::calendar::{Event, Ticket};
use crate::state::stage::{PlainJob, Server};
use crate::state::task::{State, TaskId};

#[inline]
pub(crate) fn start(
    world: &mut World<'_>,
    task: Option<TaskId>,
    stages: SmallVec<[usize; 2]>,
    work: f64,
) -> Result {
    let job = create(world, task, work);
    arrive(world, job, stages)
}

#[inline]
pub(crate) fn create(world: &mut World<'_>, task: Option<TaskId>, work: f64) -> PlainJob {
    world.plain_jobs += 1;
    PlainJob { task, number: world.plain_jobs, work, created: world.now, arrived: world.now }
}

#[inline]
pub(crate) fn arrive(world: &mut World<'_>, job: PlainJob, stages: SmallVec<[usize; 2]>) -> Result {
    let (now, stage) = (world.now, stages[0]);
    for &stage in &stages {
        world.stages[stage].enter(now);
    }
    let state = match &mut world.stages[stage].server {
        Server::Fifo(fifo) => {
            let slot = fifo.add(job);
            serve_fifo(world, stage);
            State::OnStage { stage, slot }
        }
        Server::Ps(ps) => {
            ps.add(now, job);
            world.agenda.replans.add(stage);
            State::OnStage { stage, slot: 0 }
        }
        &mut Server::Shared { policy, .. } => {
            world.flows.add(now, job, stages, policy);
            world.agenda.flows_changed = true;
            State::InFlow
        }
        Server::Engine(_) => return fail("a job on an engine must be a `prefill` or a `decode`"),
    };
    if let Some(task) = job.task {
        world.tasks[task].state = state;
    }
    Ok(())
}

#[inline]
fn serve_fifo(world: &mut World<'_>, stage: usize) {
    if let Server::Fifo(fifo) = &mut world.stages[stage].server {
        fifo.serve(world.now, |slot, end| {
            world.calendar.add(end, Event::JobEnd { stage: stage as u32, slot })
        });
    }
}

#[inline]
fn resume_owner(world: &mut World<'_>, job: PlainJob) -> Result {
    job.task.map_or(Ok(()), |task| world.wake(task))
}

#[inline]
pub(crate) fn end_fifo_job(world: &mut World<'_>, stage: usize, slot: u32, ticket: Ticket) -> Result {
    if let Server::Fifo(fifo) = &mut world.stages[stage].server
        && let Some(started) = fifo.started(slot, ticket)
        && let Some(job) = fifo.remove(slot)
    {
        world.stages[stage].complete(world.now, job.created, started);
        serve_fifo(world, stage);
        resume_owner(world, job)?;
    }
    Ok(())
}

pub(crate) fn end_ps_job(world: &mut World<'_>, stage: usize, ticket: Ticket) -> Result {
    if let Server::Ps(ps) = &mut world.stages[stage].server
        && ps.completion == Some(ticket)
        && let Some(job) = ps.complete(world.now)
    {
        world.stages[stage].complete(world.now, job.created, job.arrived);
        world.agenda.replans.add(stage);
        resume_owner(world, job)?;
    }
    Ok(())
}

pub(crate) fn end_flow(world: &mut World<'_>, ticket: Ticket) -> Result {
    let Some((_, index)) = world.flows.completion.filter(|&(awaited, _)| awaited == ticket) else {
        return Ok(());
    };
    let flow = world.flows.remove(world.now, index);
    for &stage in &flow.stages {
        world.stages[stage].complete(world.now, flow.job.created, flow.job.arrived);
    }
    world.agenda.flows_changed = true;
    resume_owner(world, flow.job)
}

/// Drops the job, if any, of a task that was in this state.
pub(crate) fn drop_job(world: &mut World<'_>, task: TaskId, state: State) {
    if let State::OnStage { stage, slot } = state {
        world.stages[stage].leave(world.now);
        match &mut world.stages[stage].server {
            Server::Fifo(fifo) => {
                fifo.remove(slot);
                serve_fifo(world, stage);
            }
            Server::Ps(ps) => {
                ps.remove(world.now, task);
                world.agenda.replans.add(stage);
            }
            Server::Shared { .. } | Server::Engine(_) => {}
        }
    } else if state == State::InFlow
        && let Some(index) = world.flows.of(task)
    {
        for stage in world.flows.remove(world.now, index).stages {
            world.stages[stage].leave(world.now);
        }
        world.agenda.flows_changed = true;
    }
}

pub(crate) fn replan_ps(world: &mut World<'_>, id: usize) -> Result {
    let stage = &world.stages[id];
    let Server::Ps(ps) = &stage.server else { return Ok(()) };
    let scope =
        Scope { member: stage.member, ..Scope::machine(world) }.with(Locals::Present(stage.present() as f64));
    let capacity = if stage.present() > 0 { scope.value(ps.capacity)? } else { 0.0 };
    if let Server::Ps(ps) = &mut world.stages[id].server {
        let end = ps.replan(world.now, capacity);
        ps.completion = end.map(|end| world.calendar.add(end, Event::PsCompletion { stage: id as u32 }));
    }
    Ok(())
}

pub(crate) fn replan_flows(world: &mut World<'_>) -> Result {
    let World { flows, stages, calendar, now, .. } = world;
    for (stage, _) in flows.carried() {
        stages[stage].carry(*now, 0.0);
    }
    let next = flows.replan(*now, |stage| match stages[stage].server {
        Server::Shared { capacity, .. } => capacity,
        _ => f64::INFINITY,
    });
    flows.completion = next.map(|(end, flow)| (calendar.add(end, Event::FlowCompletion), flow));
    for (stage, share) in flows.carried() {
        stages[stage].carry(*now, share);
    }
    world.agenda.flows_changed = false;
    world.spend(world.flows.len())
}
