//! A pool's options agree with each other and with how it is used.

use crate::error::{Error, Result};
use crate::lower::Facts;
use crate::program::{Preempt, Program};

pub(super) fn check(program: &Program, facts: &Facts) -> Result<()> {
    let mut leased = vec![false; program.pools.len()];
    program
        .statements()
        .filter_map(|stmt| stmt.hold()?.leased())
        .for_each(|pool| leased[pool.declaration] = true);
    for (index, pool) in program.pools.iter().enumerate() {
        let is_memory = || program.engines().any(|(_, engine)| engine.memory == Some(index));
        let cause = match &pool.preempt {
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
