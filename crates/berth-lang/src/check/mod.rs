//! The static rules that lowering does not meet on its way, one to a module.

pub(crate) mod place;

use crate::error::Result;
use crate::lower::Facts;
use crate::program::Program;
use crate::syntax::ast::Ast;

pub(crate) fn written(_ast: &Ast) -> Result<()> {
    Ok(())
}

pub(crate) fn compiled(_program: &Program, _facts: &Facts) -> Result<()> {
    Ok(())
}

pub(crate) fn loaded(_program: &Program) -> Result<()> {
    Ok(())
}
