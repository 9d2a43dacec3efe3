//! Most misses fall in the busiest part of a trace, so a fleet is tried there first.

use crate::deployment::Deployment;
use crate::distribution::allowance;
use crate::error::Result;
use crate::replay::{Held, at_slow_end};
use crate::target::Target;
use crate::workload::Workload;

/// The peak is the busiest run of this part of the requests, in a trace of at least so many.
const PEAK_PART: usize = 8;
const LEAST_REQUESTS: usize = 4_000;
/// The peak starts and ends on an idle fleet, which only helps. Its requests may still be routed
/// otherwise than in the whole run, so it must miss this much more than the whole trace may.
const MARGIN_FACTOR: f64 = 1.25;
const MARGIN_REQUESTS: f64 = 10.0;

/// Judges fleets on one workload, at the slow end of their bands.
pub(super) struct PeakFirst<'a> {
    whole: &'a Workload<'a>,
    peak: Option<Workload<'a>>,
}

impl<'a> PeakFirst<'a> {
    pub(super) fn new(whole: &'a Workload<'a>) -> Self {
        // A weighted sample starts with its peak already, and a cold prefix cache would not help.
        let worthwhile = whole.trace.requests.len() >= LEAST_REQUESTS
            && whole.weights.is_none()
            && !whole.shares_prefixes();
        Self { whole, peak: worthwhile.then(|| peak(whole)).filter(|peak| !peak.targets.is_empty()) }
    }

    pub(super) fn judge(&self, deployment: &Deployment) -> Result<Held> {
        match self.peak.as_ref().map(|peak| at_slow_end(deployment, peak)).transpose()? {
            Some(held) if !held.passed => Ok(Held { survived: held.survived / PEAK_PART as f64, ..held }),
            _ => at_slow_end(deployment, self.whole),
        }
    }
}

/// The requests with the highest rate of tokens, under targets that allow the whole trace's misses.
fn peak<'a>(whole: &Workload<'a>) -> Workload<'a> {
    let requests = &whole.trace.requests;
    let length = requests.len() / PEAK_PART;
    let starts = (0..=requests.len() - length).step_by(length / PEAK_PART);
    let rates = starts.map(|start| (super::windows::token_rate(&requests[start..start + length]), start));
    let start = rates.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, start)| start);
    let mut peak = whole.with_trace(whole.trace.slice(start..start + length), None);
    let loosened = |target: &Target| {
        let count = |workload: &Workload| workload.judged(target.metric).count() as f64;
        let may_miss = allowance(count(whole), target.percentile) * MARGIN_FACTOR + MARGIN_REQUESTS;
        let percentile = 100.0 * (1.0 - may_miss / count(&peak));
        (percentile > 0.0).then_some(Target { percentile, ..*target })
    };
    peak.targets = whole.targets.iter().filter_map(loosened).collect();
    peak
}

#[cfg(test)]
mod tests {
    use berth_catalog::{Model, Silicon};
    use berth_physics::{Layout, Profile};
    use berth_traffic::Traffic;

    use super::*;
    use crate::{Group, Metric};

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

        let judged = [1, 2, 3, 4].map(|replicas| {
            let fleet = one.with_replicas(replicas);
            (PeakFirst::new(&workload).judge(&fleet).unwrap(), at_slow_end(&fleet, &workload).unwrap())
        });
        assert!(judged.iter().all(|(quick, whole)| quick.passed == whole.passed), "{judged:?}");
        assert!(
            judged[0].0.survived < 0.125 && judged[0].1.survived > 0.7 && judged[3].0.passed,
            "{judged:?}"
        );
    }
}
