//! Statements, and on which side each may stand.

use super::Lowering;
use super::scope::{Scope, Side};
use super::types::Type;
use crate::error::{Result, refuse};
use crate::place::Place;
use crate::program::{Expr, Position, Stmt, StmtKind};
use crate::syntax::ast::{self, ExprKind, Resize, StmtKind as Written};

impl<'a> Lowering<'a> {
    pub(super) fn block(&mut self, written: &'a [ast::Stmt<'a>]) -> Result<Vec<Stmt>> {
        let mut block = Vec::with_capacity(written.len());
        for stmt in written {
            self.nested(stmt.at, |this| this.statement(stmt, &mut block))?;
        }
        Ok(block)
    }

    /// The body of a `hold` or a `fork`.
    pub(super) fn body_of(&mut self, word: &'static str, written: &'a [ast::Stmt<'a>]) -> Result<Vec<Stmt>> {
        let outer = self.scope.enclosing.replace(word);
        let body = self.block(written);
        self.scope.enclosing = outer;
        body
    }

    /// The statements that hold blocks are lowered apart from the rest, to keep the frames that recur small.
    fn statement(&mut self, written: &'a ast::Stmt<'a>, block: &mut Vec<Stmt>) -> Result<()> {
        let at = written.at;
        if self.scope.side == Side::Sizes && !matches!(written.kind, Written::Set(..) | Written::Observe(..))
        {
            refuse!(at, "`init` and `turn` hold only `set`, `Size` and `observe`"; "for a condition, use `test ? a : b`");
        }
        let kind = match &written.kind {
            Written::If(test, then, otherwise) => self.conditional(test, then, otherwise),
            Written::While(test, body) => self.repetition(test.as_ref(), body),
            Written::Fork(body) => self.body_of("fork", body).map(StmtKind::Fork),
            Written::Hold(hold) => self.hold(hold),
            Written::Turn => self.turn(at),
            Written::Call(call) => return self.entry_call(at, call, block),
            _ => return self.simple_statement(written, block),
        };
        kind.map(|kind| block.push(Stmt { at, kind }))
    }

    fn simple_statement(&mut self, written: &'a ast::Stmt<'a>, block: &mut Vec<Stmt>) -> Result<()> {
        let at = written.at;
        let kind = match &written.kind {
            Written::Set(target, value) => self.assignment(target, value)?,
            Written::Observe(name, value) => self.observation(*name, value)?,
            Written::Mark(name) => self.mark(at, *name)?,
            Written::Choose(name, count, keys) => self.choice(*name, count, keys)?,
            Written::Run(run) => self.run(at, run)?,
            Written::Tool(run) => self.tool(at, run)?,
            Written::Transfer(run, delivery) => return self.transfer(at, run, delivery, block),
            Written::Request(engine, arguments) => return self.request(*engine, arguments, block),
            Written::Resize(how, pool, amount) => self.resize(*how, pool, amount)?,
            Written::Release(pool) => return self.release(pool).map(|stmt| block.push(stmt)),
            Written::Drop(pool) => StmtKind::Drop(self.held_pool(pool)?),
            Written::End => self.end(at)?,
            _ => StmtKind::Join,
        };
        block.push(Stmt { at, kind });
        Ok(())
    }

    fn conditional(
        &mut self,
        test: &'a ast::Expr<'a>,
        then: &'a ast::Block<'a>,
        otherwise: &'a ast::Block<'a>,
    ) -> Result<StmtKind> {
        Ok(StmtKind::If(self.guard(test)?, self.block(then)?, self.block(otherwise)?))
    }

    fn repetition(&mut self, test: Option<&'a ast::Expr<'a>>, body: &'a ast::Block<'a>) -> Result<StmtKind> {
        Ok(StmtKind::While(test.map_or(Ok(Expr::Number(1.0)), |test| self.guard(test))?, self.block(body)?))
    }

    /// A guard that is computed from constants fails only if a run reaches it.
    fn guard(&mut self, written: &'a ast::Expr<'a>) -> Result<Expr> {
        let is_literal = matches!(written.kind, ExprKind::Number(_) | ExprKind::Path(_));
        match self.number(written, Place::Statement)? {
            Expr::Number(value) if is_literal && value != 0.0 && value != 1.0 => {
                refuse!(written.at, "a guard is 0 or 1, not {value}"; "compare it, or draw: `~bernoulli(p)`")
            }
            test => Ok(test),
        }
    }

    /// The server is lowered at the first `turn;`, which puts its observations in the report's order.
    fn turn(&mut self, at: Position) -> Result<StmtKind> {
        if self.scope.side != Side::Session {
            refuse!(at, "`turn;` belongs in the workload's `session`"; "the server handles one turn");
        }
        if let Some(terms) = self.budget.server_terms {
            self.spend(at, (terms, 0))?;
        } else {
            let before = self.budget.terms;
            let scope = Scope { side: Side::Server, ..Scope::default() };
            self.program.server = self.within(scope, |this| this.block(&this.ast.server))?;
            self.budget.server_terms = Some(self.budget.terms - before);
        }
        Ok(StmtKind::Turn)
    }

    fn end(&self, at: Position) -> Result<StmtKind> {
        let enclosing = self.scope.inside.as_ref().map(|_| "queue's entry").or(self.scope.enclosing);
        match enclosing.filter(|_| self.scope.side == Side::Server) {
            Some(what) => {
                refuse!(at, "the server may not `end` inside a {what}"; "refuse the request before it")
            }
            None => Ok(StmtKind::End),
        }
    }

    fn resize(
        &mut self,
        how: Resize,
        path: &'a ast::Path<'a>,
        amount: &'a ast::Expr<'a>,
    ) -> Result<StmtKind> {
        let pool = self.held_pool(path)?;
        let of = Type::of_pools([&pool]);
        self.ledger.spend(self.scope.side, &of, path.head.at)?;
        let amount = self.amount(amount, Place::Statement, &of)?;
        Ok(match how {
            Resize::Grow => StmtKind::Grow(pool, amount),
            Resize::Shrink => StmtKind::Shrink(pool, amount),
            Resize::Load => StmtKind::Load(pool, amount),
        })
    }

    /// Work or units, which a constant may not make negative.
    pub(super) fn amount(&mut self, written: &'a ast::Expr<'a>, place: Place, of: &Type) -> Result<Expr> {
        let amount = self.typed(written, place, of)?;
        not_negative(amount, written.at)
    }
}

pub(super) fn not_negative(amount: Expr, at: Position) -> Result<Expr> {
    match amount {
        Expr::Number(value) if value.is_nan() || value < 0.0 => {
            refuse!(at, "an amount must be 0 or more, not {value}")
        }
        amount => Ok(amount),
    }
}
