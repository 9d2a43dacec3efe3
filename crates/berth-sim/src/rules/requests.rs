//! An engine request, from its admission to its end.

use berth_lang::program::{Expr, Phase, Ref};
use smallvec::SmallVec;

use super::{admission, prefixes, release, settling};
use crate::code::RequestStep;
use crate::engine;
use crate::error::{Result, fail};
use crate::eval::{Locals, Scope};
use crate::state::World;
use crate::state::pool::PoolId;
use crate::state::task::{Hold, HoldKind, Part, Request, TaskId};

pub(crate) fn start(world: &mut World<'_>, id: TaskId, engine: &Ref, input: &Expr, output: &Expr) -> Result {
    let scope = Scope::task(world, id);
    let (index, code) =
        (world.engine_at(scope.stage_id(engine)?)?, world.script.code.requests[engine.declaration]);
    let (input, output) =
        (scope.amount(input, "a request's input")?, scope.amount(output, "a request's output")?);
    if output < 1.0 {
        return fail(format!("a request's output is {output}, and must be at least 1 token"));
    }
    let task = &mut world.tasks[id];
    task.request = Request {
        engine: index,
        member: world.engines[index].member,
        return_pc: std::mem::replace(&mut task.pc, code),
        input,
        output,
        known: input,
        prefilled: input == 0.0,
        ..Request::default()
    };
    Ok(())
}

/// The engine's memory, if the request took it.
fn memory(world: &World<'_>, id: TaskId) -> Option<PoolId> {
    let task = &world.tasks[id];
    let own = task.holds.iter().rev().take_while(|hold| hold.kind != HoldKind::Body);
    world.engines[task.request.engine]
        .memory
        .filter(|&memory| own.clone().any(|hold| hold.part(memory).is_some()))
}

pub(crate) fn step(world: &mut World<'_>, id: TaskId, step: RequestStep) -> Result {
    let (memory, task) = (memory(world, id), &mut world.tasks[id]);
    let Request { engine, known, output, generated, .. } = task.request;
    let spec = world.engines[engine].spec;
    match step {
        RequestStep::Admitted { prefill } => admitted(world, id, memory, prefill),
        RequestStep::Loaded => loaded(world, id, memory),
        RequestStep::Prefill if known > 0.0 => {
            let tokens = (known - task.position(memory)).max(0.0);
            engine::add_job(world, engine, id, Phase::Prefill, tokens, memory)
        }
        RequestStep::Prefill => Ok(()),
        RequestStep::Decode => {
            let request = &mut task.request;
            if known > 0.0 {
                (request.known, request.generated) = (known + 1.0, generated + 1.0);
            }
            let tokens = (output - request.generated).max(0.0);
            if !std::mem::replace(&mut request.prefilled, true)
                && let Some(records) = spec.records
            {
                task.attributes[records.first] = world.now;
            }
            if tokens > 0.0 {
                engine::add_job(world, engine, id, Phase::Decode, tokens, memory)
            } else {
                world.wake(id)
            }
        }
        RequestStep::Finish => {
            (task.request.known, task.request.finished) = (known + (output - generated).max(0.0), true);
            if let Some(save) = spec.connector.as_ref().and_then(|connector| connector.save.as_ref()) {
                world.tasks[id].attributes[save.saved] =
                    Scope::task(world, id).amount(&save.amount, "a `save`")?;
            }
            Ok(())
        }
        RequestStep::Return => {
            task.pc = task.request.return_pc;
            if spec.taking.is_none() {
                return Ok(());
            }
            if task.holds.last().is_some_and(|hold| hold.kind == HoldKind::AfterLoad) {
                release::finish_hold(world, id)?;
            }
            release::finish_hold(world, id)?;
            settling::sweep(world)
        }
    }
}

fn admitted(world: &mut World<'_>, id: TaskId, memory: Option<PoolId>, prefill: usize) -> Result {
    let (now, engine) = (world.now, &world.engines[world.tasks[id].request.engine]);
    let spec = engine.spec;
    if let (None, Some(connector)) = (&spec.taking, &spec.connector) {
        let hit = engine.memory.map_or(0.0, |memory| prefixes::cached_in(world, &world.tasks[id], memory));
        let scope = Scope::task(world, id).with(Locals::Request { hit, loaded: 0.0 });
        world.tasks[id].request.loaded = scope.amount(&connector.load, "a `load`")?;
    }
    let task = &mut world.tasks[id];
    let (Request { known, loaded, .. }, position) = (task.request, task.position(memory));
    let computed = if loaded > 0.0 { (position + loaded).min(known - 1.0) } else { position };
    if loaded <= 0.0 {
        task.pc = prefill;
    }
    let mut record = |attribute: usize, observation: usize, value: f64| {
        task.attributes[attribute] = value;
        world.recorder.observe(observation, value, now, task);
    };
    if let Some(connector) = &spec.connector {
        record(connector.loaded, connector.loaded_observation, loaded);
    }
    if let Some(records) = spec.records {
        record(records.reused, records.reused_observation, position);
        record(records.prefill, records.prefill_observation, (known - computed).max(0.0));
        task.attributes[records.admitted] = now;
    }
    Ok(())
}

/// After a load, the last token is left to compute, and the pools that the load did without are asked for.
fn loaded(world: &mut World<'_>, id: TaskId, memory: Option<PoolId>) -> Result {
    let task = &mut world.tasks[id];
    let Request { engine, known, hit, .. } = task.request;
    if let Some(connector) = &world.engines[engine].spec.connector {
        task.attributes[connector.load_done] = world.now;
    }
    if let Some(part) = memory.and_then(|memory| task.part_mut(memory))
        && known >= 1.0
        && part.position >= known
    {
        part.position = known - 1.0;
    }
    let Some(own) = world.tasks[id].holds.last().filter(|hold| hold.kind == HoldKind::Request) else {
        return Ok(());
    };
    let scope = Scope::task(world, id).with(Locals::Request { hit, loaded: 0.0 });
    let mut parts = SmallVec::new();
    for &Part { pool, demand, allocation, .. } in &own.parts {
        if scope.amount(&own.code.spec.demands[demand].units, "a hold's units")? > 0.0 && allocation <= 0.0 {
            parts.push(Part { pool, demand, ..Part::default() });
        }
    }
    if parts.is_empty() {
        return Ok(());
    }
    let hold =
        Hold { code: own.code, kind: HoldKind::AfterLoad, pc: own.pc, parts, chain: None, advanced: false };
    admission::enqueue(world, id, Box::new(hold), false)
}
