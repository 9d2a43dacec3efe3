//! The state of a run. Each part keeps its own invariants; what moves a session from one part to
//! another is in [`crate::rules`] and [`crate::engine`].

pub(crate) mod agenda;
pub(crate) mod blocks;
pub(crate) mod cache;
pub(crate) mod calendar;
pub(crate) mod counting;
pub(crate) mod flows;
pub(crate) mod footprint;
pub(crate) mod load_index;
pub(crate) mod pool;
pub(crate) mod recorder;
pub(crate) mod scaler;
pub(crate) mod stage;
pub(crate) mod task;
pub(crate) mod turn_order;

use std::cell::Cell;
use std::ops::Range;

use berth_lang::program::{Expr, Program, StageKind};

use crate::code::Code;
use crate::engine::{Engine, EngineCode};
use crate::error::{Result, RunError, fail};
use crate::limits::{STATE_BYTES, STEPS_AT_AN_INSTANT, WAKES_AT_AN_INSTANT, Watchdog};
use crate::random::Streams;
use crate::workload::Source;
use agenda::Agenda;
use calendar::Calendar;
use counting::Counting;
use flows::Flows;
use load_index::LoadIndex;
use pool::{Pool, PoolId};
use recorder::Recorder;
use scaler::Scaler;
use stage::{Fifo, Ps, Server, Stage};
use task::{State, TaskId, Tasks};
use turn_order::TurnOrder;

/// Counters that number things in the order in which they happen.
#[derive(Default)]
pub(crate) struct Numbers {
    pub(crate) sessions: u64,
    pub(crate) admissions: u64,
    pub(crate) releases: u64,
    pub(crate) jobs: u64,
    pub(crate) preemptions: u64,
}

/// What a run is given, and never changes.
#[derive(Clone, Copy)]
pub(crate) struct Script<'a> {
    pub(crate) program: &'a Program,
    pub(crate) code: &'a Code<'a>,
    /// By stage.
    pub(crate) engines: &'a [Option<EngineCode>],
    pub(crate) source: &'a Source<'a>,
    /// Whether fast paths are taken.
    pub(crate) fast: bool,
    /// Whether a header that cannot fit may go unevaluated; not where reading `budget_left` draws.
    pub(crate) queues_sleep: bool,
}

pub(crate) struct World<'a> {
    pub(crate) script: Script<'a>,
    pub(crate) now: f64,
    pub(crate) calendar: Calendar,
    pub(crate) agenda: Agenda,
    pub(crate) tasks: Tasks<'a>,
    pub(crate) pools: Vec<Pool<'a>>,
    pub(crate) stages: Vec<Stage<'a>>,
    pub(crate) scalers: Vec<Scaler<'a>>,
    pub(crate) engines: Vec<Engine<'a>>,
    pub(crate) flows: Flows,
    /// The jobs that wait out their run's latency.
    pub(crate) in_transit: std::collections::BTreeMap<TaskId, stage::InTransit>,
    /// How many jobs have been created on plain stages.
    pub(crate) plain_jobs: u64,
    /// For a trace with sessions.
    pub(crate) turn_order: Option<TurnOrder<'a>>,
    /// For a trace of which only a part counts.
    pub(crate) counting: Option<Counting<'a>>,
    /// One for each `choose` by load over a large family, with that statement's key.
    pub(crate) load_indexes: Vec<(&'a Expr, LoadIndex)>,
    /// By declaration, its members' places in pool or stage order.
    pub(crate) pool_members: Vec<Range<PoolId>>,
    pub(crate) stage_members: Vec<Range<usize>>,
    /// An error inside the expression that is being evaluated.
    pub(crate) fault: Cell<Option<Box<RunError>>>,
    pub(crate) numbers: Numbers,
    pub(crate) streams: Streams,
    pub(crate) recorder: Recorder<'a>,
    pub(crate) watchdog: Watchdog<'a>,
    /// The instant of the last step, and the steps taken at it.
    steps: (f64, u64),
}

impl<'a> World<'a> {
    pub(crate) fn new(script: Script<'a>, seed: u64, recorder: Recorder<'a>, watchdog: Watchdog<'a>) -> Self {
        let mut world = Self {
            script,
            now: 0.0,
            calendar: Calendar::default(),
            agenda: Agenda::default(),
            tasks: Tasks::default(),
            pools: Vec::new(),
            stages: Vec::new(),
            scalers: Vec::new(),
            engines: Vec::new(),
            flows: Flows::default(),
            in_transit: Default::default(),
            plain_jobs: 0,
            turn_order: script.source.trace().and_then(TurnOrder::of),
            counting: script.source.trace().and_then(Counting::of),
            load_indexes: Vec::new(),
            pool_members: Vec::new(),
            stage_members: Vec::new(),
            fault: Cell::new(None),
            numbers: Numbers::default(),
            streams: Streams::new(seed),
            recorder,
            watchdog,
            steps: (0.0, 0),
        };
        for spec in &script.program.pools {
            world.pool_members.push(world.pools.len()..world.pools.len() + spec.members());
            world.pools.extend((0..spec.members()).map(|member| Pool::new(spec, member, script.fast)));
        }
        for (declaration, spec) in script.program.stages.iter().enumerate() {
            world.stage_members.push(world.stages.len()..world.stages.len() + spec.members());
            for member in 0..spec.members() {
                let server = world.server(declaration, member);
                world.stages.push(Stage::new(spec, member, server));
            }
        }
        for spec in &script.program.scalers {
            world.scalers.push(Scaler::new(spec, world.stage_members[spec.stage].len()));
        }
        world
    }

    fn server(&mut self, declaration: usize, member: usize) -> Server<'a> {
        let Script { program, code, engines, .. } = self.script;
        match (&program.stages[declaration].kind, &engines[declaration]) {
            (StageKind::Fifo { servers }, _) => Server::Fifo(Fifo::new(*servers)),
            (StageKind::Ps(Expr::Number(capacity)), _) if let Some(policy) = code.shared[declaration] => {
                Server::Shared { capacity: *capacity, policy }
            }
            (StageKind::Ps(capacity), _) => Server::Ps(Ps::new(capacity)),
            (StageKind::Engine(spec), Some(engine_code)) => {
                let index = self.engines.len();
                let memory = spec.memory.map(|pool| self.pool_members[pool].start + member);
                let admitted =
                    (0..program.pools.len()).filter(|&p| program.pools[p].admitted_by == Some(declaration));
                let queues: Vec<PoolId> =
                    admitted.map(|pool| self.pool_members[pool].start + member).collect();
                for &pool in &queues {
                    self.pools[pool].admitter = Some(index);
                }
                let memory = memory.map(|pool| (pool, self.pools[pool].serve_as_memory(index)));
                self.engines.push(Engine::new(
                    spec,
                    engine_code,
                    self.stages.len(),
                    member,
                    memory,
                    queues,
                    self.recorder.keep,
                ));
                Server::Engine(index)
            }
            _ => Server::Fifo(Fifo::new(usize::MAX)),
        }
    }

    /// When the warm-up ends: the run's own, or the trace's if that is later.
    pub(crate) fn measured_since(&self) -> f64 {
        let of_trace = self.counting.as_ref().and_then(|counting| counting.since);
        self.script.program.settings.warmup.max(of_trace.unwrap_or(0.0))
    }

    /// The engine at a stage.
    pub(crate) fn engine_at(&self, stage: usize) -> Result<usize> {
        match self.stages[stage].server {
            Server::Engine(engine) => Ok(engine),
            _ => fail(format!("`{}` is not an engine", self.stages[stage].spec.name)),
        }
    }

    /// Puts a task at the back of the ready list.
    #[inline]
    pub(crate) fn wake(&mut self, id: TaskId) -> Result {
        let task = &mut self.tasks[id];
        task.wakes = (self.now, if task.wakes.0 == self.now { task.wakes.1 + 1 } else { 1 });
        if task.wakes.1 > WAKES_AT_AN_INSTANT {
            return fail(format!(
                "session {} became ready over {WAKES_AT_AN_INSTANT} times at time {}; give its loop work that takes time",
                task.serial, self.now
            ));
        }
        task.state = State::Ready;
        self.agenda.ready.push_back((id, task.generation));
        Ok(())
    }

    /// Has whoever admits a pool's queue look at it again.
    #[inline]
    pub(crate) fn reconsider(&mut self, id: PoolId) {
        let pool = &mut self.pools[id];
        pool.asleep = false;
        match pool.admitter {
            Some(engine) => self.stir(engine),
            None => self.agenda.pools.add(id),
        }
    }

    /// A pool has more room: its growers, and the queues that slept on it, are tried again.
    #[inline]
    pub(crate) fn made_room(&mut self, id: PoolId) {
        if !self.pools[id].growers.is_empty() {
            self.agenda.pools.add(id);
        }
        while let Some(sleeper) = self.pools[id].sleepers.pop() {
            self.reconsider(sleeper);
        }
    }

    /// An engine's residents or waiters have changed.
    #[inline]
    pub(crate) fn stir(&mut self, engine: usize) {
        self.engines[engine].steady = false;
        if self.engines[engine].is_free(self.now) {
            self.agenda.engines.add(engine);
        }
    }

    /// Counts an event or a resumption, against a clock that stands still.
    #[inline]
    pub(crate) fn step(&mut self) -> Result {
        self.steps = (self.now, if self.steps.0 == self.now { self.steps.1 + 1 } else { 1 });
        if self.steps.1 > STEPS_AT_AN_INSTANT {
            return fail(format!(
                "the clock stands still at time {} after {STEPS_AT_AN_INSTANT} steps; sessions and iterations \
                 must take time, and a request must fit its memory",
                self.now
            ));
        }
        self.spend(1)
    }

    /// Counts work, and now and then looks at the interrupt and the memory.
    #[inline]
    pub(crate) fn spend(&self, work: usize) -> Result {
        if self.watchdog.is_due(work) { self.check_limits() } else { Ok(()) }
    }

    #[cold]
    fn check_limits(&self) -> Result {
        self.watchdog.check(self.pools.len() + self.stages.len())?;
        let jobs = self.stages.iter().map(Stage::jobs).sum::<usize>() * size_of::<flows::Flow>();
        let attributes = self.script.program.attributes.len();
        let parts = [
            (
                self.tasks.bytes(attributes),
                "live sessions: they arrive faster than they end, so add capacity or lower the rate",
            ),
            (jobs + self.calendar.bytes(), "pending jobs and events: they start faster than they end"),
            (
                self.pools.iter().map(|pool| pool.cache_bytes(attributes)).sum(),
                "cache entries: give the pool a cap",
            ),
            (self.recorder.bytes(), "samples: shorten the horizon or observe less"),
        ];
        if parts.iter().map(|(bytes, _)| bytes).sum::<usize>() <= STATE_BYTES {
            return Ok(());
        }
        let largest = parts.iter().max().map_or("", |(_, cause)| cause);
        fail(format!(
            "the run outgrew its {} MiB at time {}, mostly in {largest}",
            STATE_BYTES >> 20,
            self.now
        ))
    }
}
