//! Running an engine's schedule: who gets tokens in the next iteration.

use berth_lang::program::{Expr, Phase, Publish, Schedule, Var};
use smallvec::SmallVec;

use super::analysis::reads_only;
use super::batch::{Attempt, Grant};
use super::cohort_service::serve_cohort;
use super::{coasting, iteration};
use crate::code::reads_state;
use crate::error::{Result, fail, placed};
use crate::eval::{Keys, Locals, Scope, compare};
use crate::limits::EPSILON;
use crate::rules::growth::{self, Growth};
use crate::rules::{admission, publishing, settling};
use crate::state::World;
use crate::state::task::{Order, State, TaskId};

/// Whether a schedule statement goes on after serving someone.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    Continue,
    Stop,
}

/// `tokens cap` and the chunk, as they are now.
#[inline]
fn limits(world: &World<'_>, index: usize) -> Result<(f64, f64)> {
    let (scope, spec) = (Scope::engine(world, index), world.engines[index].spec);
    let budget = scope.value(&spec.tokens_cap)?;
    Ok((budget, spec.chunk.as_ref().map_or(Ok(f64::INFINITY), |chunk| scope.value(chunk))?))
}

pub(crate) fn budget_left(world: &World<'_>, index: usize) -> Result<f64> {
    let engine = &world.engines[index];
    if let Some(left) = engine.attempt.on_offer {
        return Ok(left);
    }
    let (budget, chunk) = limits(world, index)?;
    Ok((budget - engine.demand(&world.tasks, chunk)).max(0.0))
}

/// Starts an iteration if the engine is free and its schedule finds one.
#[inline(never)]
pub(crate) fn attempt(world: &mut World<'_>, index: usize) -> Result {
    let engine = &world.engines[index];
    let at = engine.spec.at;
    if !engine.is_free(world.now) || (engine.resident_count() == 0 && engine.waiting(world) == 0) {
        return Ok(());
    }
    if coasting::set_off(world, index)? {
        return Ok(());
    }
    form_batch(world, index).map_err(|error| placed(error, at))
}

#[inline(never)]
fn form_batch(world: &mut World<'_>, index: usize) -> Result {
    let (budget, chunk) = limits(world, index)?;
    let engine = &mut world.engines[index];
    let (stride, number) = (engine.stride(), engine.attempt.number + 1);
    let grants = std::mem::take(&mut engine.attempt.grants);
    let had_residents = engine.resident_count() > 0;
    engine.attempt = Attempt {
        open: true,
        had_residents,
        number,
        budget,
        chunk,
        left: budget,
        stride,
        grants,
        ..Attempt::default()
    };
    while let Some(id) = engine.cohort.next_exit(stride as u64) {
        engine.single_out(&mut world.tasks, id);
    }
    let registers = SmallVec::<[f64; 4]>::from_slice(&engine.registers);
    let spec = engine.spec;
    run(world, index, &spec.schedule)?;

    let engine = &mut world.engines[index];
    engine.attempt.open = false;
    if !engine.attempt.grants.is_empty() || engine.cohort.is_served() || engine.attempt.preempted > 0 {
        return iteration::start(world, index);
    }
    if engine.attempt.admitted == 0 {
        engine.registers.copy_from_slice(&registers);
    }
    let has_work = engine.resident_count() > 0 || world.engines[index].waiting(world) > 0;
    let engine = &mut world.engines[index];
    engine.activity.idle_with_work = has_work && engine.flights.is_empty();
    // It tries again at every settling, unless only a change that would mark it anew can help.
    let asleep = engine
        .queues
        .iter()
        .map(|&pool| &world.pools[pool])
        .all(|pool| pool.asleep || pool.queue().is_empty());
    if has_work
        && !(engine.code.coasts && engine.residents.is_empty() && engine.attempt.admitted == 0 && asleep)
    {
        world.agenda.engines.add(index);
    }
    Ok(())
}

fn run(world: &mut World<'_>, index: usize, schedule: &[Schedule]) -> Result {
    for statement in schedule {
        match statement {
            Schedule::Advance { only, by } => advance(world, index, only.as_ref(), by)?,
            Schedule::Admit { only, test } => admit(world, index, only.as_ref(), test.as_ref())?,
            Schedule::ExclusivePrefill => {
                let engine = &mut world.engines[index];
                let prefills =
                    engine.residents.iter().any(|&(_, id)| world.tasks[id].job.phase == Phase::Prefill);
                engine.attempt.exclusive = Some(prefills);
                serve_in_order(world, index, None, prefills.then_some(Phase::Prefill))?;
            }
            Schedule::If(test, then, otherwise) => {
                let branch = if Scope::engine(world, index).test(test)? { then } else { otherwise };
                run(world, index, branch)?;
            }
            Schedule::Set(register, value) => match Scope::engine(world, index).value(value)? {
                value if value.is_finite() => world.engines[index].registers[*register] = value,
                value => return fail(format!("a `state` register is set to {value}, and must stay finite")),
            },
        }
    }
    Ok(())
}

fn resident_scope<'w, 'a>(world: &'w World<'a>, index: usize, id: TaskId) -> Scope<'w, 'a> {
    let (task, job) = (&world.tasks[id], &world.tasks[id].job);
    let (admission, decoding) = (job.order.0 as f64, job.phase == Phase::Decode);
    Scope::engine(world, index).of(task).with(Locals::Resident {
        admission,
        decoding,
        remaining: job.remaining,
    })
}

/// For an expression that reads nothing of a resident but whether it decodes.
fn phase_scope<'w, 'a>(world: &'w World<'a>, index: usize, decoding: bool) -> Scope<'w, 'a> {
    Scope::engine(world, index).with(Locals::Resident { admission: 0.0, decoding, remaining: 0.0 })
}

/// `advance running`.
#[inline]
fn advance(world: &mut World<'_>, index: usize, only: Option<&Expr>, by: &[Expr]) -> Result {
    if by.is_empty() {
        return serve_in_order(world, index, only, None).map(drop);
    }
    if !by.iter().all(|key| reads_only(key, &[Var::Decoding])) {
        return serve_by_keys(world, index, only, by);
    }
    let (decode, prefill) =
        (phase_scope(world, index, true).keys(by)?, phase_scope(world, index, false).keys(by)?);
    let passes: &[_] = match compare(&decode, &prefill) {
        std::cmp::Ordering::Equal => &[None],
        std::cmp::Ordering::Less => &[Some(Phase::Decode), Some(Phase::Prefill)],
        std::cmp::Ordering::Greater => &[Some(Phase::Prefill), Some(Phase::Decode)],
    };
    for &phase in passes {
        if serve_in_order(world, index, only, phase)? == Next::Stop {
            break;
        }
    }
    Ok(())
}

/// Serves the residents, or those of one phase, in admission order.
#[inline]
fn serve_in_order(
    world: &mut World<'_>,
    index: usize,
    only: Option<&Expr>,
    phase: Option<Phase>,
) -> Result<Next> {
    let engine = &world.engines[index];
    if !engine.cohort.is_empty()
        && !engine.cohort.is_served()
        && phase != Some(Phase::Prefill)
        && engine.attempt.left > 0.0
        && only.map_or(Ok(1.0), |only| phase_scope(world, index, true).value(only))? != 0.0
    {
        serve_cohort(world, index, phase, only.is_none() && phase.is_none())?;
    }
    let mut place = 0;
    while let Some(&(order, id)) = world.engines[index].residents.get(place) {
        if world.engines[index].attempt.left <= 0.0 {
            break;
        }
        if phase.is_none_or(|phase| phase == world.tasks[id].job.phase)
            && serve(world, index, id, only)? == Next::Stop
        {
            return Ok(Next::Stop);
        }
        let residents = &world.engines[index].residents;
        place = match residents.get(place) {
            Some(&(still, _)) if still == order => place + 1,
            _ => residents.partition_point(|&(other, _)| other <= order),
        };
    }
    Ok(Next::Continue)
}

/// Serves by keys, which are evaluated afresh before each pick unless serving cannot change them.
fn serve_by_keys(world: &mut World<'_>, index: usize, only: Option<&Expr>, by: &[Expr]) -> Result {
    let own = |var: &Var| matches!(var, Var::Now | Var::Decoding | Var::Admission | Var::Remaining);
    let changes =
        by.iter().any(|key| reads_state(key) || key.any(&mut |e| matches!(e, Expr::Var(var) if !own(var))));
    let number = world.engines[index].attempt.number;
    let residents =
        world.engines[index].residents.iter().filter(|&&(_, id)| world.tasks[id].job.offered != number);
    let mut rest: Vec<(Keys, Order, TaskId)> =
        residents.map(|&(order, id)| (Keys::new(), order, id)).collect();
    let is_resident = |world: &World<'_>, order: Order, id: TaskId| {
        world.tasks[id].state == State::OnEngine(index) && world.tasks[id].job.order == order
    };
    let mut sorted = false;
    while world.engines[index].attempt.left > 0.0 {
        if changes || !sorted {
            rest.retain(|&(_, order, id)| is_resident(world, order, id));
            for (keys, _, id) in &mut rest {
                *keys = resident_scope(world, index, *id).keys(by)?;
            }
            rest.sort_by(|a, b| compare(&b.0, &a.0).then(b.1.cmp(&a.1)));
            world.spend(rest.len())?;
            sorted = true;
        }
        let Some((_, order, id)) = rest.pop() else { break };
        if is_resident(world, order, id) && serve(world, index, id, only)? == Next::Stop {
            break;
        }
    }
    Ok(())
}

/// Offers tokens to one resident, at most once in an attempt.
#[inline]
fn serve(world: &mut World<'_>, index: usize, id: TaskId, only: Option<&Expr>) -> Result<Next> {
    let (engine, job) = (&world.engines[index], world.tasks[id].job);
    let Attempt { number, chunk, left, budget, stride, exclusive, .. } = engine.attempt;
    let (is_prefill, granule) = (job.phase == Phase::Prefill, engine.spec.granule);
    if job.offered == number
        || job.in_flight
        || (exclusive == Some(true) && !is_prefill)
        || only.map_or(Ok(1.0), |only| resident_scope(world, index, id).value(only))? == 0.0
    {
        return Ok(Next::Continue);
    }
    world.tasks[id].job.offered = number;
    let takes_all = is_prefill && exclusive.is_some();
    let mut tokens = job.want(chunk).min(if takes_all { budget } else { left });
    if is_prefill && granule > 0.0 && tokens < job.remaining {
        tokens = if granule.is_finite() { (tokens / granule).floor() * granule } else { 0.0 };
        world.engines[index].attempt.admission_closed |= tokens <= 0.0;
    }
    if tokens <= 0.0 || job.stalled {
        return Ok(Next::Continue);
    }
    let progress = if is_prefill || stride == 1.0 { tokens } else { job.remaining.min(tokens * stride) };
    if let Some(part) = job.growing.and_then(|pool| world.tasks[id].part(pool))
        && part.position + progress - part.allocation > EPSILON
    {
        let preemptions = world.numbers.preemptions;
        let outcome = growth::grow(world, id, part.pool, part.position + progress - part.allocation)?;
        world.engines[index].attempt.preempted += world.numbers.preemptions - preemptions;
        match outcome {
            Growth::Done => {}
            Growth::Undone => return Ok(Next::Stop),
            Growth::Stalled => {
                world.tasks[id].job.stalled = true;
                return Ok(Next::Continue);
            }
        }
    }
    let engine = &mut world.engines[index];
    if takes_all {
        // The decodes keep the memory that they grew.
        if engine.cohort.is_served() {
            engine.dissolve_cohort(&mut world.tasks);
        }
        engine.attempt.grants.clear();
        engine.attempt.complete = true;
    }
    engine.attempt.grants.push(Grant { task: id, tokens, progress });
    engine.attempt.left -= tokens;
    if is_prefill {
        let position = job.final_position - (job.remaining - progress);
        publishing::prefill_reaches(world, id, Publish::Scheduled, position)?;
    }
    Ok(if takes_all { Next::Stop } else { Next::Continue })
}

/// `admit waiting`.
#[inline]
fn admit(world: &mut World<'_>, index: usize, only: Option<&Expr>, test: Option<&Expr>) -> Result {
    loop {
        let (engine, attempt) = (&world.engines[index], &world.engines[index].attempt);
        let queue = engine.queues.iter().copied().find(|&pool| !world.pools[pool].queue().is_empty());
        let queue = queue.filter(|&pool| !world.pools[pool].asleep);
        if (queue.is_none() && engine.code.serves_alone > 0)
            || attempt.left <= 0.0
            || attempt.admission_closed
            || attempt.complete
            || !test.map_or(Ok(true), |test| Scope::engine(world, index).test(test))?
        {
            return Ok(());
        }
        let Some(queue) = queue else { return Ok(()) };
        world.engines[index].attempt.on_offer =
            Some(if attempt.exclusive.is_some() { attempt.budget } else { attempt.left });
        let admitted = match admission::select(world, queue, |_| true)? {
            Some(place) if !came_too_late(world, index, queue, place) => {
                admission::try_admit(world, queue, place)?
            }
            _ => false,
        };
        world.engines[index].attempt.on_offer = None;
        if !admitted {
            return Ok(());
        }
        world.engines[index].attempt.admitted += 1;
        let last_job = world.numbers.jobs;
        settling::run_ready(world)?;
        let added = world.engines[index].residents.iter().filter(|((_, job), _)| *job > last_job);
        for (order, id) in added.copied().collect::<SmallVec<[_; 2]>>() {
            let is_resident =
                world.tasks[id].state == State::OnEngine(index) && world.tasks[id].job.order == order;
            if is_resident && serve(world, index, id, only)? == Next::Stop {
                return Ok(());
            }
        }
    }
}

/// An engine with nothing else to run takes a late waiter all the same.
fn came_too_late(world: &World<'_>, index: usize, queue: usize, place: usize) -> bool {
    let engine = &world.engines[index];
    engine.attempt.had_residents && engine.is_late(&world.pools[queue].queue()[place], world.now)
}
