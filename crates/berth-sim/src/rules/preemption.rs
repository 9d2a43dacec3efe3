//! Preemption: choosing a victim, and undoing its hold.

use berth_lang::program::{Expr, Phase, Preempt, UnaryOp, Var, attribute};

use super::release::{self, Done};
use super::{admission, jobs};
use crate::engine;
use crate::error::Result;
use crate::eval::{Keys, Locals, Scope, compare};
use crate::limits::EPSILON;
use crate::state::World;
use crate::state::pool::PoolId;
use crate::state::task::{HoldKind, State, TaskId};

pub(crate) fn is_lifo(keys: &[Expr]) -> bool {
    matches!(keys, [Expr::Unary(UnaryOp::Neg, key)] if **key == Expr::Var(Var::Admission))
}

/// The candidate with the least keys, ties going to the later one.
pub(crate) fn least_victim(
    world: &World<'_>,
    pool: PoolId,
    keys: &[Expr],
    mut candidates: impl DoubleEndedIterator<Item = TaskId>,
) -> Result<Option<TaskId>> {
    if is_lifo(keys) {
        return Ok(candidates.next_back());
    }
    let mut least: Option<(Keys, TaskId)> = None;
    for (place, id) in candidates.enumerate() {
        let task = &world.tasks[id];
        let newest_lease =
            || task.leases.iter().rev().map(|lease| &lease.part).find(|part| part.pool == pool);
        let locals = Locals::Victim {
            admission: place as f64,
            decoding: matches!(task.state, State::OnEngine(_)) && task.job.phase == Phase::Decode,
            position: task.part(pool).or_else(newest_lease).map_or(0.0, |part| part.position),
        };
        let values = Scope::pool(world, pool).of(task).with(locals).keys(keys)?;
        if least.as_ref().is_none_or(|(least, _)| compare(&values, least).is_le()) {
            least = Some((values, id));
        }
        world.spend(1)?;
    }
    Ok(least.map(|(_, id)| id))
}

/// Preempts one holder of a pool, if there is a candidate.
pub(crate) fn preempt(world: &mut World<'_>, pool: PoolId, keys: &[Expr]) -> Result<Option<TaskId>> {
    let victim = match world.pools[pool].memory_of {
        Some(index) => engine::victim(world, index, pool, keys)?,
        None => {
            let holders = world.pools[pool].holder_order().filter(|&id| world.tasks[id].part(pool).is_some());
            least_victim(world, pool, keys, holders)?
        }
    };
    if let Some(victim) = victim {
        undo(world, victim, pool)?;
    }
    Ok(victim)
}

/// Undoes a task's innermost hold on a pool, and has it ask again.
pub(crate) fn undo(world: &mut World<'_>, id: TaskId, pool: PoolId) -> Result {
    withdraw(world, id);
    let task = &mut world.tasks[id];
    let Some(mut level) = task.hold_on(pool) else { return Ok(()) };
    if task.holds[level].kind == HoldKind::AfterLoad {
        level -= 1;
    }
    let (position, counters) = (task.position(Some(pool)), &mut world.pools[pool].counters);
    task.attributes[attribute::COMPUTED] = position;
    task.last_token.preempt();
    counters.preemptions += 1;
    world.numbers.preemptions += 1;
    if let Some(index) = task.preempted_at.iter().position(|&(preempted_in, _)| preempted_in == pool) {
        let stuck = position <= task.preempted_at.swap_remove(index).1 + EPSILON;
        counters.stuck += u64::from(stuck && !task.counted_stuck);
        task.counted_stuck |= stuck;
    }
    task.preempted_at.push((pool, position));
    let (code, pc, root) = (task.holds[level].code, task.holds[level].pc, task.root);
    if task.holds[level].kind == HoldKind::Request {
        let computed = task.position(world.engines[task.request.engine].memory);
        let request = &mut task.request;
        request.known = request.known.max(computed + 1.0);
        (request.generated, request.preempted, request.finished) =
            (request.known - request.input, true, false);
    }
    world.tasks[root].session.turn.preemptions += 1;
    while world.tasks[id].holds.len() > level {
        release::pop_hold(world, id, Done::Position)?;
    }
    let to_front = !matches!(world.pools[pool].spec.preempt, Preempt::Holds { requeue_tail: true, .. });
    admission::ask(world, id, code, pc, to_front)
}

/// Drops a task's job, or its place in a queue or line.
pub(crate) fn withdraw(world: &mut World<'_>, id: TaskId) {
    let task = &mut world.tasks[id];
    task.setbacks += 1;
    let stalled_in = match std::mem::replace(&mut task.state, State::Executing) {
        State::Queued(pool) => {
            task.asking = None;
            if let Some(place) = world.pools[pool].queue().iter().position(|waiter| waiter.task == id) {
                world.pools[pool].remove_waiter(world.now, place);
            }
            world.reconsider(pool);
            None
        }
        State::Growing(pool) => Some(pool),
        State::OnEngine(index) => {
            let stalled_in = task.job.growing.filter(|_| task.job.stalled);
            engine::drop_job(world, index, id);
            stalled_in
        }
        State::InTransit(_) => {
            super::latency::remove(world, id);
            None
        }
        state => {
            jobs::drop_job(world, id, state);
            None
        }
    };
    if let Some(pool) = stalled_in {
        world.pools[pool].growers.retain(|grower| grower.task != id);
        world.agenda.pools.add(pool);
    }
}
