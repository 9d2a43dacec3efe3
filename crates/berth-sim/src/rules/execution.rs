//! Executing a session's statements until it pauses or ends.

use berth_lang::program::Run;
use smallvec::SmallVec;

use super::{admission, choice, growth, jobs, latency, release, requests, sessions};
use crate::code::Op;
use crate::engine;
use crate::error::{Result, fail, placed};
use crate::eval::Scope;
use crate::limits::{EPSILON, STATEMENTS_WITHOUT_PAUSE};
use crate::state::World;
use crate::state::pool::PoolId;
use crate::state::task::{State, TaskId};

#[inline(never)]
pub(crate) fn resume(world: &mut World<'_>, id: TaskId) -> Result {
    let (code, generation) = (world.script.code, world.tasks[id].generation);
    for executed in 0..STATEMENTS_WITHOUT_PAUSE {
        let task = &mut world.tasks[id];
        if task.state != State::Executing || task.generation != generation {
            return world.spend(executed as usize);
        }
        let instruction = &code.instructions[task.pc];
        task.pc += 1;
        execute(world, id, &instruction.op).map_err(|error| placed(error, instruction.at))?;
    }
    let serial = world.tasks[id].serial;
    fail(format!(
        "session {serial} executed {STATEMENTS_WITHOUT_PAUSE} statements without pausing; its loop must take time"
    ))
}

#[inline(always)]
fn execute<'a>(world: &mut World<'a>, id: TaskId, op: &'a Op<'a>) -> Result {
    match *op {
        Op::Set(attribute, value) => {
            world.tasks[id].attributes[attribute] = Scope::task(world, id).value(value)?
        }
        Op::Observe(observation, value) => {
            let value = Scope::task(world, id).value(value)?;
            world.recorder.observe(observation, value, world.now, &world.tasks[id]);
        }
        Op::Turn => sessions::start_turn(world, id)?,
        Op::Answer => {
            let task = &mut world.tasks[id];
            task.pc = task.session.return_pc;
            world.recorder.answer(world.now, task);
        }
        Op::End => sessions::end(world, id)?,
        Op::Jump(to) => world.tasks[id].pc = to,
        Op::JumpUnless(test, to) => {
            if !Scope::task(world, id).test(test)? {
                world.tasks[id].pc = to;
            }
        }
        Op::Choose { attribute, count, keys } => choice::choose(world, id, attribute, count, keys)?,
        Op::Run(spec) => run(world, id, spec)?,
        Op::Hold(ref code) => admission::ask(world, id, code, world.tasks[id].pc - 1, false)?,
        Op::EndHold => release::end_hold(world, id)?,
        Op::Grow(pool, amount) => {
            let scope = Scope::task(world, id);
            let (pool, amount) = (scope.pool_id(pool)?, scope.amount(amount, "the amount of `grow`")?);
            growth::grow_statement(world, id, pool, amount)?;
        }
        Op::Shrink(pool, amount) => {
            let scope = Scope::task(world, id);
            let (pool, amount) = (scope.pool_id(pool)?, scope.amount(amount, "the amount of `shrink`")?);
            growth::shrink(world, id, pool, amount)?;
        }
        Op::Load(pool, amount) => {
            let scope = Scope::task(world, id);
            let (pool, amount) = (scope.pool_id(pool)?, scope.amount(amount, "the amount of `load`")?);
            load(world, id, pool, amount)?;
        }
        Op::Release(pool) => release::release_statement(world, id, Scope::task(world, id).pool_id(pool)?)?,
        Op::Drop(pool) => {
            let (pool, serial) = (Scope::task(world, id).pool_id(pool)?, world.tasks[id].serial);
            world.pools[pool].cache_mut(world.now).drop_session(serial, world.script.code.shares_prefixes);
        }
        Op::Fork(after) => sessions::fork(world, id, after)?,
        Op::EndLeg => sessions::end_leg(world, id)?,
        Op::Join => {
            let task = &mut world.tasks[id];
            if task.session.legs > 0 {
                task.state = State::Joining;
            }
        }
        Op::Request { engine, input, output } => requests::start(world, id, engine, input, output)?,
        Op::Step(step) => requests::step(world, id, step)?,
    }
    Ok(())
}

#[inline]
fn run(world: &mut World<'_>, id: TaskId, run: &Run) -> Result {
    let scope = Scope::task(world, id);
    let mut stages = SmallVec::new();
    for stage in &run.stages {
        stages.push(scope.stage_id(stage)?);
    }
    let work = scope.amount(&run.work, "the work of a run")?;
    let latency =
        run.latency.as_ref().map_or(Ok(0.0), |latency| scope.amount(latency, "the latency of a run"))?;
    match run.phase {
        Some(phase) => {
            let growing = run.growing.as_ref().map(|pool| scope.pool_id(pool)).transpose()?;
            engine::add_job(world, world.engine_at(stages[0])?, id, phase, work, growing)
        }
        None if latency > 0.0 => {
            latency::start(world, id, stages, work, latency);
            Ok(())
        }
        None if work == 0.0 => world.wake(id),
        None => jobs::start(world, Some(id), stages, work),
    }
}

fn load(world: &mut World<'_>, id: TaskId, pool: PoolId, amount: f64) -> Result {
    let (task, label) = (&mut world.tasks[id], || world.pools[pool].label());
    let Some(part) = task.part(pool) else {
        return fail(format!("`load` finds no hold on `{}`", label()));
    };
    let (position, allocation) = (part.position + amount, part.allocation);
    if position > allocation + EPSILON {
        return fail(format!(
            "`load` fills {position} units of `{}` where {allocation} are held; hold or grow more",
            label()
        ));
    }
    task.advance_to(pool, position);
    Ok(())
}
