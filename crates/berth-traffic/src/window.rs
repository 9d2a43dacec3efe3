//! Parts of a trace, as ranges of its requests.

use std::ops::Range;

use berth_files::{Error, Result, excerpt, parse_duration_s};

use crate::{Request, Trace};

impl Trace {
    /// The requests that arrive from `start_s` up to, but not at, `end_s`.
    pub fn between(&self, start_s: f64, end_s: f64) -> Range<usize> {
        let before = |time_s| self.requests.partition_point(|request| request.arrival_s < time_s);
        before(start_s)..before(end_s.max(start_s))
    }

    /// Consecutive spans from time 0 to the last arrival, empty ones too: `spans(3600.0)` gives the hours.
    pub fn spans(&self, span_s: f64) -> impl Iterator<Item = Range<usize>> {
        let count = self.requests.last().map_or(0, |last| (last.arrival_s / span_s) as usize + 1);
        (0..count).map(move |index| self.between(index as f64 * span_s, (index + 1) as f64 * span_s))
    }

    /// The span, starting at any time, whose requests weigh most.
    pub fn busiest(&self, span_s: f64, weight: impl Fn(&Request) -> f64) -> Range<usize> {
        let (mut best, mut most, mut start, mut sum) = (0..0, 0.0, 0, 0.0);
        for (end, request) in self.requests.iter().enumerate() {
            sum += weight(request);
            while start < end && request.arrival_s - self.requests[start].arrival_s >= span_s {
                sum -= weight(&self.requests[start]);
                start += 1;
            }
            if sum > most {
                (best, most) = (start..end + 1, sum);
            }
        }
        best
    }

    /// The spans with the most requests, prompt tokens and output tokens, in order, joined where they overlap.
    pub fn busiest_windows(&self, span_s: f64) -> Vec<Range<usize>> {
        let mut windows = vec![
            self.busiest(span_s, |_| 1.0),
            self.busiest(span_s, |request| request.prompt_tokens.into()),
            self.busiest(span_s, |request| request.output_tokens.into()),
        ];
        windows.sort_by_key(|window| window.start);
        windows.dedup_by(|later, earlier| {
            let overlap = later.start < earlier.end;
            earlier.end = if overlap { earlier.end.max(later.end) } else { earlier.end };
            overlap
        });
        windows
    }
}

/// The part of a trace that a user asks for, in time since its first request.
pub(crate) enum Window {
    Between { start_s: f64, end_s: f64 },
    Busiest { span_s: f64 },
}

impl Window {
    /// `10m..20m`, `1h..`, `10m` (the first ten minutes) or `busiest:10m`.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let bound = |text: &str, open| if text.trim().is_empty() { Ok(open) } else { parse_duration_s(text) };
        let (start, end) = text.split_once("..").or_else(|| text.split_once(':')).unwrap_or(("", text));
        let window = match start.trim().eq_ignore_ascii_case("busiest") {
            true => Self::Busiest { span_s: parse_duration_s(end)? },
            false => Self::Between { start_s: bound(start, 0.0)?, end_s: bound(end, f64::INFINITY)? },
        };
        match window {
            Self::Between { start_s, end_s } if start_s < end_s => Ok(window),
            Self::Busiest { span_s } if span_s > 0.0 => Ok(window),
            _ => Err(Error::new(format!("{} does not end after it starts", excerpt(text)))
                .remedy("write START..END, such as 10m..20m, or busiest:10m")),
        }
    }

    pub(crate) fn cut(&self, trace: &Trace) -> Result<Trace> {
        let requests = match *self {
            Self::Between { start_s, end_s } => trace.between(start_s, end_s),
            Self::Busiest { span_s } => trace.busiest(span_s, |request| request.total_tokens() as f64),
        };
        if requests.is_empty() {
            return Err(Error::new("no request arrives in the window")
                .remedy(format!("the trace runs from 0s to {:.0}s", trace.duration_s())));
        }
        Ok(trace.slice(requests))
    }
}
