//! Most misses fall in the busiest part of a trace, so a fleet is tried there first.

use super::judge::{Outcome, Rigour, Run, allowed_misses};
use super::testbed::Timeline;
use super::windows::token_rate;
use crate::deployment::{Deployment, StartedFleet};
use crate::error::Result;
use crate::workload::Workload;

/// The peak is the busiest eighth of a trace of at least this many requests.
const PEAK_PART: usize = 8;
const LEAST_REQUESTS: usize = 4_000;
/// The peak starts and ends on an idle fleet, which only helps. Its requests may still be routed otherwise than
/// in the whole run, so a fleet is dropped only if the peak alone has this many more misses than the whole may.
const MARGIN_FACTOR: f64 = 1.25;
const MARGIN_REQUESTS: f64 = 10.0;

/// Judges fleets on one workload.
pub(super) struct PeakFirst<'a> {
    whole: Run<'a>,
    peak: Option<Workload<'a>>,
}

impl<'a> PeakFirst<'a> {
    pub(super) fn new(workload: &'a Workload<'a>, timeline: Timeline, rigour: Rigour) -> Self {
        // Windows start with their peak already, steady traffic has none, and a cold prefix cache would mislead.
        let has_a_peak = timeline == Timeline::Recorded
            && workload.trace.requests.len() >= LEAST_REQUESTS
            && workload.concurrency.is_none()
            && !workload.shares_prefixes();
        let most_misses = allowed_misses(workload, timeline, rigour);
        let whole = Run { workload, timeline, rigour, most_misses, is_peak: false };
        Self { whole, peak: has_a_peak.then(|| peak(workload)) }
    }

    pub(super) fn judge(&self, fleet: &Deployment, started: &StartedFleet) -> Result<Outcome> {
        // An autoscaler would meet the peak with its least replicas, which says nothing of the whole trace.
        if let Some(workload) = self.peak.as_ref().filter(|_| fleet.features.autoscale.is_none()) {
            let most_misses =
                self.whole.most_misses.iter().map(|most| most * MARGIN_FACTOR + MARGIN_REQUESTS).collect();
            let outcome = Run { workload, most_misses, is_peak: true, ..self.whole }.judge(fleet, started)?;
            if !outcome.met_targets() {
                return Ok(Outcome { progress: outcome.progress / 2.0, ..outcome });
            }
        }
        let outcome = self.whole.judge(fleet, started)?;
        // Getting through the peak counts as half of the way.
        Ok(Outcome {
            progress: if self.peak.is_some() { 0.5 + outcome.progress / 2.0 } else { outcome.progress },
            ..outcome
        })
    }
}

/// The requests with the highest rate of tokens.
fn peak<'a>(whole: &Workload<'a>) -> Workload<'a> {
    let requests = &whole.trace.requests;
    let length = requests.len() / PEAK_PART;
    let starts = (0..=requests.len() - length).step_by(length / PEAK_PART);
    let rates = starts.map(|start| (token_rate(&requests[start..start + length]), start));
    let start = rates.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, start)| start);
    whole.with_trace(whole.trace.slice(start..start + length), None)
}

#[cfg(test)]
mod tests {
    use berth_catalog::{Model, Silicon};
    use berth_physics::{Layout, Profile};
    use berth_traffic::Traffic;

    use super::*;
    use crate::{Group, Metric, Target};

    #[test]
    fn the_peak_fails_the_same_fleets_as_the_whole_trace_and_sooner() {
        let (rate, prompt, output, spread) = (Some(4.0), Some(1500), Some(4), Some(0.5));
        let traffic = Traffic { rate, prompt, output, spread, requests: Some(4000), ..Traffic::default() };
        let mut trace = traffic.load(None).unwrap().trace;
        trace.requests[3000..3500].iter_mut().for_each(|request| request.prompt_tokens *= 6);
        let mut workload = Workload::new(&trace);
        workload.targets = vec![Target::parse(Metric::Ttft, "p99:2s").unwrap()];
        let group = Group::new(Silicon::find("h100-sxm").unwrap().clone(), Layout::default(), 1);
        let one = Deployment::new(Model::find("llama3-8b").unwrap(), group, Profile::default());

        let peak_first = PeakFirst::new(&workload, Timeline::Recorded, Rigour::SlowEnd);
        let judged = [1, 2, 3, 5].map(|replicas| {
            let fleet = one.with_replicas(replicas);
            let started = fleet.start(&workload).unwrap();
            (peak_first.judge(&fleet, &started).unwrap(), peak_first.whole.judge(&fleet, &started).unwrap())
        });
        assert!(judged.iter().all(|(quick, whole)| quick.met_targets() == whole.met_targets()), "{judged:?}");
        assert!(judged[0].0.progress < 0.5 && judged[0].1.progress > 0.7, "{judged:?}");
        assert!(judged[3].0.met_targets());
    }
}
