//! Stages, and above all engines.

use super::Lowering;
use super::scope::{Inside, Scope};
use super::symbols::{ENGINE_RECORDS, EngineDeclaration};
use crate::error::{Result, refuse};
use crate::limits::{MAX_EMITS, MAX_PIPELINE_DEPTH};
use crate::place::Place;
use crate::program::{
    BinaryOp, Demand, Engine, EngineRecords, Expr, Hold, Register, Schedule, StageKind, Var,
};
use crate::syntax::ast::{self, Clauses, Step};

impl<'a> Lowering<'a> {
    pub(super) fn stage_kinds(&mut self) -> Result<()> {
        for (stage, written) in self.symbols.stage_declarations.clone() {
            written.latency.as_ref().map(|latency| self.constant(latency)).transpose()?;
            self.program.stages[stage].kind = match &written.kind {
                ast::StageKind::Fifo(None) => StageKind::Fifo { servers: 1 },
                ast::StageKind::Fifo(Some(servers)) => {
                    let is_count = |servers: f64| servers >= 1.0 && servers.fract() == 0.0;
                    let rule = "the number of servers must be a whole number from 1";
                    StageKind::Fifo { servers: self.such_that(servers, rule, is_count)? as usize }
                }
                ast::StageKind::Ps(capacity) => match self.number(capacity, Place::Capacity)? {
                    Expr::Var(Var::Present) => StageKind::Delay,
                    capacity => StageKind::Ps(capacity),
                },
                ast::StageKind::Delay => StageKind::Delay,
            };
        }
        for declared in self.symbols.engines.clone() {
            let member = self.program.stages[declared.stage].size.map(|_| Expr::Member);
            let inside =
                |queue| Inside { queue, member, entry: None, locals: Default::default(), source: None };
            let scope = Scope { inside: declared.queue.map(inside), ..Scope::default() };
            let engine = self.within(scope, |this| this.engine(&declared))?;
            self.program.stages[declared.stage].kind = StageKind::Engine(Box::new(engine));
        }
        Ok(())
    }

    /// The engines' own observations follow the program's.
    pub(super) fn engine_observations(&mut self) {
        let observations = &mut self.program.observations;
        let mut observe = |engine: &str, record: &str| {
            observations.push(format!("{engine}.{record}"));
            observations.len() - 1
        };
        for stage in &mut self.program.stages {
            if let StageKind::Engine(engine) = &mut stage.kind {
                engine
                    .connector
                    .iter_mut()
                    .for_each(|c| c.loaded_observation = observe(&stage.name, "loaded"));
            }
        }
        for stage in &mut self.program.stages {
            if let StageKind::Engine(engine) = &mut stage.kind
                && let Some(records) = &mut engine.records
            {
                records.reused_observation = observe(&stage.name, "reused");
                records.prefill_observation = observe(&stage.name, "prefill");
            }
        }
    }

    fn engine(&mut self, declared: &EngineDeclaration<'a>) -> Result<Engine> {
        let written = declared.engine;
        let tokens_cap = self.number(&written.tokens_cap, Place::Budget)?;
        if tokens_cap.as_number().is_some_and(|cap| cap.is_nan() || cap <= 0.0) {
            refuse!(written.tokens_cap.at, "`tokens cap` must be above 0, or no iteration computes a token");
        }
        let mut registers = Vec::new();
        for (name, initial) in &written.registers {
            let initial =
                self.such_that(initial, "a register's first value must be finite", f64::is_finite)?;
            registers.push(Register { name: name.to_string(), initial });
        }
        let ast::Worker { forward, emits, depth, lookahead } = &written.worker;
        let mut setting = |written: &'a Option<_>, default, rule: &str, test: fn(f64) -> bool| {
            written.as_ref().map_or(Ok(default), |written| self.such_that(written, rule, test))
        };
        let granule = setting(&written.granule, 0.0, "a granule must be above 0", |tokens| tokens > 0.0)?;
        let emits = setting(emits, 1.0, &format!("`emits` must be from 1 to {MAX_EMITS}"), |e| {
            (1.0..=MAX_EMITS).contains(&e)
        })?;
        let lookahead =
            setting(lookahead, 0.0, "`lookahead` must be 0 or 1", |flag| flag == 0.0 || flag == 1.0)? == 1.0;
        let taking = self.taking(declared)?;
        Ok(Engine {
            at: written.name.at,
            memory: declared.memory,
            tokens_cap,
            chunk: self.chunk(&written.scheduler)?,
            granule,
            registers,
            schedule: self.schedule(&written.scheduler.steps, declared.stage)?,
            forward: self.number(forward, Place::Forward)?,
            emits,
            depth: depth.as_ref().map_or(Ok(1), |depth| self.count(depth, "`depth`", MAX_PIPELINE_DEPTH))?,
            lookahead,
            connector: self.connector(declared, taking.as_ref())?,
            records: (taking.is_some() || declared.queue.is_none()).then(|| self.records(written.name.text)),
            taking,
        })
    }

    fn records(&self, engine: &str) -> EngineRecords {
        let [admitted, first, reused, prefill] =
            ENGINE_RECORDS.map(|record| self.symbols.attributes[&format!("{engine}.{record}")]);
        EngineRecords { admitted, first, reused, prefill, reused_observation: 0, prefill_observation: 0 }
    }

    fn schedule(&mut self, steps: &'a [Step<'a>], stage: usize) -> Result<Vec<Schedule>> {
        let step = |step: &'a Step<'a>| {
            Ok(match step {
                Step::Advance { only, by, .. } => Schedule::Advance {
                    only: self.optional(only, Place::Only)?,
                    by: self.numbers(by, Place::ResidentKey)?,
                },
                Step::Admit(admit) => Schedule::Admit {
                    only: self.optional(&admit.only, Place::Only)?,
                    test: self.optional(&admit.test, Place::Schedule)?,
                },
                Step::ExclusivePrefill { .. } => Schedule::ExclusivePrefill,
                Step::If(test, then, otherwise) => self.nested(test.at, |this| {
                    let test = this.number(test, Place::Schedule)?;
                    Ok(Schedule::If(test, this.schedule(then, stage)?, this.schedule(otherwise, stage)?))
                })?,
                Step::Set(name, value) => match self.symbols.registers.get(name.text) {
                    Some(&(owner, register)) if owner == stage => {
                        Schedule::Set(register, self.number(value, Place::Schedule)?)
                    }
                    _ => {
                        refuse!(name.at, "`{name}` is no register of this engine"; "declare `state {name} = 0;` in it")
                    }
                },
            })
        };
        steps.iter().map(step).collect()
    }

    /// The one `each at most` that all the statements carry.
    fn chunk(&mut self, scheduler: &'a ast::Scheduler<'a>) -> Result<Option<Expr>> {
        for (name, value) in &scheduler.lets {
            if crate::syntax::words::is_reserved(name.text)
                || self.scope.bindings.iter().any(|b| b.name == name.text)
            {
                refuse!(name.at, "the name `{name}` is taken");
            }
            let value = self.value(value, Place::Budget)?;
            self.scope.bind(name.text, value);
        }
        let mut found = None;
        for step in scheduler.all_steps() {
            let written = match step {
                Step::Advance { chunk, .. } | Step::ExclusivePrefill { chunk } => chunk,
                Step::Admit(admit) => &admit.chunk,
                Step::If(..) | Step::Set(..) => continue,
            };
            let chunk = self.optional(written, Place::Budget)?;
            if let Some(written) = written.as_ref().filter(|_| !chunk.iter().all(is_surely_positive)) {
                refuse!(written.at, "`each at most` must be seen to be above 0";
                    "write a positive constant, `inf`, `max(k, e)` with a constant k above 0, or a `?:` of these");
            } else if *found.get_or_insert_with(|| chunk.clone()) != chunk {
                refuse!(scheduler.at, "an iteration has one chunk"; "write the same `each at most` on every statement");
            }
        }
        self.scope.bindings.clear();
        Ok(found.flatten())
    }

    /// The one `taking` that every `admit waiting` carries.
    fn taking(&mut self, declared: &EngineDeclaration<'a>) -> Result<Option<Hold>> {
        let mut found = None;
        for step in declared.engine.scheduler.all_steps() {
            let Step::Admit(admit) = step else { continue };
            let taking = admit.taking.as_ref().map(|clauses| self.taken(clauses)).transpose()?;
            if *found.get_or_insert_with(|| taking.clone()) != taking {
                refuse!(admit.taking_at, "a request is admitted one way"; "write the same `taking` on every `admit waiting`");
            }
        }
        Ok(found.flatten())
    }

    fn taken(&mut self, clauses: &'a Clauses<'a>) -> Result<Hold> {
        let mut demands = Vec::<Demand>::new();
        for demand in &clauses.demands {
            let pool = self.pool(&demand.pool)?;
            if demands.iter().any(|earlier| earlier.pool == pool) {
                refuse!(clauses.at, "`taking` names `{}` twice", demand.pool);
            }
            let mut amount = |written| Ok(self.value(written, Place::Taking)?.expr);
            demands.push(Demand {
                pool,
                units: amount(&demand.units)?,
                reserve: demand.reserve.as_ref().map(amount).transpose()?,
            });
        }
        let prefix = self.prefix(clauses, Place::TakingPrefix)?;
        let mut clause = |written: &'a Option<_>, place| {
            written.as_ref().map(|w| Ok(self.value(w, place)?.expr)).transpose()
        };
        let (reuse, cache) =
            (clause(&clauses.reuse, Place::TakingReuse)?, clause(&clauses.cache, Place::Ending)?);
        Ok(Hold { demands, prefix, reuse, cache, lease: None })
    }
}

fn is_surely_positive(chunk: &Expr) -> bool {
    if let Some(tokens) = chunk.as_number() {
        return tokens > 0.0;
    }
    match chunk {
        Expr::Select(parts) => match parts[0].as_number() {
            Some(test) => is_surely_positive(&parts[if test != 0.0 { 1 } else { 2 }]),
            None => parts[1..].iter().all(is_surely_positive),
        },
        Expr::Chain(first, rest) => rest.iter().fold(is_surely_positive(first), |so_far, (op, operand)| {
            *op == BinaryOp::Max && (so_far || is_surely_positive(operand))
        }),
        _ => false,
    }
}
