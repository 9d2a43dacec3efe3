//! The workload, and through its `turn;` the server.

use super::Lowering;
use super::scope::{Scope, Side};
use crate::error::{Result, refuse};
use crate::limits::MAX_POPULATION;
use crate::place::Place;
use crate::program::{Arrive, Expr, Position, TraceFile, Workload, attribute};
use crate::syntax::ast;

impl<'a> Lowering<'a> {
    pub(super) fn hide(&mut self) -> Result<()> {
        for name in &self.ast.workload.hidden {
            match self.symbols.attributes.get(name.text) {
                None => {}
                Some(&(attribute::CACHED | attribute::COMPUTED)) => {
                    refuse!(name.at, "the scheduler sets `{name}`, which cannot be hidden from it")
                }
                Some(attribute) if self.hidden.contains(attribute) => {
                    refuse!(name.at, "`{name}` is hidden twice")
                }
                Some(&attribute) => self.hidden.push(attribute),
            }
        }
        Ok(())
    }

    pub(super) fn workload(&mut self) -> Result<()> {
        let written = &self.ast.workload;
        let arrive = self.arrive(&written.arrive)?;
        let mut block =
            |side, block| self.within(Scope { side, ..Scope::default() }, |this| this.block(block));
        self.program.workload = Workload {
            arrive,
            trace: written.trace.map(|(path, ordered)| TraceFile { path: path.into(), ordered }),
            init: block(Side::Sizes, &written.init)?,
            turn: block(Side::Sizes, &written.turn)?,
            session: block(Side::Session, &written.session)?,
        };
        // Checked last, so that a use of the missing attribute is what the error points at.
        match written.hidden.iter().find(|name| !self.symbols.attributes.contains_key(name.text)) {
            Some(name) => refuse!(name.at, "`{name}` is no attribute"; "assign it in `init` or `turn`"),
            None => Ok(()),
        }
    }

    pub(super) fn require_request_trace(&self, at: Position, form: &str) -> Result<()> {
        if !matches!(self.ast.workload.arrive, ast::Arrive::Trace(_)) {
            refuse!(at, "`{form}` reads a request of a trace, and needs `arrive trace;`");
        }
        Ok(())
    }

    fn arrive(&mut self, written: &'a ast::Arrive<'a>) -> Result<Arrive> {
        let mut population =
            |count| self.count(count, "the number of sessions", MAX_POPULATION).map(|n| n as u32);
        Ok(match written {
            ast::Arrive::None => Arrive::None,
            ast::Arrive::Closed(count) => Arrive::Closed(population(count)?),
            ast::Arrive::Batch(count) => Arrive::Batch(population(count)?),
            ast::Arrive::Trace(count) => {
                Arrive::Trace { closed: count.as_ref().map(population).transpose()? }
            }
            ast::Arrive::Poisson(rate) => Arrive::Poisson(self.positive(rate, "the rate")?),
            ast::Arrive::Renewal(gap) => match self.number(gap, Place::Renewal)? {
                Expr::Number(_) => Arrive::Renewal(Expr::Number(self.positive(gap, "the gap")?)),
                gap => Arrive::Renewal(gap),
            },
        })
    }
}
