//! Expressions.

use super::types::{Type, Typed};
use super::{Folding, Lowering};
use crate::error::{Error, Result, refuse};
use crate::limits::MAX_AGGREGATE_TERMS;
use crate::place::{Misplaced, Place};
use crate::program::{BinaryOp, Expr, PoolFn, Position, StageFn, Var};
use crate::syntax::ast::{self, ExprKind, Name, Path};
use crate::syntax::words::{self, CLAIM_VARIABLES, DISTRIBUTIONS, VARIABLES, meaning};

type Written<'a> = &'a ast::Expr<'a>;

impl<'a> Lowering<'a> {
    /// A whole expression of any type, which must read only what its place allows.
    pub(super) fn value(&mut self, written: Written<'a>, place: Place) -> Result<Typed> {
        let value = self.term(written)?;
        if let Some(Misplaced { word, hint }) = place.misplaced(&value.expr, &self.program) {
            let at = locate(written, &word);
            match word.as_str() {
                "~" => refuse!(at, "{} may not draw", place.title(); "{hint}"),
                _ => refuse!(at, "{} may not read `{word}`", place.title(); "{hint}"),
            }
        }
        let is_hidden = |read| place.is_schedulers() && self.hidden.contains(&read);
        if let Some(hidden) = value.expr.find_attribute(is_hidden) {
            let name = &self.program.attributes[hidden];
            refuse!(locate(written, name), "`{name}` is hidden, and {} may not read it", place.title();
                "a scheduler does not know it; leave it out of `hidden` to model one that does");
        }
        Ok(value)
    }

    pub(super) fn typed(&mut self, written: Written<'a>, place: Place, wanted: &Type) -> Result<Expr> {
        self.value(written, place)?.expect(wanted, written.at, &self.program)
    }

    /// A whole expression that is an ordinary number.
    pub(super) fn number(&mut self, written: Written<'a>, place: Place) -> Result<Expr> {
        self.typed(written, place, &Type::default())
    }

    pub(super) fn numbers(&mut self, written: &'a [ast::Expr<'a>], place: Place) -> Result<Vec<Expr>> {
        written.iter().map(|written| self.number(written, place)).collect()
    }

    pub(super) fn optional(
        &mut self,
        written: &'a Option<ast::Expr<'a>>,
        place: Place,
    ) -> Result<Option<Expr>> {
        written.as_ref().map(|written| self.number(written, place)).transpose()
    }

    pub(super) fn constant(&mut self, written: Written<'a>) -> Result<f64> {
        match self.number(written, Place::Constant)?.as_number() {
            Some(value) if value.is_nan() => {
                refuse!(written.at, "this constant is NaN"; "look for a `0/0` or `inf - inf`")
            }
            Some(value) => Ok(value),
            None => refuse!(written.at, "this is not a constant"),
        }
    }

    /// A constant that passes a test, which `rule` puts in words.
    pub(super) fn such_that(
        &mut self,
        written: Written<'a>,
        rule: &str,
        test: impl Fn(f64) -> bool,
    ) -> Result<f64> {
        let value = self.constant(written)?;
        if !test(value) {
            refuse!(written.at, "{rule}, not {value}");
        }
        Ok(value)
    }

    pub(super) fn positive(&mut self, written: Written<'a>, what: &str) -> Result<f64> {
        self.such_that(written, &format!("{what} must be positive and finite"), |value| {
            value > 0.0 && value.is_finite()
        })
    }

    pub(super) fn count(&mut self, written: Written<'a>, what: &str, most: usize) -> Result<usize> {
        let rule = format!("{what} must be a whole number from 1 to {most}");
        Ok(self
            .such_that(written, &rule, |value| value.fract() == 0.0 && (1.0..=most as f64).contains(&value))?
            as usize)
    }

    /// A part of an expression that is an ordinary number.
    pub(super) fn plain(&mut self, written: Written<'a>) -> Result<Expr> {
        self.term(written)?.expect(&Type::default(), written.at, &self.program)
    }

    pub(super) fn term(&mut self, written: Written<'a>) -> Result<Typed> {
        let at = written.at;
        self.nested(at, |this| match &written.kind {
            ExprKind::Number(value) => Ok(this.literal(*value)),
            ExprKind::Path(path) => this.name(path),
            ExprKind::Call(function, arguments) => this.call(at, function, arguments),
            ExprKind::Draw(name, arguments) => this.draw(at, name, arguments),
            ExprKind::Unary(op, operand) => this.term(operand)?.unary(*op, at, &this.program),
            ExprKind::Chain(first, rest) => this.chain(first, rest),
            ExprKind::Select(parts) => this.select(parts),
            ExprKind::Aggregate(op, variable, parts) => this.aggregate(at, *op, variable, parts),
        })
    }

    fn literal(&self, value: f64) -> Typed {
        match self.folding {
            Folding::Constants => Expr::Number(value).into(),
            // Only bare numbers are folded, and a chain without operators is not one.
            Folding::Nothing => Expr::Chain(Box::new(Expr::Number(value)), Vec::new()).into(),
        }
    }

    fn chain(&mut self, first: Written<'a>, rest: &'a [(BinaryOp, ast::Expr<'a>)]) -> Result<Typed> {
        let mut left = self.term(first)?;
        for (op, right) in rest {
            left = left.binary(*op, self.term(right)?, first.at, &self.program)?;
        }
        Ok(left)
    }

    fn select(&mut self, [test, then, otherwise]: &'a [ast::Expr<'a>; 3]) -> Result<Typed> {
        Typed::select(self.plain(test)?, self.term(then)?, self.term(otherwise)?, test.at, &self.program)
    }

    fn aggregate(
        &mut self,
        at: Position,
        op: BinaryOp,
        variable: &'a str,
        parts: &'a [ast::Expr<'a>; 2],
    ) -> Result<Typed> {
        let symbols = &self.symbols;
        if words::is_reserved(variable)
            || symbols.constants.contains_key(&Name { text: variable, at }.in_its_file())
            || [&symbols.attributes, &symbols.pools, &symbols.stages]
                .iter()
                .any(|names| names.contains_key(variable))
        {
            refuse!(at, "`{variable}` already names something"; "an aggregate needs a variable of its own");
        }
        let count = self.count(&parts[0], "an aggregate's count", MAX_AGGREGATE_TERMS)?;
        self.budget.aggregate_terms += count;
        if self.budget.aggregate_terms > MAX_AGGREGATE_TERMS {
            refuse!(at, "a program's aggregates write out at most {MAX_AGGREGATE_TERMS} terms");
        }
        let term = |this: &mut Self, index: usize| {
            this.scope.bind(variable, this.literal(index as f64));
            let term = this.term(&parts[1]);
            this.scope.bindings.pop();
            term
        };
        (1..count)
            .try_fold(term(self, 0)?, |left, index| left.binary(op, term(self, index)?, at, &self.program))
    }

    fn draw(&mut self, at: Position, name: &str, arguments: &'a [ast::Expr<'a>]) -> Result<Typed> {
        let Some(distribution) = meaning(&DISTRIBUTIONS, name) else {
            let known = words::names(&DISTRIBUTIONS).collect::<Vec<_>>().join(", ");
            refuse!(at, "unknown distribution `{name}`"; "the distributions are {known}");
        };
        arity(at, name, arguments, distribution.arity())?;
        let arguments = arguments.iter().map(|argument| self.plain(argument)).collect::<Result<_>>()?;
        Ok(Expr::Draw(distribution, arguments).into())
    }

    fn call(&mut self, at: Position, function: &str, arguments: &'a [ast::Expr<'a>]) -> Result<Typed> {
        let op = match (function, arguments) {
            ("cost", [resources @ .., amount]) if !resources.is_empty() => {
                return self.cost(at, resources, amount);
            }
            ("floor", [_, step]) if step.draws() => refuse!(at, "the step of `floor(x, step)` may not draw"),
            ("floor", [_, _]) => BinaryOp::FloorTo,
            ("min", _) => BinaryOp::Min,
            ("max", _) => BinaryOp::Max,
            _ => {
                let Some(op) = meaning(&words::UNARY_FUNCTIONS, function) else {
                    return self.reading(at, function, arguments).map(Typed::from);
                };
                arity(at, function, arguments, 1)?;
                return self.term(&arguments[0])?.unary(op, at, &self.program);
            }
        };
        arity(at, function, arguments, 2)?;
        self.term(&arguments[0])?.binary(op, self.term(&arguments[1])?, at, &self.program)
    }

    fn cost(&mut self, at: Position, resources: &'a [ast::Expr<'a>], amount: Written<'a>) -> Result<Typed> {
        let resource = |written| self.resource(reference(written, at, "cost", "pool or stage")?);
        let of = resources.iter().map(resource).collect::<Result<Type>>()?;
        self.ledger.touch(self.scope.side, &of, at)?;
        Ok(Typed { expr: self.plain(amount)?, of })
    }

    /// A function of a pool, a stage or an observation.
    fn reading(&mut self, at: Position, function: &str, arguments: &'a [ast::Expr<'a>]) -> Result<Expr> {
        let subject = |kind, count| {
            arity(at, function, arguments, count).and_then(|()| reference(&arguments[0], at, function, kind))
        };
        if let Some(read) = meaning(&words::POOL_FUNCTIONS, function) {
            let path = subject("pool", 1)?;
            let pool = self.pool(path)?;
            if matches!(read, PoolFn::BlockSize | PoolFn::Matched | PoolFn::Offloaded)
                && self.program.pools[pool.declaration].block.is_none()
            {
                refuse!(path.head.at, "`{function}` needs a pool with a `block`, outside a constant");
            } else if matches!(read, PoolFn::Matched | PoolFn::Offloaded) {
                self.require_request_trace(at, function)?;
            }
            Ok(Expr::Pool(read, pool))
        } else if let Some(read) = meaning(&words::STAGE_FUNCTIONS, function) {
            let path = subject("stage", 1)?;
            let is_of_a_family = matches!(read, StageFn::Ready | StageFn::Paid);
            let stage = if is_of_a_family { self.family(path)? } else { self.stage(path)? };
            if matches!(read, StageFn::BudgetLeft | StageFn::Backlog) && !self.is_engine(&stage) {
                refuse!(at, "only an engine has a `{function}`");
            }
            Ok(Expr::Stage(read, stage))
        } else if function == "price" {
            let stage = self.stage(subject("stage", 3)?)?;
            Ok(Expr::Price(stage, Box::new([self.plain(&arguments[1])?, self.plain(&arguments[2])?])))
        } else if let Some(read) = meaning(&words::SUMMARIES, function) {
            let path = subject("observation", 1)?;
            match self.program.observations.iter().position(|name| *name == path.to_string()) {
                Some(observation) => Ok(Expr::Summary(read, observation)),
                None => Err(unknown(path, "observation", &self.program.observations)),
            }
        } else {
            let error = Error::at(at, format!("unknown function `{function}`"));
            Err(match function {
                "pow" => error.hint("write `x ^ y`"),
                "log" => error.hint("the natural logarithm is `ln`"),
                "cost" => Error::at(at, "`cost` takes resources and an amount")
                    .hint("write `cost(RESOURCE, amount)`"),
                _ if meaning(&DISTRIBUTIONS, function).is_some() => {
                    error.hint(format!("a draw is `~{function}(…)`"))
                }
                _ => (error.hint("a definition stands above its uses")).suggest(
                    function,
                    words::functions().chain(self.ast.definitions.iter().map(|name| name.text)),
                ),
            })
        }
    }

    fn name(&mut self, path: &Path<'a>) -> Result<Typed> {
        let (head, at) = (path.head.text, path.head.at);
        if path.index.is_some() {
            refuse!(at, "`{head}[…]` is not a value"; "an attribute has no index, and a pool is read by `used(…)`");
        } else if path.field.is_none() {
            if let Some(binding) = self.scope.bindings.iter_mut().rev().find(|binding| binding.name == head) {
                binding.is_read = true;
                let value = binding.value.clone();
                return self.spend(at, value.expr.extent()).map(|()| value);
            } else if let Some(&value) = self
                .symbols
                .constants
                .get(&path.head.in_its_file())
                .filter(|_| self.scope.local(head, None).is_none())
            {
                return Ok(self.literal(value));
            } else if let Some(&(stage, register)) = self.symbols.registers.get(head) {
                return Ok(Expr::Register { stage, register }.into());
            }
        }
        if let Some(reply) = self.reply(path)? {
            return Ok(reply);
        }
        let name = self.scope.local(head, path.field).unwrap_or_else(|| path.to_string());
        if let Some(&attribute) = self.symbols.attributes.get(&name) {
            self.check_readable(path, attribute)?;
            let of = self.ledger.type_of(attribute);
            self.ledger.touch(self.scope.side, &of, at)?;
            return self.spend(at, (of.len(), 0)).map(|()| Typed { expr: Expr::Attribute(attribute), of });
        }
        self.supplied_name(path, &name).map(Typed::from)
    }

    /// A name that the language supplies.
    fn supplied_name(&mut self, path: &Path, name: &str) -> Result<Expr> {
        let at = path.head.at;
        match (name, meaning(&VARIABLES, name), meaning(&CLAIM_VARIABLES, name)) {
            ("inf", ..) => Ok(Expr::Number(f64::INFINITY)),
            ("self", ..) => match self
                .scope
                .inside
                .as_ref()
                .filter(|inside| inside.entry.is_some())
                .and_then(|i| i.member.clone())
            {
                Some(member) => self.spend(at, member.extent()).map(|()| member),
                None => refuse!(at, "`self` is a member's index, read in the entries of a family"),
            },
            (_, Some(variable @ (Var::RequestClass | Var::RequestSessionHash)), _) => {
                self.require_request_trace(at, name).map(|()| Expr::Var(variable))
            }
            (_, Some(variable), _) => match words::spelling(&CLAIM_VARIABLES, variable) {
                Some(bare) if self.scope.in_claim => refuse!(at, "a claim writes `{name}` as `{bare}`"),
                _ => Ok(Expr::Var(variable)),
            },
            (_, _, Some(variable)) => match words::spelling(&VARIABLES, variable) {
                Some(dotted) if !self.scope.in_claim => {
                    refuse!(at, "`{name}` is a claim's word"; "an engine writes `{dotted}`")
                }
                _ => Ok(Expr::Var(variable)),
            },
            _ if self.symbols.pools.contains_key(name) || self.symbols.stages.contains_key(name) => {
                refuse!(at, "`{name}` is a pool or a stage, not a number"; "read it with `used({name})` or `queue({name})`")
            }
            _ => {
                let attributes = self.program.attributes.iter().map(String::as_str);
                let known = attributes
                    .chain(
                        self.symbols.constants.keys().filter(|key| key.0 == at.in_workload).map(|key| key.1),
                    )
                    .chain(words::names(&VARIABLES));
                let error = Error::at(at, format!("unknown name `{path}`"));
                Err(error
                    .hint("declare a constant above with `let`, or assign an attribute with `set`")
                    .suggest(name, known))
            }
        }
    }
}

/// Where a word stands in an expression; `~` is any draw.
fn locate(written: &ast::Expr, word: &str) -> Position {
    let found = written.find(&|kind| match kind {
        ExprKind::Path(path) => path.to_string() == word,
        ExprKind::Call(function, _) => *function == word,
        ExprKind::Draw(..) => word == "~",
        _ => false,
    });
    found.unwrap_or(written).at
}

fn arity(at: Position, function: &str, arguments: &[ast::Expr], wanted: usize) -> Result<()> {
    if arguments.len() != wanted {
        refuse!(at, "`{function}` takes {wanted} argument(s), not {}", arguments.len());
    }
    Ok(())
}

fn reference<'a>(written: Written<'a>, at: Position, function: &str, kind: &str) -> Result<&'a Path<'a>> {
    written.as_path().ok_or_else(|| Error::at(at, format!("`{function}` needs the name of a {kind}")))
}

pub(super) fn unknown<S: AsRef<str>>(path: &Path, kind: &str, known: impl IntoIterator<Item = S>) -> Error {
    Error::at(path.head.at, format!("unknown {kind} `{path}`")).suggest(&path.to_string(), known)
}
