//! A pool's options agree with each other and with how it is used.

use crate::error::{Error, Result};
use crate::lower::Facts;
use crate::program::{Preempt, Program, StmtKind};

pub(super) fn check(program: &Program, facts: &Facts) -> Result<()> {
    let mut leased = vec![false; program.pools.len()];
    program
        .statements()
        .filter_map(|stmt| stmt.hold()?.leased())
        .for_each(|pool| leased[pool.declaration] = true);
    for (index, pool) in program.pools.iter().enumerate() {
        let is_memory = || program.engines().any(|(_, engine)| engine.memory == Some(index));
        let is_spilled_to =
            || program.pools.iter().any(|from| from.spill.as_ref().is_some_and(|to| to.pool == index));
        let is_dropped = || {
            program
                .statements()
                .any(|stmt| matches!(&stmt.kind, StmtKind::Drop(of) if of.declaration == index))
        };
        let publishes = pool.publish.is_some();
        let cause = match &pool.preempt {
            _ if !publishes && (pool.checkpoints.is_some() || pool.offload.is_some()) => {
                "`checkpoint` and `offload` need `publish scheduled;` or `publish computed;`"
            }
            _ if publishes && pool.block.is_none() => "it publishes whole blocks, so it needs a `block`",
            _ if publishes
                && (!pool.evict_by.is_empty() || pool.spill.is_some() || is_spilled_to() || is_dropped()) =>
            {
                "published blocks leave by `evict lru` alone, with no `evict by`, `spill` or `drop`"
            }
            Preempt::Leases { .. } if publishes => "it publishes its blocks, so its leases are not preempted",
            _ if pool.queue_every.is_some() && pool.admitted_by.is_some() => {
                "an engine admits its queue, so it has no `queue … every`"
            }
            Preempt::Leases { .. } if is_memory() => {
                "it is an engine's memory, whose leases are not preempted"
            }
            Preempt::Leases { .. } if !leased[index] => {
                "no hold leases it, so `preempt leases` has nothing to take"
            }
            Preempt::Leases { every: Some(_), .. } if pool.reserve_held => {
                "`preempt leases … every` lets it pass its cap, which `reserve held` forbids"
            }
            _ => continue,
        };
        return Err(
            Error::new(format!("pool `{}`: {cause}", pool.name)).or_at(facts.pools.get(index).copied())
        );
    }
    Ok(())
}
