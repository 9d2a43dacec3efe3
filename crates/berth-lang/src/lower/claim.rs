//! Gauges and claims.

use super::Lowering;
use super::scope::Scope;
use crate::error::{Result, refuse};
use crate::place::Place;
use crate::program::{Claim, ClaimKind, Expr, Gauge};
use crate::syntax::ast::{self, Item, Over, Path};

impl<'a> Lowering<'a> {
    pub(super) fn gauges_and_claims(&mut self) -> Result<()> {
        for item in &self.ast.items {
            match item {
                Item::Gauge(name, value) => {
                    let scope = Scope { in_gauge: true, ..Scope::default() };
                    let value = self.within(scope, |this| this.watched(value, Place::Gauge))?;
                    self.program.gauges.push(Gauge { name: name.to_string(), value });
                }
                Item::Claim(claim) => {
                    let claim =
                        self.within(Scope { in_claim: true, ..Scope::default() }, |this| this.claim(claim))?;
                    self.program.claims.push(claim);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn claim(&mut self, written: &'a ast::Claim<'a>) -> Result<Claim> {
        let (kind, place) = match &written.over {
            Over::Every(engine) => {
                let (stage, member) = self.claimed_engine(engine)?;
                (ClaimKind::EveryIteration { stage, member }, Place::Iteration)
            }
            Over::Some(engine) => {
                let (stage, member) = self.claimed_engine(engine)?;
                (ClaimKind::SomeIteration { stage, member }, Place::Iteration)
            }
            Over::End => (ClaimKind::AtEnd, Place::AtEnd),
        };
        let given = self.optional(&written.given, Place::Given)?;
        Ok(Claim { name: written.name.to_string(), given, kind, test: self.watched(&written.test, place)? })
    }

    fn claimed_engine(&mut self, path: &'a Path<'a>) -> Result<(usize, usize)> {
        let stage = self.stage(path)?;
        match stage.index.as_deref().map_or(Some(0.0), Expr::as_number) {
            _ if !self.is_engine(&stage) => {
                refuse!(path.head.at, "`{path}` is not an engine, and has no iterations")
            }
            Some(member) => Ok((stage.declaration, member as usize)),
            None => refuse!(path.head.at, "a claim indexes a family by a constant"),
        }
    }

    fn watched(&mut self, written: &'a ast::Expr<'a>, place: Place) -> Result<Expr> {
        let value = self.number(written, place)?;
        let moving_index = value.any(&mut |term| match term {
            Expr::Pool(_, of) | Expr::Stage(_, of) | Expr::Price(of, _) => {
                of.index.as_ref().is_some_and(|index| index.as_number().is_none())
            }
            _ => false,
        });
        if moving_index {
            refuse!(written.at, "{} indexes an array by a constant", place.title(); "use `max j in N (…)` or `sum`");
        }
        Ok(value)
    }
}
