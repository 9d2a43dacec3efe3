//! When each request of a trace with sessions is sent: a turn waits for its session to open, for the answers
//! that it follows, and for its pause.

use berth_traffic::{Sessions, Trace, Turn};
use smallvec::SmallVec;

/// Requests that wait for nothing more, each with the time at which it is sent.
pub(crate) type Due = SmallVec<[(u32, f64); 2]>;

/// What is kept for each request. Requests are named by their index in the trace.
#[derive(Clone, Copy, Default)]
struct Waiting {
    /// The answers that it still waits for, and one more until its session opens.
    obstacles: u32,
    session: u32,
    /// The requests that follow this one, as a linked list.
    first_follower: Option<u32>,
    next_follower: Option<u32>,
}

pub(crate) struct TurnOrder<'a> {
    trace: &'a Trace,
    turns: &'a [Turn],
    sessions: Sessions,
    waiting: Vec<Waiting>,
    /// For each session that has opened: how much later than in the trace that was, and its unended requests.
    opened: Vec<(f64, usize)>,
}

impl<'a> TurnOrder<'a> {
    /// None for a trace without sessions.
    pub(crate) fn of(trace: &'a Trace) -> Option<Self> {
        let (turns, sessions) = (trace.turns.as_deref()?, trace.sessions());
        let mut waiting = vec![Waiting { obstacles: 1, ..Waiting::default() }; turns.len()];
        for (session, requests) in (0..).zip(sessions.iter()) {
            requests.iter().for_each(|&request| waiting[request as usize].session = session);
        }
        for (request, turn) in turns.iter().enumerate().rev() {
            if let Some(previous) = turn.follows {
                waiting[request].obstacles += 1;
                waiting[request].next_follower =
                    waiting[previous as usize].first_follower.replace(request as u32);
            }
            if let Some(parent) = turn.awaited_by {
                waiting[parent as usize].obstacles += 1;
            }
        }
        Some(Self { trace, turns, sessions, waiting, opened: Vec::new() })
    }

    /// Sessions are numbered in the order in which they open, whatever the trace calls them.
    pub(crate) fn session_of(&self, request: usize) -> u32 {
        self.waiting[request].session
    }

    /// The time in the trace of the next session to open, if one is left.
    pub(crate) fn next_opening_s(&self) -> Option<f64> {
        let next = Some(self.opened.len()).filter(|&next| next < self.sessions.count())?;
        Some(self.trace.requests[self.sessions.of(next)[0] as usize].arrival_s)
    }

    /// Opens the next session, if one is left.
    pub(crate) fn open(&mut self, now: f64) -> Due {
        let Some(opening_s) = self.next_opening_s() else { return Due::new() };
        let requests = self.sessions.of(self.opened.len());
        self.opened.push((now - opening_s, requests.len()));
        let is_free = |request: &u32| {
            self.waiting[*request as usize].obstacles -= 1;
            self.waiting[*request as usize].obstacles == 0
        };
        let time = |request: u32| now + (self.trace.requests[request as usize].arrival_s - opening_s);
        requests.iter().copied().filter(is_free).map(|request| (request, time(request))).collect()
    }

    /// Notes that a request has ended, answered or not. Also says whether its session has ended with it.
    pub(crate) fn end(&mut self, request: usize, now: f64) -> (Due, bool) {
        let followers = std::iter::successors(self.waiting[request].first_follower, |&follower| {
            self.waiting[follower as usize].next_follower
        });
        let waiters: SmallVec<[u32; 2]> = followers.chain(self.turns[request].awaited_by).collect();
        let mut due = Due::new();
        for waiter in waiters {
            let waiting = &mut self.waiting[waiter as usize];
            waiting.obstacles -= 1;
            if waiting.obstacles == 0 {
                let own_time =
                    self.trace.requests[waiter as usize].arrival_s + self.opened[waiting.session as usize].0;
                due.push((
                    waiter,
                    self.turns[waiter as usize].think_s.map_or(own_time, |think_s| now + think_s),
                ));
            }
        }
        let (_, unended) = &mut self.opened[self.waiting[request].session as usize];
        *unended -= 1;
        (due, *unended == 0)
    }
}
