//! Holds, and their `at admission` bindings.

use super::Lowering;
use super::scope::Binding;
use super::types::{Type, Typed};
use crate::error::{Result, refuse};
use crate::place::Place;
use crate::program::{Demand, Expr, Hold, Prefix, Ref, Stmt, StmtKind, attribute};
use crate::syntax::ast::{self, Clauses, Name};

impl<'a> Lowering<'a> {
    pub(super) fn hold(&mut self, written: &'a ast::Hold<'a>) -> Result<StmtKind> {
        let outer = self.scope.bindings.len();
        let hold = self.clauses(written)?;
        let bound = self.scope.bindings.split_off(outer);
        // The body reads a binding from an attribute, which it begins by setting.
        for (Binding { name, value, .. }, (written, _)) in bound.iter().zip(&written.bindings) {
            let attribute = self.declare_attribute(format!("{name} at admission"), written.at)?;
            self.scope.bind(name, Typed { expr: Expr::Attribute(attribute), of: value.of.clone() });
        }
        let mut body = self.body_of("hold", &written.body)?;
        let read = self.scope.bindings.split_off(outer);
        let sets = (bound.into_iter().zip(read).zip(&written.bindings))
            .filter(|((_, read), _)| read.is_read)
            .map(|((bound, read), (name, _))| opening_set(*name, bound.value.expr, &read.value.expr));
        body.splice(0..0, sets.collect::<Result<Vec<_>>>()?);
        Ok(StmtKind::Hold { hold, body })
    }

    /// Leaves the hold's bindings in scope.
    fn clauses(&mut self, written: &'a ast::Hold<'a>) -> Result<Box<Hold>> {
        let clauses = &written.clauses;
        let pools =
            clauses.demands.iter().map(|demand| self.holdable(&demand.pool)).collect::<Result<Vec<_>>>()?;
        let leased = written.lease.as_ref().map(|(pool, _)| self.held_pool(pool)).transpose()?;
        self.bind_at_admission(&written.bindings)?;
        let all = Type::of_pools(&pools);
        self.ledger.spend(self.scope.side, &all, clauses.at)?;
        let mut hold = Hold { demands: Vec::new(), prefix: None, reuse: None, cache: None, lease: None };
        for (pool, demand) in pools.into_iter().zip(&clauses.demands) {
            let of = Type::of_pools([&pool]);
            let units = self.amount(&demand.units, Place::Header, &of)?;
            let reserve =
                demand.reserve.as_ref().map(|reserve| self.typed(reserve, Place::Header, &of)).transpose()?;
            hold.demands.push(Demand { pool, units, reserve });
        }
        hold.prefix = self.prefix(clauses, Place::Prefix)?;
        hold.reuse =
            clauses.reuse.as_ref().map(|reuse| self.typed(reuse, Place::Header, &all)).transpose()?;
        hold.cache =
            clauses.cache.as_ref().map(|cache| self.typed(cache, Place::Statement, &all)).transpose()?;
        if let Some((leased, (path, time))) = leased.zip(written.lease.as_ref()) {
            let Some(place) = hold.demands.iter().position(|demand| demand.pool == leased) else {
                refuse!(clauses.at, "the hold leases `{path}`, which it does not take"; "write it as the hold does");
            };
            hold.lease = Some((place, self.number(time, Place::Statement)?));
        }
        Ok(Box::new(hold))
    }

    pub(super) fn prefix(&mut self, clauses: &'a Clauses<'a>, place: Place) -> Result<Option<Prefix>> {
        let Some(prefix) = &clauses.prefix else { return Ok(None) };
        if let ast::Prefix::Trace = prefix {
            return self.require_request_trace(clauses.at, "prefix trace").map(|()| Some(Prefix::Trace));
        }
        let segment =
            |(key, length): &'a _| Ok((self.value(key, place)?.expr, self.value(length, place)?.expr));
        clauses.chain().iter().map(segment).collect::<Result<_>>().map(|chain| Some(Prefix::Chain(chain)))
    }

    fn holdable(&mut self, path: &'a ast::Path<'a>) -> Result<Ref> {
        let pool = self.held_pool(path)?;
        if let Some(engine) =
            self.program.pools[pool.declaration].admitted_by.filter(|&engine| !self.is_own(engine))
        {
            let engine = &self.program.stages[engine].name;
            refuse!(path.head.at, "`{path}` is admitted by the engine `{engine}`, and is not held from outside it";
                "write `taking {path} (…)` on its `admit waiting`");
        }
        Ok(pool)
    }

    fn bind_at_admission(&mut self, bindings: &'a [(Name<'a>, ast::Expr<'a>)]) -> Result<()> {
        for (place, (name, value)) in bindings.iter().enumerate() {
            if bindings[..place].iter().any(|(earlier, _)| earlier.text == name.text) {
                refuse!(name.at, "`{name}` is bound twice");
            } else if value.draws() {
                refuse!(value.at, "a binding is copied to each use, so it may not draw"; "draw into an attribute first");
            }
            let value = self.term(value)?;
            self.scope.bind(name.text, value);
        }
        Ok(())
    }
}

fn opening_set(name: Name, value: Expr, read_as: &Expr) -> Result<Stmt> {
    let moves = value.reads_state()
        || value.any(&mut |term| {
            matches!(
                term,
                Expr::Attribute(attribute::CACHED) | Expr::Var(_) | Expr::Register { .. } | Expr::Summary(..)
            )
        });
    match *read_as {
        Expr::Attribute(attribute) if !moves => {
            Ok(Stmt { at: name.at, kind: StmtKind::Set(attribute, value) })
        }
        _ => refuse!(name.at, "the body reads `{name}`, whose value has changed by then";
            "a binding that the body reads may read only constants and attributes other than `cached`"),
    }
}
