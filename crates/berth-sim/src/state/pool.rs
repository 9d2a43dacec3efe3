//! One member of a pool: its units, its queue and its counters.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use berth_lang::program::{self, Expr, Preempt, Var};

use super::blocks::{Blocks, Offload};
use super::cache::Cache;
use super::footprint::{Footprint, Shape};
use super::load_index::Changes;
use super::task::TaskId;
use crate::code::{is_fixed, reads_state};
use crate::limits::EPSILON;
use crate::observer::PoolSnapshot;
use crate::report::PoolReport;
use crate::stats::{Levels, Mean};

/// An index in pool order.
pub(crate) type PoolId = usize;

#[derive(Clone, Copy)]
pub(crate) struct Waiter {
    pub(crate) task: TaskId,
    pub(crate) since: f64,
    /// A preemption put it at the front, where it is selected whatever its keys.
    pub(crate) preempted: bool,
    /// The prompt tokens that an engine would have to compute for it, as of when it began to wait.
    pub(crate) backlog: f64,
}

/// A task stalled until the pool has room for it to grow by `amount`.
#[derive(Clone, Copy)]
pub(crate) struct Grower {
    pub(crate) task: TaskId,
    pub(crate) amount: f64,
}

/// Counts over the whole run.
#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) admissions: u64,
    pub(crate) evicted_entries: u64,
    pub(crate) evicted_units: f64,
    pub(crate) preemptions: u64,
    pub(crate) spills: u64,
    pub(crate) rejected: u64,
    pub(crate) stuck: u64,
}

/// Whatever a time average reads is private, and changes only by a method that is told the time.
pub(crate) struct Pool<'a> {
    pub(crate) spec: &'a program::Pool,
    pub(crate) member: usize,
    pub(crate) shape: Shape,
    /// The engine that admits the queue.
    pub(crate) admitter: Option<usize>,
    /// The engine whose memory this is.
    pub(crate) memory_of: Option<usize>,
    /// Otherwise an entry's key cannot change as it shrinks, so it stays the least and loses its blocks at once.
    pub(crate) evicts_block_by_block: bool,
    /// The keys of `queue by` cannot change while a task waits, so the queue is kept in their order.
    pub(crate) keeps_queue_sorted: bool,
    pub(crate) offload: Option<Box<Offload>>,
    /// The load indexes to tell when its holders or waiters change.
    pub(crate) watchers: Vec<Rc<RefCell<Changes>>>,
    pub(crate) growers: VecDeque<Grower>,
    /// The selected waiter cannot fit until some pool is released, and is not tried before.
    pub(crate) asleep: bool,
    /// The sleeping queues that wait for this pool.
    pub(crate) sleepers: Vec<PoolId>,
    pub(crate) leases: usize,
    pub(crate) queue_tick_pending: bool,
    pub(crate) lease_tick_pending: bool,
    pub(crate) counters: Counters,
    used: Footprint,
    /// Reserved under `reserve held`, and not allocated yet.
    promised: Footprint,
    cache: Cache,
    /// With `publish`, this takes the place of `cache`, which stays empty.
    blocks: Option<Box<Blocks>>,
    queue: VecDeque<Waiter>,
    /// The sum over the queue.
    backlog: f64,
    holders: usize,
    /// The holders as the pool admitted them, kept only where victims are chosen in that order.
    holder_order: Option<VecDeque<TaskId>>,
    /// Used, cached, queued and holders.
    levels: Levels<4>,
    peak_used: f64,
    wait: Mean,
}

impl<'a> Pool<'a> {
    pub(crate) fn new(spec: &'a program::Pool, member: usize, fast: bool) -> Self {
        let blocks = || Blocks::new(Shape::of(spec));
        let varies = |key: &Expr| reads_state(key) || key.any(&mut |e| *e == Expr::Var(Var::Size));
        Self {
            spec,
            member,
            shape: Shape::of(spec),
            admitter: None,
            memory_of: None,
            evicts_block_by_block: spec.spill.is_some() || spec.evict_by.iter().any(varies),
            keeps_queue_sorted: fast && !spec.queue_by.is_empty() && spec.queue_by.iter().all(is_fixed),
            offload: spec.offload.map(|_| Box::new(Offload { blocks: blocks(), link_free_at: 0.0 })),
            watchers: Vec::new(),
            growers: VecDeque::new(),
            asleep: false,
            sleepers: Vec::new(),
            leases: 0,
            queue_tick_pending: false,
            lease_tick_pending: false,
            counters: Counters::default(),
            used: Footprint::default(),
            promised: Footprint::default(),
            cache: Cache::default(),
            blocks: spec.publish.map(|_| Box::new(blocks())),
            queue: VecDeque::new(),
            backlog: 0.0,
            holders: 0,
            holder_order: (spec.preempt != Preempt::None).then(VecDeque::new),
            levels: Levels::default(),
            peak_used: 0.0,
            wait: Mean::default(),
        }
    }

    /// Makes it an engine's memory, whose victims are that engine's residents, and gives its shape.
    pub(crate) fn serve_as_memory(&mut self, engine: usize) -> Shape {
        (self.memory_of, self.holder_order) = (Some(engine), None);
        self.shape
    }

    /// `name` or `name[i]`.
    pub(crate) fn label(&self) -> String {
        match self.spec.size {
            Some(_) => format!("{}[{}]", self.spec.name, self.member),
            None => self.spec.name.clone(),
        }
    }

    #[inline]
    pub(crate) fn used(&self) -> f64 {
        self.shape.weigh(self.used)
    }

    #[inline]
    fn cached(&self) -> f64 {
        match &self.blocks {
            Some(blocks) => blocks.idle_units(),
            None => self.shape.cached_weight() * self.cache.total(),
        }
    }

    /// Whether anything is cached that an allocation might have to evict.
    #[inline]
    pub(crate) fn has_cache(&self) -> bool {
        self.blocks.as_ref().map_or(!self.cache.is_empty(), |blocks| blocks.has_idle())
    }

    pub(crate) fn cache_bytes(&self, attributes: usize) -> usize {
        let tiers = self.blocks().into_iter().chain(self.offload.as_ref().map(|offload| &offload.blocks));
        self.cache.bytes(attributes) + tiers.map(Blocks::bytes).sum::<usize>()
    }

    #[inline]
    pub(crate) fn blocks(&self) -> Option<&Blocks> {
        self.blocks.as_deref()
    }

    /// The waiter to try next is always the first of the queue.
    #[inline]
    pub(crate) fn selects_front(&self) -> bool {
        self.spec.queue_by.is_empty() || self.keeps_queue_sorted
    }

    pub(crate) fn backlog(&self) -> f64 {
        self.backlog
    }

    pub(crate) fn holders(&self) -> usize {
        self.holders
    }

    pub(crate) fn holder_order(&self) -> impl DoubleEndedIterator<Item = TaskId> {
        self.holder_order.iter().flatten().copied()
    }

    #[inline]
    pub(crate) fn queue(&self) -> &VecDeque<Waiter> {
        &self.queue
    }

    #[inline]
    pub(crate) fn cache(&self) -> &Cache {
        &self.cache
    }

    /// Whether `need` fits once the cache is evicted. `own` is the part of the promises made to the asker.
    #[inline]
    pub(crate) fn fits(&self, need: Footprint, own: Footprint) -> bool {
        let promised = if self.spec.reserve_held { self.shape.weigh(self.promised - own) } else { 0.0 };
        self.used() + promised + self.shape.weigh(need) <= self.spec.cap + EPSILON
    }

    /// The units to evict before `need` has room, if any.
    #[inline]
    pub(crate) fn excess(&self, need: Footprint) -> Option<f64> {
        let total = self.used() + self.cached() + self.shape.weigh(need);
        (total > self.spec.cap + EPSILON).then_some(total - (self.spec.cap + EPSILON))
    }

    #[inline]
    fn integrate(&mut self, now: f64) {
        if self.levels.is_behind(now) {
            let used = self.used();
            if used > self.peak_used {
                self.peak_used = used;
            }
            self.levels.advance(
                now,
                [used, self.cached(), self.queue.len() as i64 as f64, self.holders as i64 as f64],
            );
        }
    }

    #[inline(always)]
    pub(crate) fn allocate(&mut self, now: f64, units: Footprint) {
        self.integrate(now);
        self.used += units;
    }

    #[inline]
    pub(crate) fn free(&mut self, now: f64, units: Footprint) {
        self.integrate(now);
        self.used -= units;
    }

    /// Replaces a hold's outstanding reservation.
    #[inline]
    pub(crate) fn promise(&mut self, before: Footprint, after: Footprint) {
        if self.spec.reserve_held {
            self.promised += after - before;
        }
    }

    pub(crate) fn cache_mut(&mut self, now: f64) -> &mut Cache {
        self.integrate(now);
        &mut self.cache
    }

    pub(crate) fn blocks_mut(&mut self, now: f64) -> Option<&mut Blocks> {
        self.integrate(now);
        self.blocks.as_deref_mut()
    }

    /// Forgets everything that is cached and not in use, in the offload too.
    pub(crate) fn empty_cache(&mut self, now: f64) {
        self.integrate(now);
        while let Some(entry) = self.cache.oldest() {
            self.cache.trim(entry, f64::INFINITY);
        }
        let offloaded = self.offload.as_mut().map(|offload| &mut offload.blocks);
        for blocks in self.blocks.as_deref_mut().into_iter().chain(offloaded) {
            blocks.evict_down_to(0.0);
        }
    }

    /// Precedes every change to the holders or the queue.
    #[inline]
    fn load_changes(&mut self, now: f64) {
        self.integrate(now);
        self.watchers.iter().for_each(|changes| changes.borrow_mut().add(self.member));
    }

    #[inline]
    pub(crate) fn add_waiter(&mut self, now: f64, place: usize, waiter: Waiter) {
        self.load_changes(now);
        self.backlog += waiter.backlog;
        match place == self.queue.len() {
            true => self.queue.push_back(waiter),
            false => self.queue.insert(place, waiter),
        }
    }

    #[inline]
    pub(crate) fn remove_waiter(&mut self, now: f64, place: usize) {
        self.load_changes(now);
        self.backlog -= self.queue.remove(place).map_or(0.0, |waiter| waiter.backlog);
    }

    pub(crate) fn record_wait(&mut self, wait: f64) {
        self.wait.add(wait);
    }

    pub(crate) fn add_holder(&mut self, now: f64, task: TaskId) {
        self.load_changes(now);
        self.holders += 1;
        if let Some(order) = &mut self.holder_order {
            order.push_back(task);
        }
    }

    pub(crate) fn remove_holder(&mut self, now: f64, task: TaskId) {
        self.load_changes(now);
        self.holders -= 1;
        if let Some(order) = &mut self.holder_order
            && let Some(place) = order.iter().position(|&holder| holder == task)
        {
            order.remove(place);
        }
    }

    /// Gives `from`'s place among the holders to `to`.
    pub(crate) fn rename_holder(&mut self, from: TaskId, to: TaskId) {
        for holder in self.holder_order.iter_mut().flatten().filter(|holder| **holder == from) {
            *holder = to;
        }
    }

    /// Forgets the warm-up.
    pub(crate) fn start_measuring(&mut self, now: f64) {
        self.levels = Levels::from(now);
        self.wait = Mean::default();
        self.peak_used = 0.0;
    }

    pub(crate) fn snapshot(&self) -> PoolSnapshot {
        PoolSnapshot {
            used: self.used(),
            cached: self.cached(),
            queued: self.queue.len(),
            holders: self.holders,
            admissions: self.counters.admissions,
            preemptions: self.counters.preemptions,
        }
    }

    pub(crate) fn report(&mut self, end: f64, span: f64, over_cap: Option<(String, f64)>) -> PoolReport {
        self.integrate(end);
        let [mean_used, mean_cached, mean_queue, mean_holders] = self.levels.means(span);
        PoolReport {
            name: self.spec.name.clone(),
            index: self.spec.size.map(|_| self.member),
            mean_used,
            mean_cached,
            mean_queue,
            mean_holders,
            mean_wait: self.wait.value(),
            admissions: self.counters.admissions,
            evicted_entries: self.counters.evicted_entries,
            evicted_units: self.counters.evicted_units,
            preemptions: self.counters.preemptions,
            spills: self.counters.spills,
            rejected: self.counters.rejected,
            stuck: self.counters.stuck,
            over_cap,
            growing_at_end: self.growers.len() as u64,
            growing_stalled: !self.growers.is_empty() && self.growers.len() == self.holders,
            peak_used: self.peak_used.max(self.used()),
        }
    }
}
