//! Cost types. A type never changes a value; it only refuses programs.

use std::collections::{BTreeMap, BTreeSet};

use super::scope::Side;
use crate::error::{Error, Result, refuse};
use crate::program::{BinaryOp, Expr, Position, Program, Ref, UnaryOp, attribute};
use crate::syntax::ast::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Resource {
    Pool(usize),
    Stage(usize),
}

/// The resources that a value is a cost of; none for an ordinary number.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Type(BTreeSet<Resource>);

#[derive(Clone, Debug)]
pub(super) struct Typed {
    pub expr: Expr,
    pub of: Type,
}

impl From<Expr> for Typed {
    fn from(expr: Expr) -> Self {
        Self { expr, of: Type::default() }
    }
}

impl FromIterator<Resource> for Type {
    fn from_iter<I: IntoIterator<Item = Resource>>(resources: I) -> Self {
        Self(resources.into_iter().collect())
    }
}

impl Resource {
    fn name(self, program: &Program) -> &str {
        match self {
            Self::Pool(pool) => &program.pools[pool].name,
            Self::Stage(stage) => &program.stages[stage].name,
        }
    }
}

impl Type {
    pub fn of_pools<'r>(pools: impl IntoIterator<Item = &'r Ref>) -> Self {
        pools.into_iter().map(|pool| Resource::Pool(pool.declaration)).collect()
    }

    pub fn of_stages(stages: &[Ref]) -> Self {
        stages.iter().map(|stage| Resource::Stage(stage.declaration)).collect()
    }

    pub fn is_cost(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    fn spelling(&self, program: &Program) -> String {
        let names: Vec<_> = self.0.iter().map(|resource| resource.name(program)).collect();
        if self.is_cost() {
            format!("`cost({}, …)`", names.join(", "))
        } else {
            "an ordinary number".to_owned()
        }
    }
}

impl Typed {
    pub fn expect(self, wanted: &Type, at: Position, program: &Program) -> Result<Expr> {
        if self.of == *wanted {
            return Ok(self.expr);
        }
        let (wanted_as, found) = (wanted.spelling(program), self.of.spelling(program));
        let error = Error::at(at, format!("expected {wanted_as}, found {found}"));
        Err(match wanted.is_cost() {
            true => {
                error.hint(format!("an amount names the resources that it is spent on: write {wanted_as}"))
            }
            false => error.hint("leave out the `cost(…)`"),
        })
    }

    pub fn unary(self, op: UnaryOp, at: Position, program: &Program) -> Result<Typed> {
        let keeps_type = matches!(op, UnaryOp::Neg | UnaryOp::Abs | UnaryOp::Floor | UnaryOp::Ceil);
        let of = if keeps_type { self.of.clone() } else { Type::default() };
        let expr = match self.expect(&of, at, program)? {
            Expr::Number(value) => Expr::Number(op.apply(value)),
            operand => Expr::Unary(op, Box::new(operand)),
        };
        Ok(Typed { expr, of })
    }

    pub fn binary(self, op: BinaryOp, right: Typed, at: Position, program: &Program) -> Result<Typed> {
        use BinaryOp::*;
        let of = match op {
            Add | Sub | Min | Max if self.of == right.of => self.of,
            Lt | Le | Gt | Ge | Eq | Ne if self.of == right.of => Type::default(),
            Mul | Div | FloorTo if !right.of.is_cost() => self.of,
            Mul | Pow | And | Or if !self.of.is_cost() && (op == Mul || !right.of.is_cost()) => right.of,
            _ => return Err(mismatch(&self.of, &right.of, at, program)),
        };
        Ok(Typed { expr: fold(op, self.expr, right.expr), of })
    }

    /// An arm that is not taken stays unless it is a number, since what it reads decides whether a demand
    /// is fixed.
    pub fn select(
        test: Expr,
        then: Typed,
        otherwise: Typed,
        at: Position,
        program: &Program,
    ) -> Result<Typed> {
        if then.of != otherwise.of {
            return Err(mismatch(&then.of, &otherwise.of, at, program));
        }
        let expr = match [test, then.expr, otherwise.expr] {
            [Expr::Number(test), Expr::Number(a), Expr::Number(b)] => {
                Expr::Number(if test != 0.0 { a } else { b })
            }
            parts => Expr::Select(Box::new(parts)),
        };
        Ok(Typed { expr, of: then.of })
    }
}

pub(super) fn fold(op: BinaryOp, left: Expr, right: Expr) -> Expr {
    match (left, right) {
        (Expr::Number(left), Expr::Number(right)) => Expr::Number(op.apply(left, right)),
        (left, right) => Expr::binary(op, left, right),
    }
}

fn mismatch(left: &Type, right: &Type, at: Position, program: &Program) -> Error {
    Error::at(
        at,
        format!("{} and {} do not combine this way", left.spelling(program), right.spelling(program)),
    )
    .hint("compute with ordinary numbers, and put `cost(…)` around the result")
}

/// The type and the owner of each attribute, and which side spends on each resource.
#[derive(Default)]
pub(super) struct Ledger {
    attributes: BTreeMap<usize, Type>,
    /// Whether the server assigns each attribute, or the workload, and where it first does.
    owners: BTreeMap<usize, (bool, Position)>,
    sessions: BTreeMap<Resource, Position>,
    servers: BTreeSet<Resource>,
}

impl Ledger {
    /// An attribute that is not assigned above is an ordinary number, or is read too early.
    pub fn type_of(&self, attribute: usize) -> Type {
        self.attributes.get(&attribute).cloned().unwrap_or_default()
    }

    pub fn assign(&mut self, attribute: usize, of: &Type, at: Position, program: &Program) -> Result<()> {
        let is_built_in = attribute < attribute::NAMES.len();
        let known = self
            .attributes
            .entry(attribute)
            .or_insert_with(|| if is_built_in { Type::default() } else { of.clone() });
        if known != of {
            refuse!(
                at,
                "`{}` is {}, and cannot also be {}",
                program.attributes[attribute],
                known.spelling(program),
                of.spelling(program)
            );
        }
        Ok(())
    }

    /// Notes that a side assigns an attribute, which the other then only reads.
    pub fn own(&mut self, assigned: usize, side: Side, name: Name) -> Result<()> {
        let is_server = side == Side::Server;
        let (owner_is_server, first_at) = *self.owners.entry(assigned).or_insert((is_server, name.at));
        let in_server = if is_server { name.at } else { first_at };
        match assigned {
            attribute::SERIAL => refuse!(name.at, "`serial` is the session's number, and cannot be assigned"),
            attribute::CACHED | attribute::COMPUTED if !is_server => {
                refuse!(name.at, "the scheduler sets `{name}`")
            }
            _ if owner_is_server != is_server || is_server && assigned <= attribute::MORE => {
                refuse!(in_server, "`{name}` is the workload's, and the server only reads it"; "assign another name")
            }
            _ => Ok(()),
        }
    }

    pub fn cost_attributes(&self) -> Vec<usize> {
        self.attributes.iter().filter(|(_, of)| of.is_cost()).map(|(attribute, _)| *attribute).collect()
    }

    /// Notes that a side reads or makes a value of this type.
    pub fn touch(&mut self, side: Side, of: &Type, at: Position) -> Result<()> {
        match side {
            Side::Sizes if of.is_cost() => {
                refuse!(at, "`init` and `turn` produce sizes, not costs"; "apply `cost(…)` in the server")
            }
            Side::Session => {
                of.0.iter().for_each(|resource| _ = self.sessions.entry(*resource).or_insert(at))
            }
            _ => {}
        }
        Ok(())
    }

    /// Notes that a side runs on these stages or holds these pools.
    pub fn spend(&mut self, side: Side, of: &Type, at: Position) -> Result<()> {
        if side == Side::Server {
            self.servers.extend(&of.0);
        }
        self.touch(side, of, at)
    }

    pub fn check_sides(&self, program: &Program) -> Result<()> {
        let shared = self.sessions.iter().filter(|(resource, _)| self.servers.contains(resource));
        match shared.min_by_key(|(_, at)| (at.line, at.column)) {
            Some((resource, at)) => refuse!(*at, "`{}` is the server's, and the session spends on it too",
                resource.name(program); "give the session a stage or a pool of its own"),
            None => Ok(()),
        }
    }
}
