//! When each request of a trace is sent. The rules are those of a replay.
//!
//! A request outside any session leaves at its own time, whatever became of the others. A turn leaves after the
//! answers that it waits for and its pause. Under a concurrency, a session opens when an earlier one ends.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::time::Duration;

use berth_traffic::{Sessions, Trace, Turn};

/// A request whose time has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Departure {
    /// Its index in the trace.
    pub(super) request: usize,
    /// Since the start of the play.
    pub(super) due: Duration,
    /// False in the warm-up and the fade-out, which are in no figure.
    pub(super) counts: bool,
}

pub(super) struct Schedule<'a> {
    trace: &'a Trace,
    sessions: Sessions,
    /// The requests that wait for nothing but their time, the earliest first.
    ready: BinaryHeap<Reverse<(Duration, usize)>>,
    /// The unfinished requests of the open sessions.
    unfinished: HashMap<usize, Unfinished>,
    open_sessions: HashMap<usize, OpenSession>,
    sessions_opened: usize,
    is_closed_loop: bool,
    requests_sent: u32,
    last_session_has_started: bool,
}

#[derive(Default)]
struct Unfinished {
    session: usize,
    answers_awaited: u32,
    /// The requests that wait for this one's answer.
    dependants: Vec<usize>,
}

struct OpenSession {
    /// What to add to a time in the trace to get the time in this play.
    shift_s: f64,
    requests_left: usize,
}

impl<'a> Schedule<'a> {
    pub(super) fn new(trace: &'a Trace, concurrency: Option<u32>) -> Self {
        let mut schedule = Self {
            trace,
            sessions: trace.sessions(),
            ready: BinaryHeap::new(),
            unfinished: HashMap::new(),
            open_sessions: HashMap::new(),
            sessions_opened: 0,
            is_closed_loop: concurrency.is_some(),
            requests_sent: 0,
            last_session_has_started: false,
        };
        (0..concurrency.unwrap_or(1)).for_each(|_| schedule.open_next_session(Duration::ZERO));
        schedule
    }

    /// None if every request is sent, or waits for an answer.
    pub(super) fn next_due(&self) -> Option<Duration> {
        self.ready.peek().map(|Reverse((due, _))| *due)
    }

    /// Takes the request that [`Schedule::next_due`] spoke of.
    pub(super) fn depart(&mut self) -> Option<Departure> {
        let Reverse((due, request)) = self.ready.pop()?;
        let playback = self.trace.playback;
        let is_warm_up =
            self.requests_sent < playback.warmup_requests || due.as_secs_f64() < playback.warmup_s;
        let is_fade_out = playback.skips_fade_out && self.last_session_has_started;
        self.requests_sent += 1;

        let session = self.unfinished[&request].session;
        if request == self.sessions.of(session)[0] as usize {
            self.last_session_has_started |= session + 1 == self.sessions.count();
            if !self.is_closed_loop {
                // Sessions are in the order of their first requests, so the next is not needed before now.
                self.open_next_session(due);
            }
        }
        Some(Departure { request, due, counts: self.trace.may_count(request) && !is_warm_up && !is_fade_out })
    }

    /// Releases what waited for this request. A failed one ends too, and its session goes on.
    pub(super) fn finish(&mut self, request: usize, now: Duration) {
        let Unfinished { session, dependants, .. } = self.unfinished.remove(&request).expect("it was sent");
        for dependant in dependants {
            let waiting = self.unfinished.get_mut(&dependant).expect("its session is open");
            waiting.answers_awaited -= 1;
            if waiting.answers_awaited == 0 {
                let due = match self.turn(dependant).think_s {
                    Some(think_s) => now.saturating_add(seconds(think_s)),
                    None => now.max(self.own_time(dependant)),
                };
                self.ready.push(Reverse((due, dependant)));
            }
        }
        let open = self.open_sessions.get_mut(&session).expect("its session is open");
        open.requests_left -= 1;
        if open.requests_left == 0 {
            self.open_sessions.remove(&session);
            if self.is_closed_loop {
                self.open_next_session(now);
            }
        }
    }

    fn open_next_session(&mut self, now: Duration) {
        let session = self.sessions_opened;
        if session == self.sessions.count() {
            return;
        }
        self.sessions_opened += 1;
        let requests: Vec<usize> =
            self.sessions.of(session).iter().map(|&request| request as usize).collect();
        let first_s = self.trace.requests[requests[0]].arrival_s;
        let shift_s = if self.is_closed_loop { now.as_secs_f64() - first_s } else { 0.0 };
        self.open_sessions.insert(session, OpenSession { shift_s, requests_left: requests.len() });
        self.unfinished.extend(
            requests.iter().map(|&request| (request, Unfinished { session, ..Unfinished::default() })),
        );
        for &request in &requests {
            let Turn { follows, awaited_by, .. } = self.turn(request);
            let follows = follows.map(|earlier| (earlier as usize, request));
            for (earlier, later) in
                follows.into_iter().chain(awaited_by.map(|later| (request, later as usize)))
            {
                self.unfinished.entry(earlier).or_default().dependants.push(later);
                self.unfinished.entry(later).or_default().answers_awaited += 1;
            }
        }
        for request in requests.into_iter().filter(|request| self.unfinished[request].answers_awaited == 0) {
            self.ready.push(Reverse((self.own_time(request), request)));
        }
    }

    fn turn(&self, request: usize) -> Turn {
        self.trace.turns.as_ref().map_or_else(Turn::default, |turns| turns[request])
    }

    fn own_time(&self, request: usize) -> Duration {
        let shift_s = self.open_sessions[&self.unfinished[&request].session].shift_s;
        seconds(self.trace.requests[request].arrival_s + shift_s)
    }
}

/// Nobody waits for longer than this, and the clock can hold it.
const LONGEST_WAIT_S: f64 = 1e9;

fn seconds(time_s: f64) -> Duration {
    Duration::from_secs_f64(time_s.clamp(0.0, LONGEST_WAIT_S))
}
