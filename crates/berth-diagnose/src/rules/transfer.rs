//! Transfer pressure: moving KV cache takes a material share of TTFT, or transfers fail.

use super::builder::{Condition, Rule};
use super::evidence::Evidence;
use crate::finding::{Class, Finding};
use crate::stats::ratio;
use crate::trace::Signal;
use crate::words::{count, number, percent};

const RULE: Rule = Rule {
    class: Class::Transfer,
    hypothesis: "Moving KV cache between servers holds requests up",
    alternatives: &[
        "The transfer waits for room in the decode server's cache, not for the link.",
        "Transfers overlap prefill, so that less of their time reaches TTFT.",
    ],
    experiment: "Serve the same prompts with prefill and decode on one server. If TTFT stays, it is not the transfer.",
};

pub(super) fn judge(evidence: &Evidence) -> Finding {
    let Evidence { window, figures, .. } = evidence;
    let mut finding = evidence.start_finding();
    finding.observe("transfer_waiting", window.mean(Signal::TransferWaiting));
    // One scrape's histogram covers the server's lifetime, which says nothing of now.
    let current = window.span_s().is_some() || window.peak(Signal::TransferMs).is_some();
    let transfer_ms = finding.observe("transfer_ms", figures.transfer_ms);
    let ttft_ms = finding.observe("ttft_ms", figures.streaming_ttft_ms.or(figures.ttft_ms));
    let share = finding.derive("transfer_ttft_share", ratio(transfer_ms, ttft_ms)).filter(|_| current);
    let slow = match share.zip(transfer_ms) {
        Some((share, ms)) => Condition::of(
            share >= finding.threshold("transfer.ttft_share"),
            format!("a transfer takes {} ms, {} of TTFT", number(ms), percent(share)),
        ),
        None => Condition::unknown("KV transfer times and TTFT over time (split prefill and decode only)"),
    };
    let failures = finding.observe("transfer_failures", window.increase(Signal::TransferFailures));
    let failing = failures.map(|failures| {
        let many = failures > 0.0 && failures >= finding.threshold("transfer.min_failures");
        Condition::of(many, format!("{} failed", count(failures, "transfer")))
    });
    // That none failed says nothing of how long they take.
    finding.require(match failing {
        Some(failing) if failing.holds() || share.is_some() => slow.or(failing),
        _ => slow,
    });
    finding.finish(&RULE)
}
