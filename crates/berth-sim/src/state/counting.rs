//! Which requests of a trace count in the figures, by the rules of its [`Playback`](berth_traffic::Playback).

use berth_traffic::Trace;

use crate::report::PoolReport;

pub(crate) struct Counting<'a> {
    trace: &'a Trace,
    /// The requests that are not sent yet and may still count.
    unsent: usize,
    /// The requests that count and have not ended.
    live: usize,
    /// When the first request that counts was sent.
    pub(crate) since: Option<f64>,
    /// The pools' figures when the last request that counts ended.
    pub(crate) final_pools: Option<Vec<PoolReport>>,
}

impl<'a> Counting<'a> {
    /// None if every request counts.
    pub(crate) fn of(trace: &'a Trace) -> Option<Self> {
        (!trace.counts_everything()).then(|| {
            let unsent = (0..trace.requests.len()).filter(|&request| trace.may_count(request)).count();
            Self { trace, unsent, live: 0, since: None, final_pools: None }
        })
    }

    /// Notes that a request is sent, after `sent_before` others, and says whether it counts.
    pub(crate) fn send(&mut self, request: usize, sent_before: u64, now: f64) -> bool {
        let (playback, may_count) = (self.trace.playback, self.unsent > 0 && self.trace.may_count(request));
        let counts = may_count && sent_before >= playback.warmup_requests.into() && now >= playback.warmup_s;
        self.unsent -= usize::from(may_count);
        self.live += usize::from(counts);
        counts
    }

    pub(crate) fn last_session_has_opened(&mut self) {
        if self.trace.playback.skips_fade_out {
            self.unsent = 0;
        }
    }

    /// Notes that a request has ended. True just once: when none that counts is left.
    pub(crate) fn end(&mut self, counts: bool) -> bool {
        self.live -= usize::from(counts);
        self.unsent == 0 && self.live == 0 && self.final_pools.is_none()
    }
}
