//! An attribute that holds a cost is assigned on every path before it is read.

use crate::error::{Result, refuse};
use crate::program::{Program, Stmt, StmtKind, statements};

pub(super) fn check(program: &Program, costs: &[usize]) -> Result<()> {
    if costs.is_empty() {
        return Ok(());
    }
    let mut unassigned = vec![false; program.attributes.len()];
    costs.iter().for_each(|cost| unassigned[*cost] = true);
    let workload = &program.workload;
    statements(&workload.init)
        .chain(statements(&workload.turn))
        .try_for_each(|stmt| reads(stmt, &unassigned, program))?;
    follow(&workload.session, &mut unassigned, program)
}

fn follow(block: &[Stmt], unassigned: &mut [bool], program: &Program) -> Result<()> {
    for stmt in block {
        reads(stmt, unassigned, program)?;
        let [first, second] = super::blocks(stmt, program);
        match stmt.kind {
            StmtKind::Set(attribute, _) => unassigned[attribute] = false,
            StmtKind::Hold { .. } | StmtKind::Turn => follow(first, unassigned, program)?,
            StmtKind::If(..) | StmtKind::While(..) | StmtKind::Fork(_) => {
                let mut after_first = unassigned.to_vec();
                follow(first, &mut after_first, program)?;
                follow(second, unassigned, program)?;
                unassigned.iter_mut().zip(after_first).for_each(|(here, there)| *here |= there);
            }
            _ => {}
        }
    }
    Ok(())
}

/// A hold's `cache` counts as read before its body, which a preemption may cut short.
fn reads(stmt: &Stmt, unassigned: &[bool], program: &Program) -> Result<()> {
    let clauses =
        stmt.hold().into_iter().flat_map(|hold| hold.header().chain(hold.chain()).chain(hold.ending()));
    match stmt.operands().chain(clauses).find_map(|read| read.find_attribute(|read| unassigned[read])) {
        Some(read) => {
            refuse!(stmt.at, "the cost `{}` is read before every path assigns it", program.attributes[read])
        }
        None => Ok(()),
    }
}
