//! Walks over a compiled program.

use super::{Engine, Expr, Hold, Pool, Prefix, Ref, Stage, StageKind, Stmt, StmtKind};

impl Expr {
    pub(crate) fn as_number(&self) -> Option<f64> {
        if let Self::Number(value) = self { Some(*value) } else { None }
    }

    /// The first answer that `ask` gives of this expression or of one inside it.
    pub(crate) fn find_map<T>(&self, mut ask: impl FnMut(&Expr) -> Option<T>) -> Option<T> {
        let mut answer = None;
        self.any(&mut |term| {
            answer = ask(term);
            answer.is_some()
        });
        answer
    }

    /// The first attribute read that passes the test.
    pub(crate) fn find_attribute(&self, mut test: impl FnMut(usize) -> bool) -> Option<usize> {
        self.find_map(
            |term| if let Self::Attribute(read) = *term { test(read).then_some(read) } else { None },
        )
    }

    /// The number of terms, and the levels they nest to.
    pub(crate) fn extent(&self) -> (usize, usize) {
        let (mut terms, mut depth) = (1, 1);
        let add = |inner: &Expr| {
            let extent = inner.extent();
            (terms, depth) = (terms + extent.0, depth.max(extent.1 + 1));
        };
        match self {
            Self::Unary(_, operand) => [&**operand].into_iter().for_each(add),
            Self::Chain(first, rest) => {
                [&**first].into_iter().chain(rest.iter().map(|(_, e)| e)).for_each(add)
            }
            Self::Select(parts) => parts.iter().for_each(add),
            Self::Draw(_, arguments) => arguments.iter().for_each(add),
            Self::Pool(_, of) | Self::Stage(_, of) => of.index.as_deref().into_iter().for_each(add),
            Self::Price(of, arguments) => {
                of.index.as_deref().into_iter().chain(arguments.iter()).for_each(add)
            }
            _ => {}
        }
        (terms, depth)
    }
}

impl Hold {
    /// The units, reserves and `reuse`: what is read at every attempt to admit.
    pub(crate) fn header(&self) -> impl Iterator<Item = &Expr> {
        let amounts =
            self.demands.iter().flat_map(|demand| [&demand.units].into_iter().chain(&demand.reserve));
        amounts.chain(&self.reuse)
    }

    /// The keys and lengths of its `prefix`.
    pub(crate) fn chain(&self) -> impl Iterator<Item = &Expr> {
        let chain = if let Some(Prefix::Chain(chain)) = &self.prefix { chain.as_slice() } else { &[] };
        chain.iter().flat_map(|(key, length)| [key, length])
    }

    /// The `cache` and the lease's time: what is read when it ends.
    pub(crate) fn ending(&self) -> impl Iterator<Item = &Expr> {
        self.cache.iter().chain(self.lease.iter().map(|(_, time)| time))
    }
}

impl Stmt {
    pub(crate) fn blocks(&self) -> [&[Stmt]; 2] {
        match &self.kind {
            StmtKind::If(_, then, otherwise) => [then, otherwise],
            StmtKind::While(_, body) | StmtKind::Fork(body) | StmtKind::Hold { body, .. } => [body, &[]],
            _ => [&[], &[]],
        }
    }

    pub(crate) fn hold(&self) -> Option<&Hold> {
        if let StmtKind::Hold { hold, .. } = &self.kind { Some(hold) } else { None }
    }

    /// The attribute that `set` or `choose` assigns.
    pub(crate) fn assigned(&self) -> Option<usize> {
        match self.kind {
            StmtKind::Set(attribute, _) | StmtKind::Choose { attribute, .. } => Some(attribute),
            _ => None,
        }
    }

    pub(crate) fn pools(&self) -> Vec<&Ref> {
        match &self.kind {
            StmtKind::Run(run) => run.growing.iter().collect(),
            StmtKind::Hold { hold, .. } => hold.demands.iter().map(|demand| &demand.pool).collect(),
            StmtKind::Grow(pool, _) | StmtKind::Shrink(pool, _) | StmtKind::Load(pool, _) => vec![pool],
            StmtKind::Release(pool) | StmtKind::Drop(pool) => vec![pool],
            _ => Vec::new(),
        }
    }

    pub(crate) fn stages(&self) -> &[Ref] {
        match &self.kind {
            StmtKind::Run(run) => &run.stages,
            StmtKind::Request { engine, .. } => std::slice::from_ref(engine),
            _ => &[],
        }
    }

    pub(crate) fn indices(&self) -> impl Iterator<Item = &Expr> {
        self.pools().into_iter().chain(self.stages()).filter_map(|member| member.index.as_deref())
    }

    /// What it evaluates as it is reached, other than a hold's clauses.
    pub(crate) fn operands(&self) -> impl Iterator<Item = &Expr> {
        let values = match &self.kind {
            StmtKind::Set(_, value) | StmtKind::Observe(_, value) => vec![value],
            StmtKind::If(test, ..) | StmtKind::While(test, _) => vec![test],
            StmtKind::Grow(_, amount) | StmtKind::Shrink(_, amount) | StmtKind::Load(_, amount) => {
                vec![amount]
            }
            StmtKind::Choose { count, keys, .. } => [count].into_iter().chain(keys).collect(),
            StmtKind::Run(run) => vec![&run.work],
            StmtKind::Request { input, output, .. } => vec![input, output],
            _ => Vec::new(),
        };
        self.indices().chain(values)
    }
}

/// Every statement of a block and of the blocks inside it, in the order written.
pub(crate) fn statements(block: &[Stmt]) -> impl Iterator<Item = &Stmt> {
    crate::tree::preorder(block, Stmt::blocks)
}

impl Stage {
    pub(crate) fn as_engine(&self) -> Option<&Engine> {
        if let StageKind::Engine(engine) = &self.kind { Some(engine) } else { None }
    }
}

impl Pool {
    pub(crate) fn preempts_holds(&self) -> bool {
        matches!(self.preempt, super::Preempt::Holds { .. })
    }
}
