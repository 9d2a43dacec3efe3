//! Stages that one run holds together have a fixed capacity and one sharing policy.

use crate::error::{Result, refuse};
use crate::program::{Expr, Program, Share, StageKind, StmtKind};

pub(super) fn check(program: &Program) -> Result<()> {
    // Runs that are linked, directly or not, agree if those that meet at each stage do.
    let mut policies: Vec<Option<Share>> = vec![None; program.stages.len()];
    for stmt in program.statements() {
        let StmtKind::Run(run) = &stmt.kind else { continue };
        let Some(share) = run.share else { continue };
        for (place, member) in run.stages.iter().enumerate() {
            let stage = &program.stages[member.declaration];
            if run.stages[..place].iter().any(|earlier| earlier.declaration == member.declaration) {
                refuse!(stmt.at, "the run names `{}` twice", stage.name);
            } else if !matches!(stage.kind, StageKind::Ps(Expr::Number(capacity)) if capacity > 0.0) {
                refuse!(
                    stmt.at,
                    "`{}` is shared by this run, and must be `ps` with a constant capacity above 0",
                    stage.name
                );
            } else if *policies[member.declaration].get_or_insert(share) != share {
                refuse!(stmt.at, "an earlier run shares `{}` by the other policy", stage.name; "use one on linked stages");
            }
        }
    }
    Ok(())
}
