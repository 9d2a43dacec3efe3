//! The value of an expression, as things stand.

use std::cmp::Ordering;
use std::ops::Range;

use berth_lang::program::{BinaryOp, Distribution, Expr, PoolFn, Ref, StageFn, Var};
use smallvec::SmallVec;

use crate::claims;
use crate::engine::{self, Batch, Engine};
use crate::error::{Result, RunError, fail};
use crate::limits::EPSILON;
use crate::random::Stream;
use crate::rules::{prefixes, scaling, trace_arrivals};
use crate::state::World;
use crate::state::pool::PoolId;
use crate::state::stage::Server;
use crate::state::task::{Request, Task, TaskId};

pub(crate) type Keys = SmallVec<[f64; 4]>;

/// Keys as tuples, in IEEE total order.
pub(crate) fn compare(a: &[f64], b: &[f64]) -> Ordering {
    a.iter().zip(b).map(|(a, b)| a.total_cmp(b)).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

/// The variables of the place where an expression stands.
#[derive(Clone, Copy, Default)]
pub(crate) enum Locals<'w> {
    #[default]
    None,
    Waiter {
        waited: f64,
    },
    Entry {
        size: f64,
        last: f64,
        waiting: bool,
    },
    Victim {
        admission: f64,
        decoding: bool,
        position: f64,
    },
    Resident {
        admission: f64,
        decoding: bool,
        remaining: f64,
    },
    Present(f64),
    Batch(&'w Batch),
    /// The session's request as it would be with this hit and load.
    Request {
        hit: f64,
        loaded: f64,
    },
}

/// Everything that an expression can read.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'w, 'a> {
    pub(crate) world: &'w World<'a>,
    pub(crate) task: Option<&'w Task<'a>>,
    pub(crate) attributes: &'w [f64],
    pub(crate) engine: Option<&'w Engine<'a>>,
    pub(crate) member: usize,
    pub(crate) stream: &'w Stream,
    pub(crate) locals: Locals<'w>,
}

impl<'w, 'a> Scope<'w, 'a> {
    /// Of no session; draws come from the stream that the stages share.
    #[inline]
    pub(crate) fn machine(world: &'w World<'a>) -> Self {
        let stream = &world.streams.machine;
        Self { world, task: None, attributes: &[], engine: None, member: 0, stream, locals: Locals::None }
    }

    #[inline]
    pub(crate) fn task(world: &'w World<'a>, id: TaskId) -> Self {
        let task = &world.tasks[id];
        Self { member: task.request.member, stream: &task.stream, ..Self::machine(world).of(task) }
    }

    #[inline]
    pub(crate) fn engine(world: &'w World<'a>, index: usize) -> Self {
        let engine = &world.engines[index];
        Self { engine: Some(engine), member: engine.member, ..Self::machine(world) }
    }

    /// For a pool's own keys.
    pub(crate) fn pool(world: &'w World<'a>, id: PoolId) -> Self {
        Self { member: world.pools[id].member, stream: &world.streams.eviction, ..Self::machine(world) }
    }

    /// The same place, reading this task's attributes.
    #[inline]
    pub(crate) fn of(self, task: &'w Task<'a>) -> Self {
        Self { task: Some(task), attributes: &task.attributes, ..self }
    }

    #[inline]
    pub(crate) fn with(self, locals: Locals<'w>) -> Self {
        Self { locals, ..self }
    }

    #[inline(always)]
    pub(crate) fn value(&self, expr: &Expr) -> Result<f64> {
        if let Expr::Number(number) = expr {
            return Ok(*number);
        }
        let value = self.number(expr);
        self.world.fault.take().map_or(Ok(value), Err)
    }

    /// Inside an expression values travel as bare numbers, which is several times faster than results.
    /// The first error waits in the world for [`Scope::value`] to pick it up.
    #[cold]
    fn fault(&self, error: Box<RunError>) -> f64 {
        self.world.fault.set(self.world.fault.take().or(Some(error)));
        f64::NAN
    }

    #[inline(always)]
    fn number(&self, expr: &Expr) -> f64 {
        match expr {
            Expr::Number(number) => *number,
            Expr::Attribute(attribute) => self.attributes.get(*attribute).copied().unwrap_or(0.0),
            Expr::Chain(first, rest) => self.chain(first, rest),
            Expr::Var(var) => self.variable(*var),
            Expr::Pool(function, pool) => self.pool_function(*function, pool),
            Expr::Member => self.member as u32 as f64,
            _ => self.other(expr).unwrap_or_else(|error| self.fault(error)),
        }
    }

    #[inline(never)]
    fn chain(&self, first: &Expr, rest: &[(BinaryOp, Expr)]) -> f64 {
        let mut left = self.number(first);
        for (op, right) in rest {
            left = op.shortcut(left).unwrap_or_else(|| op.apply(left, self.number(right)));
        }
        left
    }

    #[inline(never)]
    fn other(&self, expr: &Expr) -> Result<f64> {
        match expr {
            Expr::Unary(op, operand) => Ok(op.apply(self.value(operand)?)),
            Expr::Select(parts) => self.value(&parts[if self.value(&parts[0])? != 0.0 { 1 } else { 2 }]),
            Expr::Stage(function, stage) => self.stage_function(*function, self.stage_id(stage)?),
            Expr::Draw(distribution, arguments) => self.draw(*distribution, arguments),
            Expr::Price(stage, arguments) => {
                let estimators = &self.world.stages[self.stage_id(stage)?].estimators;
                Ok(estimators.price(self.value(&arguments[0])?, self.value(&arguments[1])?))
            }
            Expr::Register { stage, register } => {
                let engine = self.world.engine_at(self.world.stage_members[*stage].start)?;
                Ok(self.world.engines[engine].registers[*register])
            }
            Expr::Summary(summary, observation) => Ok(claims::summary(self.world, *summary, *observation)),
            _ => self.value(expr),
        }
    }

    #[inline(never)]
    fn draw(&self, distribution: Distribution, arguments: &[Expr]) -> Result<f64> {
        let argument = |index: usize| arguments.get(index).map_or(Ok(0.0), |argument| self.value(argument));
        let (a, b) = (argument(0)?, argument(1)?);
        let value = self.stream.draw(distribution, a, b)?;
        if distribution == Distribution::Erlang {
            self.world.spend(a as usize)?;
        }
        Ok(value)
    }

    /// Work or units: not NaN, and not negative beyond rounding.
    #[inline]
    pub(crate) fn amount(&self, expr: &Expr, what: &str) -> Result<f64> {
        match self.value(expr)? {
            amount if amount > 0.0 => Ok(amount),
            amount if amount >= -EPSILON => Ok(0.0),
            amount => fail(format!("{what} is {amount} at time {}, and must be at least 0", self.world.now)),
        }
    }

    #[inline]
    pub(crate) fn test(&self, expr: &Expr) -> Result<bool> {
        match self.value(expr)? {
            0.0 => Ok(false),
            1.0 => Ok(true),
            other => fail(format!("a test is {other}, and must be 0 or 1; compare it, as in `x > 0`")),
        }
    }

    pub(crate) fn keys(&self, keys: &[Expr]) -> Result<Keys> {
        let mut values = Keys::new();
        for key in keys {
            values.push(self.value(key)?);
        }
        Ok(values)
    }

    /// The member that an index names, of those in this range of pool or stage order.
    #[inline(always)]
    fn member_of(&self, of: &Ref, members: &Range<usize>) -> std::result::Result<usize, f64> {
        let Some(index) = &of.index else { return Ok(members.start) };
        let index = self.number(index);
        let member = members.start + index as u32 as usize;
        if f64::from(index as u32) == index && member < members.end { Ok(member) } else { Err(index) }
    }

    #[cold]
    fn no_member(&self, name: &str, index: f64, members: usize) -> Box<RunError> {
        let cause =
            format!("`{name}[{index}]` does not exist; the index must be a whole number below {members}");
        self.world.fault.take().unwrap_or_else(|| RunError::new(cause))
    }

    #[inline(always)]
    fn find_pool(&self, of: &Ref) -> Result<PoolId> {
        let members = &self.world.pool_members[of.declaration];
        let name = || &self.world.script.program.pools[of.declaration].name;
        self.member_of(of, members).map_err(|index| self.no_member(name(), index, members.len()))
    }

    #[inline]
    pub(crate) fn pool_id(&self, of: &Ref) -> Result<PoolId> {
        let id = self.find_pool(of)?;
        self.world.fault.take().map_or(Ok(id), Err)
    }

    #[inline]
    pub(crate) fn stage_id(&self, of: &Ref) -> Result<usize> {
        let members = &self.world.stage_members[of.declaration];
        let name = || &self.world.script.program.stages[of.declaration].name;
        let id = self.member_of(of, members).map_err(|index| self.no_member(name(), index, members.len()))?;
        self.world.fault.take().map_or(Ok(id), Err)
    }

    #[inline(never)]
    fn variable(&self, var: Var) -> f64 {
        let request = |field: fn(&Request) -> f64| self.task.map_or(0.0, |task| field(&task.request));
        let traced = || self.task.map_or(0, |task| self.world.tasks[task.root].session.trace_session);
        match (var, self.locals) {
            (Var::Now, _) => self.world.now,
            (Var::Arrived, _) => self.world.numbers.sessions as f64,
            (Var::Waited, Locals::Waiter { waited }) => waited,
            (Var::Size, Locals::Entry { size, .. }) => size,
            (Var::Age, Locals::Entry { last, .. }) => self.world.now - last,
            (Var::Last, Locals::Entry { last, .. }) => last,
            (Var::Waiting, Locals::Entry { waiting, .. }) => f64::from(waiting),
            (Var::Admission, Locals::Victim { admission, .. } | Locals::Resident { admission, .. }) => {
                admission
            }
            (Var::Decoding, Locals::Victim { decoding, .. } | Locals::Resident { decoding, .. }) => {
                f64::from(decoding)
            }
            (Var::Position, Locals::Victim { position, .. }) => position,
            (Var::Remaining, Locals::Resident { remaining, .. }) => remaining,
            (Var::Present, Locals::Present(present)) => present,
            (Var::RequestHit, Locals::Request { hit, .. }) => hit,
            (Var::RequestLoaded, Locals::Request { loaded, .. }) => loaded,
            (Var::RequestInput, _) => request(|request| request.input),
            (Var::RequestOutput, _) => request(|request| request.output),
            (Var::RequestKnown, _) => request(|request| request.known),
            (Var::RequestPreempted, _) => request(|request| f64::from(request.preempted)),
            (Var::RequestFinished, _) => request(|request| f64::from(request.finished)),
            (Var::RequestClass, _) => self.world.script.source.class(traced()),
            (Var::RequestSessionHash, _) => trace_arrivals::session_hash(self.world, traced()),
            (_, Locals::Batch(batch)) if let Some(value) = batch.variable(var) => value,
            _ => self.engine.map_or(0.0, |engine| engine.variable(self.world, var)),
        }
    }

    #[inline(never)]
    fn pool_function(&self, function: PoolFn, of: &Ref) -> f64 {
        let id = match self.find_pool(of) {
            Ok(id) => id,
            Err(error) => return self.fault(error),
        };
        let pool = &self.world.pools[id];
        match (function, self.task) {
            (PoolFn::Used, _) => pool.used(),
            (PoolFn::Free, _) => pool.spec.cap - pool.used(),
            (PoolFn::Queued, _) => pool.queue().len() as i64 as f64,
            (PoolFn::Holders, _) => pool.holders() as i64 as f64,
            (PoolFn::BlockSize, _) => pool.shape.block.unwrap_or(0.0),
            (PoolFn::CachedIn, Some(task)) => prefixes::cached_in(self.world, task, id),
            (PoolFn::Matched, Some(task)) => prefixes::matched(self.world, task, id),
            (PoolFn::Offloaded, Some(task)) => prefixes::offloaded(self.world, task, id),
            (PoolFn::Allocated, Some(task)) => task.allocated(id),
            (_, None) => 0.0,
        }
    }

    #[inline(never)]
    fn stage_function(&self, function: StageFn, id: usize) -> Result<f64> {
        let (world, stage) = (self.world, &self.world.stages[id]);
        let work_in_transit = || {
            let here = world.in_transit.values().filter(|waiting| waiting.stages.contains(&id));
            here.map(|waiting| waiting.job.work).sum::<f64>()
        };
        Ok(match (function, &stage.server) {
            (StageFn::Busy, Server::Fifo(fifo)) => fifo.busy() as f64,
            (StageFn::Busy, Server::Engine(engine)) => world.engines[*engine].busy() as f64,
            (StageFn::Busy, _) => stage.present() as f64,
            (StageFn::Queue, _) => stage.jobs() as f64,
            (StageFn::Work, Server::Fifo(fifo)) => fifo.work(world.now) + work_in_transit(),
            (StageFn::Work, Server::Ps(ps)) => ps.work(world.now) + work_in_transit(),
            (StageFn::Work, Server::Shared { .. }) => world.flows.work(id, world.now) + work_in_transit(),
            (StageFn::Work, Server::Engine(engine)) => world.engines[*engine].work(&world.tasks),
            (StageFn::BudgetLeft, _) => engine::budget_left(world, world.engine_at(id)?)?,
            (StageFn::Backlog, _) => world.engines[world.engine_at(id)?].backlog(world),
            (StageFn::Ready, _) => scaling::ready_and_paid(world, id).0 as f64,
            (StageFn::Paid, _) => scaling::ready_and_paid(world, id).1 as f64,
            (StageFn::EstLambda, _) => stage.estimators.lambda(),
            (StageFn::EstRho, _) => stage.estimators.rho(),
            (StageFn::EstWait, _) => stage.estimators.wait(),
        })
    }
}
