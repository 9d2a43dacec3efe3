//! Every expression of a compiled program, with the place where it stands.

use crate::error::Result;
use crate::place::Place;
use crate::program::{
    Arrive, ClaimKind, Engine, Expr, Hold, Pool, Position, Preempt, Program, Schedule, StageKind,
};

#[derive(Clone, Copy)]
pub(super) struct Site {
    pub place: Place,
    /// The stage of the engine in whose iterations it is read.
    pub engine: Option<usize>,
    pub at: Option<Position>,
}

type Visit<'v> = &'v mut dyn FnMut(Site, &Expr) -> Result<()>;

impl Site {
    pub fn only_watches(self) -> bool {
        matches!(self.place, Place::Gauge | Place::Iteration | Place::AtEnd)
    }

    fn all<'e>(self, place: Place, exprs: impl IntoIterator<Item = &'e Expr>, visit: Visit) -> Result<()> {
        exprs.into_iter().try_for_each(|expr| visit(Self { place, ..self }, expr))
    }
}

const NOWHERE: Site = Site { place: Place::Statement, engine: None, at: None };

pub(super) fn each(program: &Program, visit: Visit) -> Result<()> {
    if let Arrive::Renewal(gap) = &program.workload.arrive {
        NOWHERE.all(Place::Renewal, [gap], visit)?;
    }
    program.pools.iter().try_for_each(|pool| of_pool(pool, visit))?;
    for (stage, declared) in program.stages.iter().enumerate() {
        match &declared.kind {
            StageKind::Ps(capacity) => NOWHERE.all(Place::Capacity, [capacity], visit)?,
            StageKind::Engine(engine) => of_engine(stage, engine, visit)?,
            _ => {}
        }
    }
    for stmt in program.statements() {
        let site = Site { at: Some(stmt.at), ..NOWHERE };
        site.all(Place::Statement, stmt.operands(), visit)?;
        if let Some(hold) = stmt.hold() {
            let queue = hold.demands.first().and_then(|first| program.pools.get(first.pool.declaration));
            Site { engine: queue.and_then(|pool| pool.admitted_by), ..site }.all(
                Place::Header,
                hold.header(),
                visit,
            )?;
            site.all(Place::Prefix, hold.chain(), visit)?;
            site.all(Place::Statement, hold.ending(), visit)?;
        }
    }
    NOWHERE.all(Place::Gauge, program.gauges.iter().map(|gauge| &gauge.value), visit)?;
    program.claims.iter().try_for_each(|claim| {
        NOWHERE.all(Place::Given, &claim.given, visit)?;
        NOWHERE.all(
            if claim.kind == ClaimKind::AtEnd { Place::AtEnd } else { Place::Iteration },
            [&claim.test],
            visit,
        )
    })
}

fn of_pool(pool: &Pool, visit: Visit) -> Result<()> {
    Site { engine: pool.admitted_by, ..NOWHERE }.all(Place::QueueKey, &pool.queue_by, visit)?;
    let spill = pool.spill.iter().flat_map(|spill| [&spill.work, &spill.when]);
    NOWHERE.all(Place::EvictionKey, pool.evict_by.iter().chain(spill), visit)?;
    match &pool.preempt {
        Preempt::None => Ok(()),
        Preempt::Holds { keys, .. } => NOWHERE.all(Place::PreemptionKey, keys, visit),
        Preempt::Leases { keys, suspend_by, .. } => {
            NOWHERE.all(Place::PreemptionKey, keys.iter().chain(suspend_by), visit)
        }
    }
}

fn of_engine(stage: usize, engine: &Engine, visit: Visit) -> Result<()> {
    let site = Site { engine: Some(stage), at: Some(engine.at), ..NOWHERE };
    site.all(Place::Budget, engine.chunk.iter().chain([&engine.tokens_cap]), visit)?;
    site.all(Place::Forward, [&engine.forward], visit)?;
    for step in engine.steps() {
        match step {
            Schedule::Advance { only, by } => {
                site.all(Place::Only, only, visit).and(site.all(Place::ResidentKey, by, visit))?
            }
            Schedule::Admit { only, test } => {
                site.all(Place::Only, only, visit).and(site.all(Place::Schedule, test, visit))?
            }
            Schedule::If(value, ..) | Schedule::Set(_, value) => site.all(Place::Schedule, [value], visit)?,
            Schedule::ExclusivePrefill => {}
        }
    }
    if let Some(taking @ Hold { demands, reuse, .. }) = &engine.taking {
        site.all(Place::Statement, demands.iter().filter_map(|demand| demand.pool.index.as_deref()), visit)?;
        site.all(Place::Taking, taking.header(), visit)?;
        site.all(Place::TakingReuse, reuse, visit)?;
        site.all(Place::TakingPrefix, taking.chain(), visit)?;
        site.all(Place::Ending, taking.ending(), visit)?;
    }
    engine.connector.iter().try_for_each(|connector| {
        site.all(Place::Load, [&connector.load], visit)?;
        site.all(Place::Ending, connector.save.iter().map(|save| &save.amount), visit)
    })
}
