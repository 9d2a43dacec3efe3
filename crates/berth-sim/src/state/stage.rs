//! One member of a stage: its statistics, and its jobs unless they are flows or an engine's.

use std::collections::{BTreeMap, VecDeque};

use berth_lang::program::{self, Expr, Share};
use smallvec::SmallVec;

use super::calendar::Ticket;
use super::task::TaskId;
use crate::report::StageReport;
use crate::stats::{Estimators, Levels, Mean};

/// A job on a plain stage. A spill's belongs to nobody.
#[derive(Clone, Copy)]
pub(crate) struct PlainJob {
    pub(crate) task: Option<TaskId>,
    /// In order of creation. Of two jobs that end at one instant, the lower number completes first.
    pub(crate) number: u64,
    pub(crate) work: f64,
    pub(crate) created: f64,
    /// Later than `created` by the run's latency.
    pub(crate) arrived: f64,
}

/// A job that waits out its run's latency.
pub(crate) struct InTransit {
    pub(crate) job: PlainJob,
    pub(crate) stages: SmallVec<[usize; 2]>,
}

pub(crate) enum Server<'a> {
    Fifo(Fifo),
    Ps(Ps<'a>),
    /// Its jobs are flows.
    Shared {
        capacity: f64,
        policy: Share,
    },
    Engine(usize),
}

pub(crate) struct Stage<'a> {
    pub(crate) spec: &'a program::Stage,
    pub(crate) member: usize,
    pub(crate) server: Server<'a>,
    pub(crate) estimators: Estimators,
    jobs: usize,
    /// Those of the jobs that have not arrived yet.
    in_transit: usize,
    /// On a shared stage, the share of its capacity that flows carry.
    carried: Option<f64>,
    /// Jobs and utilization.
    levels: Levels<2>,
    wait: Mean,
    service: Mean,
}

impl<'a> Stage<'a> {
    pub(crate) fn new(spec: &'a program::Stage, member: usize, server: Server<'a>) -> Self {
        Self {
            spec,
            member,
            carried: matches!(server, Server::Shared { .. }).then_some(0.0),
            server,
            estimators: Estimators::default(),
            jobs: 0,
            in_transit: 0,
            levels: Levels::default(),
            wait: Mean::default(),
            service: Mean::default(),
        }
    }

    #[inline]
    pub(crate) fn jobs(&self) -> usize {
        self.jobs
    }

    /// The jobs that have arrived.
    #[inline]
    pub(crate) fn present(&self) -> usize {
        self.jobs - self.in_transit
    }

    pub(crate) fn enter_in_transit(&mut self, now: f64) {
        self.enter(now);
        self.in_transit += 1;
    }

    pub(crate) fn leave_in_transit(&mut self, now: f64) {
        self.leave(now);
        self.in_transit -= 1;
    }

    #[inline]
    fn integrate(&mut self, now: f64) {
        if self.levels.is_behind(now) {
            self.levels
                .advance(now, [self.jobs as f64, self.carried.unwrap_or(f64::from(self.present() > 0))]);
        }
    }

    #[inline]
    pub(crate) fn enter(&mut self, now: f64) {
        self.integrate(now);
        self.jobs += 1;
    }

    /// A job leaves without completing.
    #[inline]
    pub(crate) fn leave(&mut self, now: f64) {
        self.integrate(now);
        self.jobs -= 1;
    }

    #[inline]
    pub(crate) fn complete(&mut self, now: f64, created: f64, started: f64) {
        self.leave(now);
        self.wait.add(started - created);
        self.service.add(now - started);
        self.estimators.add(started, started - created, now - started);
    }

    pub(crate) fn carry(&mut self, now: f64, share: f64) {
        self.integrate(now);
        self.carried = Some(share);
    }

    /// Forgets the warm-up.
    pub(crate) fn start_measuring(&mut self, now: f64) {
        (self.levels, self.wait, self.service) = (Levels::from(now), Mean::default(), Mean::default());
    }

    /// With the fields of an engine as they are on any other stage.
    pub(crate) fn report(&mut self, end: f64, span: f64) -> StageReport {
        self.integrate(end);
        let [mean_number, utilization] = self.levels.means(span);
        StageReport {
            name: self.spec.name.clone(),
            index: self.spec.size.map(|_| self.member),
            mean_number,
            utilization,
            completed: self.service.count(),
            throughput: self.service.count() as f64 / span,
            mean_wait: self.wait.value(),
            mean_service: self.service.value(),
            iterations: 0,
            prefill_only: 0.0,
            decode_only: 0.0,
            mixed: 0.0,
            mean_decodes: 0.0,
            mean_decode_batch: f64::NAN,
            mean_decode_step: f64::NAN,
            mean_itl: f64::NAN,
            itl_p50: f64::NAN,
            itl_p99: f64::NAN,
            idle_with_work: false,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct FifoJob {
    pub(crate) job: PlainJob,
    /// When its service started, and the event that ends it.
    pub(crate) service: Option<(f64, Ticket)>,
}

/// Servers that take jobs in order of arrival. A delay has a server for every job.
#[derive(Default)]
pub(crate) struct Fifo {
    servers: usize,
    busy: usize,
    slots: Vec<Option<FifoJob>>,
    vacant: Vec<u32>,
    waiting: VecDeque<u32>,
}

impl Fifo {
    pub(crate) fn new(servers: usize) -> Self {
        Self { servers, ..Self::default() }
    }

    pub(crate) fn busy(&self) -> usize {
        self.busy
    }

    /// Queues a job and gives its slot.
    #[inline]
    pub(crate) fn add(&mut self, job: PlainJob) -> u32 {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(None);
            (self.slots.len() - 1) as u32
        });
        self.slots[slot as usize] = Some(FifoJob { job, service: None });
        self.waiting.push_back(slot);
        slot
    }

    /// Starts the next job if a server is free. `schedule` is given its slot and its end.
    #[inline]
    pub(crate) fn serve(&mut self, now: f64, schedule: impl FnOnce(u32, f64) -> Ticket) {
        if self.busy < self.servers
            && let Some(slot) = self.waiting.pop_front()
            && let Some(next) = &mut self.slots[slot as usize]
        {
            self.busy += 1;
            next.service = Some((now, schedule(slot, now + next.job.work)));
        }
    }

    /// The start of the service that this event ends, unless its job was dropped.
    #[inline]
    pub(crate) fn started(&self, slot: u32, event: Ticket) -> Option<f64> {
        let (started, ticket) = self.slots[slot as usize]?.service?;
        (ticket == event).then_some(started)
    }

    #[inline]
    pub(crate) fn remove(&mut self, slot: u32) -> Option<PlainJob> {
        let removed = self.slots[slot as usize].take()?;
        match removed.service {
            Some(_) => self.busy -= 1,
            None => self.waiting.retain(|&waiting| waiting != slot),
        }
        self.vacant.push(slot);
        Some(removed.job)
    }

    pub(crate) fn work(&self, now: f64) -> f64 {
        let left = |FifoJob { job, service }: &FifoJob| match service {
            Some((started, _)) => (started + job.work - now).max(0.0),
            None => job.work,
        };
        self.slots.iter().flatten().fold(0.0, |sum, job| sum + left(job))
    }
}

/// Processor sharing on a virtual clock: a job ends when the clock reaches its tag.
pub(crate) struct Ps<'a> {
    pub(crate) capacity: &'a Expr,
    pub(crate) completion: Option<Ticket>,
    clock: f64,
    updated: f64,
    rate: f64,
    /// By the bits of the tag, which is not negative, and then by age.
    jobs: BTreeMap<(u64, u64), PlainJob>,
}

impl<'a> Ps<'a> {
    pub(crate) fn new(capacity: &'a Expr) -> Self {
        Self { capacity, completion: None, clock: 0.0, updated: 0.0, rate: 0.0, jobs: BTreeMap::new() }
    }

    fn clock_at(&self, now: f64) -> f64 {
        if now > self.updated { self.clock + self.rate * (now - self.updated) } else { self.clock }
    }

    fn update(&mut self, now: f64) {
        (self.clock, self.updated) = (self.clock_at(now), now);
    }

    pub(crate) fn add(&mut self, now: f64, job: PlainJob) {
        self.update(now);
        self.jobs.insert(((self.clock + job.work).to_bits(), job.number), job);
    }

    pub(crate) fn remove(&mut self, now: f64, task: TaskId) {
        self.update(now);
        self.completion = None;
        self.jobs.retain(|_, job| job.task != Some(task));
    }

    /// Takes the job with the least tag.
    pub(crate) fn complete(&mut self, now: f64) -> Option<PlainJob> {
        self.update(now);
        let ((tag, _), job) = self.jobs.pop_first()?;
        self.clock = self.clock.max(f64::from_bits(tag));
        Some(job)
    }

    /// Shares out this capacity, and gives the time of the next completion.
    pub(crate) fn replan(&mut self, now: f64, capacity: f64) -> Option<f64> {
        self.update(now);
        self.rate = if self.jobs.is_empty() { 0.0 } else { capacity.max(0.0) / self.jobs.len() as f64 };
        let &(tag, _) = self.jobs.keys().next().filter(|_| self.rate > 0.0)?;
        Some(now + ((f64::from_bits(tag) - self.clock) / self.rate).max(0.0))
    }

    pub(crate) fn work(&self, now: f64) -> f64 {
        let clock = self.clock_at(now);
        self.jobs.keys().fold(0.0, |sum, &(tag, _)| sum + (f64::from_bits(tag) - clock).max(0.0))
    }
}
