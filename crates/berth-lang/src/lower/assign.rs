//! Assignments and observations.

use super::Lowering;
use super::scope::{Side, dotted};
use super::types::Type;
use crate::error::{Result, refuse};
use crate::limits::MAX_NAMES;
use crate::place::Place;
use crate::program::{Expr, Position, StmtKind, Var};
use crate::syntax::ast::{self, Declared, Name, Target};

impl<'a> Lowering<'a> {
    pub(super) fn assignment(&mut self, target: &Target<'a>, written: &'a ast::Expr<'a>) -> Result<StmtKind> {
        let Target { name, field, declared } = *target;
        let value = self.value(written, Place::Statement)?;
        match declared {
            Some(Declared::Size) if self.scope.side == Side::Server => {
                refuse!(name.at, "a `Size` belongs to the workload"; "the server writes `set {name} = …;`")
            }
            Some(declared) if (declared == Declared::Cost) != value.of.is_cost() => {
                refuse!(name.at, "`{name}` is declared a `{declared:?}`, and its value is not one")
            }
            _ => Ok(StmtKind::Set(self.target(name, field, &value.of)?, value.expr)),
        }
    }

    pub(super) fn choice(
        &mut self,
        name: Name<'a>,
        count: &'a ast::Expr<'a>,
        keys: &'a [ast::Expr<'a>],
    ) -> Result<StmtKind> {
        Ok(StmtKind::Choose {
            attribute: self.target(name, None, &Type::default())?,
            count: self.number(count, Place::Statement)?,
            keys: self.numbers(keys, Place::Statement)?,
        })
    }

    pub(super) fn mark(&mut self, at: Position, name: Name) -> Result<StmtKind> {
        let Some(queue) = self.scope.queue() else {
            refuse!(at, "`mark` belongs in a queue's entry"; "elsewhere, write `set {name} = now;`");
        };
        let attribute = self.declare_attribute(dotted(Some(queue), name.text, None), name.at)?;
        self.ledger.assign(attribute, &Type::default(), name.at, &self.program)?;
        Ok(StmtKind::Set(attribute, Expr::Var(Var::Now)))
    }

    pub(super) fn observation(&mut self, name: Name<'a>, value: &'a ast::Expr<'a>) -> Result<StmtKind> {
        let observations = &mut self.program.observations;
        let observation = *self.symbols.observations.entry(name.text).or_insert_with(|| {
            observations.push(name.to_string());
            observations.len() - 1
        });
        if observation == MAX_NAMES {
            refuse!(name.at, "a program has at most {MAX_NAMES} observations");
        }
        Ok(StmtKind::Observe(observation, self.value(value, Place::Statement)?.expr))
    }

    fn target(&mut self, name: Name, field: Option<&str>, of: &Type) -> Result<usize> {
        let full_name = self.scope.local(name.text, field).unwrap_or_else(|| dotted(None, name.text, field));
        let attribute = self.declare_attribute(full_name, name.at)?;
        self.ledger.own(attribute, self.scope.side, name)?;
        self.ledger.assign(attribute, of, name.at, &self.program)?;
        Ok(attribute)
    }
}
