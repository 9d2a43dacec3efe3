//! `arrive trace`: sending a trace's requests, and measuring only those that count.
//!
//! Each request is a session of the language. The trace's own sessions only decide when it is sent.

use berth_lang::program::Arrive;

use super::sessions;
use crate::clock;
use crate::error::Result;
use crate::random::mix;
use crate::state::World;
use crate::state::calendar::Event;
use crate::state::task::TaskId;
use crate::state::turn_order::Due;

/// Opens the first `closed` of the trace's sessions, or else waits for the first one's time.
pub(crate) fn begin(world: &mut World<'_>, closed: Option<u32>) -> Result {
    match closed {
        Some(count) => (0..count).try_for_each(|_| open_session(world)),
        None => {
            await_session(world, 0);
            Ok(())
        }
    }
}

/// Adds the arrival of the next session, which without sessions is the request at `next_request`.
#[inline]
fn await_session(world: &mut World<'_>, next_request: u64) {
    let time = match &world.turn_order {
        Some(order) => order.next_opening_s(),
        None => world.script.source.requests().get(next_request as usize).map(|request| request.arrival_s),
    };
    if let Some(time) = time {
        world.calendar.add(time.max(world.now), Event::Arrival);
    }
}

#[inline]
pub(crate) fn arrive(world: &mut World<'_>) -> Result {
    if world.turn_order.is_none() {
        await_session(world, world.numbers.sessions + 1);
        return open_session(world);
    }
    open_session(world)?;
    await_session(world, 0);
    Ok(())
}

/// Opens the trace's next session, if one is left.
#[inline]
fn open_session(world: &mut World<'_>) -> Result {
    let Some(order) = &mut world.turn_order else {
        let next = world.numbers.sessions as usize;
        return if next < world.script.source.requests().len() { send(world, next) } else { Ok(()) };
    };
    let (due, was_last) = (order.open(world.now), order.next_opening_s().is_none());
    send_when_due(world, due)?;
    if let Some(counting) = world.counting.as_mut().filter(|_| was_last) {
        counting.last_session_has_opened();
    }
    Ok(())
}

fn send_when_due(world: &mut World<'_>, due: Due) -> Result {
    for (request, time) in due {
        if time > world.now {
            world.calendar.add(time, Event::Send { request });
        } else {
            send(world, request as usize)?;
        }
    }
    Ok(())
}

#[inline]
pub(crate) fn send(world: &mut World<'_>, request: usize) -> Result {
    let Some(counting) = &mut world.counting else { return sessions::create(world, request, true) };
    let counts = counting.send(request, world.numbers.sessions, world.now);
    if counts && counting.since.is_none() {
        counting.since = Some(world.now);
        // A warm-up that the run itself has is still to end.
        if world.recorder.measuring {
            clock::start_measuring(world);
        }
    }
    sessions::create(world, request, counts)
}

/// A request has ended. The turns that waited for it are sent, and in a closed loop the next session may open.
#[inline]
pub(crate) fn request_ended(world: &mut World<'_>, id: TaskId) -> Result {
    let (request, counts) = (world.tasks[id].session.trace_session, !world.tasks[id].session.is_uncounted);
    if world.counting.as_mut().is_some_and(|counting| counting.end(counts)) {
        stop_measuring(world);
    }
    let ended = world.turn_order.as_mut().map(|order| order.end(request, world.now));
    let (due, session_has_ended) = ended.unwrap_or((Due::new(), true));
    send_when_due(world, due)?;
    match world.script.program.workload.arrive {
        Arrive::Trace { closed: Some(_) } if session_has_ended => open_session(world),
        _ => Ok(()),
    }
}

#[cold]
fn stop_measuring(world: &mut World<'_>) {
    let (now, span) = (world.now, world.now - world.measured_since());
    let pools = world.pools.iter_mut().map(|pool| pool.report(now, span, None)).collect();
    if let Some(counting) = &mut world.counting {
        counting.final_pools = Some(pools);
    }
    world.recorder.tell(|observer| observer.counting_ended());
}

/// `request.session_hash`: from 0 up to 1, and the same for all the turns of one of the trace's sessions.
pub(crate) fn session_hash(world: &World<'_>, request: usize) -> f64 {
    let session = world.turn_order.as_ref().map_or(request as u64, |order| order.session_of(request).into());
    (mix(session) >> 11) as f64 / (1u64 << 53) as f64
}
