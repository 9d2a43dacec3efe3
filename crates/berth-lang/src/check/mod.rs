//! The static rules that lowering does not meet on its way, one to a module.

mod bounds;
mod cached;
mod costs;
mod engines;
mod entries;
mod flows;
mod hidden;
mod holds;
mod legs;
mod loops;
mod names;
mod pair;
mod pools;
mod sites;
mod stale;
mod whole_tokens;

use crate::error::Result;
use crate::lower::{Facts, Folding, lower};
use crate::program::{Program, Stmt, StmtKind};
use crate::syntax::ast::Ast;

/// The rules about the text.
pub(crate) fn written(ast: &Ast) -> Result<()> {
    names::check(ast)?;
    entries::check(ast)
}

/// The rules about the compiled program.
pub(crate) fn compiled(program: &Program, facts: &Facts) -> Result<()> {
    hidden::check(program, &facts.hidden)?;
    cached::check(program)?;
    stale::check(program)?;
    holds::check(program)?;
    costs::check(program, &facts.costs)?;
    pools::check(program, facts)?;
    engines::check(program, facts)?;
    flows::check(program)?;
    loops::check(program)?;
    legs::check(program)
}

/// The rules that only a 0.1.6 pair has.
pub(crate) fn pair(ast: &Ast, program: &Program, facts: &Facts) -> Result<()> {
    let Some(interface) = &ast.interface else { return Ok(()) };
    pair::check(ast, interface, program, facts)?;
    whole_tokens::check(&lower(ast, Folding::Nothing)?.0, facts)
}

/// All that the simulator relies on, of a program that may have been edited since it was compiled.
pub(crate) fn loaded(program: &Program) -> Result<()> {
    bounds::check(program)?;
    compiled(program, &Facts::default())
}

/// The blocks that run as part of a statement, the server being part of `turn;`.
fn blocks<'p>(stmt: &'p Stmt, program: &'p Program) -> [&'p [Stmt]; 2] {
    if stmt.kind == StmtKind::Turn { [&program.server, &[]] } else { stmt.blocks() }
}
