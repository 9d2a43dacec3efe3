//! Starting and ending an iteration.

use berth_lang::program::{Phase, Publish, attribute};

use super::batch::{Batch, Grant};
use super::{Engine, Flight};
use crate::claims;
use crate::error::{Result, fail};
use crate::eval::{Locals, Scope};
use crate::limits::EPSILON;
use crate::rules::publishing;
use crate::state::World;
use crate::state::calendar::Event;

/// Starts an iteration with the attempt's batch.
pub(super) fn start(world: &mut World<'_>, index: usize) -> Result {
    let (now, engine) = (world.now, &mut world.engines[index]);
    let batch = Batch::of(engine, &world.tasks);
    for &Grant { task, progress, .. } in &engine.attempt.grants {
        let task = &mut world.tasks[task];
        task.job.in_flight = true;
        if let Some(pool) = task.job.growing {
            let is_last = task.job.remaining - progress <= EPSILON;
            task.advance_to(
                pool,
                if is_last { task.job.final_position } else { task.position(Some(pool)) + progress },
            );
        }
    }
    let (spec, code) = (engine.spec, engine.code);
    let forward = match &code.tape {
        Some(tape) => tape.value(&batch, &mut engine.memo),
        None => Scope::engine(world, index).with(Locals::Batch(&batch)).value(&spec.forward)?,
    };
    let duration = checked_duration(forward, &batch)?;
    claims::check_iteration(world, index, &batch)?;

    let engine = &mut world.engines[index];
    engine.begin(now, &batch, duration);
    let end = engine.flights.last().map_or(now + duration, |before| before.end.max(now + duration));
    let grants = std::mem::replace(&mut engine.attempt.grants, std::mem::take(&mut engine.spare_grants));
    let undisturbed = grants.is_empty()
        && engine.residents.is_empty()
        && engine.attempt.preempted + engine.attempt.admitted == 0;
    let first_queue =
        engine.queues.iter().map(|&pool| &world.pools[pool]).find(|pool| !pool.queue().is_empty());
    engine.steady = code.coasts && undisturbed && first_queue.is_none_or(|pool| pool.asleep);
    engine.flights.push(Flight { grants, end });
    world.calendar.add(end, Event::IterationEnd { engine: index as u32 });
    if spec.depth > 1 {
        engine.free_at = now + duration / spec.depth as f64;
        world.calendar.add(engine.free_at, Event::EngineFree { engine: index as u32 });
    }
    Ok(())
}

#[inline]
pub(super) fn checked_duration(forward: f64, batch: &Batch) -> Result<f64> {
    if forward > 0.0 {
        Ok(forward)
    } else if batch.tokens > 0.0 {
        fail(format!("`forward` is {forward} for a batch of {} tokens, and must be positive", batch.tokens))
    } else {
        Ok(0.0)
    }
}

impl Engine<'_> {
    /// What every start does, on any path.
    #[inline(always)]
    pub(super) fn begin(&mut self, now: f64, batch: &Batch, duration: f64) {
        if self.spec.emits != 1.0 && batch.decoding > 0.0 {
            self.carry += self.spec.emits - self.stride();
        }
        self.cohort.start();
        self.activity.start(now, batch, duration);
        self.last_start = now;
    }

    /// Has the cohort emit its tokens, if it was in the iteration.
    #[inline(always)]
    pub(super) fn finish_cohort(&mut self, now: f64) {
        self.last_end = now;
        if let Some((tokens, gap)) = self.cohort.finish(now) {
            self.activity.emit(self.cohort.len(), tokens, Some(gap));
        }
    }
}

/// Ends the oldest iteration: jobs emit their tokens, and those that are done complete.
#[inline(never)]
pub(crate) fn end_iteration(world: &mut World<'_>, index: usize) -> Result {
    let (now, engine) = (world.now, &mut world.engines[index]);
    if engine.flights.is_empty() {
        return Ok(());
    }
    let Flight { mut grants, .. } = engine.flights.remove(0);
    if engine.flights.is_empty() {
        engine.activity.idle(now);
    }
    engine.finish_cohort(now);
    let mut some_left = false;
    for &Grant { task: id, progress, .. } in &grants {
        let (task, engine) = (&mut world.tasks[id], &mut world.engines[index]);
        (task.job.remaining, task.job.in_flight) = (task.job.remaining - progress, false);
        let (job, root, is_done) = (task.job, task.root, task.job.remaining <= EPSILON);
        if is_done || job.phase == Phase::Decode {
            let tokens = if job.phase == Phase::Decode { progress.max(1.0) } else { 1.0 };
            let gap = task.last_token.emit(now, job.phase, index, task.attributes[attribute::TURN_NO]);
            engine.activity.emit(1, tokens, gap);
            let ttft = world.tasks[root].session.turn.emit(now, job.phase, tokens);
            world.recorder.first_token(ttft, now, &world.tasks[root]);
        }
        let joins = !is_done && job.phase == Phase::Decode && engine.join_cohort(&mut world.tasks, id, now);
        if is_done || joins {
            (world.tasks[id].job.listed, some_left) = (false, true);
        }
        if is_done {
            world.stages[engine.stage].complete(now, job.created, job.created);
            world.wake(id)?;
        }
        if job.phase == Phase::Prefill {
            publishing::prefill_reaches(world, id, Publish::Computed, job.final_position - job.remaining)?;
        }
    }
    let engine = &mut world.engines[index];
    if some_left {
        engine.residents.retain(|&(_, id)| world.tasks[id].job.listed);
    }
    grants.clear();
    engine.spare_grants = grants;
    world.stir(index);
    world.spend(world.engines[index].residents.len())
}
