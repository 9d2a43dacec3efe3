//! Sessions and their legs: what each has, holds and waits for.

use std::cell::OnceCell;
use std::ops::{Index, IndexMut};
use std::rc::Rc;

use berth_lang::program::{Expr, Phase};
use smallvec::SmallVec;

use super::cache::{Chain, Owner, Segment, SpanId};
use super::calendar::Ticket;
use super::footprint::{Footprint, Shape};
use super::pool::PoolId;
use crate::code::HoldCode;
use crate::engine::Member;
use crate::random::Stream;
use crate::stats::{LastToken, Turn};

pub(crate) type TaskId = u32;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum State {
    Ready,
    Executing,
    Queued(PoolId),
    /// Stalled in a `grow` statement.
    Growing(PoolId),
    /// A job on a plain stage, in that stage's slot.
    OnStage {
        stage: usize,
        slot: u32,
    },
    InFlow,
    /// Waiting for this event, the end of its run's latency.
    InTransit(Ticket),
    /// Admitted, and waiting for this event: the end of a load from an offload.
    Loading(Ticket),
    OnEngine(usize),
    Joining,
    #[default]
    Ended,
}

/// What a hold or lease has of one pool.
#[derive(Default)]
pub(crate) struct Part {
    pub(crate) pool: PoolId,
    /// Its index among the hold's demands.
    pub(crate) demand: usize,
    pub(crate) allocation: f64,
    pub(crate) position: f64,
    /// What it may grow to under `reserve held`.
    pub(crate) reserved: f64,
    /// The cached prefix that it read or has published, and the spans or nodes pinned for that.
    pub(crate) read: f64,
    pub(crate) pinned: Vec<SpanId>,
    /// Where it leaves cached blocks that had no checkpoint, and where its own latest one is. Both may be 0.
    pub(crate) branch_point: f64,
    pub(crate) checkpoint: f64,
}

impl Part {
    /// A copy that takes over the prefix that this part has read, which is no longer part of it.
    pub(crate) fn take_pins(&mut self) -> Part {
        let whole = Part { pinned: std::mem::take(&mut self.pinned), ..*self };
        (self.allocation, self.read) = ((self.allocation - self.read).max(0.0), 0.0);
        whole
    }

    /// The part of its reservation that is not allocated yet.
    pub(crate) fn promised(&self, shape: &Shape) -> Footprint {
        shape.growth(self.allocation, self.reserved)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum HoldKind {
    Body,
    Request,
    /// The pools that a request takes only once its connector has loaded.
    AfterLoad,
}

pub(crate) struct Hold<'a> {
    pub(crate) code: &'a HoldCode<'a>,
    pub(crate) kind: HoldKind,
    /// The instruction that asks for it.
    pub(crate) pc: usize,
    pub(crate) parts: SmallVec<[Part; 2]>,
    pub(crate) chain: Chain,
    /// A run has grown it or a `load` has filled it, so only its position counts as done.
    pub(crate) advanced: bool,
}

impl<'a> Hold<'a> {
    pub(crate) fn part(&self, pool: PoolId) -> Option<&Part> {
        self.parts.iter().find(|part| part.pool == pool)
    }

    pub(crate) fn cache(&self) -> Option<&'a Expr> {
        self.code.spec.cache.as_ref().filter(|_| self.kind != HoldKind::AfterLoad)
    }
}

/// An allocation that outlives its hold. Its position is what was done when the hold ended.
pub(crate) struct Lease<'a> {
    pub(crate) part: Part,
    pub(crate) chain: Chain,
    pub(crate) cache: Option<&'a Expr>,
    pub(crate) expiry: Option<Ticket>,
    pub(crate) suspended: bool,
    /// The final attributes of the leg that took it.
    pub(crate) attributes: Option<Rc<[f64]>>,
}

/// A resident's place in admission order: its session's admission number, then its job's number.
pub(crate) type Order = (u64, u64);

/// A job on an engine.
#[derive(Clone, Copy)]
pub(crate) struct Job {
    pub(crate) phase: Phase,
    pub(crate) order: Order,
    pub(crate) created: f64,
    pub(crate) remaining: f64,
    pub(crate) growing: Option<PoolId>,
    /// The position that its last tokens leave.
    pub(crate) final_position: f64,
    /// The last attempt that offered it tokens.
    pub(crate) offered: u64,
    pub(crate) stalled: bool,
    pub(crate) in_flight: bool,
    /// It is among its engine's plain residents.
    pub(crate) listed: bool,
}

impl Default for Job {
    fn default() -> Self {
        Self {
            phase: Phase::Prefill,
            order: (0, 0),
            created: 0.0,
            remaining: 0.0,
            growing: None,
            final_position: 0.0,
            offered: 0,
            stalled: false,
            in_flight: false,
            listed: true,
        }
    }
}

impl Job {
    /// The budget that it would use.
    pub(crate) fn want(&self, chunk: f64) -> f64 {
        self.remaining.min(if self.phase == Phase::Decode { 1.0 } else { chunk })
    }
}

/// The task's latest engine request.
#[derive(Clone, Copy, Default)]
pub(crate) struct Request {
    pub(crate) engine: usize,
    pub(crate) member: usize,
    pub(crate) return_pc: usize,
    pub(crate) input: f64,
    pub(crate) output: f64,
    pub(crate) known: f64,
    pub(crate) generated: f64,
    /// As of its latest admission.
    pub(crate) hit: f64,
    pub(crate) loaded: f64,
    pub(crate) preempted: bool,
    pub(crate) prefilled: bool,
    pub(crate) finished: bool,
}

/// What a session has and its legs share.
#[derive(Default)]
pub(crate) struct Session {
    pub(crate) turn: Turn,
    pub(crate) turns: u64,
    pub(crate) forks: u64,
    pub(crate) legs: u32,
    /// Where the workload goes on once the server has answered.
    pub(crate) return_pc: usize,
    pub(crate) trace_session: usize,
    /// Its request only warms the system, and is left out of the samples.
    pub(crate) is_uncounted: bool,
    /// The chain of its request's shared prefixes, made at its first use.
    pub(crate) trace_chain: OnceCell<Rc<[Segment]>>,
    /// By pool, the chain along which it last kept something, where that is not the plain one.
    pub(crate) kept_chains: Vec<(PoolId, Chain)>,
}

/// A session or a leg.
#[derive(Default)]
pub(crate) struct Task<'a> {
    pub(crate) state: State,
    pub(crate) pc: usize,
    pub(crate) serial: u64,
    /// The task of its session: itself, unless it is a leg.
    pub(crate) root: TaskId,
    /// Rises when the slot is reused.
    pub(crate) generation: u32,
    /// Rises when it is preempted or ended by another's doing.
    pub(crate) setbacks: u32,
    pub(crate) admission: Option<u64>,
    pub(crate) attributes: Vec<f64>,
    pub(crate) stream: Stream,
    /// The hold that it is queued for.
    pub(crate) asking: Option<Box<Hold<'a>>>,
    /// Outermost first.
    pub(crate) holds: SmallVec<[Box<Hold<'a>>; 2]>,
    /// Oldest first.
    pub(crate) leases: Vec<Lease<'a>>,
    pub(crate) job: Job,
    /// While its job is in its engine's cohort.
    pub(crate) member: Option<Member>,
    pub(crate) request: Request,
    pub(crate) last_token: LastToken,
    /// By pool, the position at which it was last preempted.
    pub(crate) preempted_at: Vec<(PoolId, f64)>,
    pub(crate) counted_stuck: bool,
    /// The last instant at which it became ready, and how often.
    pub(crate) wakes: (f64, u32),
    pub(crate) session: Session,
}

impl Task<'_> {
    pub(crate) fn owner(&self) -> Owner {
        Owner { task: self.root, serial: self.serial }
    }

    /// The index of the innermost hold on a pool.
    #[inline]
    pub(crate) fn hold_on(&self, pool: PoolId) -> Option<usize> {
        self.holds.iter().rposition(|hold| hold.part(pool).is_some())
    }

    /// The innermost hold's part of a pool.
    #[inline]
    pub(crate) fn part(&self, pool: PoolId) -> Option<&Part> {
        self.holds.iter().rev().find_map(|hold| hold.part(pool))
    }

    #[inline]
    pub(crate) fn part_mut(&mut self, pool: PoolId) -> Option<&mut Part> {
        self.holds.iter_mut().rev().find_map(|hold| hold.parts.iter_mut().find(|part| part.pool == pool))
    }

    /// The position in a pool; 0 without a hold on it.
    #[inline]
    pub(crate) fn position(&self, pool: Option<PoolId>) -> f64 {
        pool.and_then(|pool| self.part(pool)).map_or(0.0, |part| part.position)
    }

    /// Moves the position in a pool, after which only positions count as done in that hold.
    #[inline]
    pub(crate) fn advance_to(&mut self, pool: PoolId, position: f64) {
        for hold in self.holds.iter_mut().rev() {
            if let Some(part) = hold.parts.iter_mut().find(|part| part.pool == pool) {
                (part.position, hold.advanced) = (position, true);
                return;
            }
        }
    }

    /// The index of the oldest lease of a pool.
    pub(crate) fn lease_on(&self, pool: PoolId) -> Option<usize> {
        self.leases.iter().position(|lease| lease.part.pool == pool)
    }

    /// Its leases of a pool that are not suspended, oldest first.
    pub(crate) fn leased(&self, pool: PoolId) -> impl DoubleEndedIterator<Item = &Part> {
        self.leases
            .iter()
            .filter(move |lease| lease.part.pool == pool && !lease.suspended)
            .map(|lease| &lease.part)
    }

    /// The units that it holds or leases.
    #[inline(never)]
    pub(crate) fn allocated(&self, pool: PoolId) -> f64 {
        let parts = self.holds.iter().filter_map(|hold| hold.part(pool)).chain(self.leased(pool));
        parts.fold(0.0, |sum, part| sum + part.allocation)
    }

    #[inline]
    pub(crate) fn is_holder(&self, pool: PoolId) -> bool {
        self.part(pool).is_some() || self.leased(pool).next().is_some()
    }

    /// What all its holds have allocated in a pool.
    #[inline]
    pub(crate) fn held(&self, pool: PoolId, shape: &Shape) -> Footprint {
        let parts = self.holds.iter().filter_map(|hold| hold.part(pool));
        parts.fold(Footprint::default(), |sum, part| sum + shape.hold(part.allocation))
    }
}

/// Every task, in slots that are reused with their buffers.
#[derive(Default)]
pub(crate) struct Tasks<'a> {
    slots: Vec<Task<'a>>,
    vacant: Vec<TaskId>,
}

impl<'a> Index<TaskId> for Tasks<'a> {
    type Output = Task<'a>;
    #[inline]
    fn index(&self, id: TaskId) -> &Task<'a> {
        &self.slots[id as usize]
    }
}

impl<'a> IndexMut<TaskId> for Tasks<'a> {
    #[inline]
    fn index_mut(&mut self, id: TaskId) -> &mut Task<'a> {
        &mut self.slots[id as usize]
    }
}

impl<'a> Tasks<'a> {
    /// A new task that is its own session and has no attributes yet.
    #[inline]
    pub(crate) fn add(&mut self, serial: u64, pc: usize) -> TaskId {
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(Task::default());
            (self.slots.len() - 1) as TaskId
        });
        let task = &mut self[id];
        (task.state, task.pc, task.serial, task.root) = (State::Executing, pc, serial, id);
        task.generation = task.generation.wrapping_add(1);
        (task.admission, task.wakes, task.request.member, task.counted_stuck) = (None, (0.0, 0), 0, false);
        task.attributes.clear();
        task.preempted_at.clear();
        task.last_token = LastToken::default();
        task.session = Session::default();
        id
    }

    /// Frees the slot of a task that has ended and has no legs.
    #[inline]
    pub(crate) fn remove(&mut self, id: TaskId) {
        self.vacant.push(id);
    }

    /// The session's task, while it has not ended.
    pub(crate) fn live(&self, owner: Owner) -> Option<&Task<'a>> {
        Some(&self[owner.task]).filter(|task| {
            task.serial == owner.serial && task.root == owner.task && task.state != State::Ended
        })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (TaskId, &Task<'a>)> {
        (0..).zip(&self.slots).filter(|(_, task)| task.state != State::Ended)
    }

    /// With a hold each.
    pub(crate) fn bytes(&self, attributes: usize) -> usize {
        self.slots.len() * (size_of::<Task<'_>>() + size_of::<Hold<'_>>() + attributes * size_of::<f64>())
    }
}
