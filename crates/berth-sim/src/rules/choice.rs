//! `choose`: the first alternative whose keys are least.

use std::cmp::Ordering;
use std::ops::Range;
use std::rc::Rc;

use berth_lang::program::{BinaryOp, Expr, PoolFn};
use smallvec::SmallVec;

use crate::error::{Result, fail};
use crate::eval::{Keys, Scope};
use crate::limits::REPETITIONS;
use crate::state::World;
use crate::state::load_index::LoadIndex;
use crate::state::pool::PoolId;
use crate::state::task::TaskId;

/// Up to this many alternatives, looking at each is faster than keeping an index.
const MOST_SCANNED: usize = 16;
/// Up to this many, a debug build checks the index against a scan.
const MOST_CHECKED: usize = 64;

#[inline(never)]
pub(super) fn choose<'a>(
    world: &mut World<'a>,
    id: TaskId,
    attribute: usize,
    count: &Expr,
    keys: &'a [Expr],
) -> Result {
    let count = Scope::task(world, id).value(count)?;
    if !(0.0..=REPETITIONS).contains(&count) || count != f64::from(count as u32) {
        return fail(format!(
            "`choose` is over {count} alternatives; it takes a whole number from 0 to {REPETITIONS}"
        ));
    }
    let count = count as usize;
    let best = match least_loaded(world, attribute, count, keys) {
        Some(best) => best,
        None => least_by_keys(world, id, attribute, count, keys)?,
    };
    world.tasks[id].attributes[attribute] = best as f64;
    world.spend(count)
}

fn least_by_keys(
    world: &mut World<'_>,
    id: TaskId,
    attribute: usize,
    count: usize,
    keys: &[Expr],
) -> Result<usize> {
    let (mut best, mut buffer) = (0, Keys::from_elem(0.0, 2 * keys.len()));
    let (least, values) = buffer.split_at_mut(keys.len());
    for alternative in 0..count {
        world.tasks[id].attributes[attribute] = f64::from(alternative as u32);
        let scope = Scope::task(world, id);
        let mut order = if alternative == 0 { Ordering::Less } else { Ordering::Equal };
        for (place, key) in keys.iter().enumerate() {
            values[place] = scope.value(key)?;
            // The ordinary comparison: -0 equals 0, and a NaN neither wins nor loses.
            order = order.then(values[place].partial_cmp(&least[place]).unwrap_or(Ordering::Equal));
        }
        if order.is_lt() {
            best = alternative;
            least.copy_from_slice(values);
        }
    }
    Ok(best)
}

/// A fast path for the usual router, whose one key adds up `holders` and `queued` of the alternative's
/// own pools. Such a key is a whole number and cannot draw or fail, so it is counted and not evaluated.
/// Over a large family, only the members whose pools have changed since the last choice are counted again.
fn least_loaded<'a>(
    world: &mut World<'a>,
    attribute: usize,
    count: usize,
    keys: &'a [Expr],
) -> Option<usize> {
    let [key] = keys else { return None };
    let terms = load_terms(world, attribute, key).filter(|_| world.script.fast)?;
    let members = terms.iter().map(|(_, pools)| pools.len()).min().filter(|&members| count <= members)?;
    let known = world.load_indexes.iter().position(|(of, _)| std::ptr::eq(*of, key));
    let index = known.or_else(|| {
        (count > MOST_SCANNED).then(|| {
            let index = LoadIndex::new(members);
            for pool in terms.iter().flat_map(|(_, pools)| pools.clone()) {
                world.pools[pool].watchers.push(Rc::clone(&index.changes));
            }
            world.load_indexes.push((key, index));
            world.load_indexes.len() - 1
        })
    });
    let load_of = |member: usize| {
        let load = |(function, pools): &LoadTerm| match function {
            PoolFn::Holders => world.pools[pools.start + member].holders(),
            _ => world.pools[pools.start + member].queue().len(),
        };
        terms.iter().map(load).sum::<usize>()
    };
    let scan = || (0..count).min_by_key(|&member| load_of(member));
    let Some(index) = index.filter(|_| count > 0) else { return scan() };
    let least = world.load_indexes[index].1.least(count, load_of);
    debug_assert!(count > MOST_CHECKED || Some(least) == scan());
    Some(least)
}

/// `holders` or `queued`, and the members of the pool that it reads.
type LoadTerm = (PoolFn, Range<PoolId>);

/// The terms of a key that is such a sum.
fn load_terms(world: &World<'_>, attribute: usize, key: &Expr) -> Option<SmallVec<[LoadTerm; 2]>> {
    let (first, rest) = match key {
        Expr::Chain(first, rest) if rest.iter().all(|(op, _)| *op == BinaryOp::Add) => (&**first, &rest[..]),
        key => (key, &[][..]),
    };
    let mut terms = SmallVec::new();
    for term in rest.iter().map(|(_, term)| term).chain([first]) {
        let Expr::Pool(function @ (PoolFn::Holders | PoolFn::Queued), pool) = term else { return None };
        pool.index.as_ref().filter(|index| matches!(***index, Expr::Attribute(a) if a == attribute))?;
        terms.push((*function, world.pool_members[pool.declaration].clone()));
    }
    Some(terms)
}
