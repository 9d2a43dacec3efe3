//! How a trace is played, and which of its requests count in the figures.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Trace;

/// The default plays a trace at its own times and counts all of it.
///
/// When a turn is sent depends on the fleet. So the start and the end of the measured part are rules that
/// the simulator applies as it sends requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Playback {
    /// The sessions that are open at once. As one ends the next opens, whatever its time in the trace.
    pub concurrency: Option<u32>,
    /// Requests that are sent before this time do not count.
    pub warmup_s: f64,
    /// The first this many requests to be sent do not count.
    pub warmup_requests: u32,
    /// The load fades once the last session has opened, so requests that are sent after that do not count.
    pub skips_fade_out: bool,
}

impl Trace {
    /// False for a request that is only there to warm the fleet or to complete a session.
    pub fn may_count(&self, request: usize) -> bool {
        self.counted.as_ref().is_none_or(|counted| counted[request])
    }

    /// Whether every request counts, however fast the fleet is.
    pub fn counts_everything(&self) -> bool {
        self.counted.is_none()
            && self.playback == Playback { concurrency: self.playback.concurrency, ..Playback::default() }
    }

    /// From the first to the last request that would count if each were sent at its time in the trace.
    pub fn counted_range(&self) -> Range<usize> {
        // `warmup_s` goes with `concurrency`, under which the trace's times say nothing of the clock.
        let Playback { warmup_requests, skips_fade_out, .. } = self.playback;
        let mut start = self.requests.len().min(warmup_requests as usize);
        let mut end = self.requests.len();
        if skips_fade_out && self.turns.is_some() {
            end = self.sessions().last().map_or(end, |last| last[0] as usize + 1).max(start);
        }
        start = (start..end).find(|&request| self.may_count(request)).unwrap_or(end);
        start..(start..end).rfind(|&request| self.may_count(request)).map_or(start, |last| last + 1)
    }

    /// The indices of the requests in [`Trace::counted_range`] that count.
    pub fn counted_requests(&self) -> impl Iterator<Item = usize> + Clone {
        self.counted_range().filter(|&request| self.may_count(request))
    }

    /// Leaves the requests outside this range out of the figures.
    pub fn count_only(&mut self, range: Range<usize>) {
        if range != (0..self.requests.len()) {
            let counts = |request| range.contains(&request) && self.may_count(request);
            self.counted = Some((0..self.requests.len()).map(counts).collect());
        }
    }
}
