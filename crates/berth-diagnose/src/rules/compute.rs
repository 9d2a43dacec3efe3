//! Compute pressure: waiting work coincides with busy arithmetic, without stronger bandwidth evidence.

use super::case::{Rule, Test};
use super::{Class, Evidence, Finding};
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
    let mut case = evidence.case();
    let tests = [evidence.waits(&mut case), evidence.compute_is_busy(&mut case)];
    let busy = tests[1].holds();
    tests.into_iter().for_each(|test| case.require(test));
    let compute = evidence.compute_use(&mut case);
    if let Some((compute, bandwidth)) = compute.zip(evidence.bandwidth_use(&mut case))
        && bandwidth > compute
        && bandwidth >= case.threshold("bandwidth.high_use")
    {
        case.require(Test::Fails(format!("memory is busier, at {}", percent(bandwidth))));
    }
    if let Some(low) = compute.filter(|&used| busy && used < case.threshold("compute.high_use")) {
        case.doubt(format!("arithmetic accounts for only {} of the time", percent(low)));
    }
    case.close(&RULE)
}
