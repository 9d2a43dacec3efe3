//! Walks over the syntax tree.

use super::ast::{
    Ast, Clauses, Entry, Expr, ExprKind, Item, Name, Path, Prefix, Queue, Run, Scheduler, Step, Stmt,
    StmtKind,
};
use crate::error::Result;

impl<'a> Expr<'a> {
    pub(crate) fn children(&self) -> Vec<&Expr<'a>> {
        match &self.kind {
            ExprKind::Number(_) => Vec::new(),
            ExprKind::Path(path) => path.index.as_deref().into_iter().collect(),
            ExprKind::Call(_, arguments) | ExprKind::Draw(_, arguments) => arguments.iter().collect(),
            ExprKind::Unary(_, operand) => vec![operand],
            ExprKind::Chain(first, rest) => {
                [&**first].into_iter().chain(rest.iter().map(|(_, e)| e)).collect()
            }
            ExprKind::Select(parts) => parts.iter().collect(),
            ExprKind::Aggregate(_, _, parts) => parts.iter().collect(),
        }
    }

    /// The first expression that passes the test, in the order written.
    pub(crate) fn find(&self, test: &impl Fn(&ExprKind<'a>) -> bool) -> Option<&Expr<'a>> {
        if test(&self.kind) { Some(self) } else { self.children().into_iter().find_map(|e| e.find(test)) }
    }

    pub(crate) fn draws(&self) -> bool {
        self.find(&|kind| matches!(kind, ExprKind::Draw(..))).is_some()
    }

    /// The number of terms, and the levels they nest to.
    pub(crate) fn extent(&self) -> (usize, usize) {
        let children = self.children().into_iter().map(Expr::extent);
        children.fold((1, 1), |(terms, depth), child| (terms + child.0, depth.max(child.1 + 1)))
    }

    pub(crate) fn as_path(&self) -> Option<&Path<'a>> {
        if let ExprKind::Path(path) = &self.kind { Some(path) } else { None }
    }
}

impl<'a> Clauses<'a> {
    /// What is read at admission, the `prefix` aside.
    pub(crate) fn header(&self) -> impl Iterator<Item = &Expr<'a>> {
        let amounts =
            self.demands.iter().flat_map(|demand| [&demand.units].into_iter().chain(&demand.reserve));
        amounts.chain(&self.reuse)
    }

    pub(crate) fn chain(&self) -> &[(Expr<'a>, Expr<'a>)] {
        if let Some(Prefix::Chain(chain)) = &self.prefix { chain } else { &[] }
    }
}

impl<'a> Stmt<'a> {
    pub(crate) fn blocks(&self) -> [&[Stmt<'a>]; 2] {
        match &self.kind {
            StmtKind::If(_, then, otherwise) => [then, otherwise],
            StmtKind::While(_, body) | StmtKind::Fork(body) => [body, &[]],
            StmtKind::Hold(hold) => [&hold.body, &[]],
            _ => [&[], &[]],
        }
    }

    /// The name that `set`, `Size`, `Cost`, `choose` or `mark` assigns, and the field of a record.
    pub(crate) fn assigned(&self) -> Option<(Name<'a>, Option<&'a str>)> {
        match &self.kind {
            StmtKind::Set(target, _) => Some((target.name, target.field)),
            StmtKind::Choose(name, ..) | StmtKind::Mark(name) => Some((*name, None)),
            _ => None,
        }
    }

    pub(crate) fn bindings(&self) -> &[(Name<'a>, Expr<'a>)] {
        if let StmtKind::Hold(hold) = &self.kind { &hold.bindings } else { &[] }
    }

    fn run(&self) -> Option<&Run<'a>> {
        match &self.kind {
            StmtKind::Run(run) | StmtKind::Tool(run) | StmtKind::Transfer(run, _) => Some(run),
            _ => None,
        }
    }

    /// The pools that the statement takes from, fills or gives back.
    pub(crate) fn pools(&self) -> Vec<&Path<'a>> {
        match &self.kind {
            StmtKind::Run(run) => run.growing.iter().collect(),
            StmtKind::Transfer(_, delivery) => vec![&delivery.from, &delivery.to],
            StmtKind::Hold(hold) => {
                let held = hold.clauses.demands.iter().map(|demand| &demand.pool);
                held.chain(hold.lease.iter().map(|(pool, _)| pool)).collect()
            }
            StmtKind::Resize(_, pool, _) | StmtKind::Release(pool) | StmtKind::Drop(pool) => vec![pool],
            StmtKind::Call(call) => call.to.iter().flat_map(|(to, _)| call.from.iter().chain([to])).collect(),
            _ => Vec::new(),
        }
    }

    /// What the statement evaluates, other than in a hold's clauses and in its blocks.
    pub(crate) fn operands(&self) -> Vec<&Expr<'a>> {
        let mut references = self.pools();
        let mut operands = match &self.kind {
            StmtKind::Set(_, value) | StmtKind::Observe(_, value) | StmtKind::Resize(_, _, value) => {
                vec![value]
            }
            StmtKind::If(test, ..) | StmtKind::While(Some(test), _) => vec![test],
            StmtKind::Choose(_, count, keys) => [count].into_iter().chain(keys).collect(),
            StmtKind::Transfer(_, delivery) => vec![&delivery.amount],
            StmtKind::Request(_, arguments) => arguments.iter().collect(),
            StmtKind::Call(call) => {
                references.extend([&call.queue].into_iter().chain(&call.from));
                call.arguments.iter().chain(call.to.iter().map(|(_, amount)| amount)).collect()
            }
            _ => Vec::new(),
        };
        if let Some(run) = self.run() {
            references.extend(&run.stages);
            operands.extend([&run.work].into_iter().chain(&run.latency));
        }
        operands.extend(references.into_iter().filter_map(|path| path.index.as_deref()));
        operands
    }
}

/// Every statement of a block and of the blocks inside it, in the order written.
pub(crate) fn statements<'s, 'a>(block: &'s [Stmt<'a>]) -> impl Iterator<Item = &'s Stmt<'a>> {
    crate::tree::preorder(block, Stmt::blocks)
}

impl<'a> Ast<'a> {
    pub(crate) fn queues(&self) -> impl Iterator<Item = &Queue<'a>> {
        self.items.iter().filter_map(|item| if let Item::Queue(queue) = item { Some(queue) } else { None })
    }

    /// Every statement, with the entry that it stands in.
    pub(crate) fn each_statement(
        &self,
        mut visit: impl FnMut(Option<(&Queue<'a>, &Entry<'a>)>, &Stmt<'a>) -> Result<()>,
    ) -> Result<()> {
        for block in [&self.workload.init, &self.workload.turn, &self.workload.session, &self.server] {
            statements(block).try_for_each(|stmt| visit(None, stmt))?;
        }
        for queue in self.queues() {
            for entry in &queue.entries {
                statements(&entry.body).try_for_each(|stmt| visit(Some((queue, entry)), stmt))?;
            }
        }
        Ok(())
    }
}

impl<'a> Entry<'a> {
    pub(crate) fn assigned(&self) -> impl Iterator<Item = &'a str> {
        statements(&self.body).filter_map(|stmt| Some(stmt.assigned()?.0.text))
    }

    /// A gateway's `route` is plain server code.
    pub(crate) fn is_route(&self) -> bool {
        self.verb.text == "route"
    }
}

impl<'a> Scheduler<'a> {
    pub(crate) fn takings(&self) -> impl Iterator<Item = &Clauses<'a>> {
        self.all_steps()
            .filter_map(|step| if let Step::Admit(admit) = step { admit.taking.as_ref() } else { None })
    }

    pub(crate) fn all_steps(&self) -> impl Iterator<Item = &Step<'a>> {
        crate::tree::preorder(&self.steps, |step| {
            if let Step::If(_, then, otherwise) = step { [then, otherwise] } else { [&[], &[]] }
        })
    }
}
