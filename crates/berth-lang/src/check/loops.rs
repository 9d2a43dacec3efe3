//! Time passes on every pass through a loop.

use crate::error::{Result, refuse};
use crate::program::{Program, Stmt, StmtKind};

pub(super) fn check(program: &Program) -> Result<()> {
    for stmt in program.statements() {
        if matches!(&stmt.kind, StmtKind::While(_, body) if !takes_time(body, program)) {
            refuse!(stmt.at, "a pass through this loop may take no time, so it may never end";
                "every path through it needs a `run`, a request or an `end`");
        }
    }
    Ok(())
}

fn takes_time(block: &[Stmt], program: &Program) -> bool {
    block.iter().any(|stmt| match &stmt.kind {
        StmtKind::Run(run) => {
            [&run.work].into_iter().chain(&run.latency).any(|time| time.as_number() != Some(0.0))
        }
        StmtKind::Request { .. } | StmtKind::End => true,
        StmtKind::Turn => takes_time(&program.server, program),
        StmtKind::If(_, then, otherwise) => takes_time(then, program) && takes_time(otherwise, program),
        StmtKind::While(test, body) => test.as_number() == Some(1.0) && takes_time(body, program),
        StmtKind::Hold { hold, body } => {
            program.pools[hold.demands[0].pool.declaration].queue_every.is_some() || takes_time(body, program)
        }
        _ => false,
    })
}
