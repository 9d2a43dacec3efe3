//! Finding the bad half hour in a day of samples, which a mean over the day would hide.

use std::ops::Range;

use crate::thresholds::Thresholds;
use crate::trace::{NeutralTrace, Sample, Signal, count_observations};
use crate::window::in_flight;

const MIN_SAMPLES: usize = 4;
/// An episode shorter than `waiting.episode_s` still counts if it is this much of the trace.
const MIN_SHARE: f64 = 0.35;
/// An episode that is this much of the trace is the trace.
const WHOLE_SHARE: f64 = 0.85;
/// The backlog is at its peak while it is within this share of it.
const NEAR_PEAK: f64 = 0.9;
/// A backlog that ends under this share of its peak has drained.
const DRAINED: f64 = 0.5;

/// The first and last time of the stretch in which a replica's requests waited most, unless that is
/// a blip or the whole trace.
pub(crate) fn longest_wait(trace: &NeutralTrace, thresholds: &Thresholds) -> Option<(f64, f64)> {
    let (least, episode_s) = (thresholds.get("waiting.min_requests"), thresholds.get("waiting.episode_s"));
    let waited = |samples: &[Sample]| samples.iter().filter_map(|it| it.get(Signal::Waiting)).sum::<f64>();
    // Among thousands of samples, a few in a row catch a request between two steps by chance.
    let deep = thresholds.get("waiting.episode_requests");
    let episodes = trace.replicas.iter().flat_map(|replica| {
        let all = &replica.samples;
        let lasting = stretches(all, least).into_iter().map(|range| &all[range]).filter(|samples| {
            let span_s = samples[samples.len() - 1].t_s - samples[0].t_s;
            samples.len() >= MIN_SAMPLES
                && (span_s >= episode_s && waited(samples) >= deep * samples.len() as f64
                    || samples.len() as f64 >= MIN_SHARE * all.len() as f64)
        });
        lasting.map(|samples| (samples, count_observations(all)))
    });

    let (samples, whole) = episodes.max_by(|a, b| waited(a.0).total_cmp(&waited(b.0)))?;
    let samples = until_peak(samples);
    ((samples.len() as f64) < WHOLE_SHARE * whole as f64)
        .then(|| (samples[0].t_s, samples[samples.len() - 1].t_s))
}

/// Stretches that start and end with waiting. A gap ends one when it is half as long as the waiting so far.
fn stretches(samples: &[Sample], least: f64) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    // Each sample with a queue earns one, each without costs two, and the stretch ends when none is left.
    let mut credit = 0_usize;
    for (index, sample) in samples.iter().enumerate() {
        if sample.get(Signal::Waiting).is_some_and(|waiting| waiting >= least) {
            match found.last_mut().filter(|_| credit > 0) {
                Some(open) => open.end = index + 1,
                None => found.push(index..index + 1),
            }
            // The cap keeps two long episodes apart.
            credit = (credit + 1).min(2 * MIN_SAMPLES);
        } else {
            credit = credit.saturating_sub(2);
        }
    }
    found
}

/// The cause of a backlog is at work while it builds, not while it drains.
fn until_peak(samples: &[Sample]) -> &[Sample] {
    let backlog: Vec<_> = samples.iter().map(|sample| in_flight(sample).unwrap_or(0.0)).collect();
    let peak = backlog.iter().copied().fold(0.0, f64::max);
    let end = backlog.iter().rposition(|&requests| requests >= NEAR_PEAK * peak).map_or(0, |at| at + 1);
    if end >= MIN_SAMPLES && backlog[backlog.len() - 1] < DRAINED * peak { &samples[..end] } else { samples }
}
