//! Parts of a trace.

use std::ops::Range;

use berth_files::{Error, Result, excerpt, parse_duration_s};
use rustc_hash::FxHashSet;

use crate::{Request, Trace};

/// Four fifths of the reuse in consumer chat comes within ten minutes (Wang et al., arXiv 2506.02634).
const CACHE_LEAD_IN_S: f64 = 600.0;

/// What is played around a part of a trace without counting in its figures.
#[derive(Clone, Copy)]
pub struct Margins {
    /// Traffic before the part, so that queues and caches are not empty. A trace whose prompts share
    /// prefixes gets at least ten minutes.
    pub lead_in_s: f64,
    /// Traffic after it, so that its last requests do not have the fleet to themselves.
    pub lead_out_s: f64,
    /// Whether a session with a turn in the part is played from its start to its end. Otherwise it gets only
    /// the turn that puts its history in the cache, which is enough for every figure but the session's time.
    pub whole_sessions: bool,
}

impl Trace {
    /// A part of the trace with its margins, as a trace of its own that starts at 0.
    /// Only the part's requests count. It must not be empty.
    pub fn excerpt(&self, part: Range<usize>, margins: Margins) -> Self {
        let has_history = self.turns.is_some() || self.hashes.is_some();
        let lead_in_s = margins.lead_in_s.max(if has_history { CACHE_LEAD_IN_S } else { 0.0 });
        let (first_s, last_s) = (self.requests[part.start].arrival_s, self.requests[part.end - 1].arrival_s);
        let around = self.between(first_s - lead_in_s, last_s + margins.lead_out_s);
        let around = around.start.min(part.start)..around.end.max(part.end);
        let Some(turns) = &self.turns else {
            let mut excerpt = self.slice(around.clone());
            excerpt.count_only(part.start - around.start..part.end - around.start);
            return excerpt;
        };
        let mut kept: Vec<usize> = around.clone().collect();
        if margins.whole_sessions {
            let sessions: FxHashSet<u32> = turns[part.clone()].iter().map(|turn| turn.session).collect();
            kept.extend((0..turns.len()).filter(|&index| sessions.contains(&turns[index].session)));
        } else {
            kept.extend(turns[part.clone()].iter().filter_map(|turn| Some(turn.follows? as usize)));
        }
        kept.sort_unstable();
        kept.dedup();
        let mut excerpt = self.part(kept.iter().copied());
        // A session enters the margin at its own time, however fast its earlier turns were served.
        for (turn, &index) in excerpt.turns.iter_mut().flatten().zip(&kept) {
            if index >= around.start
                && turns[index].follows.is_some_and(|before| (before as usize) < around.start)
            {
                turn.think_s = None;
            }
        }
        let place = |index: usize| kept.partition_point(|&kept| kept < index);
        excerpt.count_only(place(part.start)..place(part.end));
        excerpt.start_at_zero();
        excerpt
    }

    /// The requests that arrive from `start_s` up to, but not at, `end_s`.
    pub fn between(&self, start_s: f64, end_s: f64) -> Range<usize> {
        let before = |time_s| self.requests.partition_point(|request| request.arrival_s < time_s);
        before(start_s)..before(end_s.max(start_s))
    }

    /// Consecutive spans from time 0 to the last arrival, empty ones too: `spans(3600.0)` gives the hours.
    pub fn spans(&self, span_s: f64) -> impl Iterator<Item = Range<usize>> {
        let count = self.requests.last().map_or(0, |last| (last.arrival_s / span_s) as usize + 1);
        (0..count).map(move |index| self.between(index as f64 * span_s, (index + 1) as f64 * span_s))
    }

    /// The span, starting at any time, whose requests weigh most.
    pub fn busiest(&self, span_s: f64, weight: impl Fn(&Request) -> f64) -> Range<usize> {
        let (mut best, mut most, mut start, mut sum) = (0..0, 0.0, 0, 0.0);
        for (end, request) in self.requests.iter().enumerate() {
            sum += weight(request);
            while start < end && request.arrival_s - self.requests[start].arrival_s >= span_s {
                sum -= weight(&self.requests[start]);
                start += 1;
            }
            if sum > most {
                (best, most) = (start..end + 1, sum);
            }
        }
        best
    }

    /// The spans with the most requests, prompt tokens and output tokens, in order, joined where they overlap.
    pub fn busiest_windows(&self, span_s: f64) -> Vec<Range<usize>> {
        let mut windows = vec![
            self.busiest(span_s, |_| 1.0),
            self.busiest(span_s, |request| request.prompt_tokens.into()),
            self.busiest(span_s, |request| request.output_tokens.into()),
        ];
        windows.sort_by_key(|window| window.start);
        windows.dedup_by(|later, earlier| {
            let overlap = later.start < earlier.end;
            earlier.end = if overlap { earlier.end.max(later.end) } else { earlier.end };
            overlap
        });
        windows
    }
}

/// The part of a trace that a user asks for, in time since its first request.
pub(crate) enum Window {
    Between { start_s: f64, end_s: f64 },
    Busiest { span_s: f64 },
}

impl Window {
    /// `10m..20m`, `1h..`, `10m` (the first ten minutes) or `busiest:10m`.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let bound = |text: &str, open| if text.trim().is_empty() { Ok(open) } else { parse_duration_s(text) };
        let (start, end) = text.split_once("..").or_else(|| text.split_once(':')).unwrap_or(("", text));
        let window = match start.trim().eq_ignore_ascii_case("busiest") {
            true => Self::Busiest { span_s: parse_duration_s(end)? },
            false => Self::Between { start_s: bound(start, 0.0)?, end_s: bound(end, f64::INFINITY)? },
        };
        match window {
            Self::Between { start_s, end_s } if start_s < end_s => Ok(window),
            Self::Busiest { span_s } if span_s > 0.0 => Ok(window),
            _ => Err(Error::new(format!("{} does not end after it starts", excerpt(text)))
                .remedy("write START..END, such as 10m..20m, or busiest:10m")),
        }
    }

    pub(crate) fn cut(&self, trace: &Trace) -> Result<Trace> {
        let requests = match *self {
            Self::Between { start_s, end_s } => trace.between(start_s, end_s),
            Self::Busiest { span_s } => trace.busiest(span_s, |request| request.total_tokens() as f64),
        };
        if requests.is_empty() {
            return Err(Error::new("no request arrives in the window")
                .remedy(format!("the trace runs from 0s to {:.0}s", trace.duration_s())));
        }
        Ok(trace.excerpt(requests, Margins { lead_in_s: 0.0, lead_out_s: 0.0, whole_sessions: true }))
    }
}
