//! The cohort: an engine's steady decodes, served all at once in constant time.
//!
//! Members get the same tokens in the same iterations, so one counter, the `tick`, says how far each
//! has come. They cross into a new block at ticks that repeat with the block's size, so a bucket for
//! each remainder holds what they grow by together. A member's own job, hold and turn stand still as
//! they were when it joined, and are brought up to date when it leaves.
//!
//! A decode joins when its task emits a token together with the members, and leaves before anything
//! singles it out: its last token, the end of its window or its reservation, or a preemption. All that
//! happens on the plain path.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::state::footprint::{Footprint, Shape};
use crate::state::task::{Order, Task, TaskId};

/// Whole numbers below this, and their sums over any batch, are exact.
const LARGEST_EXACT: f64 = (1u64 << 32) as f64;

/// What growers take at one tick.
#[derive(Clone, Copy, Default)]
pub(super) struct Growth {
    pub(super) units: Footprint,
    /// The part of it that was promised to them under `reserve held`.
    pub(super) promised: Footprint,
}

/// What a member has of the cohort. Its task keeps this, so that leaving looks nothing up.
pub(crate) struct Member {
    joined: u64,
    /// Its last token follows the exit, and grows its memory as the others did.
    completes: bool,
    /// Its bucket, and what it adds to it.
    growth: Option<(usize, Growth)>,
}

/// Where the cohort stands in an iteration that gives each member this many tokens.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Service {
    None,
    /// It is in the batch, and its memory has grown.
    Granted(u64),
    /// The iteration has started, and positions count as advanced.
    Running(u64),
}

pub(super) struct Cohort {
    shape: Shape,
    len: usize,
    /// Each member by the last tick that it may reach as one, least first.
    exits: BinaryHeap<Reverse<(u64, Order, TaskId)>>,
    /// No member was admitted later than this.
    latest: Order,
    /// By tick modulo the block's size.
    buckets: Vec<Growth>,
    tick: u64,
    /// The present tick's bucket.
    bucket: usize,
    /// Members that leave before their last token.
    early_leavers: usize,
    service: Service,
    held: Footprint,
    remaining: f64,
    last_token: f64,
}

fn is_whole(x: f64) -> bool {
    x < LARGEST_EXACT && x == f64::from(x as u32)
}

impl Cohort {
    pub(super) fn new(shape: Shape) -> Self {
        Self {
            shape,
            len: 0,
            exits: BinaryHeap::new(),
            latest: Order::default(),
            buckets: Vec::new(),
            tick: 0,
            bucket: 0,
            early_leavers: 0,
            service: Service::None,
            held: Footprint::default(),
            remaining: 0.0,
            last_token: 0.0,
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub(super) fn is_served(&self) -> bool {
        self.service != Service::None
    }

    /// Members in a running iteration.
    pub(super) fn running(&self) -> usize {
        if matches!(self.service, Service::Running(_)) { self.len() } else { 0 }
    }

    /// What the members hold of the engine's memory.
    #[inline]
    pub(super) fn held(&self) -> Footprint {
        self.held
    }

    pub(super) fn remaining(&self) -> f64 {
        self.remaining
    }

    /// Whether a resident may have been admitted before some member.
    #[inline]
    pub(super) fn may_follow(&self, resident: Order) -> bool {
        resident < self.latest
    }

    /// The member that was admitted last, of those that are `eligible`.
    pub(super) fn last(&self, eligible: impl Fn(TaskId) -> bool) -> Option<(Order, TaskId)> {
        let members = self.exits.iter().map(|&Reverse((_, order, id))| Some((order, id)));
        members.fold(None, |last, member| match member {
            Some((_, id)) if member > last && eligible(id) => member,
            _ => last,
        })
    }

    /// Whether a decode whose last token came at this time would be in step with the members.
    pub(super) fn is_level_with(&self, last_token: f64) -> bool {
        self.service == Service::None && (self.is_empty() || self.last_token == last_token)
    }

    /// Takes in a decode whose task has just emitted a token, if it has some way to go unchanged. `held` is
    /// what it holds of the engine's memory, which is the pool that it grows in, if any.
    pub(super) fn join(&mut self, id: TaskId, task: &mut Task<'_>, held: Footprint, now: f64) -> bool {
        let (shape, job) = (self.shape, &task.job);
        let block = shape.block.unwrap_or(1.0);
        if self.buckets.is_empty() {
            self.buckets.resize(block as usize, Growth::default());
        }
        let (mut uniform, mut growth) = (f64::INFINITY, None);
        if let Some(part) = job.growing.and_then(|pool| task.part(pool)) {
            let slack = part.allocation - part.position;
            if slack < 0.0 || !is_whole(part.position) || !is_whole(part.allocation) {
                return false;
            }
            // It grows alike up to the end of its window or its reservation, whichever comes first.
            let ends = [shape.window, part.reserved].into_iter().filter(|&end| end > part.allocation);
            let limit = if slack < block {
                ends.reduce(f64::min).map_or(f64::INFINITY, |end| (end / block).floor() * block)
            } else {
                0.0
            };
            uniform = limit.max(part.allocation) - part.position;
            if limit > part.allocation {
                let units = shape.growth(part.allocation, part.allocation + block);
                let promised = if part.reserved > part.allocation { units } else { Footprint::default() };
                growth =
                    Some(((self.bucket + slack as usize) % self.buckets.len(), Growth { units, promised }));
            }
        }
        let (tokens, completes) = (uniform.min(job.remaining - 1.0), uniform >= job.remaining);
        if tokens < 1.0 || !is_whole(job.remaining) || !is_whole(held.tokens) || !is_whole(held.windowed) {
            return false;
        }
        if let Some((bucket, growth)) = growth {
            self.buckets[bucket].units += growth.units;
            self.buckets[bucket].promised += growth.promised;
        }
        self.exits.push(Reverse((self.tick + tokens as u64, job.order, id)));
        (self.len, self.latest) = (self.len + 1, self.latest.max(job.order));
        self.early_leavers += usize::from(!completes);
        self.held += held;
        self.remaining += job.remaining;
        self.last_token = now;
        task.member = Some(Member { joined: self.tick, completes, growth });
        true
    }

    /// Whether some member may have to leave before a step of this many tokens.
    #[inline]
    pub(super) fn has_exit_within(&self, stride: u64) -> bool {
        self.exits.peek().is_some_and(|&Reverse((exit, ..))| exit < self.tick + stride)
    }

    /// Whether all who must leave before a step of this many tokens would complete in it.
    #[inline]
    pub(super) fn exits_complete(&self, stride: u64) -> bool {
        stride == 1 && self.early_leavers == 0
    }

    /// Takes the next member off the list who must leave before a step of this many tokens.
    #[inline]
    pub(super) fn next_exit(&mut self, stride: u64) -> Option<TaskId> {
        self.has_exit_within(stride).then(|| self.exits.pop())?.map(|Reverse((.., id))| id)
    }

    /// Takes a member off the list before its time.
    pub(super) fn strike(&mut self, id: TaskId) {
        self.exits.retain(|&Reverse((.., member))| member != id);
    }

    /// Takes everybody off the list, and gives them in admission order.
    pub(super) fn strike_all(&mut self) -> Vec<(Order, TaskId)> {
        let mut members: Vec<_> = self.exits.drain().map(|Reverse((_, order, id))| (order, id)).collect();
        members.sort_unstable();
        members
    }

    /// Lets a member go who is off the list, with its state brought up to date, and says where its
    /// iteration stands. `None` if it is no member.
    pub(super) fn leave(&mut self, task: &mut Task<'_>, held: Footprint) -> Option<Service> {
        let member = task.member.take()?;
        self.len -= 1;
        self.early_leavers -= usize::from(!member.completes);
        let done = f64::from((self.tick - member.joined) as u32);
        let (granted, running) = match self.service {
            Service::None => (0.0, 0.0),
            Service::Granted(stride) => (stride as f64, 0.0),
            Service::Running(stride) => (stride as f64, stride as f64),
        };
        task.job.remaining -= done;
        task.session.turn.later += done;
        if done > 0.0 {
            task.last_token.decode_until(self.last_token);
        }
        self.remaining -= task.job.remaining;
        self.held -= held;
        if let Some(part) = task.job.growing.and_then(|pool| task.part_mut(pool)) {
            let grown = part.allocation.max(self.shape.up(part.position + done + granted));
            self.held -= self.shape.growth(part.allocation, grown);
            part.allocation = grown;
            let (pool, position) = (part.pool, part.position + done + running);
            if done + running > 0.0 {
                task.advance_to(pool, position);
            }
        }
        if let Some((bucket, growth)) = member.growth {
            self.buckets[bucket].units -= growth.units;
            self.buckets[bucket].promised -= growth.promised;
        }
        let service = self.service;
        if self.is_empty() {
            (self.service, self.latest) = (Service::None, Order::default());
        }
        Some(service)
    }

    /// What the members grow by in a step of this many tokens.
    #[inline]
    pub(super) fn growth(&self, stride: u64) -> Growth {
        (1..stride as usize).fold(self.buckets[self.bucket], |sum, ahead| {
            let next = self.buckets[(self.bucket + ahead) % self.buckets.len()];
            Growth { units: sum.units + next.units, promised: sum.promised + next.promised }
        })
    }

    /// Puts the cohort in the batch; the pool has given it this growth.
    #[inline]
    pub(super) fn grant(&mut self, stride: u64, growth: Growth) {
        self.service = Service::Granted(stride);
        self.held += growth.units;
    }

    #[inline]
    pub(super) fn start(&mut self) {
        if let Service::Granted(stride) = self.service {
            self.service = Service::Running(stride);
        }
    }

    /// Ends an iteration. If the cohort was in it, gives each member's tokens and the gap before them.
    #[inline]
    pub(super) fn finish(&mut self, now: f64) -> Option<(f64, f64)> {
        let Service::Running(stride) = std::mem::replace(&mut self.service, Service::None) else {
            return None;
        };
        self.tick += stride;
        self.bucket += stride as usize;
        while self.bucket >= self.buckets.len() {
            self.bucket -= self.buckets.len();
        }
        self.remaining -= (stride * self.len() as u64) as i64 as f64;
        Some((f64::from(stride as u32), now - std::mem::replace(&mut self.last_token, now)))
    }
}
