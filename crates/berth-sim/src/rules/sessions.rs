//! The life of sessions and legs: arrival, turns, forks and ends.

use berth_lang::program::{Arrive, Stmt, StmtKind, attribute};

use super::{leases, preemption, release, trace_arrivals};
use crate::claims;
use crate::error::{Result, fail, placed};
use crate::eval::Scope;
use crate::random::Purpose;
use crate::state::World;
use crate::state::calendar::Event;
use crate::state::task::{State, TaskId};
use crate::stats::Turn;

/// Creates the first arrival, or the initial sessions.
pub(crate) fn begin(world: &mut World<'_>) -> Result {
    let initial = match world.script.program.workload.arrive {
        Arrive::None => 0,
        Arrive::Closed(count) | Arrive::Batch(count) => count as usize,
        Arrive::Trace { closed } => return trace_arrivals::begin(world, closed),
        Arrive::Poisson(_) => {
            world.calendar.add(0.0, Event::Arrival);
            0
        }
        Arrive::Renewal(_) => return schedule_arrival(world, 0),
    };
    (0..initial).try_for_each(|_| create_next(world))
}

/// How many sessions arrive in all, if that is known: the run ends with the last of them.
pub(crate) fn total(world: &World<'_>) -> Option<u64> {
    match world.script.program.workload.arrive {
        Arrive::Trace { .. } => Some(world.script.source.requests().len() as u64),
        _ => world.script.program.settings.arrivals,
    }
}

#[inline]
fn schedule_arrival(world: &mut World<'_>, serial: u64) -> Result {
    if total(world) == Some(serial) {
        return Ok(());
    }
    let arrivals = &world.streams.arrivals;
    let time = match &world.script.program.workload.arrive {
        Arrive::Poisson(rate) => world.now + -(1.0 - arrivals.uniform()).ln() / rate,
        Arrive::Renewal(gap) => match (Scope { stream: arrivals, ..Scope::machine(world) }).value(gap)? {
            gap if gap > 0.0 && gap.is_finite() => world.now + gap,
            gap => return fail(format!("a `renewal` gap is {gap}, and must be positive and finite")),
        },
        _ => return Ok(()),
    };
    world.calendar.add(time, Event::Arrival);
    Ok(())
}

#[inline]
pub(crate) fn arrive(world: &mut World<'_>) -> Result {
    if matches!(world.script.program.workload.arrive, Arrive::Trace { .. }) {
        return trace_arrivals::arrive(world);
    }
    schedule_arrival(world, world.numbers.sessions + 1)?;
    create_next(world)
}

#[inline]
fn create_next(world: &mut World<'_>) -> Result {
    let trace_session = world.script.source.session_for(world.numbers.sessions, &world.streams.trace);
    create(world, trace_session, true)
}

/// Creates a session that plays this session or request of the workload's trace, if that has one.
pub(crate) fn create(world: &mut World<'_>, trace_session: usize, counts: bool) -> Result {
    let (program, serial) = (world.script.program, world.numbers.sessions);
    world.numbers.sessions += 1;
    world.recorder.session_arrives(world.now);
    let id = world.tasks.add(serial, 0);
    let task = &mut world.tasks[id];
    task.attributes.resize(program.attributes.len(), 0.0);
    task.attributes[attribute::SERIAL] = serial as f64;
    task.stream.reseed(world.streams.seed_of(serial, 0, Purpose::Session));
    (task.session.trace_session, task.session.is_uncounted) = (trace_session, !counts);
    run_workload_block(world, id, &program.workload.init, 0)?;
    claims::check_scope(world, id)?;
    world.spend(1)?;
    world.wake(id)
}

/// Runs `init`, or the `turn` block for the session's `nth` time.
#[inline]
fn run_workload_block(world: &mut World<'_>, id: TaskId, block: &[Stmt], nth: u64) -> Result {
    if !block.is_empty() {
        world.streams.workload.reseed(world.streams.seed_of(world.tasks[id].serial, nth, Purpose::Workload));
    }
    for Stmt { at, kind } in block {
        let (StmtKind::Set(target, value) | StmtKind::Observe(target, value)) = kind else { continue };
        let scope = Scope { stream: &world.streams.workload, ..Scope::task(world, id) };
        let value = scope.value(value).map_err(|error| placed(error, *at))?;
        match kind {
            StmtKind::Set(..) => world.tasks[id].attributes[*target] = value,
            _ => world.recorder.observe(*target, value, world.now, &world.tasks[id]),
        }
    }
    Ok(())
}

#[inline]
pub(crate) fn start_turn(world: &mut World<'_>, id: TaskId) -> Result {
    let task = &mut world.tasks[id];
    task.attributes[attribute::TURN_NO] += 1.0;
    world.script.source.fill(task.session.trace_session, task.session.turns, &mut task.attributes);
    task.session.turns += 1;
    task.session.turn = Turn::starting(world.now);
    task.session.return_pc = std::mem::replace(&mut task.pc, world.script.code.server);
    world.recorder.turns += 1;
    let nth = task.session.turns;
    run_workload_block(world, id, &world.script.program.workload.turn, nth)
}

/// `end;`, or the end of `session`.
#[inline]
pub(crate) fn end(world: &mut World<'_>, id: TaskId) -> Result {
    let task = &world.tasks[id];
    if task.session.legs > 0 || task.root != id {
        return fail(format!("session {} ends while a leg of it is running; `join;` first", task.serial));
    }
    close(world, id)
}

#[inline]
fn close(world: &mut World<'_>, id: TaskId) -> Result {
    give_all_back(world, id)?;
    let task = &mut world.tasks[id];
    (task.state, task.session.turn.start) = (State::Ended, None);
    if task.session.legs == 0 {
        world.tasks.remove(id);
    }
    world.recorder.session_ends(world.now);
    match world.script.program.workload.arrive {
        Arrive::Closed(_) => create_next(world),
        Arrive::Trace { .. } => trace_arrivals::request_ended(world, id),
        _ => Ok(()),
    }
}

#[inline]
fn give_all_back(world: &mut World<'_>, id: TaskId) -> Result {
    while !world.tasks[id].holds.is_empty() {
        release::pop_hold(world, id, release::Done::AsUsual)?;
    }
    while !world.tasks[id].leases.is_empty() {
        leases::end(world, id, 0)?;
    }
    Ok(())
}

/// Ends a task that asked for more than a cap, and its session with it.
pub(crate) fn reject(world: &mut World<'_>, id: TaskId) -> Result {
    let root = world.tasks[id].root;
    let session_is_live = world.tasks[root].state != State::Ended;
    world.tasks[id].setbacks += 1;
    if root != id {
        give_all_back(world, id)?;
        retire_leg(world, id);
    }
    if !session_is_live {
        return Ok(());
    }
    let serial = world.recorder.name_of(&world.tasks[root]);
    world.recorder.tell(|observer| observer.rejected(serial));
    preemption::withdraw(world, root);
    close(world, root)
}

pub(crate) fn fork(world: &mut World<'_>, id: TaskId, after: usize) -> Result {
    let session = &mut world.tasks[id];
    let (serial, nth, member) = (session.serial, session.session.forks, session.request.member);
    let (start, attributes) = (std::mem::replace(&mut session.pc, after), session.attributes.clone());
    session.session.forks += 1;
    session.session.legs += 1;
    let leg_id = world.tasks.add(serial, start);
    let leg = &mut world.tasks[leg_id];
    (leg.root, leg.attributes, leg.request.member) = (id, attributes, member);
    leg.stream.reseed(world.streams.seed_of(serial, nth, Purpose::Leg));
    world.wake(leg_id)
}

pub(crate) fn end_leg(world: &mut World<'_>, id: TaskId) -> Result {
    let root = world.tasks[id].root;
    if world.tasks[root].state == State::Ended {
        give_all_back(world, id)?;
    } else {
        leases::bequeath(world, id, root);
    }
    retire_leg(world, id);
    let session = &world.tasks[root];
    if session.state == State::Joining && session.session.legs == 0 { world.wake(root) } else { Ok(()) }
}

fn retire_leg(world: &mut World<'_>, id: TaskId) {
    let root = world.tasks[id].root;
    world.tasks[id].state = State::Ended;
    world.tasks.remove(id);
    let session = &mut world.tasks[root];
    session.session.legs -= 1;
    if session.state == State::Ended && session.session.legs == 0 {
        world.tasks.remove(root);
    }
}
