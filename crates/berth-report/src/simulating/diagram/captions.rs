//! The words of a diagram. A pool or a stage is described where it first appears.

use berth_lang::Program;
use berth_lang::program::{Arrive, Demand, Expr, Hold, Pool, Preempt, StageKind};

use super::outline::{Lines, Role};

pub(super) struct Captions<'p> {
    program: &'p Program,
    described_pools: Vec<bool>,
    described_stages: Vec<bool>,
}

impl<'p> Captions<'p> {
    pub fn new(program: &'p Program) -> Self {
        let (pools, stages) = (program.pools.len(), program.stages.len());
        Self { program, described_pools: vec![false; pools], described_stages: vec![false; stages] }
    }

    pub fn list(&self, exprs: &[Expr]) -> String {
        exprs.iter().map(|expr| self.program.spell(expr)).collect::<Vec<_>>().join(", ")
    }

    pub fn arrivals(&self) -> Lines {
        let how = match &self.program.workload.arrive {
            Arrive::None => "none".to_owned(),
            Arrive::Poisson(rate) => format!("Poisson, at rate {}", self.program.spell(&Expr::Number(*rate))),
            Arrive::Renewal(gap) => format!("after gaps of {}", self.program.spell(gap)),
            Arrive::Closed(count) => format!("{count} at a time"),
            Arrive::Batch(count) => format!("{count} at the start"),
            Arrive::Trace { closed: None } => "at a trace's timestamps".to_owned(),
            Arrive::Trace { closed: Some(count) } => format!("a trace's requests, {count} at a time"),
        };
        vec!["sessions arrive".to_owned(), how]
    }

    pub fn hold(&mut self, verb: &str, hold: &Hold) -> Lines {
        let program = self.program;
        let demand = |demand: &Demand| {
            format!("{} ({})", program.spell_pool(&demand.pool), program.spell(&demand.units))
        };
        let mut lines =
            vec![format!("{verb} {}", hold.demands.iter().map(demand).collect::<Vec<_>>().join(", "))];
        lines.extend(hold.cache.iter().map(|kept| format!("then caches {}", program.spell(kept))));
        lines.extend(hold.lease.iter().map(|(demand, time)| {
            format!(
                "then leases {} for {}",
                program.spell_pool(&hold.demands[*demand].pool),
                program.spell(time)
            )
        }));
        lines.extend(hold.demands.iter().filter_map(|demand| self.pool(demand.pool.declaration)));
        lines
    }

    pub fn stage(&mut self, index: usize) -> Lines {
        if std::mem::replace(&mut self.described_stages[index], true) {
            return Lines::new();
        }
        let (program, stage) = (self.program, &self.program.stages[index]);
        let (kind, details) = match &stage.kind {
            StageKind::Fifo { servers } => {
                (format!("fifo, {}", crate::text::count(*servers as u64, "server")), vec![])
            }
            StageKind::Delay => ("delay".to_owned(), vec![]),
            StageKind::Ps(capacity) => (format!("shared, at speed {}", program.spell(capacity)), vec![]),
            StageKind::Engine(engine) => (
                format!("engine, {} tokens a step", program.spell(&engine.tokens_cap)),
                vec![format!("a step takes {}", program.spell(&engine.forward))],
            ),
        };
        [format!("{}: {kind}", sized(&stage.name, stage.size))].into_iter().chain(details).collect()
    }

    pub fn undescribed(mut self) -> impl Iterator<Item = (Role, Lines)> {
        let stages: Vec<_> =
            (0..self.program.stages.len()).map(|stage| (Role::Stage, self.stage(stage))).collect();
        let pools =
            (0..self.program.pools.len()).map(move |pool| (Role::Pool, Lines::from_iter(self.pool(pool))));
        stages.into_iter().chain(pools).filter(|(_, lines)| !lines.is_empty())
    }

    fn pool(&mut self, index: usize) -> Option<String> {
        let pool = &self.program.pools[index];
        let is_new = !std::mem::replace(&mut self.described_pools[index], true);
        is_new.then(|| format!("{}: {}", sized(&pool.name, pool.size), self.options(pool).join(", ")))
    }

    fn options(&self, pool: &Pool) -> Vec<String> {
        let keys =
            |what: &str, keys: &[Expr]| (!keys.is_empty()).then(|| format!("{what} by {}", self.list(keys)));
        let options = [
            Some(format!("cap {}", self.program.spell(&Expr::Number(pool.cap)))),
            pool.block.map(|block| format!("blocks of {block}")),
            pool.window.map(|window| format!("window of {}", window.tokens)),
            pool.publish.map(|_| "shares blocks as they are computed".to_owned()),
            pool.offload.map(|offload| format!("offloads {}", offload.cap)),
            keys("queues", &pool.queue_by),
            keys("evicts", &pool.evict_by),
            match &pool.preempt {
                Preempt::None => None,
                Preempt::Holds { keys: order, .. } => keys("preempts", order),
                Preempt::Leases { keys: order, .. } => keys("preempts leases", order),
            },
            pool.spill.as_ref().map(|spill| format!("spills to {}", self.program.pools[spill.pool].name)),
        ];
        options.into_iter().flatten().collect()
    }
}

fn sized(name: &str, size: Option<usize>) -> String {
    size.map_or_else(|| name.to_owned(), |size| format!("{size} x {name}"))
}
