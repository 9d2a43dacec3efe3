//! [`Ast`] to [`Program`]: names are resolved, types checked, constants folded, and entries and shorthand
//! written out.

mod assign;
mod claim;
mod connector;
mod engine;
mod entry;
mod expr;
mod hold;
mod interface;
mod pool;
mod reference;
mod relation;
mod run;
mod scaler;
mod scope;
mod stmt;
mod symbols;
mod types;
mod workload;

use self::scope::Scope;
use self::symbols::Symbols;
pub(crate) use self::symbols::{CONNECTOR_RECORDS, ENGINE_RECORDS};
use self::types::Ledger;
use crate::error::{Result, refuse};
use crate::limits::{MAX_DEPTH, MAX_EXPANSION};
use crate::program::{Position, Program, Settings, Workload, attribute};
use crate::syntax::{ast::Ast, too_deep};

/// What the checks need to know that a [`Program`] does not keep.
#[derive(Default)]
pub(crate) struct Facts {
    pub hidden: Vec<usize>,
    /// The attributes that hold a cost.
    pub costs: Vec<usize>,
    /// Where each pool is declared.
    pub pools: Vec<Position>,
    /// Where each stage is declared.
    pub stages: Vec<Position>,
    /// Each engine's stage, and where its scheduler stands.
    pub schedulers: Vec<(usize, Position)>,
}

struct Lowering<'a> {
    ast: &'a Ast<'a>,
    program: Program,
    symbols: Symbols<'a>,
    scope: Scope<'a>,
    ledger: Ledger,
    budget: Budget,
    hidden: Vec<usize>,
    folding: Folding,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Folding {
    /// Operations on constants are carried out.
    Constants,
    /// Every expression keeps the form that it was written in. Such a program is only checked, never run.
    Nothing,
}

/// How much of each limit is spent.
#[derive(Default)]
struct Budget {
    depth: usize,
    terms: usize,
    aggregate_terms: usize,
    /// What the server cost to write out, once it is: every further `turn;` costs as much.
    server_terms: Option<usize>,
}

pub(crate) fn lower(ast: &Ast, folding: Folding) -> Result<(Program, Facts)> {
    let program = Program {
        settings: Settings { horizon: f64::INFINITY, warmup: 0.0, seed: 1, arrivals: None },
        attributes: attribute::NAMES.map(String::from).into(),
        observations: Vec::new(),
        pools: Vec::new(),
        stages: Vec::new(),
        scalers: Vec::new(),
        workload: Workload::default(),
        server: Vec::new(),
        gauges: Vec::new(),
        claims: Vec::new(),
        counts_whole_tokens: ast.interface.is_some(),
    };
    let (symbols, scope, ledger, budget, hidden) = Default::default();
    let mut lowering = Lowering { ast, program, symbols, scope, ledger, budget, hidden, folding };
    lowering.declare()?;
    lowering.hide()?;
    lowering.pool_sizes()?;
    lowering.relations()?;
    lowering.pool_policies()?;
    lowering.stage_kinds()?;
    lowering.workload()?;
    lowering.engine_observations();
    lowering.scalers()?;
    lowering.gauges_and_claims()?;
    lowering.ledger.check_sides(&lowering.program)?;
    let pools = lowering.symbols.pool_declarations.iter().map(|declared| declared.pool.name.at).collect();
    let schedulers = lowering.symbols.engines.iter().map(|of| (of.stage, of.engine.scheduler.at)).collect();
    Ok((
        lowering.program,
        Facts {
            hidden: lowering.hidden,
            costs: lowering.ledger.cost_attributes(),
            pools,
            stages: lowering.symbols.stage_positions,
            schedulers,
        },
    ))
}

impl Lowering<'_> {
    /// Lowers something one level further in.
    fn nested<T>(&mut self, at: Position, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.spend(at, (1, 1))?;
        self.budget.depth += 1;
        let result = inner(self);
        self.budget.depth -= 1;
        result
    }

    /// Accounts for so many terms, nested so deep, being written here.
    fn spend(&mut self, at: Position, (terms, depth): (usize, usize)) -> Result<()> {
        self.budget.terms += terms;
        if self.budget.depth + depth > MAX_DEPTH {
            return Err(too_deep(at));
        } else if self.budget.terms > MAX_EXPANSION {
            refuse!(at, "written out, the program has more than {MAX_EXPANSION} terms";
                "bindings, entries and their arguments are copied to each use: compute into an attribute instead");
        }
        Ok(())
    }
}
