//! Whether a fleet keeps up with its traffic, or its queue only grows.

use super::testbed::Timeline;
use crate::replay::{Pace, Served};
use crate::workload::Workload;

/// How fast the wait for a first token may grow, in seconds a second. A fleet that lacks 1% of the capacity
/// that it needs falls behind at 0.01. A trace has its own peaks, so it gets more room.
const MOST_GROWTH_IN_A_STEADY_STATE: f64 = 0.01;
const MOST_GROWTH_IN_A_TRACE: f64 = 0.05;
/// A trace shows a steady state if it has this many requests and lasts this many times as long as one takes.
const LEAST_REQUESTS: f64 = 200.0;
pub(super) const LEAST_LIFETIMES: f64 = 5.0;

/// The waits of each quarter of the requests.
pub(super) struct Backlog {
    requests: usize,
    quarters: [Quarter; 4],
    pace: Pace,
}

/// Sums over requests.
#[derive(Clone, Copy, Default)]
struct Quarter {
    requests: f64,
    arrival_s: f64,
    wait_s: f64,
    decode_s: f64,
}

impl Backlog {
    pub(super) fn new(workload: &Workload) -> Self {
        Self { requests: workload.trace.requests.len(), quarters: Default::default(), pace: Pace::new() }
    }

    pub(super) fn add(&mut self, served: &Served) {
        let quarter = &mut self.quarters[served.request as usize * 4 / self.requests];
        quarter.requests += 1.0;
        quarter.arrival_s += served.arrival_s;
        quarter.wait_s += served.first_token_s - served.arrival_s;
        quarter.decode_s += served.end_s - served.first_token_s;
        self.pace.add(served);
    }

    /// Clients that wait for their answers cannot outrun a fleet, so a closed loop always keeps up.
    pub(super) fn keeps_growing(&self, workload: &Workload, timeline: Timeline) -> bool {
        if matches!(timeline, Timeline::Endless { .. }) && self.pace.held_back_to(workload).is_some() {
            return true;
        }
        let seen: Vec<_> = self.quarters.iter().filter(|quarter| quarter.requests > 0.0).collect();
        let [.., earlier, _, last] = seen[..] else { return false };
        let wait_s = |quarter: &Quarter| quarter.wait_s / quarter.requests;
        let elapsed_s = last.arrival_s / last.requests - earlier.arrival_s / earlier.requests;
        let grows_by = |most: f64| wait_s(last) - wait_s(earlier) > most * elapsed_s;
        match timeline {
            _ if workload.concurrency.is_some() => false,
            Timeline::Windows => false,
            Timeline::Endless { .. } => grows_by(MOST_GROWTH_IN_A_STEADY_STATE),
            Timeline::Recorded => {
                let requests: f64 = seen.iter().map(|quarter| quarter.requests).sum();
                let decode_s = seen.iter().map(|quarter| quarter.decode_s).sum::<f64>() / requests;
                requests >= LEAST_REQUESTS
                    && workload.trace.duration_s() > LEAST_LIFETIMES * decode_s.max(1.0)
                    && seen.is_sorted_by_key(|quarter| wait_s(quarter))
                    && grows_by(MOST_GROWTH_IN_A_TRACE)
            }
        }
    }
}
