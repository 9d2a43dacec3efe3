//! A short stand-in for a long trace: its busiest windows, and quieter ones that stand for the rest.

use std::ops::Range;

use berth_traffic::{Margins, Request, Trace};

const LEAST_WINDOWS: usize = 2;
/// A window is long enough for a queue to build: it has a twentieth of the sample, and at least these.
const WINDOWS_OF_A_SAMPLE: usize = 20;
const LEAST_WINDOW_REQUESTS: usize = 500;
const LEAST_WINDOW_S: f64 = 90.0;
/// Traffic around a window is played but not judged, so that the fleet is neither cold nor draining.
const MARGINS: Margins = Margins { lead_in_s: 30.0, lead_out_s: 10.0, whole_sessions: false };
/// Idle time between windows, for one to drain before the next.
const GAP_S: f64 = 600.0;

/// A sample of about `requests`, busiest window first, and how many requests of `trace` each of its requests
/// stands for. None if the windows would not be much shorter than the trace.
pub(super) fn busiest(trace: &Trace, sample_requests: usize) -> Option<(Trace, Vec<f32>)> {
    let (requests, counted) = (&trace.requests, trace.counted_range());
    let least_requests = (sample_requests / WINDOWS_OF_A_SAMPLE).max(LEAST_WINDOW_REQUESTS);
    let mut windows: Vec<_> = cut(requests, counted.clone(), least_requests)
        .map(|window| (token_rate(&requests[window.clone()]), window))
        .collect();
    windows.sort_by(|a, b| b.0.total_cmp(&a.0));
    let count = (sample_requests * windows.len() / counted.len().max(1)).max(LEAST_WINDOWS);
    if count * 2 > windows.len() {
        return None;
    }
    let (mut parts, mut weights, mut start_s) = (Vec::new(), Vec::new(), 0.0);
    for stratum in strata(windows.len(), count) {
        let stratum = &windows[stratum];
        let judged = stratum[(stratum.len() - 1) / 2].1.clone();
        let weight =
            stratum.iter().map(|(_, window)| window.len()).sum::<usize>() as f32 / judged.len() as f32;
        let mut part = trace.excerpt(judged, MARGINS);
        part.requests.iter_mut().for_each(|request| request.arrival_s += start_s);
        start_s += part.duration_s() + GAP_S;
        weights
            .extend((0..part.requests.len()).map(|index| if part.may_count(index) { weight } else { 0.0 }));
        parts.push(part);
    }
    // The parts follow each other in time, so the merged requests are in the order of the weights.
    let (sample, _) = Trace::merge(&Vec::from_iter(&parts));
    (sample.requests.len() * 3 <= requests.len() * 2).then_some((sample, weights))
}

/// Consecutive windows that cover `range`; the last takes in what is too short to be one.
fn cut(
    requests: &[Request],
    range: Range<usize>,
    least_requests: usize,
) -> impl Iterator<Item = Range<usize>> {
    let (requests, mut start) = (&requests[..range.end], range.start);
    std::iter::from_fn(move || {
        let end_s = requests.get(start)?.arrival_s + LEAST_WINDOW_S;
        let length = requests[start..].partition_point(|r| r.arrival_s < end_s).max(least_requests);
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
        let (sample, weights) = busiest(&long_trace(), 30_000).unwrap();
        assert!(sample.requests.len() < 45_000);
        assert!(sample.requests.is_sorted_by_key(|request| request.arrival_s));
        assert!((weights.iter().map(|&w| f64::from(w)).sum::<f64>() - 150_000.0).abs() < 1.0);
        let first_judged = weights.iter().position(|&weight| weight > 0.0).unwrap();
        assert_eq!((sample.requests[first_judged].prompt_tokens, weights[first_judged]), (1000, 1.0));
    }

    #[test]
    fn a_trace_little_longer_than_the_sample_is_not_cut() {
        assert!(busiest(&long_trace().slice(0..50_000), 30_000).is_none());
    }
}
