//! Asking for a hold, waiting in a queue, and being admitted.

use berth_lang::program::attribute;
use smallvec::SmallVec;

use super::{eviction, prefixes, publishing, sessions, ticks};
use crate::code::HoldCode;
use crate::error::{Result, fail, placed};
use crate::eval::{Keys, Locals, Scope, compare};
use crate::state::World;
use crate::state::footprint::Footprint;
use crate::state::pool::{Pool, PoolId, Waiter};
use crate::state::task::{Hold, HoldKind, Part, State, TaskId};
use crate::stats::CacheUse;

/// Queues a task for the hold at instruction `pc`, at the front if it was just `preempted`.
pub(crate) fn ask<'a>(
    world: &mut World<'a>,
    id: TaskId,
    code: &'a HoldCode<'a>,
    pc: usize,
    preempted: bool,
) -> Result {
    let scope = Scope::task(world, id);
    let kind = if code.is_request { HoldKind::Request } else { HoldKind::Body };
    let mut hold = Box::new(Hold { code, kind, pc, parts: SmallVec::new(), chain: None, advanced: false });
    for (demand, spec) in code.spec.demands.iter().enumerate() {
        let pool = scope.pool_id(&spec.pool)?;
        if hold.part(pool).is_some() {
            return fail(format!("the hold names `{}` twice", world.pools[pool].label()));
        }
        hold.parts.push(Part { pool, demand, ..Part::default() });
    }
    hold.chain = prefixes::chain(&scope, code, &world.tasks[id])?;
    world.tasks[id].pc = pc + 1;
    enqueue(world, id, hold, preempted)
}

/// Queues a task in its hold's first pool, or rejects it for a demand that can never fit.
pub(crate) fn enqueue<'a>(world: &mut World<'a>, id: TaskId, hold: Box<Hold<'a>>, preempted: bool) -> Result {
    let scope = Scope::task(world, id);
    let (mut too_small, mut backlog) = (None, 0.0);
    for part in &hold.parts {
        let (spec, [units_fixed, reserve_fixed]) =
            (&hold.code.spec.demands[part.demand], hold.code.fixed[part.demand]);
        let units = scope.amount(&spec.units, "a hold's units")?;
        let reserve = spec.reserve.as_ref().filter(|_| reserve_fixed);
        let reserve = reserve.map_or(Ok(0.0), |reserve| scope.amount(reserve, "a hold's `reserve`"))?;
        let pool = &world.pools[part.pool];
        let least = pool.shape.up(if units_fixed { units.max(reserve) } else { reserve });
        if pool.shape.weigh(pool.shape.hold(least)) > pool.spec.cap {
            too_small.get_or_insert(part.pool);
        }
        if pool.memory_of.is_some() {
            let task = &world.tasks[id];
            backlog = if hold.kind == HoldKind::Body { units } else { task.request.known };
            if publishes_for(pool, &hold) {
                backlog -= publishing::hit(world, task, &hold, part.pool, backlog).tokens;
            }
        }
    }
    if let Some(pool) = too_small {
        world.pools[pool].counters.rejected += 1;
        return sessions::reject(world, id);
    }
    let (first, waiter) = (hold.parts[0].pool, Waiter { task: id, since: world.now, preempted, backlog });
    (world.tasks[id].state, world.tasks[id].asking) = (State::Queued(first), Some(hold));
    let place = if preempted { 0 } else { place_in_queue(world, first, id)? };
    let pool = &mut world.pools[first];
    let selection_stands =
        pool.asleep && !preempted && pool.selects_front() && (place > 0 || pool.queue().is_empty());
    pool.add_waiter(world.now, place, waiter);
    if selection_stands && pool.admitter.is_none() {
        return Ok(());
    }
    ticks::need_queue_tick(world, first);
    world.reconsider(first);
    world.pools[first].asleep = selection_stands;
    Ok(())
}

/// Whether a hold reads and writes this pool's published blocks.
#[inline]
fn publishes_for(pool: &Pool<'_>, hold: &Hold<'_>) -> bool {
    pool.blocks().is_some() && hold.cache().is_some()
}

fn queue_keys(world: &World<'_>, pool: PoolId, task: TaskId, waited: f64) -> Result<Keys> {
    let scope = Scope::pool(world, pool).of(&world.tasks[task]);
    scope.with(Locals::Waiter { waited }).keys(&world.pools[pool].spec.queue_by)
}

/// Where a new waiter goes: last, or in a sorted queue behind the preempted and all whose keys are no greater.
#[inline]
fn place_in_queue(world: &World<'_>, id: PoolId, task: TaskId) -> Result<usize> {
    let pool = &world.pools[id];
    if !pool.keeps_queue_sorted {
        return Ok(pool.queue().len());
    }
    let own = queue_keys(world, id, task, 0.0)?;
    // The keys of the others were evaluated without a fault when they joined, and cannot have changed.
    let goes_first = |other: &Waiter| {
        queue_keys(world, id, other.task, 0.0).is_ok_and(|keys| compare(&keys, &own).is_le())
    };
    Ok(pool.queue().partition_point(|other| other.preempted || goes_first(other)))
}

/// The place of the waiter to try next, of those that are `eligible`.
#[inline]
pub(crate) fn select(
    world: &World<'_>,
    id: PoolId,
    eligible: impl Fn(&Waiter) -> bool,
) -> Result<Option<usize>> {
    let pool = &world.pools[id];
    let mut waiters = pool.queue().iter().enumerate().filter(|(_, waiter)| eligible(waiter)).peekable();
    let Some(&(front, waiter)) = waiters.peek() else { return Ok(None) };
    if pool.selects_front() || waiter.preempted {
        return Ok(Some(front));
    }
    world.spend(pool.queue().len())?;
    let mut least: Option<(usize, Keys)> = None;
    for (place, waiter) in waiters {
        let keys = queue_keys(world, id, waiter.task, world.now - waiter.since)?;
        if least.as_ref().is_none_or(|(_, least)| compare(&keys, least).is_lt()) {
            least = Some((place, keys));
        }
    }
    Ok(least.map(|(place, _)| place))
}

/// What a waiter asks of one pool, as evaluated for one attempt.
pub(crate) struct Ask {
    pub(crate) pool: PoolId,
    pub(crate) units: f64,
    /// The larger of its units and its `reserve`.
    pub(crate) need: f64,
    /// What it needs at every attempt, whatever happens while it waits.
    fixed_need: Option<f64>,
}

pub(crate) struct Terms {
    pub(crate) asks: SmallVec<[Ask; 2]>,
    /// The most that it reads from a cache.
    pub(crate) reuse: f64,
    hit: f64,
    loaded: f64,
}

/// Evaluates the header of the hold that a task waits for.
pub(crate) fn terms(world: &World<'_>, id: TaskId, hold: &Hold<'_>) -> Result<Terms> {
    let evaluate = || {
        let (task, spec, mut scope) = (&world.tasks[id], hold.code.spec, Scope::task(world, id));
        let reuse = spec.reuse.as_ref().map_or(Ok(f64::INFINITY), |reuse| scope.value(reuse))?.max(0.0);
        let mut terms = Terms { asks: SmallVec::new(), reuse, hit: 0.0, loaded: 0.0 };
        if hold.kind == HoldKind::Request {
            let engine = &world.engines[task.request.engine];
            let hit = engine.memory.map_or(0.0, |memory| match publishes_for(&world.pools[memory], hold) {
                true => publishing::hit(world, task, hold, memory, reuse).tokens,
                false => prefixes::cached_in(world, task, memory).min(reuse),
            });
            if let Some(connector) = &engine.spec.connector {
                terms.loaded =
                    scope.with(Locals::Request { hit, loaded: 0.0 }).amount(&connector.load, "a `load`")?;
            }
            (terms.hit, scope.locals) = (hit, Locals::Request { hit, loaded: terms.loaded });
        } else if hold.kind == HoldKind::AfterLoad {
            scope.locals = Locals::Request { hit: task.request.hit, loaded: 0.0 };
        }
        for part in &hold.parts {
            let (demand, fixed) = (&spec.demands[part.demand], hold.code.fixed[part.demand]);
            let units = scope.amount(&demand.units, "a hold's units")?;
            let reserve =
                demand.reserve.as_ref().map_or(Ok(0.0), |e| scope.amount(e, "a hold's `reserve`"))?;
            let need = units.max(reserve);
            let fixed_need = match fixed {
                [true, true] => Some(need),
                [true, false] => Some(units),
                [false, true] => Some(reserve),
                [false, false] => None,
            };
            terms.asks.push(Ask { pool: part.pool, units, need, fixed_need });
        }
        Ok(terms)
    };
    evaluate().map_err(|error| placed(error, world.script.code.instructions[hold.pc].at))
}

/// How much of a match an admission reads.
fn readable(world: &World<'_>, hold: &Hold<'_>, ask: &Ask, reuse: f64, matched: f64) -> f64 {
    let pool = &world.pools[ask.pool];
    let read = pool.shape.down(matched).min(pool.shape.down(reuse));
    if prefixes::in_pool(&hold.chain, pool).is_some() { read.min(pool.shape.up(ask.units)) } else { read }
}

#[inline]
pub(crate) fn fits(world: &World<'_>, id: TaskId, hold: &Hold<'_>, ask: &Ask, reuse: f64) -> bool {
    let pool = &world.pools[ask.pool];
    let need = pool.shape.hold(pool.shape.up(ask.need));
    if pool.fits(need, Footprint::default()) {
        return true;
    } else if publishes_for(pool, hold) {
        let hit =
            publishing::hit(world, &world.tasks[id], hold, ask.pool, reuse.min(pool.shape.up(ask.units)));
        return pool.fits(need - Footprint::cached(hit.pinned), Footprint::default());
    }
    prefixes::in_pool(&hold.chain, pool).is_some() && {
        let found = pool.cache().find(&hold.chain, world.tasks[id].serial);
        let pinned = pool.cache().pinned(&found, readable(world, hold, ask, reuse, found.length));
        pool.fits(need - Footprint::cached(pinned), Footprint::default())
    }
}

/// Admits the waiter at this place of a queue if it fits. If it cannot fit before some pool is
/// released, and would stay selected, the queue sleeps until then.
pub(crate) fn try_admit(world: &mut World<'_>, queue: PoolId, place: usize) -> Result<bool> {
    let waiter = world.pools[queue].queue()[place];
    let Some(hold) = world.tasks[waiter.task].asking.as_deref() else { return Ok(false) };
    let terms = terms(world, waiter.task, hold)?;
    let Some(ask) = terms.asks.iter().find(|ask| !fits(world, waiter.task, hold, ask, terms.reuse)) else {
        world.pools[queue].remove_waiter(world.now, place);
        world.pools[queue].record_wait(world.now - waiter.since);
        admit(world, waiter.task, &terms)?;
        return Ok(true);
    };
    let pool = &world.pools[ask.pool];
    // What other holds use of its chain grows only when one publishes, which wakes the queue as a release does.
    let publishes = publishes_for(pool, hold);
    let serial = world.tasks[waiter.task].serial;
    let shared =
        if publishes { publishing::find(pool, &hold.chain, serial, f64::INFINITY)[0].pinned } else { 0.0 };
    let never = |need: f64| {
        !pool.fits(pool.shape.hold(pool.shape.up(need)) - Footprint::cached(shared), Footprint::default())
    };
    if (world.pools[queue].selects_front() || waiter.preempted)
        && (publishes || prefixes::in_pool(&hold.chain, pool).is_none())
        && ask.fixed_need.is_some_and(never)
        && world.script.queues_sleep
    {
        world.pools[queue].asleep = true;
        if !world.pools[ask.pool].sleepers.contains(&queue) {
            world.pools[ask.pool].sleepers.push(queue);
        }
    }
    Ok(false)
}

fn admit(world: &mut World<'_>, id: TaskId, terms: &Terms) -> Result {
    let Some(mut hold) = world.tasks[id].asking.take() else { return Ok(()) };
    let (now, mut found, mut loads_from) = (world.now, CacheUse::default(), None);
    for (index, ask) in terms.asks.iter().enumerate() {
        let shape = world.pools[ask.pool].shape;
        let mut part = std::mem::take(&mut hold.parts[index]);
        let mut shared = 0.0;
        if publishes_for(&world.pools[ask.pool], &hold) {
            let task = &world.tasks[id];
            let hit = publishing::hit(world, task, &hold, ask.pool, terms.reuse.min(shape.up(ask.units)));
            shared = publishing::admit(world, task.serial, &hold.chain, &mut part, hit);
            found.without_checkpoint = (hit.matched - hit.tokens).max(0.0);
            if hit.loaded > 0.0 {
                (found.loaded, loads_from) = (hit.loaded, Some(ask.pool));
            }
        } else if hold.cache().is_some() && !world.pools[ask.pool].cache().is_empty() {
            let (pool, task) = (&world.pools[ask.pool], &world.tasks[id]);
            let found = pool.cache().find(prefixes::in_pool(&hold.chain, pool), task.serial);
            part.read = readable(world, &hold, ask, terms.reuse, found.length);
            let abandon =
                (part.read < shape.down(found.length)).then(|| prefixes::remembered(pool, &task.attributes));
            shared = part.read
                - world.pools[ask.pool].cache_mut(now).pin(&found, part.read, abandon, &mut part.pinned);
        }
        (part.allocation, part.position) = (shape.up(ask.units), part.position.max(part.read));
        let taken = shape.hold(part.allocation) - Footprint::cached(shared);
        eviction::make_room(world, ask.pool, taken)?;
        let pool = &mut world.pools[ask.pool];
        pool.allocate(now, taken);
        if pool.spec.reserve_held {
            part.reserved = shape.up(ask.need);
            pool.promise(Footprint::default(), part.promised(&shape));
        }
        if !world.tasks[id].is_holder(ask.pool) {
            pool.add_holder(now, id);
        }
        pool.counters.admissions += 1;
        found.hit = found.hit.max(part.position);
        hold.parts[index] = part;
    }
    let task = &mut world.tasks[id];
    task.admission = Some(world.numbers.admissions);
    world.numbers.admissions += 1;
    if hold.kind != HoldKind::AfterLoad {
        task.attributes[attribute::CACHED] = found.hit;
    }
    if hold.kind == HoldKind::Request {
        (task.request.hit, task.request.loaded) = (terms.hit, terms.loaded);
    }
    // Beside engines, a cache in another pool is somebody's bookkeeping, such as a router's.
    let saves_work =
        world.engines.is_empty() || terms.asks.iter().any(|ask| world.pools[ask.pool].memory_of.is_some());
    let (root, caches, by_engine) =
        (task.root, hold.cache().is_some() && saves_work, hold.kind == HoldKind::Request);
    task.holds.push(hold);
    let turn = &mut world.tasks[root].session.turn;
    if caches {
        turn.cache_use.get_or_insert(found);
    }
    if by_engine || world.pools[terms.asks[0].pool].admitter.is_some() {
        turn.admitted.get_or_insert(now);
    }
    match loads_from {
        Some(pool) => publishing::load(world, id, pool, found.loaded),
        None => world.wake(id)?,
    }
    Ok(())
}

/// A sweep's visit to a queue: admits until the selected waiter does not fit.
#[inline]
pub(crate) fn serve_queue(world: &mut World<'_>, id: PoolId) -> Result {
    let pool = &world.pools[id];
    if pool.asleep || pool.admitter.is_some() || pool.spec.queue_every.is_some() {
        return Ok(());
    }
    while let Some(place) = select(world, id, |_| true)? {
        if !try_admit(world, id, place)? {
            if !world.pools[id].asleep {
                world.agenda.pools.add(id);
            }
            break;
        }
    }
    Ok(())
}
