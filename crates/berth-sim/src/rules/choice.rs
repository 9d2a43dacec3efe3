//! `choose`: the first alternative whose keys are least.

use std::cmp::Ordering;

use berth_lang::program::{BinaryOp, Expr, PoolFn};
use smallvec::SmallVec;

use crate::error::{Result, fail};
use crate::eval::{Keys, Scope};
use crate::limits::REPETITIONS;
use crate::state::World;
use crate::state::pool::Pool;
use crate::state::task::TaskId;

#[inline(never)]
pub(super) fn choose(
    world: &mut World<'_>,
    id: TaskId,
    attribute: usize,
    count: &Expr,
    keys: &[Expr],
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
fn least_loaded(world: &World<'_>, attribute: usize, count: usize, keys: &[Expr]) -> Option<usize> {
    let (first, rest) = match keys {
        _ if !world.script.fast => return None,
        [Expr::Chain(first, rest)] if rest.iter().all(|(op, _)| *op == BinaryOp::Add) => {
            (&**first, &rest[..])
        }
        [key] => (key, &[][..]),
        _ => return None,
    };
    let mut terms = SmallVec::<[(bool, &[Pool<'_>]); 2]>::new();
    for term in rest.iter().map(|(_, term)| term).chain([first]) {
        let Expr::Pool(function @ (PoolFn::Holders | PoolFn::Queued), pool) = term else { return None };
        pool.index.as_ref().filter(|index| matches!(***index, Expr::Attribute(a) if a == attribute))?;
        let members = &world.pools[world.pool_members[pool.declaration].clone()];
        terms.push((*function == PoolFn::Holders, members.get(..count)?));
    }
    let terms = &terms[..];
    (0..count).min_by_key(|&member| {
        let load = |&(holders, pools): &(bool, &[Pool<'_>])| match holders {
            true => pools[member].holders(),
            false => pools[member].queue().len(),
        };
        terms.iter().map(load).sum::<usize>()
    })
}
