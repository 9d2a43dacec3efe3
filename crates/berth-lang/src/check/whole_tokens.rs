//! In serQ 0.1.6 a count of tokens must be a whole number by its form: `floor(x)` is, and `8 / 2` is not.
//!
//! The program that is checked here is lowered without folding its constants, which would hide their form.

use std::collections::VecDeque;

use crate::error::{Error, Result};
use crate::lower::Facts;
use crate::program::{
    BinaryOp, Distribution, Engine, Expr, Hold, PoolFn, Position, Prefix, Program, Schedule, StageFn, Stmt,
    StmtKind, UnaryOp, Var, attribute,
};

const REMEDY: &str = "round it with `floor(…)` or `ceil(…)`";

pub(super) fn check(program: &Program, facts: &Facts) -> Result<()> {
    let forms = Forms::of(program);
    for (index, pool) in program.pools.iter().enumerate().filter(|(index, _)| forms.counts_tokens[*index]) {
        if let Some(size) = [pool.cap].into_iter().chain(pool.block).find(|size| !is_whole(*size)) {
            let cause = format!("`{}` counts tokens, so its cap and block are whole, not {size}", pool.name);
            return Err(Error::at(facts.pools[index], cause).hint(REMEDY));
        }
    }
    program.engines().try_for_each(|(_, engine)| forms.check_engine(engine))?;
    program.statements().try_for_each(|stmt| forms.check_statement(stmt))
}

fn is_whole(number: f64) -> bool {
    number.is_infinite() || number.fract() == 0.0
}

struct Forms<'p> {
    program: &'p Program,
    counts_tokens: Vec<bool>,
    /// By stage, the variable of its first register. The variables are the attributes and then the registers.
    first_registers: Vec<usize>,
    /// For each variable that may hold a fraction, where the fraction comes from.
    fractions: Vec<Option<Fraction>>,
}

#[derive(Clone, Copy)]
enum Fraction {
    BuiltIn,
    AssignedAt(Position),
}

impl<'p> Forms<'p> {
    /// Takes every variable to be whole, and strikes out those that are assigned something that is not.
    fn of(program: &'p Program) -> Self {
        let (mut variables, mut first_registers) = (program.attributes.len(), Vec::new());
        for stage in &program.stages {
            first_registers.push(variables);
            variables += stage.as_engine().map_or(0, |engine| engine.registers.len());
        }
        let fractions = vec![None; variables];
        let mut forms =
            Self { program, counts_tokens: pools_that_count_tokens(program), first_registers, fractions };

        let mut struck = VecDeque::from([(attribute::THINK, Fraction::BuiltIn)]);
        let mut assignments: Vec<(usize, &Expr, Position)> = Vec::new();
        for (stage, engine) in program.engines() {
            let times = engine.records.iter().flat_map(|records| [records.admitted, records.first]);
            let times = times.chain(engine.connector.iter().map(|connector| connector.load_done));
            struck.extend(times.map(|time| (time, Fraction::BuiltIn)));
            let first = forms.first_registers[stage];
            let fractional = (first..).zip(&engine.registers).filter(|(_, it)| !is_whole(it.initial));
            struck.extend(fractional.map(|(register, _)| (register, Fraction::AssignedAt(engine.at))));
            for step in engine.steps() {
                if let Schedule::Set(register, value) = step {
                    assignments.push((first + register, value, engine.at));
                }
            }
        }
        for stmt in program.statements() {
            if let StmtKind::Set(attribute, value) = &stmt.kind {
                assignments.push((*attribute, value, stmt.at));
            }
        }
        let mut assigned_from = vec![Vec::new(); variables];
        for (variable, value, at) in assignments {
            match forms.variables_needed(value) {
                Some(needed) => needed.into_iter().for_each(|read| assigned_from[read].push(variable)),
                None => struck.push_back((variable, Fraction::AssignedAt(at))),
            }
        }
        while let Some((variable, fraction)) = struck.pop_front() {
            if forms.fractions[variable].is_none() {
                forms.fractions[variable] = Some(fraction);
                struck.extend(assigned_from[variable].iter().map(|&dependant| (dependant, fraction)));
            }
        }
        forms
    }

    /// The variables that must be whole for the expression to be. None if its form never is.
    fn variables_needed(&self, expr: &Expr) -> Option<Vec<usize>> {
        let nothing_if = |is_whole: bool| is_whole.then(Vec::new);
        let both = |one: Option<Vec<usize>>, other: &Expr| {
            let mut needed = one?;
            needed.extend(self.variables_needed(other)?);
            Some(needed)
        };
        match expr {
            Expr::Number(number) => nothing_if(is_whole(*number)),
            Expr::Attribute(attribute) => Some(vec![*attribute]),
            Expr::Register { stage, register } => Some(vec![self.first_registers[*stage] + register]),
            Expr::Var(variable) => {
                nothing_if(!matches!(variable, Var::Now | Var::Waited | Var::Age | Var::Last))
            }
            Expr::Member | Expr::Draw(Distribution::Bernoulli, _) => nothing_if(true),
            Expr::Unary(UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Not, _) => nothing_if(true),
            Expr::Unary(UnaryOp::Neg | UnaryOp::Abs, operand) => self.variables_needed(operand),
            Expr::Draw(Distribution::Det, arguments) => self.variables_needed(&arguments[0]),
            Expr::Select(parts) => both(self.variables_needed(&parts[1]), &parts[2]),
            Expr::Chain(first, rest) => {
                rest.iter().fold(self.variables_needed(first), |left, (op, right)| {
                    use BinaryOp::*;
                    match op {
                        Add | Sub | Mul | Min | Max => both(left, right),
                        Div | Pow => None,
                        FloorTo => self.variables_needed(right),
                        Lt | Le | Gt | Ge | Eq | Ne | And | Or => nothing_if(true),
                    }
                })
            }
            Expr::Pool(PoolFn::Used | PoolFn::Free | PoolFn::CachedIn | PoolFn::Allocated, pool) => {
                nothing_if(self.counts_tokens[pool.declaration])
            }
            Expr::Pool(..) | Expr::Stage(StageFn::Queue | StageFn::Busy | StageFn::BudgetLeft, _) => {
                nothing_if(true)
            }
            _ => None,
        }
    }

    /// An error points at the assignment that brings the fraction, if there is one.
    fn require<'e>(
        &self,
        counts: impl IntoIterator<Item = &'e Expr>,
        what: &str,
        at: Position,
    ) -> Result<()> {
        for count in counts {
            let fraction = match self.variables_needed(count) {
                Some(needed) => needed.into_iter().find_map(|variable| self.fractions[variable]),
                None => Some(Fraction::BuiltIn),
            };
            let error = match fraction {
                None => continue,
                Some(Fraction::BuiltIn) => {
                    Error::at(at, format!("{what} counts tokens, and may not be a whole number"))
                }
                Some(Fraction::AssignedAt(source)) => Error::at(
                    source,
                    format!("this may not be a whole number, and it reaches {what}, which counts tokens"),
                ),
            };
            return Err(error.hint(REMEDY));
        }
        Ok(())
    }

    fn check_engine(&self, engine: &Engine) -> Result<()> {
        let at = engine.at;
        self.require([&engine.tokens_cap], "`tokens cap`", at)?;
        self.require(&engine.chunk, "`each at most`", at)?;
        self.require([&Expr::Number(engine.granule)], "`granule`", at)?;
        if let Some(connector) = &engine.connector {
            self.require([&connector.load], "a connector's `load`", at)?;
            self.require(connector.save.iter().map(|save| &save.amount), "a connector's `save`", at)?;
        }
        engine.taking.iter().try_for_each(|taking| self.check_hold(taking, at))
    }

    fn check_hold(&self, hold: &Hold, at: Position) -> Result<()> {
        for demand in hold.demands.iter().filter(|demand| self.counts_tokens[demand.pool.declaration]) {
            let what = format!("the amount of `{}`", self.program.pools[demand.pool.declaration].name);
            self.require([&demand.units], &what, at)?;
        }
        if let Some(Prefix::Chain(segments)) = &hold.prefix {
            self.require(segments.iter().map(|(_, length)| length), "a length in `prefix`", at)?;
        }
        self.require(&hold.reuse, "`reuse`", at)?;
        self.require(&hold.cache, "`cache`", at)
    }

    fn check_statement(&self, &Stmt { at, ref kind }: &Stmt) -> Result<()> {
        match kind {
            StmtKind::Request { input, output, .. } => {
                self.require([input], "a request's input", at)?;
                self.require([output], "a request's output", at)
            }
            StmtKind::Run(run) if run.phase.is_some() => self.require([&run.work], "a run on an engine", at),
            StmtKind::Hold { hold, .. } => self.check_hold(hold, at),
            StmtKind::Load(_, amount) => self.require([amount], "the amount that is loaded", at),
            StmtKind::Grow(pool, amount) | StmtKind::Shrink(pool, amount)
                if self.counts_tokens[pool.declaration] =>
            {
                self.require(
                    [amount],
                    &format!("the amount of `{}`", self.program.pools[pool.declaration].name),
                    at,
                )
            }
            _ => Ok(()),
        }
    }
}

fn pools_that_count_tokens(program: &Program) -> Vec<bool> {
    let mut found: Vec<usize> =
        (0..program.pools.len()).filter(|&pool| program.pools[pool].block.is_some()).collect();
    found.extend(program.engines().filter_map(|(_, engine)| engine.memory));
    let takings = program.engines().filter_map(|(_, engine)| engine.taking.as_ref());
    let caching =
        program.statements().filter_map(Stmt::hold).chain(takings).filter(|hold| hold.cache.is_some());
    found.extend(caching.flat_map(|hold| &hold.demands).map(|demand| demand.pool.declaration));
    found.extend(program.statements().filter_map(|stmt| match &stmt.kind {
        StmtKind::Load(pool, _) => Some(pool.declaration),
        StmtKind::Run(run) => run.growing.as_ref().map(|pool| pool.declaration),
        _ => None,
    }));
    let mut counts_tokens = vec![false; program.pools.len()];
    while let Some(pool) = found.pop() {
        if !std::mem::replace(&mut counts_tokens[pool], true) {
            found.extend(program.pools[pool].spill.iter().map(|spill| spill.pool));
        }
    }
    counts_tokens
}
