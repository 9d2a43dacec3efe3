//! Where a queue takes its KV from, and the copy that brings it.

use super::Lowering;
use super::run::plain_run;
use super::scope::dotted;
use super::stmt::not_negative;
use crate::error::{Result, refuse};
use crate::program::{Expr, Position, Run, Share, StmtKind};
use crate::syntax::ast::{self, Item, Queue};
use crate::syntax::walk;

#[derive(Clone)]
pub(super) struct Relation<'a> {
    pub source: &'a str,
    pub push: bool,
    /// The source's and the reader's.
    nics: [usize; 2],
    latency: Option<f64>,
    /// Where the latency is waited in serQ 0.1.5. In 0.1.6 it is the copy's own.
    delay_stage: Option<usize>,
    share: Share,
}

impl<'a> Lowering<'a> {
    pub(super) fn declare_relation(&mut self, written: &'a ast::Relation<'a>) -> Result<()> {
        let ast::Relation { at, push, source, reader, share, .. } = *written;
        let mut nics = [0; 2];
        for (nic, name) in nics.iter_mut().zip([source, reader]) {
            if !self.symbols.queues.contains_key(name.text) {
                refuse!(name.at, "no queue `{name}` is declared above");
            }
            match self.symbols.stages.get(&format!("{name}.nic")) {
                Some(stage) => *nic = *stage,
                None => {
                    refuse!(name.at, "queue `{name}` has no `nic` to copy over"; "add `nic ps(TOKENS_PER_SECOND);`")
                }
            }
        }
        let entries = &self.symbols.queues[reader.text].0.entries;
        if !entries.iter().any(|entry| entry.source.is_some_and(|from| from.text == source.text)) {
            refuse!(at, "`{reader}` has no entry `decode (…) from {source}`"; "the source comes first, then the reader");
        } else if self.symbols.relations.contains_key(reader.text) {
            refuse!(at, "`{reader}` has a relation already, and takes KV from one source only");
        }
        let poster = &self.program.stages[nics[usize::from(!push)]];
        let (name, size) = (format!("{}.latency", poster.name), poster.size);
        let has_delay_stage = written.latency.is_some() && self.ast.interface.is_none();
        let delay_stage = has_delay_stage.then(|| self.declare_stage(name, size, at)).transpose()?;
        let relation = Relation { source: source.text, push, nics, latency: None, delay_stage, share };
        self.symbols.relations.insert(reader.text, relation);
        Ok(())
    }

    /// Gives the relations their latencies, once every constant is known.
    pub(super) fn relations(&mut self) -> Result<()> {
        for item in &self.ast.items {
            if let Item::Relation(ast::Relation { reader, latency: Some(latency), .. }) = item {
                let time = self.constant(latency)?;
                self.symbols
                    .relations
                    .entry(reader.text)
                    .and_modify(|relation| relation.latency = Some(time));
            }
        }
        Ok(())
    }

    /// Finds the pool that a queue's `from` entry takes its KV from.
    pub(super) fn declare_source(&mut self, queue: &Queue<'a>) -> Result<()> {
        let Some(name) = queue.entries.iter().find_map(|entry| entry.source) else { return Ok(()) };
        let Some(&(source, _)) = self.symbols.queues.get(name.text) else {
            refuse!(name.at, "no queue `{name}` is declared above");
        };
        if self.symbols.leased.contains_key(name.text) {
            return Ok(());
        }
        let first = source.entries.iter().flat_map(|entry| walk::statements(&entry.body)).find_map(lease);
        let pool =
            first.filter(|pool| source.entries.iter().all(|entry| always_leases(&entry.body, pool.text)));
        let Some(&pool) =
            pool.and_then(|pool| self.symbols.pools.get(&dotted(Some(source), pool.text, None)))
        else {
            refuse!(name.at, "`{name}` leaves no KV to take: its entries must lease one and the same pool on every path";
                "end its hold with `}} lease POOL (inf);`");
        };
        self.symbols.leased.insert(name.text, pool);
        Ok(())
    }

    /// The runs that copy `work` from a member of the source to the member that the lowering is inside.
    pub(super) fn copy(
        &mut self,
        relation: &Relation,
        from: Option<Expr>,
        work: Expr,
        at: Position,
    ) -> Result<Vec<StmtKind>> {
        let to = self.scope.inside.as_ref().and_then(|inside| inside.member.clone());
        let mut steps = Vec::new();
        let mut latency = relation.latency.map(|wait| not_negative(Expr::Number(wait), at)).transpose()?;
        if let Some(stage) = relation.delay_stage
            && let Some(wait) = latency.take()
        {
            let delay = self.indexed(stage, if relation.push { from.clone() } else { to.clone() }, at)?;
            steps.push(plain_run(vec![delay], wait, None));
        }
        let nics = vec![self.indexed(relation.nics[0], from, at)?, self.indexed(relation.nics[1], to, at)?];
        let share = Some(relation.share);
        steps.push(StmtKind::Run(Run { stages: nics, phase: None, work, share, growing: None, latency }));
        Ok(steps)
    }
}

fn lease<'a>(stmt: &ast::Stmt<'a>) -> Option<ast::Name<'a>> {
    if let ast::StmtKind::Hold(hold) = &stmt.kind {
        hold.lease.as_ref().map(|(pool, _)| pool.head)
    } else {
        None
    }
}

fn always_leases(block: &[ast::Stmt], pool: &str) -> bool {
    block.iter().any(|stmt| match &stmt.kind {
        ast::StmtKind::Hold(hold) => {
            lease(stmt).is_some_and(|leased| leased.text == pool) || always_leases(&hold.body, pool)
        }
        ast::StmtKind::If(_, then, otherwise) => always_leases(then, pool) && always_leases(otherwise, pool),
        _ => false,
    })
}
