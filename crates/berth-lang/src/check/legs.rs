//! Legs are joined, and leave turning, ending, forking and joining to their session.

use crate::error::{Result, refuse};
use crate::program::{Program, StmtKind, statements};

pub(super) fn check(program: &Program) -> Result<()> {
    let (mut fork, mut join) = (None, None);
    for stmt in program.statements() {
        match &stmt.kind {
            StmtKind::Join => join = join.or(Some(stmt.at)),
            StmtKind::Fork(leg) => {
                fork = fork.or(Some(stmt.at));
                let is_sessions = |kind: &_| {
                    matches!(kind, StmtKind::Turn | StmtKind::End | StmtKind::Fork(_) | StmtKind::Join)
                };
                if let Some(inner) = statements(leg).find(|inner| is_sessions(&inner.kind)) {
                    refuse!(inner.at, "a leg may not `turn`, `end`, `fork` or `join`"; "move this out of the `fork`");
                }
            }
            _ => {}
        }
    }
    match (fork, join) {
        (Some(at), None) => refuse!(at, "this leg is never joined"; "a session must `join;` before it ends"),
        (None, Some(at)) => {
            refuse!(at, "this joins, and nothing forks"; "under `nixl_push`, `fork` the prefill")
        }
        _ => Ok(()),
    }
}
