//! The user's traffic flags, applied to a curve before any request is drawn.

use berth_files::{Result, thousands};

use super::{Bucket, LengthShape, LoadCurve};
use crate::context::too_long_error;
use crate::traffic::refuse;
use crate::window::Window;
use crate::{Loaded, Origin, Request, TooLong, Traffic};

impl Traffic {
    /// [`Traffic::load`] with this curve as the trace. `notes` are those of whoever read it.
    pub fn load_curve(
        &self,
        curve: LoadCurve,
        mut origin: Origin,
        mut notes: Vec<String>,
        context_tokens: Option<u32>,
    ) -> Result<Loaded> {
        self.check_ranges()?;
        refuse(
            [self.prompt.map(|_| "prompt"), self.output.map(|_| "output")],
            "cannot change the lengths of a load curve",
        )?;
        refuse(self.session_flags(), "is for synthetic traffic, and a load curve has no sessions")?;
        let mut curve = self.cut_and_scale(curve)?;
        if let Some(spread) = self.spread {
            let shape = if spread > 0.0 { LengthShape::Lognormal { spread } } else { LengthShape::Fixed };
            curve = curve.with_shapes(shape.clone(), shape);
        }
        curve.burstiness = self.burstiness.unwrap_or(1.0);
        notes.push(self.what_is_made_up(&curve));
        if let Some(context_tokens) = context_tokens {
            curve = fit(curve, context_tokens, self.too_long, &mut origin, &mut notes)?;
        }

        let drawn = match curve.is_drawn_whole() {
            true => curve.clone(),
            false => {
                notes.push(only_a_stretch_is_drawn(&curve));
                curve.between(curve.busiest_stretch())?
            }
        };
        let mut trace = drawn.draw(0..drawn.buckets.len(), 1.0, self.seed())?;
        // A trace starts with its first request. At the start of its bucket, that moves no other.
        if let Some(first) = drawn.buckets.iter().find(|bucket| bucket.requests > 0) {
            trace.requests[0].arrival_s = first.start_s;
        }
        trace.start_at_zero();
        // Clients that each wait for their answer follow no curve.
        let curve = self.concurrency.is_none().then_some(curve);
        let grown = self.with_growth_folded_in(true);
        let rest =
            Self { concurrency: grown.concurrency, warmup: self.warmup, seed: self.seed, ..Self::default() };
        rest.check_ranges()?;
        rest.arrange(Loaded { trace, curve, origin, notes }, true, None)
    }

    fn cut_and_scale(&self, mut curve: LoadCurve) -> Result<LoadCurve> {
        curve = match self.window()? {
            Some(Window::Between { start_s, end_s }) => curve.between(start_s..end_s)?,
            Some(Window::Busiest { span_s }) => curve
                .between(curve.busiest(span_s, |bucket| bucket.prompt_tokens + bucket.output_tokens).0)?,
            None => curve,
        };
        if let Some(count) = self.requests.filter(|&count| count < curve.requests()) {
            curve = curve.between(0.0..curve.time_of_request_s(count))?;
        }
        let own_rate = curve.requests() as f64 / curve.duration_s();
        curve =
            curve.sped_up(self.rate.map_or(1.0, |rate| rate / own_rate) * self.rate_scale.unwrap_or(1.0))?;
        curve.grown(self.grow.filter(|_| self.concurrency.is_none()).unwrap_or(1.0))
    }

    fn what_is_made_up(&self, curve: &LoadCurve) -> String {
        let lengths = match curve.prompt_shape {
            LengthShape::Fixed => "every request has its bucket's mean lengths",
            LengthShape::Lognormal { .. } => "lengths vary around the bucket's means by `--spread`",
            LengthShape::Histogram(_) => "lengths follow the server's histograms",
        };
        let (lost, flags) = match curve.prompt_shape {
            LengthShape::Fixed => ("bursts and long requests", "`--burstiness 0.5 --spread 1`"),
            _ => ("bursts", "`--burstiness 0.5`"),
        };
        format!(
            "the requests within each bucket are made up, with {}, and {lengths}. Real {lost} are lost, so tail \
             latency looks better than it is; try {flags} to see how much that matters",
            self.arrivals()
        )
    }
}

fn only_a_stretch_is_drawn(curve: &LoadCurve) -> String {
    let stretch_s = curve.busiest_stretch();
    let mut note = format!(
        "the curve's {} requests are too many to draw, so a fixed fleet is replayed and sized on its busiest \
         stretch, from {:.0}s to {:.0}s",
        thousands(curve.requests()),
        stretch_s.start,
        stretch_s.end,
    );
    let peaks = [
        ("prompt", curve.peak(|bucket| bucket.prompt_tokens)),
        ("output", curve.peak(|bucket| bucket.output_tokens)),
    ];
    for (kind, peak) in peaks {
        let bucket = curve.buckets[peak];
        if !stretch_s.contains(&bucket.start_s) {
            let (start_s, end_s) = (bucket.start_s, bucket.end_s());
            note += &format!("; the most {kind} tokens come at another time, {start_s:.0}s..{end_s:.0}s");
        }
    }
    note
}

/// Holds the buckets' means to the context. A length that is drawn above it is made up, and is clipped unasked.
fn fit(
    mut curve: LoadCurve,
    context_tokens: u32,
    too_long: Option<TooLong>,
    origin: &mut Origin,
    notes: &mut Vec<String>,
) -> Result<LoadCurve> {
    curve.context_tokens = Some(context_tokens);
    let typical = |bucket: &Bucket| {
        Request::from((0.0, bucket.prompt_tokens.round() as u32, bucket.output_tokens.round() as u32))
    };
    let is_too_long =
        |bucket: &Bucket| bucket.requests > 0 && typical(bucket).total_tokens() > context_tokens.into();
    let too_long_buckets = || curve.buckets.iter().filter(|bucket| is_too_long(bucket));
    let count: u64 = too_long_buckets().map(|bucket| bucket.requests).sum();
    let Some(longest) = too_long_buckets().map(|bucket| typical(bucket).total_tokens()).max() else {
        return Ok(curve);
    };
    let cause = format!(
        "{} of {} requests are in buckets whose mean length exceeds the context of {} tokens",
        thousands(count),
        thousands(curve.requests()),
        thousands(context_tokens.into()),
    );
    let all = curve.requests();
    let buckets = curve.buckets.iter_mut().filter(|bucket| is_too_long(bucket));
    match too_long {
        Some(TooLong::Clip) if context_tokens >= 2 => {
            for bucket in buckets {
                let mut request = typical(bucket);
                request.clip(context_tokens);
                (bucket.prompt_tokens, bucket.output_tokens) =
                    (request.prompt_tokens.into(), request.output_tokens.into());
            }
            origin.clipped_requests = count;
            notes.push(format!("{cause}: clipped"));
        }
        Some(TooLong::Drop) if count < all => {
            buckets.for_each(|bucket| bucket.requests = 0);
            origin.dropped_requests = count;
            notes.push(format!("{cause}: dropped"));
        }
        _ => return Err(too_long_error(cause, longest, too_long)),
    }
    Ok(curve)
}
