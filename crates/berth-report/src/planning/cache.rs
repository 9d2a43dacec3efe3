//! What a fleet's prefix cache saved, and how long its sessions took.

use berth_plan::{CacheSummary, Summary};

use super::fleet::section;
use crate::text::{duration_s, percent};

/// A loss below this share of the prompt tokens is not worth a mention.
const LEAST_LOSS: f64 = 0.0005;

/// Each cause that lost hits, with its share of all prompt tokens, the largest first.
pub(crate) fn losses(cache: &CacheSummary) -> Vec<(&'static str, f64)> {
    let mut losses = vec![
        ("eviction", cache.lost_to_eviction),
        ("routing", cache.lost_to_routing),
        ("missing checkpoints", cache.lost_to_checkpoints),
        ("prefixes still being computed", cache.lost_to_overlap),
    ];
    losses.retain(|&(_, share)| share >= LEAST_LOSS);
    losses.sort_by(|a, b| b.1.total_cmp(&a.1));
    losses
}

/// A share with one decimal, since 96% and 97% of hits differ by a third in the tokens left to compute.
pub(crate) fn fine_percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// The lines `Prefixes` and `Sessions`, each only where it applies.
pub(super) fn cache_and_sessions(summary: &Summary) -> String {
    let mut lines = Vec::new();
    if let Some(cache) = &summary.prefix_cache {
        let offloaded = (cache.offload_hit_ratio > 0.0)
            .then(|| format!(" ({} from CPU memory)", percent(cache.offload_hit_ratio)));
        lines.push(format!(
            "{} of prompt tokens cached{}, of an attainable {}",
            fine_percent(summary.prefix_hit_ratio),
            offloaded.unwrap_or_default(),
            fine_percent(cache.attainable_hit_ratio)
        ));
        let lost =
            losses(cache).into_iter().map(|(cause, share)| format!("{} to {cause}", fine_percent(share)));
        lines.extend(lost.reduce(|all, next| format!("{all}, {next}")).map(|lost| format!("lost {lost}")));
    }
    let sessions = summary.session_s.map(|times| {
        let [median, p90, mean] = [times.p50, times.p90, times.mean].map(duration_s);
        format!("take {median} at the median, {p90} at p90 and {mean} on average, pauses included")
    });
    section("Prefixes", &lines) + &section("Sessions", sessions.as_slice())
}
