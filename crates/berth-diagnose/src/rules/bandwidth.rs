//! Memory-bandwidth pressure: waiting work coincides with a busy memory interface and compute headroom.

use super::case::{Rule, Test};
use super::{Class, Evidence, Finding};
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
    let mut case = evidence.case();
    let waits = evidence.waits(&mut case);
    case.require(waits);
    let Some(bandwidth) = evidence.bandwidth_use(&mut case) else {
        case.require(Test::unknown("memory bandwidth use (a GPU exporter, or --model and --silicon)"));
        return case.close(&RULE);
    };
    let busy = bandwidth >= case.threshold("bandwidth.high_use")
        || evidence.larger_of_two(&mut case) == Some(Class::Bandwidth);
    case.require(Test::of(busy, format!("reading memory takes {} of the time", percent(bandwidth))));
    let headroom = match evidence.compute_use(&mut case) {
        Some(compute) => Test::of(
            compute < bandwidth || compute < case.threshold("compute.high_use"),
            format!("arithmetic takes {}", percent(compute)),
        ),
        None => evidence.compute_is_busy(&mut case).not(),
    };
    case.require(headroom);
    case.derive("kv_read_share", evidence.physics.map(|it| it.kv_read_share));
    if let Some(Test::Holds(pays)) = evidence.batching_pays(&mut case) {
        case.doubt(pays);
    }
    case.close(&RULE)
}
