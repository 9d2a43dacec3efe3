//! One word means one thing.

use rustc_hash::FxHashMap;

use crate::error::{Result, refuse};
use crate::program::attribute;
use crate::syntax::ast::{Ast, Item, Name, Part, StmtKind};
use crate::syntax::words;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Attribute,
    /// An attribute that an entry assigns.
    Local,
    Record,
    Binding,
    Constant,
    Definition,
    Pool,
    QueuePool,
    Stage,
    Device,
    QueueDevice,
    Engine,
    Queue,
    Register,
    ScheduleLet,
    Observation,
    Gauge,
    Claim,
}

impl Kind {
    fn title(self) -> &'static str {
        match self {
            Self::Attribute | Self::Local => "an attribute",
            Self::Record => "a `Cost` record",
            Self::Binding => "a binding",
            Self::Constant | Self::ScheduleLet => "a constant",
            Self::Definition => "a definition",
            Self::Pool | Self::QueuePool => "a pool",
            Self::Stage => "a stage",
            Self::Device | Self::QueueDevice => "a device",
            Self::Engine => "an engine",
            Self::Queue => "a queue",
            Self::Register => "a register",
            Self::Observation => "an observation",
            Self::Gauge => "a gauge",
            Self::Claim => "a claim",
        }
    }

    /// Whether the two may share a name, `self` being the lesser.
    fn tolerates(self, other: Self) -> bool {
        use Kind::*;
        match (self, other) {
            (QueueDevice, _) | (_, QueueDevice) => true,
            (Attribute | Local, Local | ScheduleLet) | (Local, Constant | Record) => true,
            (Pool | QueuePool, QueuePool) | (QueuePool, Stage | Device | Engine | Queue) => true,
            (QueuePool, Observation | Gauge | Claim) | (Register, Observation) => true,
            _ => {
                self == other
                    && matches!(self, Attribute | Record | Binding | Constant | ScheduleLet | Observation)
            }
        }
    }
}

pub(super) fn check(ast: &Ast) -> Result<()> {
    let mut declared = declarations(ast)?;
    // What is assigned has no one place, so the declaration that clashes with it takes the blame.
    declared.sort_by_key(|(kind, name)| {
        ((*kind).min(Kind::Constant), name.at.in_workload, name.at.line, name.at.column)
    });
    let mut seen = FxHashMap::<&str, Vec<(Kind, Name)>>::default();
    for (kind, name) in declared {
        let is_built_in = attribute::NAMES.contains(&name.text) && kind > Kind::Local;
        if words::is_reserved(name.text) || is_built_in || ast.modules.contains(&name.text) {
            refuse!(name.at, "`{name}` is a name that the language supplies"; "give {} another name", kind.title());
        }
        let earlier = seen.entry(name.text).or_default();
        let clashes = |(other, first): &&(Kind, Name)| {
            // In a 0.1.6 pair, each file's constants and definitions are its own.
            let is_private =
                [kind, *other].iter().any(|kind| matches!(kind, Kind::Constant | Kind::Definition));
            !(is_private && first.at.in_workload != name.at.in_workload
                || kind.min(*other).tolerates(kind.max(*other)))
        };
        if let Some((other, first)) = earlier.iter().find(clashes) {
            refuse!(name.at, "`{name}` is also {}, on line {}", other.title(), first.at.line; "rename one of the two");
        } else if earlier
            .iter()
            .all(|(other, first)| (*other, first.at.in_workload) != (kind, name.at.in_workload))
        {
            earlier.push((kind, name));
        }
    }
    Ok(())
}

fn declarations<'a>(ast: &Ast<'a>) -> Result<Vec<(Kind, Name<'a>)>> {
    let mut declared: Vec<_> = ast.definitions.iter().map(|name| (Kind::Definition, *name)).collect();
    for item in &ast.items {
        match item {
            Item::Let { name, .. } => declared.push((Kind::Constant, *name)),
            Item::Part(part) => of_part(part, false, &mut declared),
            Item::Queue(queue) => {
                declared.push((Kind::Queue, queue.name));
                queue.parts.iter().for_each(|part| of_part(part, true, &mut declared));
            }
            Item::Gauge(name, _) => declared.push((Kind::Gauge, *name)),
            Item::Claim(claim) => declared.push((Kind::Claim, claim.name)),
            Item::Relation(_) | Item::Scaler(_) => {}
        }
    }
    ast.each_statement(|entry, stmt| {
        declared.extend(stmt.bindings().iter().map(|(name, _)| (Kind::Binding, *name)));
        declared.extend(match (&stmt.kind, stmt.assigned()) {
            (StmtKind::Observe(name, _), _) => Some((Kind::Observation, *name)),
            (StmtKind::Mark(_), _) | (_, None) => None,
            (_, Some((name, Some(_)))) => Some((Kind::Record, name)),
            (_, Some((name, _))) if entry.is_some_and(|(_, entry)| !entry.is_route()) => {
                Some((Kind::Local, name))
            }
            (_, Some((name, _))) => Some((Kind::Attribute, name)),
        });
        Ok(())
    })?;
    Ok(declared)
}

fn of_part<'a>(part: &Part<'a>, in_queue: bool, declared: &mut Vec<(Kind, Name<'a>)>) {
    match part {
        Part::Pool(pool) => declared.push((if in_queue { Kind::QueuePool } else { Kind::Pool }, pool.name)),
        Part::Device(device) => {
            declared.push((if in_queue { Kind::QueueDevice } else { Kind::Device }, device.name))
        }
        Part::Stage(stage) => declared.extend((!in_queue).then_some((Kind::Stage, stage.name))),
        Part::Engine(engine) => {
            declared.extend((!in_queue).then_some((Kind::Engine, engine.name)));
            declared.extend(engine.registers.iter().map(|(name, _)| (Kind::Register, *name)));
            declared.extend(engine.scheduler.lets.iter().map(|(name, _)| (Kind::ScheduleLet, *name)));
        }
    }
}
