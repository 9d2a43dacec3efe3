//! KV-capacity pressure: a full memory pool coincides with preemptions or with requests that are not admitted.

use super::builder::{Condition, FindingBuilder, Rule};
use super::evidence::Evidence;
use super::pools::MemoryPool;
use crate::finding::{Class, Finding};
use crate::stats::{mean, ratio};
use crate::trace::Signal;
use crate::words::{count, number, percent};

const RULE: Rule = Rule {
    class: Class::Kv,
    hypothesis: "The KV cache is full",
    alternatives: &[
        "A few very long requests hold most of the cache.",
        "Requests stay long, and so fill the cache, because the server is short of compute.",
        "Priority scheduling preempts for reasons other than memory.",
    ],
    experiment: "Enlarge the cache (fp8 KV, more memory or more chips). If requests still wait or are \
                 preempted, it is not the cache.",
};

const STATE_RULE: Rule = Rule {
    class: Class::Kv,
    hypothesis: "The recurrent state (mamba) pool is full",
    alternatives: &["Requests stay long, and so keep their slots, because the server is short of compute."],
    experiment: "Enlarge the pool with --max-mamba-cache-size or --mamba-full-memory-ratio, or halve a slot with \
                 --mamba-ssm-dtype bfloat16. If the batch does not grow, it is not this pool.",
};

const WINDOW_RULE: Rule = Rule {
    class: Class::Kv,
    hypothesis: "The pool of the sliding-window layers is full",
    alternatives: &["Requests stay long, and so fill the pool, because the server is short of compute."],
    experiment: "Give those layers more of the memory with --swa-full-tokens-ratio. If requests still wait or \
                 are preempted, it is not this pool.",
};

pub(super) fn judge(evidence: &Evidence) -> Finding {
    let mut finding = evidence.start_finding();
    let figures = evidence.figures;
    finding.observe("kv_usage", figures.kv_usage);
    finding.observe("peak_kv_usage", figures.peak_kv_usage);
    finding.observe("state_usage", figures.state_usage);
    finding.observe("window_usage", figures.window_usage);
    let Some((pool, _)) = evidence.fullest_pool() else {
        finding.require(Condition::unknown("KV cache use"));
        return finding.finish(&RULE);
    };
    let (preempts, blocks) =
        (preempts(evidence, &mut finding), blocks_admission(evidence, pool, &mut finding));
    let is_full = evidence.is_full(pool, &mut finding);
    let full: Vec<_> = evidence.window.samples.iter().filter(|it| is_full(it) == Some(true)).collect();
    let peak = evidence.window.peak(pool.usage());
    // A preemption shows that the pool was full at that instant, even if no sample caught it.
    let was_full = !full.is_empty() || preempts.holds() && peak >= Some(finding.threshold("kv.min_usage"));
    let fit = mean(full.iter().filter_map(|sample| match pool {
        MemoryPool::State => sample.get(Signal::Running),
        _ => ratio(sample.get(Signal::Running), sample.get(pool.usage())),
    }));
    let clauses = [
        peak.map(|peak| format!("use peaks at {}", percent(peak))),
        finding
            .derive("requests_that_fit", fit)
            .map(|it| format!("with room for about {}", count(it.round(), "request"))),
    ];
    finding.require(Condition::of(was_full, clauses.into_iter().flatten().collect::<Vec<_>>().join(", ")));
    if was_full || preempts.holds() {
        finding.require(preempts.or(blocks));
    }
    finding.finish(match pool {
        MemoryPool::Attention => &RULE,
        MemoryPool::Window => &WINDOW_RULE,
        MemoryPool::State => &STATE_RULE,
    })
}

fn preempts(evidence: &Evidence, finding: &mut FindingBuilder) -> Condition {
    let window = evidence.window;
    let paused = finding.observe("peak_paused", window.peak(Signal::Paused));
    match finding.observe("preemptions", window.increase(Signal::Preemptions)) {
        Some(preemptions) => {
            let each = ratio(Some(preemptions), window.increase(Signal::Completions));
            let each = finding.derive("preemptions_per_request", each);
            let often = each.is_none_or(|each| each >= finding.threshold("kv.min_preemptions_per_request"));
            Condition::of(
                preemptions > 0.0 && often,
                format!("{} occurred", count(preemptions, "preemption")),
            )
        }
        None => match paused {
            Some(paused) => {
                Condition::of(paused > 0.0, format!("up to {} were preempted at a time", number(paused)))
            }
            None => Condition::unknown("preemptions over time"),
        },
    }
}

/// Requests wait, or are refused, in the very samples in which the cache is full.
fn blocks_admission(evidence: &Evidence, pool: MemoryPool, finding: &mut FindingBuilder) -> Condition {
    let (is_full, least) = (evidence.is_full(pool, finding), finding.threshold("waiting.min_requests"));
    let refusing = finding.observe("rejections", evidence.window.increase(Signal::Rejections)) > Some(0.0);
    let share =
        evidence.window.share(|it| Some(is_full(it)? & (refusing || it.get(Signal::Waiting)? >= least)));
    let Some(share) = finding.derive("blocked_share", share) else {
        return Condition::unknown("the number of waiting requests");
    };
    Condition::of(
        share > 0.0 && share >= finding.threshold("kv.min_blocked_share"),
        format!("requests wait for room in {} of samples", percent(share)),
    )
}
