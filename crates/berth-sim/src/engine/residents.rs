//! Jobs entering and leaving an engine, and passing between its cohort and its plain residents.

use berth_lang::program::{Expr, Phase, attribute};

use super::batch::Grant;
use super::cohort::Service;
use super::{Engine, Flight};
use crate::error::{Result, fail};
use crate::rules::preemption::{is_lifo, least_victim};
use crate::state::World;
use crate::state::pool::PoolId;
use crate::state::task::{Job, State, TaskId, Tasks};

/// Starts a run on an engine. One of no tokens is a pause without a job.
pub(crate) fn add_job(
    world: &mut World<'_>,
    index: usize,
    id: TaskId,
    phase: Phase,
    work: f64,
    growing: Option<PoolId>,
) -> Result {
    let now = world.now;
    if phase == Phase::Decode {
        let session = world.tasks[id].root;
        let ttft = world.tasks[session].session.turn.decode_starts(now);
        world.recorder.first_token(ttft, now, &world.tasks[session]);
    }
    if work == 0.0 {
        return world.wake(id);
    }
    let task = &mut world.tasks[id];
    if let Some(pool) = growing.filter(|&pool| task.part(pool).is_none()) {
        return fail(format!("`growing` finds no hold on `{}`", world.pools[pool].label()));
    }
    world.numbers.jobs += 1;
    let order = (task.admission.unwrap_or(u64::MAX), world.numbers.jobs);
    let final_position = task.position(growing) + work;
    task.job = Job { phase, order, created: now, remaining: work, growing, final_position, ..Job::default() };
    task.state = State::OnEngine(index);
    let engine = &mut world.engines[index];
    let task = &world.tasks[id];
    let follows_its_token = phase == Phase::Decode
        && task.last_token.is(now, index, task.attributes[attribute::TURN_NO])
        && task.session.turn.first_token.is_some();
    if !(follows_its_token && !engine.attempt.open && engine.join_cohort(&mut world.tasks, id, now)) {
        engine.enlist(&world.tasks, id);
    }
    world.stages[engine.stage].enter(now);
    world.stir(index);
    Ok(())
}

/// Drops a job that did not complete, from any batch that it is in too.
pub(crate) fn drop_job(world: &mut World<'_>, index: usize, id: TaskId) {
    let engine = &mut world.engines[index];
    if world.tasks[id].member.is_some() {
        engine.cohort.strike(id);
        engine.single_out(&mut world.tasks, id);
    }
    engine.residents.retain(|&(_, resident)| resident != id);
    engine.attempt.revoke(id);
    for Flight { grants, .. } in &mut engine.flights {
        grants.retain(|grant| grant.task != id);
    }
    world.stages[engine.stage].leave(world.now);
    world.stir(index);
}

/// The victim among the residents that hold the engine's memory and are not stalled.
pub(crate) fn victim(
    world: &mut World<'_>,
    index: usize,
    memory: PoolId,
    keys: &[Expr],
) -> Result<Option<TaskId>> {
    let is_candidate =
        |tasks: &Tasks<'_>, id: TaskId| !tasks[id].job.stalled && tasks[id].part(memory).is_some();
    if is_lifo(keys) {
        let engine = &world.engines[index];
        let plain = engine.residents.iter().copied().rfind(|&(_, id)| is_candidate(&world.tasks, id));
        let member = engine.cohort.last(|id| is_candidate(&world.tasks, id));
        return Ok(plain.max(member).map(|(_, id)| id));
    }
    world.engines[index].dissolve_cohort(&mut world.tasks);
    let residents = world.engines[index].residents.iter().map(|&(_, id)| id);
    least_victim(world, memory, keys, residents.filter(|&id| is_candidate(&world.tasks, id)))
}

impl Engine<'_> {
    /// Adds a plain resident at its place in admission order.
    fn enlist(&mut self, tasks: &Tasks<'_>, id: TaskId) {
        let order = tasks[id].job.order;
        self.residents.insert(self.residents.partition_point(|&(other, _)| other < order), (order, id));
    }

    /// Puts a decode whose task has just emitted a token in the cohort, if it can be one of them.
    pub(super) fn join_cohort(&mut self, tasks: &mut Tasks<'_>, id: TaskId, now: f64) -> bool {
        let (held, task) = (self.held(tasks, id), &mut tasks[id]);
        self.code.forms_cohort
            && self.cohort.is_level_with(now)
            && task.root == id
            && (task.job.growing.is_none() || task.job.growing == self.memory)
            && self.cohort.join(id, task, held, now)
    }

    /// Makes a member who is off the cohort's list a plain resident, with its place in any batch.
    pub(super) fn single_out(&mut self, tasks: &mut Tasks<'_>, id: TaskId) {
        if self.release_member(tasks, id) {
            self.enlist(tasks, id);
        }
    }

    pub(super) fn dissolve_cohort(&mut self, tasks: &mut Tasks<'_>) {
        let members = self.cohort.strike_all();
        for &(_, id) in members.iter().rev() {
            self.release_member(tasks, id);
        }
        self.residents.extend(members);
        self.residents.sort();
    }

    /// A member goes to the front of the batch. Its place does not matter, since it takes whole tokens
    /// and does not complete in this iteration.
    fn release_member(&mut self, tasks: &mut Tasks<'_>, id: TaskId) -> bool {
        let held = self.held(tasks, id);
        let Some(service) = self.cohort.leave(&mut tasks[id], held) else { return false };
        tasks[id].job.listed = true;
        let (grants, stride) = match (service, self.flights.first_mut()) {
            (Service::Granted(stride), _) => (&mut self.attempt.grants, stride),
            (Service::Running(stride), Some(flight)) => (&mut flight.grants, stride),
            _ => return true,
        };
        grants.insert(0, Grant { task: id, tokens: 1.0, progress: stride as f64 });
        tasks[id].job.offered = self.attempt.number;
        true
    }
}
