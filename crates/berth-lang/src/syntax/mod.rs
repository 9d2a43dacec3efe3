//! Text to [`ast::Ast`]. Definitions are written out here, so later passes never see one.

pub(crate) mod ast;
mod cursor;
mod engine;
mod expr;
mod item;
mod lexer;
mod macros;
mod pair;
mod queue;
mod scaler;
mod stmt;
pub(crate) mod walk;
pub(crate) mod words;

pub(crate) use cursor::too_deep;
pub(crate) use item::parse;
pub(crate) use pair::parse_pair;
pub(crate) use stmt::no_stage_plays;
