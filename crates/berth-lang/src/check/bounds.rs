//! What lowering guarantees and a stored program must be seen to have: indices in range, numbers in
//! their domains, and statements where they belong.

use super::sites;
use crate::error::{Error, Result};
use crate::limits::{
    MAX_DEPTH, MAX_EMITS, MAX_EXPANSION, MAX_MEMBERS, MAX_NAMES, MAX_PIPELINE_DEPTH, MAX_POPULATION,
    MAX_TOTAL_MEMBERS,
};
use crate::place::Place;
use crate::program::{
    Arrive, ClaimKind, Engine, Expr, Hold, Pool, PoolFn, Preempt, Prefix, Program, Ref, Schedule, StageFn,
    StageKind, Stmt, StmtKind, attribute, statements,
};

/// Lowering adds a few levels of its own to a program that is at the limit.
const MAX_STORED_DEPTH: usize = MAX_DEPTH + 4;

fn require(holds: bool, what: &str) -> Result<()> {
    let error =
        || Error::new(format!("the compiled program is malformed: {what}")).hint("compile its source again");
    holds.then_some(()).ok_or_else(error)
}

fn is_positive(value: f64) -> bool {
    value > 0.0 && value.is_finite()
}

pub(super) fn check(program: &Program) -> Result<()> {
    check_sizes(program)?;
    check_workload(program)?;
    program
        .pools
        .iter()
        .try_for_each(|pool| require(is_pool(pool, program), &format!("pool `{}`", pool.name)))?;
    for stage in &program.stages {
        let is_sound = match &stage.kind {
            StageKind::Fifo { servers } => *servers > 0,
            StageKind::Engine(engine) => is_engine(engine, stage.size, program),
            _ => true,
        };
        require(is_sound, &format!("stage `{}`", stage.name))?;
    }
    for stmt in program.statements() {
        require(is_statement(stmt, program), &format!("the statement from line {}", stmt.at.line))?;
    }
    for scaler in &program.scalers {
        let is_sound =
            scaler.broken_rule(program).is_none() && is_expression(&scaler.signal, Place::Signal, program);
        require(is_sound, "a scaler")?;
    }
    for claim in &program.claims {
        if let ClaimKind::EveryIteration { stage, member } | ClaimKind::SomeIteration { stage, member } =
            claim.kind
        {
            let is_sound = engine(stage, program).is_some() && member < program.stages[stage].members();
            require(is_sound, &format!("claim `{}`", claim.name))?;
        }
    }
    sites::each(program, &mut |site, expr| {
        require(is_expression(expr, site.place, program), &format!("an expression in {}", site.place.title()))
    })
}

fn is_expression(expr: &Expr, place: Place, program: &Program) -> bool {
    expr.extent().1 <= MAX_STORED_DEPTH
        && !expr.any(&mut |term| !is_term(term, program))
        && place.misplaced(expr, program).is_none()
}

fn check_sizes(program: &Program) -> Result<()> {
    let Program { attributes, observations, pools, stages, gauges, claims, .. } = program;
    require(attributes.iter().take(attribute::NAMES.len()).eq(attribute::NAMES), "its built-in attributes")?;
    let lengths =
        [attributes.len(), observations.len(), pools.len(), stages.len(), gauges.len(), claims.len()];
    require(lengths.iter().all(|length| *length <= 4 * MAX_NAMES), "it has too many names")?;
    let members = || pools.iter().map(Pool::members).chain(stages.iter().map(|stage| stage.members()));
    require(members().all(|size| (1..=MAX_MEMBERS).contains(&size)), "an array's size")?;
    require(members().sum::<usize>() <= MAX_TOTAL_MEMBERS, "it has too many members")?;
    let turns = statements(&program.workload.session).filter(|stmt| stmt.kind == StmtKind::Turn).count();
    let written_out =
        program.statements().count() + turns.saturating_sub(1) * statements(&program.server).count();
    require(written_out <= MAX_EXPANSION, "it has too many statements")?;
    require(
        depth(&program.workload.session).max(depth(&program.server)) <= MAX_STORED_DEPTH,
        "it nests too deeply",
    )
}

fn depth(block: &[Stmt]) -> usize {
    block.iter().flat_map(Stmt::blocks).map(|inner| 1 + depth(inner)).max().unwrap_or(0)
}

fn check_workload(program: &Program) -> Result<()> {
    let workload = &program.workload;
    let is_population = |count: u32| (1..=MAX_POPULATION).contains(&(count as usize));
    let arrives = match workload.arrive {
        Arrive::Poisson(rate) => is_positive(rate),
        Arrive::Closed(count) | Arrive::Batch(count) | Arrive::Trace { closed: Some(count) } => {
            is_population(count)
        }
        _ => true,
    };
    require(arrives, "its arrivals")?;
    let is_size = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Set(..) | StmtKind::Observe(..));
    require(workload.init.iter().chain(&workload.turn).all(is_size), "its `init` or `turn`")?;
    require(statements(&program.server).all(|stmt| stmt.kind != StmtKind::Turn), "a `turn` in its server")
}

fn engine(stage: usize, program: &Program) -> Option<&Engine> {
    program.stages.get(stage)?.as_engine()
}

fn has_requests(program: &Program) -> bool {
    matches!(program.workload.arrive, Arrive::Trace { .. })
}

fn is_pool(pool: &Pool, program: &Program) -> bool {
    let (preempts, lease_tick) = match &pool.preempt {
        Preempt::None => (true, None),
        Preempt::Holds { keys, .. } => (!keys.is_empty(), None),
        Preempt::Leases { keys, every, suspend_by } => {
            (!keys.is_empty() && (every.is_some() || suspend_by.is_empty()), *every)
        }
    };
    preempts
        && !pool.cap.is_nan()
        && pool.state >= 0.0
        && pool.offload.is_none_or(|offload| is_positive(offload.cap) && is_positive(offload.rate))
        && [pool.block, pool.queue_every, lease_tick, pool.checkpoints.map(|saved| saved.every)]
            .into_iter()
            .flatten()
            .all(is_positive)
        && pool
            .window
            .is_none_or(|window| is_positive(window.tokens) && window.share > 0.0 && window.share <= 1.0)
        && pool
            .spill
            .as_ref()
            .is_none_or(|to| to.pool < program.pools.len() && to.stage < program.stages.len())
        && pool
            .admitted_by
            .is_none_or(|by| engine(by, program).is_some() && program.stages[by].size == pool.size)
}

fn is_engine(engine: &Engine, size: Option<usize>, program: &Program) -> bool {
    let is_own = |pool: usize| program.pools.get(pool).is_some_and(|pool| pool.size == size);
    let is_taken =
        |pool: &Ref| is_own(pool.declaration) && pool.index.as_deref() == size.map(|_| &Expr::Member);
    let (mut attributes, mut observations, mut steps) = (Vec::new(), Vec::new(), Vec::new());
    if let Some(records) = engine.records {
        attributes.extend([records.admitted, records.first, records.reused, records.prefill]);
        observations.extend([records.reused_observation, records.prefill_observation]);
    }
    if let Some(connector) = &engine.connector {
        attributes.extend(
            [connector.loaded, connector.load_done].into_iter().chain(connector.save.iter().map(|s| s.saved)),
        );
        observations.push(connector.loaded_observation);
        steps.extend(connector.statements());
    }
    let takes_memory =
        |taking: &Hold| taking.demands.iter().any(|d| Some(d.pool.declaration) == engine.memory);
    engine.memory.is_none_or(is_own)
        && engine.granule >= 0.0
        && (1.0..=MAX_EMITS).contains(&engine.emits)
        && (1..=MAX_PIPELINE_DEPTH).contains(&engine.depth)
        && (engine.registers.is_empty() || size.is_none())
        && engine
            .steps()
            .all(|step| !matches!(step, Schedule::Set(register, _) if *register >= engine.registers.len()))
        && engine.taking.as_ref().is_none_or(|taking| {
            is_hold(taking, program)
                && taking.lease.is_none()
                && taking.demands.iter().all(|d| is_taken(&d.pool))
        })
        && (engine.connector.is_none() || engine.taking.as_ref().is_some_and(takes_memory))
        && attributes.iter().all(|set| (attribute::NAMES.len()..program.attributes.len()).contains(set))
        && observations.iter().all(|observation| *observation < program.observations.len())
        && steps.iter().all(|step| match &step.kind {
            StmtKind::Run(run) => run.phase.is_none(),
            StmtKind::Hold { body, .. } => body.iter().all(|inner| inner.hold().is_none()),
            StmtKind::Join | StmtKind::Grow(..) | StmtKind::Load(..) | StmtKind::Release(_) => true,
            _ => false,
        })
}

fn is_hold(hold: &Hold, program: &Program) -> bool {
    (1..=MAX_NAMES).contains(&hold.demands.len())
        && hold.lease.as_ref().is_none_or(|(leased, _)| *leased < hold.demands.len())
        && hold.prefix.as_ref().is_none_or(|prefix| match prefix {
            Prefix::Chain(chain) => !chain.is_empty(),
            Prefix::Trace => has_requests(program),
        })
}

fn is_statement(stmt: &Stmt, program: &Program) -> bool {
    let is_engine = |stage: &Ref| engine(stage.declaration, program).is_some();
    stmt.pools().iter().all(|pool| pool.declaration < program.pools.len())
        && stmt.stages().iter().all(|stage| stage.declaration < program.stages.len())
        && stmt.assigned().is_none_or(|set| set != attribute::SERIAL && set < program.attributes.len())
        && match &stmt.kind {
            StmtKind::Observe(observation, _) => *observation < program.observations.len(),
            StmtKind::Choose { keys, .. } => !keys.is_empty(),
            StmtKind::Hold { hold, .. } => is_hold(hold, program),
            StmtKind::Request { engine, .. } => is_engine(engine),
            StmtKind::Run(run) => {
                (1..=MAX_NAMES).contains(&run.stages.len())
                    && run.share.is_some() == (run.stages.len() > 1)
                    && run.phase.is_some() == run.stages.iter().any(is_engine)
                    && (run.growing.is_none() || run.phase.is_some())
            }
            _ => true,
        }
}

fn is_term(term: &Expr, program: &Program) -> bool {
    match term {
        Expr::Attribute(read) => *read < program.attributes.len(),
        Expr::Register { stage, register } => {
            engine(*stage, program).is_some_and(|e| *register < e.registers.len())
        }
        Expr::Draw(distribution, arguments) => arguments.len() == distribution.arity(),
        Expr::Pool(function, of) => program.pools.get(of.declaration).is_some_and(|pool| match function {
            PoolFn::BlockSize => pool.block.is_some(),
            PoolFn::Matched | PoolFn::Offloaded => pool.block.is_some() && has_requests(program),
            _ => true,
        }),
        Expr::Stage(StageFn::BudgetLeft | StageFn::Backlog, of) => engine(of.declaration, program).is_some(),
        Expr::Stage(_, of) | Expr::Price(of, _) => of.declaration < program.stages.len(),
        Expr::Summary(_, observation) => *observation < program.observations.len(),
        _ => true,
    }
}
