//! The six rules. Each turns one replica's [`Evidence`] into a [`Finding`].

mod bandwidth;
mod builder;
mod compute;
mod evidence;
mod kv;
mod pools;
mod queue;
mod scheduler;
mod transfer;

pub(crate) use evidence::Evidence;
pub(crate) use pools::MemoryPool;

use crate::finding::{Class, Finding};

/// One finding for each class, in the order of [`Class::ALL`].
pub(crate) fn apply_all(evidence: &Evidence) -> Vec<Finding> {
    let apply = |class| match class {
        Class::Queue => queue::judge(evidence),
        Class::Compute => compute::judge(evidence),
        Class::Bandwidth => bandwidth::judge(evidence),
        Class::Kv => kv::judge(evidence),
        Class::Transfer => transfer::judge(evidence),
        Class::Scheduler => scheduler::judge(evidence),
    };
    Class::ALL.map(apply).into()
}
