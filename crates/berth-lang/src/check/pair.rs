//! The rules that serQ 0.1.6 adds: a reply is always set, and nothing is declared in vain.

use crate::error::{Result, refuse};
use crate::lower::Facts;
use crate::program::{Program, Stmt, StmtKind};
use crate::syntax::ast::{self, Ast, Interface, Item, Part, Relation};
use crate::syntax::walk;

pub(super) fn check(ast: &Ast, interface: &Interface, program: &Program, facts: &Facts) -> Result<()> {
    for name in &interface.replies {
        let attribute = program.attributes.iter().position(|known| known == name.text);
        if !sets_or_ends(&program.server, attribute) {
            refuse!(name.at, "the reply carries `{name}`, and the server can finish a request without setting it";
                "`set {name}` on every path; one in a `while` or a `fork` does not count");
        }
    }
    for item in &ast.items {
        if let Item::Relation(relation) = item
            && !is_copied_over(relation, ast)
        {
            let Relation { at, source, reader, .. } = relation;
            refuse!(*at, "nothing copies KV from `{source}` to `{reader}`";
                "give `{reader}` a `connector {source}` or a `transfer … from {source}`, or remove the relation");
        }
    }
    let mut is_run = vec![false; program.stages.len()];
    let spills = program.pools.iter().filter_map(|pool| Some(pool.spill.as_ref()?.stage));
    let runs = program.statements().flat_map(Stmt::stages).map(|stage| stage.declaration);
    runs.chain(spills).for_each(|stage| is_run[stage] = true);
    match is_run.iter().position(|is_run| !is_run) {
        Some(stage) => {
            refuse!(facts.stages[stage], "nothing runs `{}`", program.stages[stage].name; "run it, or remove it")
        }
        None => Ok(()),
    }
}

/// Whether every path through the block assigns the attribute or ends the session.
fn sets_or_ends(block: &[Stmt], attribute: Option<usize>) -> bool {
    block.iter().any(|stmt| match &stmt.kind {
        StmtKind::End => true,
        StmtKind::If(_, then, otherwise) => {
            sets_or_ends(then, attribute) && sets_or_ends(otherwise, attribute)
        }
        StmtKind::Hold { body, .. } => sets_or_ends(body, attribute),
        _ => attribute.is_some() && stmt.assigned() == attribute,
    })
}

fn is_copied_over(relation: &Relation, ast: &Ast) -> bool {
    let source = relation.source.text;
    let connects = |part: &Part| matches!(part, Part::Engine(engine) if engine.connector.as_ref().is_some_and(|it| it.queue.text == source));
    let copies = |stmt: &ast::Stmt| match &stmt.kind {
        // A stage that the parser supplied stands where the statement does.
        ast::StmtKind::Transfer(run, delivery) => {
            delivery.from.head.text == source && run.stages.iter().all(|stage| stage.head.at == stmt.at)
        }
        _ => false,
    };
    ast.queues().filter(|queue| queue.name.text == relation.reader.text).any(|reader| {
        reader.parts.iter().any(connects)
            || reader.entries.iter().any(|entry| walk::statements(&entry.body).any(copies))
    })
}
