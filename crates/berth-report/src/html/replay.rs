//! The page of `berth replay`.

use berth_plan::Replay;

use super::fleet;
use super::page::{Cell, Figure, Page, Tone};
use crate::text::{count, percent, significant, thousands};

/// A replay of this traffic. Its samples, if it took any, give the charts over time.
pub fn replay(replay: &Replay, traffic: &berth_traffic::Summary) -> String {
    page(replay, traffic).render()
}

pub(super) fn page(replay: &Replay, traffic: &berth_traffic::Summary) -> Page {
    let Replay { fleet, summary, slowdown, .. } = replay;
    let verdict = match summary.meets_targets() {
        true => Cell::badge("meets the targets", Tone::Good),
        false => Cell::badge("misses a target", Tone::Bad),
    };
    let mut lead =
        format!("{} of {} completed", thousands(summary.completed), count(summary.requests, "request"));
    if summary.prefix_hit_ratio > 0.0 {
        lead += &format!(", with {} of prompt tokens found in the cache", percent(summary.prefix_hit_ratio));
    }
    if *slowdown != 1.0 {
        lead += &format!("; every step takes {slowdown}× its predicted time");
    }
    let mut figures = fleet::figures(fleet, summary);
    figures.push(Figure::new("Output", significant(summary.output_tok_s, 3), "tokens a second"));
    let mut sections = vec![fleet::distributions(replay), fleet::over_time(replay)];
    sections.extend(super::autoscaling::over_time(replay));
    sections.extend(super::cache::prefix_cache(replay));
    sections.extend(fleet::launch(fleet));
    sections.push(fleet::assumptions(fleet, traffic));
    Page {
        kind: "Replay",
        subject: fleet.model.clone(),
        headline: fleet.label(),
        badges: (!summary.targets.is_empty())
            .then_some(verdict)
            .into_iter()
            .chain([fleet::evidence_badge(fleet)])
            .collect(),
        lead: lead + ".",
        figures,
        sections,
    }
}
