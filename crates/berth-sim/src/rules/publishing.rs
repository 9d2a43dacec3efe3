//! Pools with `publish`: what a hold finds in them, loads from their offload, shares as it runs, and leaves.

use berth_lang::program::{Prefix, Publish};

use super::eviction;
use crate::error::Result;
use crate::state::World;
use crate::state::blocks::{Blocks, PrefixMatch};
use crate::state::cache::{Chain, Segment};
use crate::state::calendar::Event;
use crate::state::footprint::Footprint;
use crate::state::pool::{Pool, PoolId};
use crate::state::task::{Hold, Part, State, Task, TaskId};

/// Calls `read` with the segments of a chain, which for the plain chain is the session's own.
#[inline]
fn with_segments<T>(chain: &Chain, serial: u64, read: impl FnOnce(&[Segment]) -> T) -> T {
    read(chain.as_deref().unwrap_or(&[Segment::private(serial)]))
}

/// What a chain finds in the pool itself, and in its offload.
pub(crate) fn find(pool: &Pool<'_>, chain: &Chain, serial: u64, limit: f64) -> [PrefixMatch; 2] {
    let tiers = [pool.blocks(), pool.offload.as_ref().map(|offload| &offload.blocks)];
    with_segments(chain, serial, |segments| {
        tiers.map(|blocks| blocks.map_or_else(PrefixMatch::default, |blocks| blocks.find(segments, limit)))
    })
}

/// The whole blocks of a chain that are cached, whether or not a hold could start from their end.
pub(crate) fn matched_in(blocks: &Blocks, chain: &Chain, serial: u64) -> f64 {
    with_segments(chain, serial, |segments| blocks.find(segments, f64::INFINITY).matched)
}

/// The tokens that a hold need not compute.
#[derive(Clone, Copy, Default)]
pub(crate) struct Hit {
    pub(crate) tokens: f64,
    /// Those of them that are in the pool itself, and those of these that other holds are using.
    pub(crate) in_pool: f64,
    pub(crate) pinned: f64,
    /// Those of them that must first be loaded from the offload.
    pub(crate) loaded: f64,
    /// How far the cached blocks go. That is beyond `tokens` if no checkpoint stands at their end.
    pub(crate) matched: f64,
}

/// What a hold that reads at most `limit` tokens would find, if it were admitted now.
pub(crate) fn hit(world: &World<'_>, task: &Task<'_>, hold: &Hold<'_>, id: PoolId, limit: f64) -> Hit {
    let (pool, session) = (&world.pools[id], &world.tasks[task.root].session);
    let [own, offloaded] = find(pool, &hold.chain, task.serial, limit);
    // A logged hit stands for the turn's first admission to an engine, and takes the request's own memory.
    let takes_logged = pool.memory_of.is_some()
        && session.turn.cache_use.is_none()
        && matches!(hold.code.spec.prefix, Some(Prefix::Trace));
    let logged = if takes_logged { world.script.source.logged_hit(session.trace_session) } else { 0.0 };
    let without_loading = own.resumable.max(pool.shape.down(logged.min(limit)));
    Hit {
        tokens: without_loading.max(offloaded.resumable),
        in_pool: own.resumable,
        pinned: own.pinned.min(own.resumable),
        loaded: (offloaded.resumable - without_loading).max(0.0),
        matched: own.matched.max(offloaded.matched),
    }
}

/// Starts a part from its hit. Gives the tokens that it shares with other holds, which it need not allocate.
pub(crate) fn admit(world: &mut World<'_>, serial: u64, chain: &Chain, part: &mut Part, hit: Hit) -> f64 {
    let pool = &mut world.pools[part.pool];
    let needs_checkpoints = pool.shape.needs_checkpoints();
    (part.position, part.branch_point) =
        (hit.tokens, if hit.matched > hit.tokens { hit.matched } else { 0.0 });
    with_segments(chain, serial, |segments| {
        if let Some(offload) = pool.offload.as_mut().filter(|_| hit.loaded > 0.0) {
            offload.blocks.store(segments, hit.tokens, &[hit.tokens][..usize::from(needs_checkpoints)]);
        }
        let Some(blocks) = pool.blocks_mut(world.now) else { return 0.0 };
        part.read = hit.in_pool;
        let newly_pinned = blocks.pin(segments, &mut part.pinned, 0.0, part.read);
        if needs_checkpoints {
            blocks.save_checkpoint(&part.pinned, part.read);
        }
        part.read - newly_pinned
    })
}

/// Makes an admitted task wait until its pool's link has copied these tokens from the offload.
pub(crate) fn load(world: &mut World<'_>, id: TaskId, pool: PoolId, tokens: f64) {
    let pool = &mut world.pools[pool];
    let (Some(offload), Some(spec)) = (&mut pool.offload, pool.spec.offload) else { return };
    offload.link_free_at =
        offload.link_free_at.max(world.now) + pool.shape.weigh(pool.shape.hold(tokens)) / spec.rate;
    world.tasks[id].state =
        State::Loading(world.calendar.add(offload.link_free_at, Event::LoadEnd { task: id }));
}

/// Shares a part's blocks up to `position`. Where another hold has computed the same, one copy is freed.
fn share(pool: &mut Pool<'_>, now: f64, segments: &[Segment], part: &mut Part, position: f64) {
    let described: f64 = segments.iter().map(|segment| segment.length).sum();
    let to = pool.shape.down(position.min(described));
    if let Some(blocks) = pool.blocks_mut(now).filter(|_| to > part.read) {
        let newly_pinned = blocks.pin(segments, &mut part.pinned, part.read, to);
        pool.free(now, Footprint::cached(to - std::mem::replace(&mut part.read, to) - newly_pinned));
    }
}

/// A chunk of a task's prefill, which reaches `position`, has been scheduled or computed.
#[inline]
pub(crate) fn prefill_reaches(world: &mut World<'_>, id: TaskId, moment: Publish, position: f64) -> Result {
    match world.tasks[id].job.growing {
        Some(pool) if world.pools[pool].spec.publish == Some(moment) => publish(world, id, pool, position),
        _ => Ok(()),
    }
}

fn publish(world: &mut World<'_>, id: TaskId, pool_id: PoolId, position: f64) -> Result {
    let (task, pool, now) = (&mut world.tasks[id], &mut world.pools[pool_id], world.now);
    let (serial, is_last) = (task.serial, position >= task.job.final_position);
    let Some(level) = task.hold_on(pool_id).filter(|&level| task.holds[level].cache().is_some()) else {
        return Ok(());
    };
    let Hold { chain, parts, .. } = &mut *task.holds[level];
    let Some(part) = parts.iter_mut().find(|part| part.pool == pool_id) else { return Ok(()) };
    with_segments(chain, serial, |segments| {
        share(pool, now, segments, part, position);
        // The last token of a prompt is always computed, so the same prompt could not use a later checkpoint.
        part.checkpoint = match (is_last, pool.spec.checkpoints) {
            (true, _) => pool.shape.down(position - 1.0).min(part.read),
            (false, Some(_)) => part.read,
            (false, None) => 0.0,
        };
        let checkpoints =
            [part.branch_point, part.checkpoint].map(|at| if at <= part.read { at } else { 0.0 });
        let checkpoints = &checkpoints[..if pool.shape.needs_checkpoints() { 2 } else { 0 }];
        if let Some(blocks) = pool.blocks_mut(now) {
            checkpoints.iter().for_each(|&position| blocks.save_checkpoint(&part.pinned, position));
        }
        if let Some((offload, spec)) = pool.offload.as_mut().zip(pool.spec.offload).filter(|_| is_last) {
            offload.blocks.store(segments, part.read, checkpoints);
            offload.blocks.evict_down_to(spec.cap);
        }
    });
    world.made_room(pool_id);
    make_room_for_checkpoints(world, pool_id)
}

/// A new checkpoint takes units of the pool, or one of its slots.
fn make_room_for_checkpoints(world: &mut World<'_>, id: PoolId) -> Result {
    let pool = &mut world.pools[id];
    let slots =
        pool.spec.checkpoints.map(|saved| saved.slots - saved.slots_of_a_holder * pool.holders() as f64);
    if let Some((slots, blocks)) = slots.zip(pool.blocks_mut(world.now)) {
        blocks.limit_checkpoints(slots);
    }
    eviction::make_room(world, id, Footprint::default())
}

/// Frees a part, whose first `keep` tokens stay cached, as does whatever it has shared already.
pub(crate) fn release(
    world: &mut World<'_>,
    serial: u64,
    chain: &Chain,
    part: &mut Part,
    keep: f64,
) -> Result {
    let (pool, now) = (&mut world.pools[part.pool], world.now);
    with_segments(chain, serial, |segments| share(pool, now, segments, part, keep));
    let (shape, every) = (pool.shape, pool.spec.checkpoints.map(|saved| saved.every));
    let Some(blocks) = pool.blocks_mut(now) else { return Ok(()) };
    if shape.needs_checkpoints() {
        blocks.save_checkpoint(&part.pinned, part.checkpoint);
        let of_decode = every.map(|every| shape.down((part.read / every).floor() * every));
        if let Some(position) =
            of_decode.filter(|&position| part.checkpoint > 0.0 && position > part.checkpoint)
        {
            blocks.save_checkpoint(&part.pinned, position);
        }
    }
    let idle = blocks.release(&part.pinned, part.read);
    pool.free(now, shape.hold(part.allocation) - Footprint::cached(part.read - idle));
    make_room_for_checkpoints(world, part.pool)
}
