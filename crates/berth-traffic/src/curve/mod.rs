//! Load curves: counts of requests in buckets of time, from which requests are drawn.
//!
//! A curve can stand for billions of requests. It is cut, scaled and described as buckets, and only the part
//! that is simulated is ever drawn.

mod draw;
mod load;
mod peak;

use std::io::{self, Write};
use std::ops::Range;

use berth_files::{Error, Result, compact, thousands};
use serde::{Deserialize, Serialize};

use crate::trace::{MAX_SPAN_S, MAX_TOKENS};
pub use draw::LengthShape;

/// Five years of minutes, or a month of minutes for each of 60 models.
pub(crate) const MAX_BUCKETS: usize = 3_000_000;

/// The most requests in a curve. Their tokens still fit a count of 64 bits.
const MAX_CURVE_REQUESTS: u64 = 100_000_000_000;

/// Times that are read as text and subtracted may be off by this much.
const TIME_TOLERANCE_S: f64 = 1e-3;

/// The requests that arrive in one span of time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bucket {
    /// Seconds after the start of the curve.
    pub start_s: f64,
    pub span_s: f64,
    pub requests: u64,
    /// The mean length of a prompt.
    pub prompt_tokens: f64,
    /// The mean length of an output.
    pub output_tokens: f64,
    /// The mean part of a prompt that the recording server had cached, if that is known.
    pub cached_tokens: Option<f64>,
}

impl Bucket {
    pub fn end_s(&self) -> f64 {
        self.start_s + self.span_s
    }

    pub fn rate_rps(&self) -> f64 {
        self.requests as f64 / self.span_s
    }

    pub(crate) fn check(requests: f64, prompt_tokens: f64, output_tokens: f64) -> Result<()> {
        if !(0.0..=MAX_CURVE_REQUESTS as f64).contains(&requests) {
            return Err(too_many_requests());
        }
        match [prompt_tokens, output_tokens]
            .into_iter()
            .find(|mean| !(0.0..=MAX_TOKENS as f64).contains(mean))
        {
            Some(mean) => Err(Error::new(format!(
                "a mean length of {} tokens is outside the limit of {}",
                compact(mean.round()),
                thousands(MAX_TOKENS)
            ))),
            None => Ok(()),
        }
    }
}

fn too_many_requests() -> Error {
    Error::new(format!("the curve has more than {} requests", thousands(MAX_CURVE_REQUESTS)))
        .remedy("split it by time")
}

/// Buckets in order of time, with at least one request among them, and the rules for drawing requests.
#[derive(Clone, Debug, PartialEq)]
pub struct LoadCurve {
    buckets: Vec<Bucket>,
    prompt_shape: LengthShape,
    output_shape: LengthShape,
    /// The shape of the gamma distribution of gaps within a bucket.
    burstiness: f64,
    /// No drawn request is longer than this.
    context_tokens: Option<u32>,
}

impl LoadCurve {
    /// A curve whose requests have their bucket's mean lengths and arrive at random within it.
    pub fn new(buckets: Vec<Bucket>) -> Result<Self> {
        let (prompt_shape, output_shape) = (LengthShape::Fixed, LengthShape::Fixed);
        Self { buckets, prompt_shape, output_shape, burstiness: 1.0, context_tokens: None }.checked()
    }

    /// Says how lengths vary around each bucket's means.
    pub fn with_shapes(self, prompt_shape: LengthShape, output_shape: LengthShape) -> Self {
        Self { prompt_shape, output_shape, ..self }
    }

    fn checked(self) -> Result<Self> {
        for bucket in &self.buckets {
            Bucket::check(bucket.requests as f64, bucket.prompt_tokens, bucket.output_tokens)?;
            if !(bucket.span_s > 0.0 && bucket.end_s() <= MAX_SPAN_S) {
                return Err(Error::new("a bucket lasts no time, or the curve lasts more than ten years"));
            }
        }
        if self.buckets.windows(2).any(|pair| pair[0].end_s() > pair[1].start_s + TIME_TOLERANCE_S) {
            return Err(Error::new("some buckets overlap").remedy("export them all with one bucket width"));
        }
        match self.requests() {
            0 => Err(Error::new("the curve has no requests")),
            1..=MAX_CURVE_REQUESTS => Ok(self),
            _ => Err(too_many_requests()),
        }
    }

    pub fn buckets(&self) -> &[Bucket] {
        &self.buckets
    }

    pub fn requests(&self) -> u64 {
        self.buckets.iter().map(|bucket| bucket.requests).sum()
    }

    /// From the start of the first bucket to the end of the last.
    pub fn duration_s(&self) -> f64 {
        self.buckets.last().map_or(0.0, Bucket::end_s)
    }

    /// The part of the curve in this span of time, as a curve that starts at 0. A bucket that the span cuts
    /// keeps its rate.
    pub fn between(&self, span_s: Range<f64>) -> Result<Self> {
        let cut = |bucket: &Bucket| {
            let (start_s, end_s) = (bucket.start_s.max(span_s.start), bucket.end_s().min(span_s.end));
            let requests = (bucket.rate_rps() * (end_s - start_s)).round() as u64;
            (start_s < end_s).then_some(Bucket {
                start_s: start_s - span_s.start,
                span_s: end_s - start_s,
                requests,
                ..*bucket
            })
        };
        let buckets: Vec<_> = self.buckets.iter().filter_map(cut).collect();
        if buckets.iter().all(|bucket| bucket.requests == 0) {
            return Err(Error::new("no request arrives in the window")
                .remedy(format!("the curve runs from 0s to {:.0}s", self.duration_s())));
        }
        let (prompt_shape, output_shape) = (self.prompt_shape.clone(), self.output_shape.clone());
        Ok(Self { buckets, prompt_shape, output_shape, ..*self })
    }

    /// The same hours with this many times the requests.
    pub fn grown(mut self, factor: f64) -> Result<Self> {
        let counts: Vec<_> = scaled_counts(&self.buckets, factor).collect();
        self.buckets.iter_mut().zip(counts).for_each(|(bucket, requests)| bucket.requests = requests);
        self.checked()
    }

    /// The same requests, arriving this many times as fast.
    fn sped_up(mut self, factor: f64) -> Result<Self> {
        for bucket in &mut self.buckets {
            (bucket.start_s, bucket.span_s) = (bucket.start_s / factor, bucket.span_s / factor);
        }
        self.checked()
    }

    /// Writes the CSV of a load curve, which keeps the buckets' means and not the shapes of the lengths.
    pub fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let has_cache = self.buckets.iter().any(|bucket| bucket.cached_tokens.is_some());
        writeln!(
            out,
            "time_s,end_s,requests,prompt_tokens,output_tokens{}",
            if has_cache { ",cached_tokens" } else { "" }
        )?;
        for bucket @ Bucket { start_s, requests, prompt_tokens, output_tokens, cached_tokens, .. } in
            &self.buckets
        {
            write!(out, "{start_s},{},{requests},{prompt_tokens},{output_tokens}", bucket.end_s())?;
            if has_cache {
                write!(out, ",{}", cached_tokens.unwrap_or(0.0))?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}

/// Each bucket's requests times a factor. The running sum is rounded, so that small buckets are not all lost.
fn scaled_counts(buckets: &[Bucket], factor: f64) -> impl Iterator<Item = u64> {
    buckets.iter().scan(0, move |sum: &mut u64, bucket| {
        let scaled = |count: u64| (count as f64 * factor).round() as u64;
        let before = scaled(*sum);
        *sum += bucket.requests;
        Some(scaled(*sum) - before)
    })
}
