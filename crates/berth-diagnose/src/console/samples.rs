//! One scheduler's lines, collected by the second, and the samples that they come to.
//!
//! A neutral trace has counters, where a log has rates and counts since the line before. The counters start
//! at zero in a marker sample just before the first line. Another marker stands wherever the log was silent,
//! and says for how long, so that rates cover only the time in which the server was seen to work.

use std::collections::{BTreeMap, BTreeSet};

use super::line::Status;
use super::{sglang, vllm};
use crate::stats::ratio;
use crate::trace::{Sample, Signal};

/// vLLM has left out a line if the next comes this many intervals later.
const SILENCE_INTERVALS: f64 = 1.75;
/// Fewer gaps between lines than this do not show their interval, since any of them may be a silence.
const MIN_GAPS: usize = 3;

pub(super) type Values = BTreeMap<Signal, f64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Engine {
    Vllm,
    Sglang,
}

/// The lines of one second. Stamps have no finer grain, and SGLang prints many lines in it.
#[derive(Default)]
pub(super) struct Second {
    /// The last value of each.
    gauges: Values,
    counts: Values,
    /// For each rate, the sum of the lines' weights and the sum of weight over rate.
    rate_sums: BTreeMap<Signal, (f64, f64)>,
    /// The server was empty before the first of these lines, before any of them, or after the last with a rate.
    follows_idle: bool,
    saw_idle: bool,
    ends_after_idle: bool,
}

impl Second {
    pub(super) fn add(&mut self, status: Status) {
        self.follows_idle |= status.follows_idle && self.gauges.is_empty();
        self.saw_idle |= status.follows_idle;
        self.ends_after_idle = status.rates.is_empty() && (self.ends_after_idle || status.follows_idle);
        self.gauges.extend(status.gauges);
        for (signal, count) in status.counts {
            *self.counts.entry(signal).or_default() += count;
        }
        // SGLang's lines cover equal numbers of steps, so a line's tokens go with its batch, and its time is
        // tokens over rate. The rate over several lines is therefore their weighted harmonic mean.
        let weight = self.gauges.get(&Signal::Running).map_or(1.0, |running| running.max(1.0));
        for (signal, rate) in status.rates {
            let sums = self.rate_sums.entry(signal).or_default();
            *sums = (sums.0 + weight, sums.1 + weight / rate);
        }
    }

    /// Whether a line showed the running requests. A retraction or a hit rate alone does not.
    pub(super) fn has_status(&self) -> bool {
        self.gauges.contains_key(&Signal::Running)
    }

    fn rate(&self, signal: Signal) -> Option<f64> {
        self.rate_sums.get(&signal).map(|(weight, time)| weight / time)
    }
}

/// What the counters gained up to one sample.
struct Interval {
    end_s: f64,
    /// The observed time that ends there. The rest of the time since the sample before was silent.
    length_s: f64,
    gauges: Values,
    gains: Values,
}

/// The samples of one scheduler. `startups` has the limits that were printed at each start, by their time.
pub(super) fn samples(
    engine: Engine,
    seconds: BTreeMap<i64, Second>,
    startups: &BTreeMap<i64, Values>,
    stated_interval_s: Option<f64>,
) -> Vec<Sample> {
    let seconds = fold_into_status_lines(seconds);
    let interval_s = stated_interval_s.unwrap_or_else(|| line_interval_s(&seconds));
    let mut samples: Vec<Sample> = Vec::new();
    let mut remaining_startups = startups.iter().peekable();
    let same_life = |a: &(i64, Second), b: &(i64, Second)| startups.range(a.0 + 1..=b.0).next().is_none();
    for life in seconds.chunk_by(same_life) {
        let mut limits = Values::new();
        while let Some((_, printed)) = remaining_startups.next_if(|(time_s, _)| **time_s <= life[0].0) {
            limits.extend(printed);
        }
        let intervals = match engine {
            Engine::Vllm => vllm_intervals(life, interval_s),
            Engine::Sglang => sglang_intervals(life),
        };
        append_life(&mut samples, intervals, &limits);
    }
    samples
}

/// Moves what other lines said, such as a retraction, to the next second that has a status line.
fn fold_into_status_lines(seconds: BTreeMap<i64, Second>) -> Vec<(i64, Second)> {
    let mut folded: Vec<(i64, Second)> = Vec::new();
    let mut pending = Second::default();
    let absorb = |second: &mut Second, other: Second| {
        other
            .counts
            .into_iter()
            .for_each(|(signal, count)| *second.counts.entry(signal).or_default() += count);
        for (signal, value) in other.gauges {
            second.gauges.entry(signal).or_insert(value);
        }
    };
    for (time_s, mut second) in seconds {
        absorb(&mut second, std::mem::take(&mut pending));
        if second.has_status() { folded.push((time_s, second)) } else { pending = second }
    }
    if let Some((_, last)) = folded.last_mut() {
        absorb(last, pending);
    }
    folded
}

/// How often vLLM prints while it works. The lower quartile of the gaps ignores its silences.
fn line_interval_s(seconds: &[(i64, Second)]) -> f64 {
    let mut gaps_s: Vec<_> = seconds.windows(2).map(|pair| (pair[1].0 - pair[0].0) as f64).collect();
    gaps_s.sort_by(f64::total_cmp);
    let quartile_s = gaps_s.get(gaps_s.len() / 4).copied().unwrap_or(vllm::INTERVAL_S);
    if gaps_s.len() < MIN_GAPS { quartile_s.min(vllm::INTERVAL_S) } else { quartile_s }
}

/// vLLM's rates cover one interval, however long ago the line before was.
fn vllm_intervals(life: &[(i64, Second)], interval_s: f64) -> Vec<Interval> {
    let mut previous_s = None;
    let interval = |(time_s, second): &(i64, Second)| {
        let end_s = *time_s as f64;
        let gap_s = previous_s.replace(end_s).map(|previous_s| end_s - previous_s);
        let length_s =
            gap_s.filter(|&gap_s| gap_s < SILENCE_INTERVALS * interval_s + 1.0).unwrap_or(interval_s);
        let mut gains = second.counts.clone();
        gains.extend(
            second.rate_sums.keys().filter_map(|&signal| Some((signal, second.rate(signal)? * length_s))),
        );
        Interval { end_s, length_s, gauges: second.gauges.clone(), gains }
    };
    life.iter().map(interval).collect()
}

/// SGLang's output rate covers all the time since the decode line before, idle time included.
fn sglang_intervals(life: &[(i64, Second)]) -> Vec<Interval> {
    let decode_lines: Vec<(i64, f64)> = life
        .iter()
        .filter_map(|(time_s, second)| Some((*time_s, second.rate(Signal::OutputTokens)?)))
        .collect();
    let mut previous_s = life[0].0 - 1;
    // Whether requests have run without a pause since a decode line.
    let mut busy_since_decode_line = false;
    let mut intervals = Vec::new();
    for (time_s, second) in life {
        let gap_s = (time_s - std::mem::replace(&mut previous_s, *time_s)) as f64;
        let length_s = if second.follows_idle { 1.0 } else { gap_s };
        let next_line = decode_lines.partition_point(|line| line.0 < *time_s);
        let output_tokens = match (decode_lines.get(next_line), &decode_lines[..next_line]) {
            (Some((_, rate)), [_, ..]) => rate * gap_s,
            (Some((_, rate)), []) => rate * length_s,
            // After the last decode line its rate goes on, but only until the next such line would be due.
            (None, [earlier @ .., (last_s, rate)]) => {
                let due_s = 2 * last_s - earlier.last().map_or(life[0].0 - 1, |line| line.0);
                if *time_s <= due_s { rate * length_s } else { 0.0 }
            }
            (None, []) => 0.0,
        };
        let mut gains = second.counts.clone();
        gains.insert(Signal::OutputTokens, output_tokens);

        busy_since_decode_line &= !second.saw_idle;
        if let Some(rate) = second.rate(Signal::OutputTokens) {
            let running = second.gauges[&Signal::Running];
            if let Some(token_gap_s) = ratio(Some(running), Some(rate)).filter(|_| busy_since_decode_line) {
                let tokens = running * sglang::DECODE_STEPS_PER_LINE;
                gains.extend([(Signal::TokenGapCount, tokens), (Signal::TokenGapSum, tokens * token_gap_s)]);
            }
            busy_since_decode_line = !second.ends_after_idle;
        }
        intervals.push(Interval { end_s: *time_s as f64, length_s, gauges: second.gauges.clone(), gains });
    }
    intervals
}

/// Adds the samples of one life of the process. Its counters start again from zero, as a real one's do.
fn append_life(samples: &mut Vec<Sample>, intervals: Vec<Interval>, limits: &Values) {
    let counted: BTreeSet<Signal> = intervals.iter().flat_map(|it| it.gains.keys().copied()).collect();
    let mut counters: Values = counted.into_iter().map(|signal| (signal, 0.0)).collect();
    for (index, Interval { end_s, length_s, gauges, gains }) in intervals.into_iter().enumerate() {
        let previous_s = samples.last().map(|sample| sample.t_s);
        let start_s = end_s - length_s;
        if index == 0 || previous_s < Some(start_s) {
            let t_s = match previous_s {
                Some(previous_s) if previous_s >= start_s => previous_s.midpoint(end_s),
                _ => start_s,
            };
            let mut values = counters.clone();
            values.insert(Signal::SilentS, previous_s.map_or(0.0, |previous_s| t_s - previous_s));
            samples.push(Sample { t_s, values, ..Sample::default() });
        }
        gains.into_iter().for_each(|(signal, gain)| *counters.entry(signal).or_default() += gain);
        let mut values = gauges;
        values.extend(limits.iter().chain(&counters));
        samples.push(Sample { t_s: end_s, values, ..Sample::default() });
    }
}
