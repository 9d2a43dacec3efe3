//! Several workloads as the classes of one, for a pool that they share.

use berth_traffic::{TooLong, Trace, Traffic};

use super::testbed::{Testbed, Timeline, TrialTraffic};
use crate::error::{Error, Result};
use crate::workload::Workload;

/// A class is a number of one byte.
const MOST_CLASSES: usize = 256;
/// Synthetic classes are drawn over one span of time. A rare class lengthens it, up to this many requests in all.
const MOST_REQUESTS_FOR_A_RARE_CLASS: f64 = 30_000.0;
const MOST_REQUESTS_OF_A_CLASS: f64 = 3e6;

/// The rate of traffic that can be drawn for any length of time.
fn steady_rate(workload: &Workload) -> Option<f64> {
    let traffic = workload.synthetic.as_ref().filter(|_| !workload.has_users())?;
    Some(traffic.rate? * traffic.grow.unwrap_or(1.0) * traffic.rate_scale.unwrap_or(1.0))
}

impl<'a> Testbed<'a> {
    /// Clients have no times to merge by, and one shared prefix cannot stand for several. Synthetic sessions have a
    /// length of their own, so they go only with traffic that can be drawn to match.
    pub(super) fn can_merge(classes: &[&Workload]) -> bool {
        let fixed = || classes.iter().filter(|class| steady_rate(class).is_none());
        classes.len() <= MOST_CLASSES
            && classes.iter().all(|class| class.concurrency.is_none() && class.shared_prefix_tokens.is_none())
            && (fixed().count() == 1 || fixed().all(|class| class.synthetic.is_none()))
    }

    /// `classes` are in order of priority. Traces start together.
    pub(super) fn merged(classes: &[&'a Workload<'a>], context_tokens: u32) -> Result<Self> {
        let alone: Vec<_> =
            classes.iter().map(|class| Self::new(class, context_tokens)).collect::<Result<_>>()?;
        let span_s = |class: usize| alone[class].whole.workload.trace.duration_s();
        let (steady, fixed): (Vec<_>, Vec<_>) =
            (0..classes.len()).partition(|&class| steady_rate(classes[class]).is_some());
        let total_rate: f64 = classes.iter().filter_map(|class| steady_rate(class)).sum();
        let unsteady_s = |class: usize| match alone[class].whole.timeline {
            Timeline::Endless { steady_share } => (1.0 - steady_share) * span_s(class),
            _ => 0.0,
        };
        let unsteady_s = steady.iter().map(|&class| unsteady_s(class)).fold(0.0, f64::max);
        let duration_s = fixed.iter().map(|&class| span_s(class)).reduce(f64::max).unwrap_or_else(|| {
            let spans_s = || steady.iter().map(|&class| span_s(class));
            let wanted_s = spans_s().fold(0.0, f64::max).min(MOST_REQUESTS_FOR_A_RARE_CLASS / total_rate);
            wanted_s.max(spans_s().fold(f64::INFINITY, f64::min)).max(2.0 * unsteady_s)
        });

        let (mut parts, mut targets, mut target_classes) = (Vec::new(), Vec::new(), Vec::new());
        for ((class, workload), own) in (0_u8..=u8::MAX).zip(classes).zip(&alone) {
            let trace = match workload.synthetic.as_ref().zip(steady_rate(workload)) {
                Some((stated, rate)) => draw(stated, rate, duration_s, class, context_tokens)?,
                None => own.whole.workload.trace.as_ref().clone(),
            };
            let count = trace.requests.len();
            parts.push(trace.with_classes(vec![class; count]));
            targets.extend(&own.given.workload.targets);
            target_classes.resize(targets.len(), class);
        }
        let (trace, _) = Trace::merge(&Vec::from_iter(&parts));
        let workload =
            Workload { targets, target_classes, synthetic: None, ..classes[0].with_trace(trace, None) };
        let timeline = match classes.iter().all(|class| class.synthetic.is_some()) {
            true => Timeline::Endless { steady_share: (1.0 - unsteady_s / duration_s).max(0.5) },
            false => Timeline::Recorded,
        };
        Ok(Self::of(TrialTraffic { workload, timeline, scale_model_requests: None }))
    }
}

fn draw(stated: &Traffic, rate: f64, duration_s: f64, class: u8, context_tokens: u32) -> Result<Trace> {
    let traffic = Traffic {
        rate: Some(rate),
        requests: Some((rate * duration_s).clamp(1.0, MOST_REQUESTS_OF_A_CLASS) as u64),
        // With one seed, every class would have its bursts and its long prompts at the same time.
        seed: Some(class.into()),
        too_long: Some(TooLong::Clip),
        grow: None,
        rate_scale: None,
        window: None,
        warmup: None,
        ..stated.clone()
    };
    Ok(traffic.load(Some(context_tokens)).map_err(Error::new)?.trace)
}
