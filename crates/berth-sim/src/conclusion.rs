//! The end of a run: what is left stuck, and the report.

use rustc_hash::FxHashSet;

use crate::claims;
use crate::error::{Result, fail};
use crate::report::Report;
use crate::rules::admission;
use crate::state::World;
use crate::state::pool::PoolId;
use crate::state::recorder::CLIENT_METRICS;
use crate::state::stage::Server;
use crate::state::task::{State, TaskId};

pub(crate) fn report(mut world: World<'_>, seed: u64, events: u64) -> Result<Report> {
    let program = world.script.program;
    let (end, warmup) = (world.now, world.measured_since());
    let span = end - warmup;
    if !world.recorder.stopped {
        refuse_deadlock(&world)?;
    }
    let over_cap = over_cap(&world)?;
    let claims =
        program.claims.iter().enumerate().map(|(index, claim)| claims::report(&mut world, index, claim));
    let claims = claims.collect::<Result<_>>()?;
    let World { mut recorder, mut pools, mut stages, mut engines, numbers, counting, .. } = world;
    let stages = stages.iter_mut().map(|stage| match (stage.report(end, span), &stage.server) {
        (row, &Server::Engine(engine)) => engines[engine].activity().report(row, end, span),
        (row, _) => row,
    });
    recorder.live_level.advance(end, [recorder.live as f64]);
    Ok(Report {
        horizon: program.settings.horizon,
        end,
        warmup,
        seed,
        events,
        arrivals: numbers.sessions,
        ended: recorder.ended,
        turns: recorder.turns,
        mean_live: recorder.live_level.means(span)[0],
        observes: recorder
            .observations
            .into_iter()
            .zip(&program.observations)
            .map(|(o, name)| o.report(name))
            .collect(),
        client: recorder.client.into_iter().zip(CLIENT_METRICS).map(|(o, name)| o.report(name)).collect(),
        gauges: recorder
            .gauges
            .into_iter()
            .zip(&program.gauges)
            .map(|(g, spec)| g.report(&spec.name, warmup, end))
            .collect(),
        claims,
        stages: stages.collect(),
        pools: counting.and_then(|counting| counting.final_pools).unwrap_or_else(|| {
            pools.iter_mut().zip(over_cap).map(|(pool, over_cap)| pool.report(end, span, over_cap)).collect()
        }),
        stopped: recorder.stopped,
    })
}

/// By pool, the first queue whose selected waiter needs more than that pool's cap, and its need.
fn over_cap(world: &World<'_>) -> Result<Vec<Option<(String, f64)>>> {
    let mut found = vec![None; world.pools.len()];
    for (id, queue) in world.pools.iter().enumerate() {
        let Some(place) = admission::select(world, id, |_| true)? else { continue };
        let task = queue.queue()[place].task;
        let Some(hold) = &world.tasks[task].asking else { continue };
        // A header that cannot be evaluated now was never an error of the run.
        for ask in admission::terms(world, task, hold).map(|terms| terms.asks).unwrap_or_default() {
            let pool = &world.pools[ask.pool];
            if pool.shape.weigh(pool.shape.hold(pool.shape.up(ask.need))) > pool.spec.cap {
                found[ask.pool].get_or_insert_with(|| (queue.label(), ask.need));
            }
        }
    }
    Ok(found)
}

/// Refuses a run in which a session at a `join` belongs to a set that waits only on itself.
fn refuse_deadlock(world: &World<'_>) -> Result {
    if !world.tasks.iter().any(|(_, task)| task.state == State::Joining) {
        return Ok(());
    }
    // Each member with the pools that it does not fit; a session at a `join` has none.
    let mut members: Vec<(TaskId, Vec<PoolId>)> = Vec::new();
    for (id, task) in world.tasks.iter() {
        let unfit = task.asking.as_ref().and_then(|hold| {
            let terms = admission::terms(world, id, hold).ok()?;
            let asks = terms.asks.iter().filter(|ask| !admission::fits(world, id, hold, ask, terms.reuse));
            Some(asks.map(|ask| ask.pool).collect::<Vec<_>>()).filter(|pools| !pools.is_empty())
        });
        members.extend(unfit.or((task.state == State::Joining).then(Vec::new)).map(|pools| (id, pools)));
    }
    loop {
        let inside: FxHashSet<TaskId> = members.iter().map(|&(id, _)| id).collect();
        let (mut moving_pools, mut moving_sessions) = (FxHashSet::default(), FxHashSet::default());
        for (id, task) in world.tasks.iter() {
            let is_outside = !inside.contains(&id);
            let leases = task.leases.iter().filter(|lease| is_outside || lease.expiry.is_some());
            moving_pools.extend(leases.map(|lease| lease.part.pool));
            if is_outside {
                moving_pools.extend(task.holds.iter().flat_map(|hold| &hold.parts).map(|part| part.pool));
                moving_sessions.insert(task.root);
            }
        }
        members.retain(|(id, pools)| match pools.is_empty() {
            true => !moving_sessions.contains(id),
            false => !pools.iter().any(|pool| moving_pools.contains(pool)),
        });
        world.spend(inside.len())?;
        if members.len() == inside.len() {
            break;
        }
    }
    match members.iter().find(|(_, pools)| pools.is_empty()) {
        None => Ok(()),
        Some(&(id, _)) => fail(format!(
            "session {} waits at `join` for a leg that needs a pool which only waiting sessions hold; \
             release that pool before the `join`, or raise its cap",
            world.tasks[id].serial
        )),
    }
}
