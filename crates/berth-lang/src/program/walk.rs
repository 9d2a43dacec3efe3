//! Walks over a compiled program.

use super::{
    Connector, Engine, Expr, Hold, Pool, PoolFn, Prefix, Program, Ref, Schedule, Stage, StageKind, Stmt,
    StmtKind, Var,
};
use crate::tree::preorder;

impl Expr {
    /// Its value if it is made of numbers alone, which is one number unless it was lowered without folding.
    pub(crate) fn as_number(&self) -> Option<f64> {
        match self {
            Self::Number(value) => Some(*value),
            Self::Unary(op, operand) => Some(op.apply(operand.as_number()?)),
            Self::Chain(first, rest) => rest
                .iter()
                .try_fold(first.as_number()?, |left, (op, right)| Some(op.apply(left, right.as_number()?))),
            Self::Select(parts) => {
                let (test, then, otherwise) =
                    (parts[0].as_number()?, parts[1].as_number()?, parts[2].as_number()?);
                Some(if test != 0.0 { then } else { otherwise })
            }
            _ => None,
        }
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

    pub(crate) fn reads(&self, variable: Var) -> bool {
        self.any(&mut |term| *term == Self::Var(variable))
    }

    /// Whether it reads something of a pool or a stage that changes as a run goes on.
    pub(crate) fn reads_state(&self) -> bool {
        self.any(&mut |term| match term {
            Self::Pool(function, _) => *function != PoolFn::BlockSize,
            _ => matches!(term, Self::Stage(..) | Self::Price(..)),
        })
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

    pub(crate) fn leased(&self) -> Option<&Ref> {
        self.lease.as_ref().map(|(demand, _)| &self.demands[*demand].pool)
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
            StmtKind::Run(run) => [&run.work].into_iter().chain(&run.latency).collect(),
            StmtKind::Request { input, output, .. } => vec![input, output],
            _ => Vec::new(),
        };
        self.indices().chain(values)
    }
}

/// Every statement of a block and of the blocks inside it, in the order written.
pub(crate) fn statements(block: &[Stmt]) -> impl Iterator<Item = &Stmt> {
    preorder(block, Stmt::blocks)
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

impl Engine {
    pub(crate) fn steps(&self) -> impl Iterator<Item = &Schedule> {
        preorder(&self.schedule, |step| {
            if let Schedule::If(_, then, otherwise) = step { [then, otherwise] } else { [&[], &[]] }
        })
    }
}

impl Connector {
    pub(crate) fn statements(&self) -> impl Iterator<Item = &Stmt> {
        statements(&self.load_steps).chain(self.save.iter().flat_map(|save| statements(&save.steps)))
    }
}

impl Program {
    /// Each engine, with its stage.
    pub(crate) fn engines(&self) -> impl Iterator<Item = (usize, &Engine)> {
        self.stages.iter().enumerate().filter_map(|(index, stage)| Some((index, stage.as_engine()?)))
    }

    /// Every statement, once: the workload's, the server's and the connectors'.
    pub(crate) fn statements(&self) -> impl Iterator<Item = &Stmt> {
        let blocks = [&self.workload.init, &self.workload.turn, &self.workload.session, &self.server];
        let connectors = self.engines().filter_map(|(_, engine)| engine.connector.as_ref());
        blocks
            .into_iter()
            .flat_map(|block| statements(block))
            .chain(connectors.flat_map(Connector::statements))
    }

    /// What an engine's `taking` reads to admit a request.
    pub(crate) fn admission(&self, engine: &Ref) -> impl Iterator<Item = &Expr> {
        let taking = self.stages[engine.declaration].as_engine().and_then(|engine| engine.taking.as_ref());
        taking.into_iter().flat_map(|taking| taking.header().chain(taking.chain()))
    }
}
