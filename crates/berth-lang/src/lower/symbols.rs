//! The first pass: every name gets its index, and every constant its value.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Lowering;
use super::relation::Relation;
use super::scope::dotted;
use crate::error::{Error, Result, refuse};
use crate::limits::{MAX_MEMBERS, MAX_NAMES, MAX_TOTAL_MEMBERS};
use crate::program::{Pool, Position, Preempt, Stage, StageKind, attribute};
use crate::syntax::ast::{self, Item, Name, Part, Path, Queue, StmtKind};

/// The attributes that an engine sets, unless it is a queue's and has no `taking`, and those of its connector.
pub(crate) const ENGINE_RECORDS: [&str; 4] = ["admitted", "first", "reused", "prefill"];
pub(crate) const CONNECTOR_RECORDS: [&str; 3] = ["loaded", "load_done", "saved"];

#[derive(Default)]
pub(super) struct Symbols<'a> {
    /// By [`Name::in_its_file`].
    pub constants: FxHashMap<(bool, &'a str), f64>,
    /// The constants that depend on an input that the caller supplied.
    supplied: FxHashSet<(bool, &'a str)>,
    pub attributes: FxHashMap<String, usize>,
    pub observations: FxHashMap<&'a str, usize>,
    pub pools: FxHashMap<String, usize>,
    pub stages: FxHashMap<String, usize>,
    /// Each with its size.
    pub queues: FxHashMap<&'a str, (&'a Queue<'a>, Option<usize>)>,
    /// Each register's stage, and its place there.
    pub registers: FxHashMap<&'a str, (usize, usize)>,
    /// By the name of the queue that reads.
    pub relations: FxHashMap<&'a str, Relation<'a>>,
    /// The pool that each source of KV leases.
    pub leased: FxHashMap<&'a str, usize>,
    /// In pool order.
    pub pool_declarations: Vec<PoolDeclaration<'a>>,
    pub stage_declarations: Vec<(usize, &'a ast::Stage<'a>)>,
    /// In stage order.
    pub stage_positions: Vec<Position>,
    pub engines: Vec<EngineDeclaration<'a>>,
    members: usize,
}

pub(super) struct PoolDeclaration<'a> {
    pub pool: &'a ast::Pool<'a>,
    /// The capacity that it takes up.
    pub cap: Option<&'a ast::Expr<'a>>,
}

#[derive(Clone)]
pub(super) struct EngineDeclaration<'a> {
    pub stage: usize,
    pub engine: &'a ast::Engine<'a>,
    pub queue: Option<&'a Queue<'a>>,
    pub memory: Option<usize>,
}

/// The devices and engines of `main`, or of one queue, and the pools on them so far.
#[derive(Default)]
struct Site<'a> {
    queue: Option<(&'a Queue<'a>, Option<usize>)>,
    owners: Vec<Owner<'a>>,
}

struct Owner<'a> {
    name: Name<'a>,
    size: Option<usize>,
    capacities: &'a ast::Capacities<'a>,
    engine: Option<(usize, &'a ast::Engine<'a>)>,
    pools: Vec<(&'a str, usize)>,
}

impl<'a> Site<'a> {
    fn find(&self, name: &str, is_engine: bool) -> Option<usize> {
        self.owners.iter().position(|owner| owner.name.text == name && owner.engine.is_some() == is_engine)
    }

    /// The owner of the capacity that `on …` names, and the stage that admits its queue.
    fn owner(&self, on: &Path) -> Result<(usize, Option<usize>)> {
        let engine =
            self.find(on.head.text, true).and_then(|place| Some((place, self.owners[place].engine?)));
        let found = match (engine, on.field) {
            _ if on.index.is_some() => None,
            (Some((place, (stage, _))), None) => Some((place, Some(stage))),
            (Some((_, (stage, engine))), Some(device)) if engine.device.text == device => {
                self.find(device, false).map(|place| (place, Some(stage)))
            }
            (None, None) => self.find(on.head.text, false).map(|place| (place, None)),
            _ => None,
        };
        found.ok_or_else(|| {
            Error::at(on.head.at, format!("`{on}` is no device or engine declared above"))
                .hint("a pool is `on DEVICE`, `on ENGINE` or `on ENGINE.DEVICE`, the device that the engine runs on")
        })
    }
}

impl<'a> Lowering<'a> {
    pub(super) fn declare(&mut self) -> Result<()> {
        self.declare_attributes()?;
        let mut main = Site::default();
        for item in &self.ast.items {
            match item {
                Item::Let { name, value, supplied } => {
                    let number = self.constant(value)?;
                    if *supplied || self.reads_supplied(value) {
                        self.symbols.supplied.insert(name.in_its_file());
                    } else {
                        self.symbols.supplied.remove(&name.in_its_file());
                    }
                    self.symbols.constants.insert(name.in_its_file(), number);
                }
                Item::Part(part) => self.declare_part(part, &mut main)?,
                Item::Queue(queue) => {
                    let size = self.size(&queue.size)?;
                    let mut site = Site { queue: Some((queue, size)), owners: Vec::new() };
                    queue.parts.iter().try_for_each(|part| self.declare_part(part, &mut site))?;
                    self.close(site)?;
                    self.declare_source(queue)?;
                    self.symbols.queues.insert(queue.name.text, (queue, size));
                }
                Item::Relation(relation) => self.declare_relation(relation)?,
                Item::Gauge(..) | Item::Claim(_) | Item::Scaler(_) => {}
            }
        }
        self.close(main)?;
        self.ast.each_statement(|_, stmt| match &stmt.kind {
            StmtKind::Tool(run) if run.stages.is_empty() => self.supply_tool(stmt.at),
            _ => Ok(()),
        })
    }

    fn declare_attributes(&mut self) -> Result<()> {
        self.symbols.attributes = attribute::NAMES.map(String::from).into_iter().zip(0..).collect();
        self.ast.each_statement(|entry, stmt| {
            let Some((name, field)) = stmt.assigned() else { return Ok(()) };
            let owner =
                entry.filter(|(_, entry)| !entry.is_route() || matches!(stmt.kind, StmtKind::Mark(_)));
            self.declare_attribute(dotted(owner.map(|(queue, _)| queue), name.text, field), name.at).map(drop)
        })
    }

    pub(super) fn declare_attribute(&mut self, name: String, at: Position) -> Result<usize> {
        if let Some(&known) = self.symbols.attributes.get(&name) {
            return Ok(known);
        } else if self.program.attributes.len() == MAX_NAMES {
            refuse!(at, "a program has at most {MAX_NAMES} attributes");
        }
        self.symbols.attributes.insert(name.clone(), self.program.attributes.len());
        self.program.attributes.push(name);
        Ok(self.program.attributes.len() - 1)
    }

    fn declare_part(&mut self, part: &'a Part<'a>, site: &mut Site<'a>) -> Result<()> {
        match part {
            Part::Pool(pool) => self.declare_pool(pool, site)?,
            Part::Stage(stage) => {
                let (name, size) = match site.queue {
                    Some((queue, size)) if stage.name.text == "serve" => (queue.name.to_string(), size),
                    Some((queue, size)) => (dotted(Some(queue), "nic", None), size),
                    None => (stage.name.to_string(), self.size(&stage.size)?),
                };
                let declared = self.declare_stage(name.clone(), size, stage.name.at)?;
                self.symbols.stage_declarations.push((declared, stage));
                // In a 0.1.6 pair a latency is part of the run, and has no stage.
                if stage.latency.is_some() && self.ast.interface.is_none() {
                    self.declare_stage(name + ".latency", size, stage.name.at)?;
                }
            }
            Part::Device(ast::Device { name, size, capacities }) => {
                if site.find(name.text, false).is_some() {
                    refuse!(name.at, "the device `{name}` is declared twice");
                }
                let size = site.queue.map_or_else(|| self.size(size), |(_, size)| Ok(size))?;
                site.owners.push(Owner { name: *name, size, capacities, engine: None, pools: Vec::new() });
            }
            Part::Engine(engine) => self.declare_engine(engine, site)?,
        }
        Ok(())
    }

    fn declare_engine(&mut self, engine: &'a ast::Engine<'a>, site: &mut Site<'a>) -> Result<()> {
        let ast::Engine { name, device, capacities, .. } = engine;
        let size = site.find(device.text, false).and_then(|place| site.owners[place].size);
        if site
            .owners
            .iter()
            .any(|owner| owner.engine.is_some_and(|(_, other)| other.device.text == device.text))
        {
            refuse!(name.at, "an engine already runs on `{device}`"; "give each engine a device of its own");
        } else if size.is_some() && site.queue.is_none() {
            refuse!(name.at, "`{device}` is an array, which runs no engine"; "use a family: `queue {name}[N]`");
        }
        let on_device = site.find(device.text, false).map(|place| site.owners[place].capacities);
        let own: Vec<_> =
            capacities.iter().chain(on_device.into_iter().flatten()).map(|(name, _)| name.text).collect();
        for taking in engine.scheduler.takings() {
            let is_own =
                |pool: &Path| pool.index.is_none() && pool.field.is_none() && own.contains(&pool.head.text);
            if let Some(ast::Demand { pool, .. }) = taking.demands.iter().find(|demand| !is_own(&demand.pool))
            {
                refuse!(taking.at, "`taking` names `{pool}`, which is no capacity of this engine or its device";
            "declare `{} cap …;` in one of the two", pool.head);
            }
        }
        let stage = self.declare_stage(name.to_string(), size, name.at)?;
        site.owners.push(Owner {
            name: *name,
            size,
            capacities,
            engine: Some((stage, engine)),
            pools: Vec::new(),
        });
        let of_connector = if engine.connector.is_some() { &CONNECTOR_RECORDS[..] } else { &[] };

        let keeps_records = site.queue.is_none() || engine.scheduler.takings().next().is_some();
        for record in ENGINE_RECORDS.iter().filter(|_| keeps_records).chain(of_connector) {
            self.declare_attribute(format!("{name}.{record}"), name.at)?;
        }
        for (place, (register, _)) in engine.registers.iter().enumerate() {
            if size.is_some() {
                refuse!(register.at, "an engine in a family has no `state`");
            }
            self.symbols.registers.insert(register.text, (stage, place));
        }
        Ok(())
    }

    fn declare_pool(&mut self, pool: &'a ast::Pool<'a>, site: &mut Site<'a>) -> Result<()> {
        let (written, declared) = (pool.name, self.program.pools.len());
        let name = dotted(site.queue.map(|(queue, _)| queue), written.text, None);
        if self.symbols.pools.insert(name.clone(), declared).is_some() {
            refuse!(written.at, "the pool `{name}` is declared twice");
        }
        let (size, cap, admitted_by) = match &pool.owner {
            None => (site.queue.map_or_else(|| self.size(&pool.size), |(_, size)| Ok(size))?, None, None),
            Some(on) => {
                let (place, admitted_by) = site.owner(on)?;
                let owner = &mut site.owners[place];
                let Some((_, cap)) = owner.capacities.iter().find(|(name, _)| name.text == written.text)
                else {
                    refuse!(written.at, "`{}` has no capacity `{written}`", owner.name; "add `{written} cap …;` to it");
                };
                owner.pools.push((written.text, declared));
                (owner.size, Some(cap), admitted_by)
            }
        };
        self.count_members(size, written.at)?;
        self.symbols.pool_declarations.push(PoolDeclaration { pool, cap });
        self.program.pools.push(Pool {
            name,
            size,
            cap: f64::INFINITY,
            block: None,
            evict_by: Vec::new(),
            queue_by: Vec::new(),
            queue_every: None,
            preempt: Preempt::None,
            reserve_held: false,
            spill: None,
            admitted_by,
            window: None,
            state: 0.0,
            publish: None,
            checkpoints: None,
            offload: None,
        });
        Ok(())
    }

    /// A delay, until its kind is lowered.
    pub(super) fn declare_stage(&mut self, name: String, size: Option<usize>, at: Position) -> Result<usize> {
        if self.symbols.stages.insert(name.clone(), self.program.stages.len()).is_some() {
            refuse!(at, "the stage `{name}` is declared twice");
        }
        self.count_members(size, at)?;
        self.symbols.stage_positions.push(at);
        self.program.stages.push(Stage { name, size, kind: StageKind::Delay });
        Ok(self.program.stages.len() - 1)
    }

    /// Checks that every capacity has its pool, and gives each engine its pools.
    fn close(&mut self, site: Site<'a>) -> Result<()> {
        for owner in &site.owners {
            let is_taken = |name: &str| owner.pools.iter().any(|(pool, _)| *pool == name);
            if let Some((name, _)) = owner.capacities.iter().find(|(name, _)| !is_taken(name.text)) {
                refuse!(name.at, "no pool takes up the capacity `{name}`"; "add `pool {name} on {} {{ }}`", owner.name);
            }
            let Some((stage, engine)) = owner.engine else { continue };
            let on_device =
                site.find(engine.device.text, false).map_or(&[][..], |place| &site.owners[place].pools);
            if let [(first, _), (second, pool), ..] = on_device {
                refuse!(self.symbols.pool_declarations[*pool].pool.name.at,
                    "both `{first}` and `{second}` are on the device of `{}`, which has one memory", engine.name;
                    "declare one of the two capacities in the engine");
            }
            self.symbols.engines.push(EngineDeclaration {
                stage,
                engine,
                queue: site.queue.map(|(queue, _)| queue),
                memory: on_device.first().map(|(_, pool)| *pool),
            });
        }
        Ok(())
    }

    fn supply_tool(&mut self, at: Position) -> Result<()> {
        let is_declared =
            |declared| self.symbols.stage_declarations.iter().any(|(stage, _)| *stage == declared);
        match self.symbols.stages.get("tool") {
            Some(&stage) if is_declared(stage) => Err(crate::syntax::no_stage_plays("tool", at)),
            Some(_) => Ok(()),
            None => self.declare_stage("tool".to_owned(), None, at).map(drop),
        }
    }

    fn reads_supplied(&self, expr: &ast::Expr) -> bool {
        let supplied = |kind: &_| matches!(kind, ast::ExprKind::Path(p) if self.symbols.supplied.contains(&p.head.in_its_file()));
        expr.find(&supplied).is_some()
    }

    fn size(&mut self, size: &'a Option<ast::Expr<'a>>) -> Result<Option<usize>> {
        let Some(size) = size else { return Ok(None) };
        if self.reads_supplied(size) {
            refuse!(size.at, "an array's size may not depend on a supplied input"; "edit the default instead");
        }
        self.count(size, "an array's size", MAX_MEMBERS).map(Some)
    }

    fn count_members(&mut self, size: Option<usize>, at: Position) -> Result<()> {
        self.symbols.members += size.unwrap_or(1);
        if self.symbols.members > MAX_TOTAL_MEMBERS || self.symbols.pools.len() > MAX_NAMES {
            refuse!(
                at,
                "a program has at most {MAX_NAMES} pools, and {MAX_TOTAL_MEMBERS} members of pools and stages"
            );
        }
        Ok(())
    }
}
