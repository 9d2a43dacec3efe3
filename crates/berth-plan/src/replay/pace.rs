//! Whether sessions that open at a stated rate get to send their requests at that rate.
//!
//! A slow fleet holds back its sessions' later turns, so its queue grows only by their first ones. It may not even
//! finish its warm-up before the last session has opened, and then no request counts or misses a target.

use super::served::Served;
use crate::workload::Workload;

/// Sessions that send less than this share of their rate are held back.
const LEAST_SHARE_SENT: f64 = 0.9;

/// The requests that count, and when they were sent.
pub(crate) struct Pace {
    sent: usize,
    first_sent_s: f64,
    last_sent_s: f64,
}

impl Pace {
    pub(crate) fn new() -> Self {
        Self { sent: 0, first_sent_s: f64::INFINITY, last_sent_s: 0.0 }
    }

    pub(crate) fn add(&mut self, served: &Served) {
        if !served.counts {
            return;
        }
        self.sent += 1;
        self.first_sent_s = self.first_sent_s.min(served.arrival_s);
        self.last_sent_s = self.last_sent_s.max(served.arrival_s);
    }

    /// The share of their rate that the workload's sessions sent, if they have a rate and were held back.
    pub(crate) fn held_back_to(&self, workload: &Workload) -> Option<f64> {
        if !workload.trace.playback.skips_fade_out || workload.concurrency.is_some() {
            return None;
        }
        let span_s = self.first_sent_s..=self.last_sent_s;
        let due =
            workload.trace.requests.iter().filter(|request| span_s.contains(&request.arrival_s)).count();
        let share = self.sent as f64 / due.max(1) as f64;
        (share < LEAST_SHARE_SENT).then_some(share)
    }
}

pub(super) fn held_back_note(served: &[Served], workload: &Workload) -> Option<String> {
    let mut pace = Pace::new();
    served.iter().for_each(|served| pace.add(served));
    pace.held_back_to(workload).map(|share| {
        format!(
            "Slow answers held the sessions to {:.0}% of their rate. In time more would be open, and each slower.",
            share * 100.0
        )
    })
}
