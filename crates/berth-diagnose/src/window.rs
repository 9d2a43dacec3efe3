//! A run of one replica's samples: its gauges, and the increases of its counters.

use std::collections::BTreeMap;

use crate::stats::{mean, ratio};
use crate::trace::{Histogram, Kind, NeutralTrace, Replica, Sample, Signal};

/// `process_start_time_seconds` is worked out from the uptime, so it wobbles.
const START_TIME_JITTER_S: f64 = 2.0;

pub(crate) struct Window<'a> {
    pub(crate) samples: &'a [Sample],
    pub(crate) restarts: usize,
    silent_s: f64,
    /// Each counter's increase. One sample has only its lifetime totals.
    increases: BTreeMap<Signal, f64>,
    buckets: BTreeMap<Histogram, Vec<(f64, f64)>>,
}

/// A straight line through a gauge.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Trend {
    /// From the first sample to the last.
    pub(crate) rise: f64,
    /// Root mean square distance of the samples from the line.
    pub(crate) noise: f64,
}

impl<'a> Window<'a> {
    /// `samples` is not empty.
    pub(crate) fn new(samples: &'a [Sample]) -> Self {
        let silent_s = samples[1..].iter().filter_map(|sample| sample.get(Signal::SilentS)).sum();
        let mut window =
            Self { samples, restarts: 0, silent_s, increases: BTreeMap::new(), buckets: BTreeMap::new() };
        let mut last: BTreeMap<Signal, f64> = BTreeMap::new();
        let mut last_buckets: BTreeMap<Histogram, &[(f64, f64)]> = BTreeMap::new();
        for (index, sample) in samples.iter().enumerate() {
            let restarted = index > 0 && restarted(&samples[index - 1], sample);
            if restarted {
                window.restarts += 1;
                last.values_mut().for_each(|value| *value = 0.0);
                last_buckets.clear();
            }
            for (signal, value) in counters(sample) {
                if let Some(before) = last.insert(signal, value).or((samples.len() == 1).then_some(0.0)) {
                    *window.increases.entry(signal).or_default() += increase(before, value);
                }
            }
            for (&histogram, now) in &sample.buckets {
                let before = last_buckets.insert(histogram, now).unwrap_or_default();
                if index > 0 || samples.len() == 1 {
                    let gained = now.iter().enumerate().map(|(at, &(bound, count))| {
                        (bound, increase(before.get(at).map_or(0.0, |it| it.1), count))
                    });
                    add_buckets(window.buckets.entry(histogram).or_default(), gained);
                }
            }
        }
        window
    }

    /// A replica's samples from `start_s` to `end_s`, both included. None if it has no sample there.
    pub(crate) fn between(replica: &'a Replica, start_s: f64, end_s: f64) -> Option<Self> {
        let count_before = |t_s: f64| replica.samples.partition_point(|sample| sample.t_s < t_s);
        let samples = &replica.samples[count_before(start_s)..count_before(end_s.next_up())];
        (!samples.is_empty()).then(|| Self::new(samples))
    }

    /// A window for each replica that serves the same model in the same role as replica number `member`.
    /// Only these may be added up, since one request passes through both a prefill and a decode server.
    pub(crate) fn of_pool(trace: &'a NeutralTrace, member: usize, start_s: f64, end_s: f64) -> Vec<Self> {
        let pool = trace.replicas[member].pool();
        let members = trace.replicas.iter().filter(|replica| replica.pool() == pool);
        members.filter_map(|replica| Self::between(replica, start_s, end_s)).collect()
    }

    /// The time that was observed, which leaves out a log's silences. None for one sample.
    pub(crate) fn span_s(&self) -> Option<f64> {
        Some(self.samples.last()?.t_s - self.samples[0].t_s - self.silent_s).filter(|span| *span > 0.0)
    }

    /// A counter's increase, or one sample's lifetime total.
    pub(crate) fn total(&self, signal: Signal) -> Option<f64> {
        self.increases.get(&signal).copied()
    }

    /// A counter's increase within the window; one sample has none.
    pub(crate) fn increase(&self, signal: Signal) -> Option<f64> {
        self.span_s().and(self.total(signal))
    }

    pub(crate) fn rate(&self, signal: Signal) -> Option<f64> {
        Some(self.total(signal)? / self.span_s()?)
    }

    pub(crate) fn buckets(&self, histogram: Histogram) -> &[(f64, f64)] {
        self.buckets.get(&histogram).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn gauge(&self, signal: Signal) -> impl Iterator<Item = f64> {
        self.samples.iter().filter_map(move |sample| sample.get(signal))
    }

    pub(crate) fn mean(&self, signal: Signal) -> Option<f64> {
        mean(self.gauge(signal))
    }

    pub(crate) fn peak(&self, signal: Signal) -> Option<f64> {
        self.gauge(signal).reduce(f64::max)
    }

    /// The share of samples that pass a test, of those that it can judge.
    pub(crate) fn share(&self, test: impl Fn(&Sample) -> Option<bool>) -> Option<f64> {
        mean(self.samples.iter().filter_map(test).map(f64::from))
    }

    /// How the number of requests in the server changes. Its rise is arrivals less completions.
    ///
    /// A restart empties the queue, and one line through the samples before and after it would be flat. Each
    /// life of the process therefore gets a line of its own, and their rises are added.
    pub(crate) fn backlog_trend(&self) -> Option<Trend> {
        let lives = self.samples.chunk_by(|before, now| !restarted(before, now) && !now.is_marker());
        let lines: Vec<_> = lives.filter_map(BacklogLine::through).collect();
        let samples: f64 = lines.iter().map(|line| line.samples).sum();
        let mean_square = ratio(Some(lines.iter().map(|line| line.squared_residuals).sum()), Some(samples))?;
        Some(Trend { rise: lines.iter().map(|line| line.rise).sum(), noise: mean_square.sqrt() })
    }

    /// Engines that count no arrivals still conserve requests: Δcompletions + Δwaiting + Δrunning.
    pub(crate) fn arrival_rps(&self) -> Option<f64> {
        self.rate(Signal::Arrivals).or_else(|| self.mean(Signal::ArrivalRps)).or_else(|| {
            let gained = self.samples.windows(2).filter_map(|pair| {
                let before = if restarted(&pair[0], &pair[1]) { 0.0 } else { in_flight(&pair[0])? };
                Some(in_flight(&pair[1])? - before)
            });
            let gained = gained.reduce(|a, b| a + b)?;
            Some((self.completion_rps()? + gained / self.span_s()?).max(0.0))
        })
    }

    pub(crate) fn completion_rps(&self) -> Option<f64> {
        self.rate(Signal::Completions).or_else(|| self.mean(Signal::CompletionRps))
    }
}

/// The least-squares line through the requests in the server, over one life of the process.
struct BacklogLine {
    rise: f64,
    squared_residuals: f64,
    samples: f64,
}

impl BacklogLine {
    /// None unless the backlog is known at two times.
    fn through(samples: &[Sample]) -> Option<Self> {
        let points: Vec<_> = samples.iter().filter_map(|it| Some((it.t_s, in_flight(it)?))).collect();
        let (mean_t, mean_y) = (mean(points.iter().map(|p| p.0))?, mean(points.iter().map(|p| p.1))?);
        let covariance = mean(points.iter().map(|(t, y)| (t - mean_t) * (y - mean_y)));
        let slope = ratio(covariance, mean(points.iter().map(|(t, _)| (t - mean_t).powi(2))))?;
        Some(Self {
            rise: slope * (points.last()?.0 - points[0].0),
            squared_residuals: points.iter().map(|(t, y)| (y - mean_y - slope * (t - mean_t)).powi(2)).sum(),
            samples: points.len() as f64,
        })
    }
}

/// Requests in the server, running or waiting.
pub(crate) fn in_flight(sample: &Sample) -> Option<f64> {
    Some(sample.get(Signal::Waiting)? + sample.get(Signal::Running).unwrap_or(0.0))
}

/// Adds counts to buckets with the same bounds; other bounds cannot be added and are left out.
pub(crate) fn add_buckets(total: &mut Vec<(f64, f64)>, more: impl Iterator<Item = (f64, f64)>) {
    if total.is_empty() {
        total.extend(more);
    } else {
        total.iter_mut().zip(more).filter(|(a, b)| a.0 == b.0).for_each(|(a, b)| a.1 += b.1);
    }
}

fn counters(sample: &Sample) -> impl Iterator<Item = (Signal, f64)> {
    sample.values.iter().filter(|(signal, _)| signal.kind() == Kind::Counter).map(|(&s, &v)| (s, v))
}

/// A counter that falls has started again from zero.
fn increase(before: f64, now: f64) -> f64 {
    if now >= before { now - before } else { now }
}

/// The start time has moved, or most counters have fallen. The others have then been reset too.
fn restarted(before: &Sample, now: &Sample) -> bool {
    let starts = before.get(Signal::StartedAtS).zip(now.get(Signal::StartedAtS));
    let fell = counters(before).filter(|it| it.1 > 0.0).filter_map(|(s, value)| Some(now.get(s)? < value));
    starts.is_some_and(|(a, b)| (a - b).abs() > START_TIME_JITTER_S)
        || mean(fell.map(f64::from)).is_some_and(|share| share > 0.5)
}
