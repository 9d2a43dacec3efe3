//! Runs, their shorthands, and requests.

use super::Lowering;
use super::reference::check_index;
use super::scope::Side;
use super::stmt::not_negative;
use super::types::Type;
use crate::error::{Result, refuse};
use crate::place::Place;
use crate::program::{Expr, Position, Ref, Run, Share, Stmt, StmtKind};
use crate::syntax::ast::{self, Delivery, Name, Path};
use crate::syntax::no_stage_plays;

pub(super) fn plain_run(stages: Vec<Ref>, work: Expr, share: Option<Share>) -> StmtKind {
    StmtKind::Run(Run { stages, phase: None, work, share, growing: None, latency: None })
}

impl<'a> Lowering<'a> {
    pub(super) fn run(&mut self, at: Position, written: &'a ast::Run<'a>) -> Result<StmtKind> {
        let (at, stages) = match written.stages.first() {
            Some(first) => (first.head.at, self.stages_of(written)?),
            None => (at, vec![self.own_stage(at)?]),
        };
        let growing = written.growing.as_ref().map(|pool| self.held_pool(pool)).transpose()?;
        let of = Type::of_stages(&stages);
        let work = self.amount(&written.work, Place::Statement, &of)?;
        let latency = self.latency(written)?;
        self.checked_run(
            at,
            Run { stages, phase: written.phase, work, share: written.share, growing, latency },
        )
    }

    pub(super) fn tool(&mut self, at: Position, written: &'a ast::Run<'a>) -> Result<StmtKind> {
        let stages = match self.symbols.stages.get("tool") {
            _ if !written.stages.is_empty() => self.stages_of(written)?,
            Some(&declaration) if self.scope.side == Side::Session => vec![Ref { declaration, index: None }],
            _ => return Err(no_stage_plays("tool", at)),
        };
        self.shorthand_run(at, stages, written, None)
    }

    pub(super) fn transfer(
        &mut self,
        at: Position,
        written: &'a ast::Run<'a>,
        delivery: &'a Delivery<'a>,
        block: &mut Vec<Stmt>,
    ) -> Result<()> {
        let is_implicit = written.stages.iter().all(|stage| stage.head.at == at);
        let relation = self.scope.queue().and_then(|queue| self.symbols.relations.get(queue.name.text));
        let steps = match relation.filter(|_| is_implicit).cloned() {
            Some(relation) => {
                let source = self.scope.inside.as_ref().and_then(|inside| inside.source.clone());
                let Some(source) = source.filter(|_| delivery.from.to_string() == relation.source) else {
                    refuse!(
                        delivery.from.head.at,
                        "this queue copies from `{}`, in an entry `from` it",
                        relation.source
                    );
                };
                if written.share.is_some() {
                    refuse!(at, "the relation says how copies share the NICs"; "leave out `share`");
                }
                let work = self.amount(&written.work, Place::Statement, &Type::default())?;
                self.copy(&relation, source.member(), work, at)?
            }
            None if is_implicit && self.scope.queue().is_some_and(|queue| !queue.plays("gateway")) => {
                refuse!(self.scope.called_at.unwrap_or(at), "the `transfer` on line {} has no NICs to run over", at.line;
    "declare `kvt.nixl_pull (SOURCE, READER, …);`, or write `transfer on STAGE (…)`")
            }
            None if written.stages.is_empty() => return Err(no_stage_plays("transfer", at)),
            None => {
                let stages = self.stages_of(written)?;
                self.transfer_over(at, stages, written)?
            }
        };
        block.extend(steps.into_iter().map(|kind| Stmt { at, kind }));
        block.extend(self.delivery(&delivery.from, &delivery.to, &delivery.amount)?);
        Ok(())
    }

    /// What follows a copy: the `load` and the `release`.
    pub(super) fn delivery(
        &mut self,
        from: &'a Path<'a>,
        to: &'a Path<'a>,
        amount: &'a ast::Expr<'a>,
    ) -> Result<[Stmt; 2]> {
        let load =
            StmtKind::Load(self.held_pool(to)?, self.amount(amount, Place::Statement, &Type::default())?);
        Ok([Stmt { at: to.head.at, kind: load }, self.release(from)?])
    }

    /// The release of an entry's source is placed at the call's `from`, which names the member.
    pub(super) fn release(&mut self, path: &'a Path<'a>) -> Result<Stmt> {
        let pool = self.held_pool(path)?;
        let source = self.scope.inside.as_ref().and_then(|inside| inside.source.as_ref());
        let at = source.filter(|source| source.pool == pool).map_or(path.head.at, |source| source.at);
        Ok(Stmt { at, kind: StmtKind::Release(pool) })
    }

    pub(super) fn request(
        &mut self,
        name: Name<'a>,
        [input, output]: &'a [ast::Expr<'a>; 2],
        block: &mut Vec<Stmt>,
    ) -> Result<()> {
        let at = name.at;
        let Some(declared) =
            self.symbols.engines.iter().find(|declared| declared.engine.name.text == name.text)
        else {
            refuse!(at, "`{name}` is no statement, definition or engine"; "a plain stage is run: `run {name} (…);`");
        };
        let (stage, queue) = (declared.stage, declared.queue);
        if self.scope.side != Side::Server {
            refuse!(at, "only the server makes a request of an engine"; "the session writes `turn;`");
        } else if queue.is_some() && !self.is_own(stage) {
            refuse!(at, "only the entries of queue `{name}` make requests of its engine"; "call one of them");
        }
        let member = queue.and(self.scope.inside.as_ref()).and_then(|inside| inside.member.clone());
        check_index(&name.into(), member.as_ref(), self.program.stages[stage].size)?;
        let engine = self.indexed(stage, member, at)?;
        let input = not_negative(self.value(input, Place::Statement)?.expr, input.at)?;
        let output = match self.value(output, Place::Statement)?.expr {
            Expr::Number(tokens) if tokens.is_nan() || tokens < 1.0 => {
                refuse!(output.at, "a request generates at least one token, not {tokens}")
            }
            output => output,
        };
        let taking = self.program.stages[stage].as_engine().and_then(|engine| engine.taking.as_ref());
        let taken = taking.into_iter().flat_map(|taking| &taking.demands).map(|demand| &demand.pool);
        self.ledger.spend(Side::Server, &Type::of_pools(taken), at)?;
        block.extend(self.note_source(stage, at)?.map(|kind| Stmt { at, kind }));
        block.push(Stmt { at, kind: StmtKind::Request { engine, input, output } });
        Ok(())
    }

    /// Whether this is the stage of the queue that the lowering is inside.
    pub(super) fn is_own(&self, stage: usize) -> bool {
        self.scope.queue().is_some_and(|queue| queue.name.text == self.program.stages[stage].name)
    }

    fn stages_of(&mut self, written: &'a ast::Run<'a>) -> Result<Vec<Ref>> {
        written.stages.iter().map(|stage| self.run_stage(stage)).collect()
    }

    fn own_stage(&mut self, at: Position) -> Result<Ref> {
        let inside = self.scope.inside.as_ref();
        match inside.and_then(|inside| {
            Some((*self.symbols.stages.get(inside.queue.name.text)?, inside.member.clone()))
        }) {
            Some((stage, member)) => self.indexed(stage, member, at),
            None => refuse!(at, "this `run` names no stage"; "write `run STAGE (cost(STAGE, work));`"),
        }
    }

    /// A transfer over these stages, with the wait of each link queue among them that has a `latency`.
    fn transfer_over(
        &mut self,
        at: Position,
        stages: Vec<Ref>,
        written: &'a ast::Run<'a>,
    ) -> Result<Vec<StmtKind>> {
        let (mut steps, mut total_latency) = (Vec::new(), None);
        for stage in &stages {
            let declared =
                self.symbols.stage_declarations.iter().find(|(declared, _)| *declared == stage.declaration);
            let Some(latency) = declared.and_then(|(_, written)| written.latency.as_ref()) else { continue };
            let latency = self.constant(latency)?;
            let wait = not_negative(Expr::Number(latency), at)?;
            if self.ast.interface.is_some() {
                *total_latency.get_or_insert(0.0) += latency;
            } else {
                let delay = self.indexed(stage.declaration + 1, stage.index.as_deref().cloned(), at)?;
                steps.push(plain_run(vec![delay], wait, None));
            }
        }
        if total_latency.is_some() && written.latency.is_some() {
            refuse!(at, "this transfer's link has a latency already"; "keep one of the two");
        }
        steps.push(self.shorthand_run(at, stages, written, total_latency)?);
        Ok(steps)
    }

    fn latency(&mut self, written: &'a ast::Run<'a>) -> Result<Option<Expr>> {
        written
            .latency
            .as_ref()
            .map(|latency| self.amount(latency, Place::Statement, &Type::default()))
            .transpose()
    }

    fn shorthand_run(
        &mut self,
        at: Position,
        stages: Vec<Ref>,
        written: &'a ast::Run<'a>,
        link_latency: Option<f64>,
    ) -> Result<StmtKind> {
        let work = self.amount(&written.work, Place::Statement, &Type::default())?;
        let latency = self.latency(written)?.or(link_latency.map(Expr::Number));
        self.checked_run(at, Run { stages, phase: None, work, share: written.share, growing: None, latency })
    }

    fn checked_run(&mut self, at: Position, run: Run) -> Result<StmtKind> {
        let engine = run.stages.iter().find(|stage| self.is_engine(stage)).map(|stage| stage.declaration);
        match engine {
            Some(engine) if !self.is_own(engine) => {
                let name = &self.program.stages[engine].name;
                refuse!(at, "only the entries of its own queue `run` the engine `{name}`";
                    "make a request: `{name} (input, output);`")
            }
            Some(_) if run.phase.is_none() => refuse!(at, "a run on an engine is a `prefill` or a `decode`"),
            Some(_) if run.latency.is_some() => refuse!(at, "a run on an engine has no `latency`"),
            None if run.phase.is_some() => {
                refuse!(at, "only a run on an engine is a `prefill` or a `decode`")
            }
            None if run.growing.is_some() => {
                refuse!(at, "only a run on an engine is `growing`"; "use `grow`")
            }
            _ if run.stages.len() == 1 && run.share.is_some() => {
                refuse!(at, "a run on one stage has no `share`")
            }
            _ if run.stages.len() > 1 && run.share.is_none() => {
                refuse!(at, "a run on several stages must say how it shares them";
                    "add `, share = share.maxmin` after the work, and `use \"std/share\";`")
            }
            _ => self
                .ledger
                .spend(self.scope.side, &Type::of_stages(&run.stages), at)
                .map(|()| StmtKind::Run(run)),
        }
    }
}
