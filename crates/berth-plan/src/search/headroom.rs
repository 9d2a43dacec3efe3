//! How much more traffic the pick can take.

use serde::{Deserialize, Serialize};

use super::least::least;
use super::sizing::Sizing;
use crate::deployment::Deployment;
use crate::error::Result;

/// Headroom is found to within this factor, up to about 20 times the traffic.
const HEADROOM_STEP: f64 = 1.05;
const HEADROOM_STEPS: u32 = 62;
/// More users are more requests to simulate, so they are tried only up to about three times as many.
const HEADROOM_STEPS_OF_USERS: u32 = 23;

/// How many times the traffic the pick still passes under: faster arrivals, or more users where it has sessions
/// or clients.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Headroom {
    pub rate_scale: f64,
    /// The pick passed at the highest rate that was tried.
    pub at_least: bool,
}

impl Sizing<'_> {
    /// A pass takes a whole run, so the edge is found on the preview, and only confirmed on more traffic.
    pub(super) fn headroom(&self, pick: &Deployment) -> Result<Headroom> {
        let scale = |steps: u32| HEADROOM_STEP.powi(steps as i32);
        let (preview, searched) = (&self.testbed.preview, &self.testbed.searched);
        let most = if searched.workload.has_users() { HEADROOM_STEPS_OF_USERS } else { HEADROOM_STEPS };
        let mut first_failing =
            least(1..=most, 3, |steps| Ok(!preview.passes(pick, scale(steps), self.runner)?))?;
        let confirmed = first_failing.map_or(most, |steps| steps - 1);
        if preview.requests_simulated() < searched.requests_simulated() && confirmed > 0 {
            let fails = |steps| Ok(!searched.passes(pick, scale(steps), self.runner)?);
            first_failing = least(1..=confirmed, confirmed, fails)?.or(first_failing);
        }
        let steps = first_failing.map_or(most, |steps| steps - 1);
        Ok(Headroom { rate_scale: scale(steps), at_least: first_failing.is_none() })
    }
}
