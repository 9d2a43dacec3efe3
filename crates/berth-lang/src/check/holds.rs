//! A hold can be granted, and what acts on a pool stands inside a hold of it.

use crate::error::{Result, refuse};
use crate::program::{
    Expr, Hold, Position, Prefix, Program, Ref, Stmt, StmtKind, Var, attribute, statements,
};
use crate::tree::preorder;

struct Nest<'p> {
    program: &'p Program,
    leased: Vec<&'p Ref>,
    /// The pools of the enclosing holds of this session or leg.
    held: Vec<&'p Ref>,
}

pub(super) fn check(program: &Program) -> Result<()> {
    let leased = program.statements().filter_map(|stmt| stmt.hold()?.leased()).collect();
    Nest { program, leased, held: Vec::new() }.block(&program.workload.session)
}

impl<'p> Nest<'p> {
    fn block(&mut self, block: &'p [Stmt]) -> Result<()> {
        for stmt in block {
            let outer = self.held.len();
            match &stmt.kind {
                StmtKind::Hold { hold, body } => self.enter(stmt.at, hold, body)?,
                StmtKind::Fork(body) => {
                    if let Some(pool) = self.preempting() {
                        refuse!(
                            stmt.at,
                            "this `fork` is in a hold of `{pool}`, which a preemption would run again"
                        );
                    }
                    let held = std::mem::take(&mut self.held);
                    self.block(body)?;
                    self.held = held;
                    continue;
                }
                StmtKind::Drop(_) => {}
                _ => stmt.pools().into_iter().try_for_each(|pool| self.acts_on(pool, stmt))?,
            }
            super::blocks(stmt, self.program).into_iter().try_for_each(|inner| self.block(inner))?;
            self.held.truncate(outer);
        }
        Ok(())
    }

    fn name(&self, pool: &Ref) -> &'p str {
        &self.program.pools[pool.declaration].name
    }

    fn preempting(&self) -> Option<&'p str> {
        self.held
            .iter()
            .find(|pool| self.program.pools[pool.declaration].preempts_holds())
            .map(|pool| self.name(pool))
    }

    fn enter(&mut self, at: Position, hold: &'p Hold, body: &'p [Stmt]) -> Result<()> {
        check_demands(at, hold, self.program)?;
        check_cache(at, hold, self.program)?;
        check_prefix(at, hold, self.program)?;
        self.held.extend(hold.demands.iter().map(|demand| &demand.pool));
        let indices = || hold.demands.iter().filter_map(|demand| demand.pool.index.as_deref());
        if indices().all(|index| index.as_number().is_some()) {
            return Ok(());
        }
        let assigned = assigned(body, self.program);
        if let Some(read) = indices().find_map(|index| index.find_attribute(|read| assigned[read])) {
            refuse!(at, "the hold's body assigns `{}`, which its index reads", self.program.attributes[read]);
        }
        let is_set_by_admission = |read| matches!(read, attribute::CACHED | attribute::COMPUTED);
        match self.preempting() {
            Some(pool)
                if indices()
                    .any(|index| moves(index) || index.find_attribute(is_set_by_admission).is_some()) =>
            {
                refuse!(at, "`{pool}` may preempt this hold, whose index would then name another member";
                    "`set` or `choose` the index into an attribute first")
            }
            _ => Ok(()),
        }
    }

    fn acts_on(&self, pool: &Ref, stmt: &Stmt) -> Result<()> {
        let (name, takes_lease) =
            (self.name(pool), !matches!(stmt.kind, StmtKind::Load(..) | StmtKind::Run(_)));
        if self.held.contains(&pool) {
            if pool.index.as_deref().is_some_and(moves) {
                refuse!(stmt.at, "the index of `{name}` may name another member than when the hold began";
                    "`set` or `choose` the index into an attribute first");
            }
        } else if !(takes_lease && self.leased.contains(&pool)) {
            let how = if takes_lease { "holds or leases" } else { "holds" };
            refuse!(stmt.at, "nothing {how} `{name}` here"; "write the pool as its hold does, index included");
        }
        Ok(())
    }
}

fn moves(index: &Expr) -> bool {
    index.reads_state() || index.reads(Var::Now) || index.any(&mut |term| matches!(term, Expr::Draw(..)))
}

fn assigned(body: &[Stmt], program: &Program) -> Vec<bool> {
    let mut assigned = vec![false; program.attributes.len()];
    let mut turns = false;
    for stmt in preorder(body, Stmt::blocks) {
        turns |= stmt.kind == StmtKind::Turn;
        stmt.assigned().into_iter().for_each(|attribute| assigned[attribute] = true);
    }
    if turns {
        assigned[attribute::TURN_NO..=attribute::MORE].fill(true);
        let of_turn = statements(&program.workload.turn).chain(statements(&program.server));
        of_turn.filter_map(Stmt::assigned).for_each(|attribute| assigned[attribute] = true);
    }
    assigned
}

fn check_demands(at: Position, hold: &Hold, program: &Program) -> Result<()> {
    for (place, demand) in hold.demands.iter().enumerate() {
        let pool = &program.pools[demand.pool.declaration];
        if hold.demands[..place].iter().any(|earlier| earlier.pool == demand.pool) {
            refuse!(at, "the hold takes `{}` twice", pool.name; "take it once, with the units added");
        }
        let asked = [&demand.units]
            .into_iter()
            .chain(&demand.reserve)
            .filter_map(Expr::as_number)
            .fold(0.0, f64::max);
        let units = pool.block.map_or(asked, |block| (asked / block).ceil() * block);
        if units > pool.cap && units > 0.0 && pool.window.is_none() {
            refuse!(at, "the hold waits for {units} units of `{}`, whose cap is {}", pool.name, pool.cap);
        }
    }
    Ok(())
}

/// The rules that a `taking` shares.
pub(super) fn check_cache(at: Position, hold: &Hold, program: &Program) -> Result<()> {
    let mut pools = hold.demands.iter().map(|demand| &program.pools[demand.pool.declaration]);
    if hold.cache.is_none() && (hold.reuse.is_some() || hold.prefix.is_some()) {
        refuse!(at, "without `cache`, nothing is read for `reuse` or `prefix`"; "add a `cache (…)` clause");
    } else if hold.cache.is_some()
        && let Some(pool) =
            pools.find(|pool| pool.publish.is_none() && pool.window.is_some_and(|window| window.share == 1.0))
    {
        refuse!(at, "`{}` keeps only a window of every token, so there is no prefix to `cache`", pool.name);
    }
    Ok(())
}

fn check_prefix(at: Position, hold: &Hold, program: &Program) -> Result<()> {
    let Some(prefix) = &hold.prefix else { return Ok(()) };
    let mut pools = hold.demands.iter().map(|demand| demand.pool.declaration);
    let is_spilled_to =
        |pool| program.pools.iter().any(|from| from.spill.as_ref().is_some_and(|to| to.pool == pool));
    if pools.clone().all(|pool| program.pools[pool].block.is_none()) {
        refuse!(at, "a `prefix` is cached in blocks, and none of these pools has a `block`");
    } else if pools.any(|pool| program.pools[pool].spill.is_some() || is_spilled_to(pool)) {
        refuse!(at, "a pool that spills, or is spilled to, shares no `prefix`");
    }
    let is_endless = |length: &Expr| length.as_number() == Some(f64::INFINITY);
    match prefix {
        Prefix::Chain(chain) if chain.iter().rev().skip(1).any(|(_, length)| is_endless(length)) => {
            refuse!(at, "only the last length of a `prefix` may be `inf`")
        }
        Prefix::Chain(chain) if matches!(&chain[..], [(Expr::Attribute(attribute::SERIAL), n)] if is_endless(n)) =>
        {
            refuse!(at, "`prefix (serial: inf)` is what a hold has without `prefix`"; "leave it out")
        }
        _ => Ok(()),
    }
}
