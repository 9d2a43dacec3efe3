//! Engines: stages that work in iterations over a batch of their residents.
//!
//! [`scheduler`] fills a batch and [`iteration`] runs it. That is the *plain path*, which visits every
//! resident. Two fast paths give the same results: the [`cohort`] serves all steady decodes at once,
//! and [`coasting`] repeats an iteration in which nothing else happens.

mod activity;
mod analysis;
mod batch;
mod coasting;
mod cohort;
mod cohort_service;
mod iteration;
mod residents;
mod scheduler;
mod tape;

use berth_lang::program::{self, Phase, Var};
use smallvec::SmallVec;

use crate::state::World;
use crate::state::footprint::{Footprint, Shape};
use crate::state::pool::{PoolId, Waiter};
use crate::state::task::{Order, TaskId, Tasks};
use crate::stats::Keep;
use activity::Activity;
pub(crate) use analysis::EngineCode;
pub(crate) use batch::Batch;
use batch::{Attempt, Grant};
pub(crate) use coasting::coast;
use cohort::Cohort;
pub(crate) use cohort::Member;
pub(crate) use iteration::end_iteration;
pub(crate) use residents::{add_job, drop_job, victim};
pub(crate) use scheduler::{attempt, budget_left};
use tape::Memo;

/// An iteration that has started.
struct Flight {
    grants: Vec<Grant>,
    end: f64,
}

pub(crate) struct Engine<'a> {
    pub(crate) spec: &'a program::Engine,
    pub(crate) stage: usize,
    pub(crate) member: usize,
    pub(crate) memory: Option<PoolId>,
    pub(crate) registers: Vec<f64>,
    /// The next attempt is known to form the batch of the last one: the cohort alone.
    pub(crate) steady: bool,
    code: &'a EngineCode,
    shape: Shape,
    /// The pools whose queues it admits.
    queues: Vec<PoolId>,
    /// The residents outside the cohort, in admission order.
    residents: Vec<(Order, TaskId)>,
    cohort: Cohort,
    attempt: Attempt,
    /// Oldest first; more than one only in a pipeline.
    flights: SmallVec<[Flight; 1]>,
    /// An empty buffer for the next attempt's grants.
    spare_grants: Vec<Grant>,
    /// When a pipeline can take the next iteration.
    free_at: f64,
    last_start: f64,
    last_end: f64,
    /// The fraction of a token that `emits` carries over.
    carry: f64,
    memo: Memo,
    activity: Activity,
}

impl<'a> Engine<'a> {
    pub(crate) fn new(
        spec: &'a program::Engine,
        code: &'a EngineCode,
        stage: usize,
        member: usize,
        memory: Option<(PoolId, Shape)>,
        queues: Vec<PoolId>,
        keep: Keep,
    ) -> Self {
        let shape = memory.map_or(Shape::PLAIN, |(_, shape)| shape);
        Self {
            spec,
            stage,
            member,
            memory: memory.map(|(pool, _)| pool),
            registers: spec.registers.iter().map(|register| register.initial).collect(),
            steady: false,
            code,
            shape,
            queues,
            residents: Vec::new(),
            cohort: Cohort::new(shape),
            attempt: Attempt::default(),
            flights: SmallVec::new(),
            spare_grants: Vec::new(),
            free_at: 0.0,
            last_start: 0.0,
            last_end: f64::NAN,
            carry: 0.0,
            memo: Memo::default(),
            activity: Activity::new(keep),
        }
    }

    /// Whether it may attempt an iteration.
    #[inline]
    pub(crate) fn is_free(&self, now: f64) -> bool {
        self.flights.len() < self.spec.depth && now >= self.free_at && !self.attempt.open
    }

    #[inline]
    fn resident_count(&self) -> usize {
        self.residents.len() + self.cohort.len()
    }

    #[inline]
    fn waiting(&self, world: &World<'_>) -> usize {
        self.queues.iter().map(|&pool| world.pools[pool].queue().len()).sum()
    }

    /// The whole tokens that a decode yields in the next iteration.
    #[inline]
    fn stride(&self) -> f64 {
        if self.spec.emits == 1.0 { 1.0 } else { (self.carry + self.spec.emits).floor() }
    }

    /// Under `lookahead` a batch is planned while the one before it runs, so it cannot hold a request
    /// that arrived during that iteration.
    fn is_late(&self, waiter: &Waiter, now: f64) -> bool {
        self.spec.lookahead && self.last_end == now && waiter.since > self.last_start && !waiter.preempted
    }

    /// Jobs in running iterations.
    pub(crate) fn busy(&self) -> usize {
        self.flights.iter().map(|flight| flight.grants.len()).sum::<usize>() + self.cohort.running()
    }

    pub(crate) fn work(&self, tasks: &Tasks<'_>) -> f64 {
        self.residents.iter().fold(self.cohort.remaining(), |sum, &(_, id)| sum + tasks[id].job.remaining)
    }

    /// The prompt tokens that its waiters and residents have yet to compute.
    pub(crate) fn backlog(&self, world: &World<'_>) -> f64 {
        let jobs = self.residents.iter().map(|&(_, id)| &world.tasks[id].job);
        let of_residents: f64 = jobs.filter(|job| job.phase == Phase::Prefill).map(|job| job.remaining).sum();
        self.queues.iter().fold(of_residents, |sum, &pool| sum + world.pools[pool].backlog())
    }

    /// The budget that all residents together would use.
    fn demand(&self, tasks: &Tasks<'_>, chunk: f64) -> f64 {
        self.residents.iter().fold(self.cohort.len() as f64, |sum, &(_, id)| sum + tasks[id].job.want(chunk))
    }

    /// What a resident's holds have allocated in the memory.
    #[inline]
    fn held(&self, tasks: &Tasks<'_>, id: TaskId) -> Footprint {
        self.memory.map_or(Footprint::default(), |memory| tasks[id].held(memory, &self.shape))
    }

    /// A variable of the engine itself. `batch.…` is the batch so far.
    pub(crate) fn variable(&self, world: &World<'_>, var: Var) -> f64 {
        let tasks = &world.tasks;
        let of =
            |phase| self.residents.iter().map(|&(_, id)| id).filter(move |&id| tasks[id].job.phase == phase);
        let context =
            |phase, from| self.shape.context(of(phase).fold(from, |sum, id| sum + self.held(tasks, id)));
        match var {
            Var::RunningCount => self.resident_count() as f64,
            Var::RunningDecoding => (self.cohort.len() + of(Phase::Decode).count()) as f64,
            Var::RunningKvDecode => context(Phase::Decode, self.cohort.held()),
            Var::RunningKvPrefill => context(Phase::Prefill, Footprint::default()),
            Var::RunningPreempted => self.attempt.preempted as f64,
            Var::WaitingCount => self.waiting(world) as f64,
            Var::WaitingAdmitted => self.attempt.admitted as f64,
            Var::Demand => self.demand(tasks, self.attempt.chunk),
            Var::Served => self.activity.served(),
            _ => Batch::of(self, tasks).variable(var).unwrap_or(0.0),
        }
    }

    pub(crate) fn activity(&mut self) -> &mut Activity {
        &mut self.activity
    }
}
