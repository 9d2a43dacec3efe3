//! Compute pressure: waiting work coincides with busy arithmetic, without stronger bandwidth evidence.

use super::builder::{Condition, Rule};
use super::evidence::Evidence;
use crate::finding::{Class, Finding};
use crate::words::percent;

const RULE: Rule = Rule {
    class: Class::Compute,
    hypothesis: "The server is bound by arithmetic",
    alternatives: &[
        "A token budget too small for this accelerator keeps its steps short.",
        "Prompts that share a prefix miss the cache and are computed again.",
        "The accelerator is throttled or shared.",
    ],
    experiment: "Halve the prompts' length at the same request rate. If the queue stays, it is not compute.",
};

pub(super) fn judge(evidence: &Evidence) -> Finding {
    let mut finding = evidence.start_finding();
    let conditions = [evidence.requests_wait(&mut finding), evidence.compute_is_busy(&mut finding)];
    let busy = conditions[1].holds();
    conditions.into_iter().for_each(|condition| finding.require(condition));
    let compute = evidence.compute_use(&mut finding);
    if let Some((compute, bandwidth)) = compute.zip(evidence.bandwidth_use(&mut finding))
        && bandwidth > compute
        && bandwidth >= finding.threshold("bandwidth.high_use")
    {
        finding.require(Condition::Fails(format!("memory is busier, at {}", percent(bandwidth))));
    }
    if let Some(low) = compute.filter(|&used| busy && used < finding.threshold("compute.high_use")) {
        finding.note_counterevidence(format!("arithmetic accounts for only {} of the time", percent(low)));
    }
    finding.finish(&RULE)
}
