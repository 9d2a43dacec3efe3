//! The section of a page that explains a fleet's prefix cache.

use berth_plan::Replay;

use super::chart::{Chart, Dot};
use super::page::{Section, Tone};
use super::scale::Unit;
use crate::planning::{fine_percent, losses};
use crate::text::{duration_s, thousands};

/// None for a replay without a prefix cache.
pub(super) fn prefix_cache(replay: &Replay) -> Option<Section> {
    let (summary, cache) = (&replay.summary, replay.summary.prefix_cache.as_ref()?);
    let intro = format!(
        "The fleet finds {} of prompt tokens in its cache. One cache without a limit would find {}.",
        fine_percent(summary.prefix_hit_ratio),
        fine_percent(cache.attainable_hit_ratio)
    );
    let offloaded =
        (cache.offload_hit_ratio > 0.0).then(|| ("From CPU memory", fine_percent(cache.offload_hit_ratio)));
    let lost = losses(cache)
        .into_iter()
        .map(|(cause, share)| ("Lost", format!("{} to {cause}", fine_percent(share))));
    let sessions = summary.session_s.map(|times| {
        let [median, p90] = [times.p50, times.p90].map(duration_s);
        ("A whole session", format!("{median} at the median and {p90} at p90, pauses included"))
    });
    Some(
        Section::new("The prefix cache", intro)
            .charts(curve(replay))
            .facts(offloaded.into_iter().chain(lost).chain(sessions)),
    )
}

fn curve(replay: &Replay) -> Option<Chart> {
    let (curve, hit_ratio) = (replay.cache_curve.as_ref()?, replay.summary.prefix_hit_ratio);
    let chart =
        Chart::new("Hit ratio by cache size", "tokens that one replica keeps", Unit::LogTokens, Unit::Share);
    let routed = curve.points.iter().map(|point| (point.tokens, point.hit_ratio));
    let pooled = curve.points.iter().map(|point| (point.tokens, point.pooled_hit_ratio));
    let mut chart = match replay.fleet.prefill.as_ref().unwrap_or(&replay.fleet.serving).replicas {
        1 => chart.line("", routed),
        _ => chart.line("routed as here", routed).line("all caches as one", pooled),
    };
    let tooltip = format!(
        "this fleet: {} with {} tokens",
        fine_percent(hit_ratio),
        thousands(curve.actual_tokens as u64)
    );
    chart.dots.push(Dot {
        x: curve.actual_tokens,
        y: hit_ratio,
        mark: String::new(),
        tooltip,
        tone: Tone::Pick,
    });
    Some(chart)
}
