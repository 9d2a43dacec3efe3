//! Inside a hold, `cached` must be what that hold read of the cache.

use crate::error::{Result, refuse};
use crate::program::{Program, Stmt, StmtKind, attribute};

/// What `cached` holds, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cached {
    OutsideHolds,
    Read,
    Overwritten,
    NeverRead,
}

pub(super) fn check(program: &Program) -> Result<()> {
    follow(&program.workload.session, Cached::OutsideHolds, program).map(drop)
}

fn follow(block: &[Stmt], mut cached: Cached, program: &Program) -> Result<Cached> {
    for stmt in block {
        let [first, second] = super::blocks(stmt, program);
        if matches!(stmt.kind, StmtKind::While(..)) && cached == Cached::Read && admits(first, program) {
            cached = Cached::Overwritten;
        }
        check_reads(stmt, cached)?;
        cached = match &stmt.kind {
            StmtKind::Hold { hold, body } => {
                follow(body, if hold.cache.is_some() { Cached::Read } else { Cached::NeverRead }, program)?;
                if cached == Cached::Read { Cached::Overwritten } else { cached }
            }
            StmtKind::Fork(body) => follow(body, Cached::OutsideHolds, program).map(|_| cached)?,
            _ => follow(first, cached, program)?.max(follow(second, cached, program)?),
        };
    }
    Ok(cached)
}

fn admits(block: &[Stmt], program: &Program) -> bool {
    block.iter().any(|stmt| match stmt.kind {
        StmtKind::Hold { .. } => true,
        StmtKind::Fork(_) => false,
        _ => super::blocks(stmt, program).iter().any(|inner| admits(inner, program)),
    })
}

fn check_reads(stmt: &Stmt, cached: Cached) -> Result<()> {
    let clauses = stmt.hold().into_iter().flat_map(|hold| hold.header().chain(hold.ending()));
    let is_cached = |read| read == attribute::CACHED;
    match cached {
        Cached::OutsideHolds | Cached::Read => Ok(()),
        _ if !stmt.operands().chain(clauses).any(|read| read.find_attribute(is_cached).is_some()) => Ok(()),
        Cached::Overwritten => refuse!(stmt.at, "`cached` is read after an inner hold has overwritten it";
            "copy it first: `set hit = cached;`"),
        Cached::NeverRead => {
            refuse!(stmt.at, "`cached` is read in a hold that has no `cache`, where it is always 0";
            "add `cache (…)` after the hold's body")
        }
    }
}
