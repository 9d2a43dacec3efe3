//! A short stand-in for a long trace: its busiest windows, and quieter ones that stand for the rest.

use std::ops::Range;

use berth_traffic::{BlockHashes, Request, Trace};

/// A trace up to this long is searched whole.
const WHOLE_UP_TO_REQUESTS: usize = 60_000;
const SAMPLE_REQUESTS: usize = 30_000;
const LEAST_WINDOWS: usize = 2;
/// A window is long enough for a queue to build, in both requests and time.
const WINDOW_REQUESTS: usize = 1_500;
const WINDOW_S: f64 = 120.0;
/// Traffic around a window is played but not judged, so that the fleet is neither cold nor draining.
const LEAD_IN_S: f64 = 60.0;
const LEAD_OUT_S: f64 = 20.0;
/// Idle time between windows, for one to drain before the next.
const GAP_S: f64 = 600.0;

/// The sample, busiest window first, and how many requests of `trace` each of its requests stands for.
/// None if the trace is short enough to search whole.
pub(super) fn busiest(trace: &Trace) -> Option<(Trace, Vec<f32>)> {
    let requests = &trace.requests;
    if requests.len() <= WHOLE_UP_TO_REQUESTS {
        return None;
    }
    let mut windows: Vec<_> =
        cut(requests).map(|window| (token_rate(&requests[window.clone()]), window)).collect();
    windows.sort_by(|a, b| b.0.total_cmp(&a.0));
    let count = (SAMPLE_REQUESTS * windows.len() / requests.len()).max(LEAST_WINDOWS);
    if count * 2 > windows.len() {
        return None;
    }
    let hashes = trace.hashes.as_ref().map(|hashes| BlockHashes::new(hashes.block_tokens()));
    let (mut sample, mut weights) = (Trace { hashes, ..Trace::default() }, Vec::new());
    for stratum in strata(windows.len(), count) {
        let stratum = &windows[stratum];
        let judged = &stratum[(stratum.len() - 1) / 2].1;
        let weight =
            stratum.iter().map(|(_, window)| window.len()).sum::<usize>() as f32 / judged.len() as f32;
        let from = requests.partition_point(|r| r.arrival_s < requests[judged.start].arrival_s - LEAD_IN_S);
        let to = requests.partition_point(|r| r.arrival_s <= requests[judged.end - 1].arrival_s + LEAD_OUT_S);
        let start_s = sample.requests.last().map_or(0.0, |last| last.arrival_s + GAP_S);
        append(&mut sample, trace, from..to, start_s);
        weights.extend((from..to).map(|index| if judged.contains(&index) { weight } else { 0.0 }));
    }
    Some((sample, weights))
}

/// Adds some requests of `trace` to `sample`, the first arriving at `start_s`.
fn append(sample: &mut Trace, trace: &Trace, part: Range<usize>, start_s: f64) {
    let first_s = trace.requests[part.start].arrival_s;
    for index in part {
        let request = trace.requests[index];
        sample.requests.push(Request { arrival_s: request.arrival_s - first_s + start_s, ..request });
        if let (Some(kept), Some(hashes)) = (&mut sample.hashes, &trace.hashes) {
            kept.push(hashes.of(index));
        }
    }
}

/// Consecutive windows that cover the trace; the last takes in what is too short to be one.
fn cut(requests: &[Request]) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let end_s = requests.get(start)?.arrival_s + WINDOW_S;
        let length = requests[start..].partition_point(|r| r.arrival_s < end_s).max(WINDOW_REQUESTS);
        let end = if start + 2 * length > requests.len() { requests.len() } else { start + length };
        Some(std::mem::replace(&mut start, end)..end)
    })
}

pub(super) fn token_rate(window: &[Request]) -> f64 {
    let tokens: f64 = window.iter().map(|r| f64::from(r.prompt_tokens) + f64::from(r.output_tokens)).sum();
    tokens / (window[window.len() - 1].arrival_s - window[0].arrival_s).max(1.0)
}

/// `count` ranges that cover `0..total`, with bounds on a parabola: the busiest windows decide a tail,
/// so they stand for the fewest others.
fn strata(total: usize, count: usize) -> impl Iterator<Item = Range<usize>> {
    let bound = move |index: usize| index + (total - count) * index * index / (count * count);
    (0..count).map(move |index| bound(index)..bound(index + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Five requests a second, with prompts ten times as long from request 90,000 to 93,000.
    fn long_trace() -> Trace {
        let request = |index: u32| Request {
            arrival_s: f64::from(index) / 5.0,
            prompt_tokens: if (90_000..93_000).contains(&index) { 1000 } else { 100 },
            output_tokens: 10,
        };
        Trace::new((0..150_000).map(request).collect())
    }

    #[test]
    fn the_sample_starts_with_the_peak_and_weighs_as_much_as_the_trace() {
        let (sample, weights) = busiest(&long_trace()).unwrap();
        assert!(sample.requests.len() < 45_000);
        assert!(sample.requests.is_sorted_by_key(|request| request.arrival_s));
        assert!((weights.iter().map(|&w| f64::from(w)).sum::<f64>() - 150_000.0).abs() < 1.0);
        let first_judged = weights.iter().position(|&weight| weight > 0.0).unwrap();
        assert_eq!((sample.requests[first_judged].prompt_tokens, weights[first_judged]), (1000, 1.0));
    }

    #[test]
    fn a_short_trace_is_searched_whole() {
        let mut trace = long_trace();
        trace.requests.truncate(WHOLE_UP_TO_REQUESTS);
        assert!(busiest(&trace).is_none());
    }
}
