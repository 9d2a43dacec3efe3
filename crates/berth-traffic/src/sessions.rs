//! The sessions of a trace, and new traces that are made by playing copies of them.

use berth_files::{Error, Result, thousands};
use rustc_hash::FxHashMap;

use crate::prefixes::PrefixCopier;
use crate::{Request, Trace, Turn};

/// The most requests that are generated or copied with sessions or shared prefixes, at about 150 bytes each.
pub(crate) const MAX_SESSION_REQUESTS: u64 = 5_000_000;
/// The most requests that are copied without them.
const MAX_COPIED_REQUESTS: u64 = 30_000_000;

/// A typical time from sending a request to the end of its answer. It only gives turns a time in a trace
/// that has none: in a replay, a turn waits for the simulated answer.
pub(crate) fn typical_answer_s(request: &Request) -> f64 {
    0.5 + 0.02 * f64::from(request.output_tokens)
}

/// The requests of each session, with the sessions in the order of their first requests.
/// In a trace without sessions, each request is one.
pub struct Sessions {
    requests: Vec<u32>,
    /// Where each session's requests end in `requests`.
    ends: Vec<u32>,
}

impl Sessions {
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// The indices of a session's requests, in the order of the trace. Never empty.
    pub fn of(&self, session: usize) -> &[u32] {
        let start = session.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.requests[start as usize..self.ends[session] as usize]
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &[u32]> + Clone {
        (0..self.count()).map(|session| self.of(session))
    }

    pub(crate) fn last(&self) -> Option<&[u32]> {
        self.iter().next_back()
    }
}

/// One playing of a session.
#[derive(Clone, Copy)]
pub(crate) struct Play {
    pub(crate) session: usize,
    /// Plays with different numbers share only what many users have in common.
    pub(crate) copy: u32,
    pub(crate) start_s: f64,
    /// For a session that is under way when the traffic starts: how long it has lasted. It begins with the
    /// last turn before then, which fills the cache, and goes on after what is left of the next pause.
    pub(crate) elapsed_s: f64,
}

impl Trace {
    pub fn sessions(&self) -> Sessions {
        let mut requests: Vec<u32> = (0..self.requests.len() as u32).collect();
        let Some(turns) = &self.turns else {
            return Sessions { ends: (1..=requests.len() as u32).collect(), requests };
        };
        let mut firsts = FxHashMap::default();
        let first_of: Vec<u32> =
            (0..).zip(turns).map(|(index, turn)| *firsts.entry(turn.session).or_insert(index)).collect();
        requests.sort_by_key(|&request| first_of[request as usize]);
        let groups = requests.chunk_by(|&a, &b| first_of[a as usize] == first_of[b as usize]);
        let ends = groups.scan(0, |end, group| {
            *end += group.len() as u32;
            Some(*end)
        });
        Sessions { ends: ends.collect(), requests }
    }

    /// Makes each turn a request of its own. Block ids still say what is shared, but stated prefixes go with the
    /// sessions, whose histories they hold.
    pub(crate) fn forget_sessions(&mut self) {
        if self.turns.take().is_some() {
            self.stated_prefixes = None;
        }
    }

    /// From a session's first request to the end of its last answer, at the trace's own times.
    pub(crate) fn session_duration_s(&self, session: &[u32]) -> f64 {
        let (first, last) =
            (&self.requests[session[0] as usize], &self.requests[session[session.len() - 1] as usize]);
        last.arrival_s - first.arrival_s + typical_answer_s(last)
    }

    /// Gives times within their sessions to turns that have none. The sessions all start at 0 and are not sorted.
    pub(crate) fn time_turns(&mut self) {
        for (index, turn) in self.turns.iter().flatten().enumerate() {
            if let Some(previous) = turn.follows.map(|previous| self.requests[previous as usize]) {
                self.requests[index].arrival_s =
                    previous.arrival_s + typical_answer_s(&previous) + turn.think_s.unwrap_or(0.0);
            }
        }
    }

    /// Makes each session start at the given time, in the order of [`Trace::sessions`].
    pub(crate) fn move_sessions(&mut self, sessions: &Sessions, starts_s: impl Iterator<Item = f64>) {
        for (session, start_s) in sessions.iter().zip(starts_s) {
            let first_s = self.requests[session[0] as usize].arrival_s;
            for &request in session {
                let arrival_s = &mut self.requests[request as usize].arrival_s;
                *arrival_s = *arrival_s - first_s + start_s;
            }
        }
        self.sort();
    }

    /// Refuses copies of this trace's requests that would take too much memory.
    pub(crate) fn check_copies(&self, requests: f64, remedy: &str) -> Result<()> {
        let most = if self.shares_prefixes() { MAX_SESSION_REQUESTS } else { MAX_COPIED_REQUESTS };
        if requests <= most as f64 {
            return Ok(());
        }
        let (requests, most) = (thousands(requests as u64), thousands(most));
        Err(Error::new(format!("the traffic needs about {requests} requests, and the limit is {most}"))
            .remedy(remedy))
    }

    /// A trace of these plays of this trace's sessions.
    pub(crate) fn play(&self, sessions: &Sessions, plays: impl Iterator<Item = Play>) -> Self {
        let (mut played, mut copier) = (Self::default(), PrefixCopier::of(self));
        for (number, play) in (0..).zip(plays) {
            let (members, offset) = self.part_to_play(sessions.of(play.session), play.elapsed_s);
            let (first, first_s) =
                (played.requests.len() as u32, self.requests[members[0] as usize].arrival_s);
            let renumber = |link: Option<u32>| Some(first + members.binary_search(&link?).ok()? as u32);
            for &member in members {
                let (index, request) = (member as usize, self.requests[member as usize]);
                let arrival_s = play.start_s + (request.arrival_s - first_s - offset).max(0.0);
                played.requests.push(Request { arrival_s, ..request });
                if let Some(turn) = self.turns.as_ref().map(|turns| turns[index]) {
                    let (follows, awaited_by) = (renumber(turn.follows), renumber(turn.awaited_by));
                    let think_s = match follows == Some(first) && offset > 0.0 {
                        true => turn.think_s.map(|think_s| think_s.min(arrival_s - play.start_s)),
                        false => turn.think_s,
                    };
                    let turn = Turn { session: number, follows, awaited_by, think_s, ..turn };
                    played.turns.get_or_insert_default().push(turn);
                }
                copy_entry(&self.cached_tokens, index, &mut played.cached_tokens);
                copy_entry(&self.classes, index, &mut played.classes);
                copy_entry(&self.counted, index, &mut played.counted);
                copier.iter_mut().for_each(|copier| copier.push(index, play.copy));
            }
        }
        played.stated_prefixes = copier.map(PrefixCopier::finish);
        played.sort();
        played.start_at_zero();
        played
    }

    /// A session's requests from the last main-line turn before `elapsed_s`, and the time since that turn.
    fn part_to_play<'s>(&self, session: &'s [u32], elapsed_s: f64) -> (&'s [u32], f64) {
        let Some(turns) = self.turns.as_ref().filter(|_| elapsed_s > 0.0) else { return (session, 0.0) };
        let time_s = |request: u32| self.requests[request as usize].arrival_s;
        let now_s = time_s(session[0]) + elapsed_s;
        let is_past_turn = |&request: &u32| turns[request as usize].agent == 0 && time_s(request) <= now_s;
        let from = session.iter().rposition(is_past_turn).unwrap_or(0);
        (&session[from..], now_s - time_s(session[from]))
    }
}

fn copy_entry<T: Copy>(from: &Option<Vec<T>>, index: usize, to: &mut Option<Vec<T>>) {
    if let Some(from) = from {
        to.get_or_insert_default().push(from[index]);
    }
}
