//! An admission may come long after a `set`, so it may not read an attribute that was set from the state.

use crate::error::{Result, refuse};
use crate::program::{Expr, Program, Stmt, StmtKind, Var};

pub(super) fn check(program: &Program) -> Result<()> {
    follow(&program.workload.session, &mut vec![false; program.attributes.len()], program)
}

fn follow(block: &[Stmt], stale: &mut [bool], program: &Program) -> Result<()> {
    for stmt in block {
        if let Some(read) =
            admission(stmt, program).iter().find_map(|read| read.find_attribute(|read| stale[read]))
        {
            let name = &program.attributes[read];
            refuse!(stmt.at, "`{name}` was set from the state of a pool or a stage, which has moved by admission";
                "read the state in the header itself, or name it there: `at admission ({name} = …)`");
        }
        match &stmt.kind {
            StmtKind::Set(attribute, value) => stale[*attribute] = value.reads_state(),
            StmtKind::Turn => follow(&program.server, stale, program)?,
            _ => {
                for inner in stmt.blocks().into_iter().filter(|inner| !inner.is_empty()) {
                    follow(inner, &mut stale.to_vec(), program)?;
                }
            }
        }
    }
    Ok(())
}

fn admission<'p>(stmt: &'p Stmt, program: &'p Program) -> Vec<&'p Expr> {
    match &stmt.kind {
        StmtKind::Hold { hold, .. } => hold.header().chain(hold.chain()).chain(&hold.cache).collect(),
        StmtKind::Request { engine, input, output } => {
            let mut reads: Vec<_> = program.admission(engine).collect();
            let sizes = [Var::RequestInput, Var::RequestKnown, Var::RequestOutput];
            if reads.iter().any(|read| sizes.iter().any(|size| read.reads(*size))) {
                reads.extend([input, output]);
            }
            reads
        }
        _ => Vec::new(),
    }
}
