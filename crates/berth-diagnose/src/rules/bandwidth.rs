//! Memory-bandwidth pressure: waiting work coincides with a busy memory interface and compute headroom.

use super::builder::{Condition, Rule};
use super::evidence::Evidence;
use crate::finding::{Class, Finding};
use crate::words::percent;

const RULE: Rule = Rule {
    class: Class::Bandwidth,
    hypothesis: "The server is bound by memory bandwidth",
    alternatives: &[
        "A small batch reads the same weights for few tokens; a larger one would share them.",
        "Another process on the accelerator uses the bandwidth.",
    ],
    experiment: "Store the KV cache or the weights in fewer bits. If tokens come no faster, it is not bandwidth.",
};

pub(super) fn judge(evidence: &Evidence) -> Finding {
    let mut finding = evidence.start_finding();
    let waits = evidence.requests_wait(&mut finding);
    finding.require(waits);
    let Some(bandwidth) = evidence.bandwidth_use(&mut finding) else {
        finding
            .require(Condition::unknown("memory bandwidth use (a GPU exporter, or --model and --silicon)"));
        return finding.finish(&RULE);
    };
    let busy = bandwidth >= finding.threshold("bandwidth.high_use")
        || evidence.dominant_resource(&mut finding) == Some(Class::Bandwidth);
    finding.require(Condition::of(busy, format!("reading memory takes {} of the time", percent(bandwidth))));
    let headroom = match evidence.compute_use(&mut finding) {
        Some(compute) => Condition::of(
            compute < bandwidth || compute < finding.threshold("compute.high_use"),
            format!("arithmetic takes {}", percent(compute)),
        ),
        None => evidence.compute_is_busy(&mut finding).not(),
    };
    finding.require(headroom);
    finding.derive("kv_read_share", evidence.physics.map(|it| it.kv_read_share));
    if let Some(Condition::Holds(pays)) = evidence.batching_pays(&mut finding) {
        finding.note_counterevidence(pays);
    }
    finding.finish(&RULE)
}
