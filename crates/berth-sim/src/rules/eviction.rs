//! Evicting cached prefixes to make room, and spilling them to another pool.

use berth_lang::program::Spill;
use smallvec::smallvec;

use super::{jobs, prefixes};
use crate::code::reads_state;
use crate::error::{Result, fail};
use crate::eval::{Keys, Locals, Scope, compare};
use crate::limits::{EVICTION_STEPS, SPILL_DEPTH};
use crate::state::World;
use crate::state::cache::{Span, SpanId};
use crate::state::footprint::Footprint;
use crate::state::pool::PoolId;
use crate::state::task::State;

/// Evicts until `need` has room beside what is used and cached, or nothing is left to evict.
#[inline]
pub(crate) fn make_room(world: &mut World<'_>, id: PoolId, need: Footprint) -> Result {
    let pool = &world.pools[id];
    if !pool.has_cache() || pool.excess(need).is_none() {
        Ok(())
    } else if pool.blocks().is_some() {
        evict_published(world, id, need);
        Ok(())
    } else {
        evict(world, id, need, 0)
    }
}

fn evict_published(world: &mut World<'_>, id: PoolId, need: Footprint) {
    let pool = &mut world.pools[id];
    let room = pool.spec.cap - pool.used() - pool.shape.weigh(need);
    pool.counters.evicted_units +=
        pool.blocks_mut(world.now).map_or(0.0, |blocks| blocks.evict_down_to(room));
}

fn evict(world: &mut World<'_>, id: PoolId, need: Footprint, depth: u32) -> Result {
    let spec = world.pools[id].spec;
    for _ in 0..EVICTION_STEPS {
        let Some(excess) = world.pools[id].excess(need) else { return Ok(()) };
        let Some(entry) = least_entry(world, id)? else { return Ok(()) };
        let pool = &mut world.pools[id];
        let span = pool.cache().span(entry);
        let piece = match pool.shape.block {
            None => span.length,
            Some(block) if pool.evicts_block_by_block || excess <= block * pool.shape.cached_weight() => {
                span.length.min(block)
            }
            Some(block) => span.length.min(pool.shape.up(excess / pool.shape.cached_weight()).max(block)),
        };
        let spilled = spec.spill.as_ref().map(|spill| (spill, Box::new(span.clone())));
        pool.counters.evicted_units += piece;
        pool.counters.evicted_entries += u64::from(pool.cache_mut(world.now).trim(entry, piece));
        if let Some((spec, span)) = spilled {
            spill(world, id, spec, &span, piece, depth)?;
        }
    }
    fail(format!("one allocation in `{}` evicts over {EVICTION_STEPS} blocks; use a larger block", spec.name))
}

fn entry_scope<'w, 'a>(world: &'w World<'a>, id: PoolId, span: &'w Span, size: f64) -> Scope<'w, 'a> {
    let session = world.tasks.live(span.owner).filter(|_| !span.dead);
    let waiting = session.is_some_and(|session| matches!(session.state, State::Queued(_)));
    let scope = Scope::pool(world, id).with(Locals::Entry { size, last: span.stamp.time, waiting });
    match session {
        Some(session) => scope.of(session),
        None => Scope { attributes: span.stamp.attributes.as_deref().unwrap_or(&[]), ..scope },
    }
}

#[inline(always)]
fn least_entry(world: &World<'_>, id: PoolId) -> Result<Option<SpanId>> {
    let pool = &world.pools[id];
    if pool.spec.evict_by.is_empty() { Ok(pool.cache().oldest()) } else { least_by_keys(world, id) }
}

#[inline(never)]
fn least_by_keys(world: &World<'_>, id: PoolId) -> Result<Option<SpanId>> {
    let (cache, keys) = (world.pools[id].cache(), &world.pools[id].spec.evict_by);
    let mut entries: Vec<SpanId> = cache.entries().collect();
    world.spend(entries.len())?;
    if keys.iter().any(reads_state) {
        entries.sort_by_key(|&entry| cache.span(entry).slot);
    }
    let mut least: Option<(Keys, u64, SpanId)> = None;
    for entry in entries {
        let span = cache.span(entry);
        let (values, release) = (entry_scope(world, id, span, span.length).keys(keys)?, span.stamp.release);
        if least.as_ref().is_none_or(|least| compare(&values, &least.0).then(release.cmp(&least.1)).is_lt()) {
            least = Some((values, release, entry));
        }
    }
    Ok(least.map(|(_, _, entry)| entry))
}

#[inline(never)]
fn spill(world: &mut World<'_>, id: PoolId, spec: &Spill, span: &Span, piece: f64, depth: u32) -> Result {
    world.spend(1)?;
    let scope = entry_scope(world, id, span, piece);
    if scope.value(&spec.when)? == 0.0 {
        return Ok(());
    }
    let work = scope.value(&spec.work)?.max(0.0);
    if depth >= SPILL_DEPTH {
        return fail(format!(
            "`{}` spills in a circle of full pools; end the chain of spills",
            world.pools[id].label()
        ));
    }
    let target = world.pool_members[spec.pool].start;
    evict(world, target, Footprint::default(), depth + 1)?;
    let stamp = prefixes::stamp(world, span.stamp.attributes.clone());
    world.pools[target].cache_mut(world.now).receive(span, piece, stamp);
    world.pools[id].counters.spills += 1;
    jobs::start(world, None, smallvec![world.stage_members[spec.stage].start], work)
}
