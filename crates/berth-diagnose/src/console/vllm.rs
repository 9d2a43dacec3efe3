//! vLLM's console, from the V0 engine to 0.36: a status line every 10 s, or 5 s in V0, unless it is idle.

use super::line::{Content, Message, Origin, Scope, Status, field, known, leading_number, split_at_phrase};
use crate::trace::Signal;

pub(super) const STATUS: &str = "Avg prompt throughput:";
pub(super) const INTERVAL_S: f64 = 10.0;
const CACHE_SIZE: &str = "KV cache size:";
/// The V0 engine gives the hit rate a line of its own.
const V0_HIT_RATE: &str = "Prefix cache hit rate: GPU:";

/// Above this hit rate, the computed tokens say too little of how long the prompts were.
const MAX_HIT_RATIO_FOR_LENGTHS: f64 = 0.95;

pub(super) fn parse(line: &str) -> Option<Message<'_>> {
    let (prefix, text) = split_at_phrase(line, &[STATUS, CACHE_SIZE, V0_HIT_RATE])?;
    let content = if let Some(size) = text.strip_prefix(CACHE_SIZE) {
        let (tokens, _) = size.split_once("tokens")?;
        let tokens = leading_number(&tokens.replace(',', ""))?.0;
        Content::Startup(vec![(Signal::KvCapacityTokens, tokens)])
    } else if text.starts_with(V0_HIT_RATE) {
        let gauges = known([(Signal::PrefixHitRatio, share_after(text, V0_HIT_RATE))]);
        Content::Status(Status { gauges, ..Status::default() })
    } else {
        status(prefix, text).map_or(Content::Incomplete, Content::Status)
    };
    Some(Message { prefix, content })
}

fn status(prefix: &str, text: &str) -> Option<Status> {
    let pending_and_swapped = || Some(field(text, "Pending")? + field(text, "Swapped").unwrap_or(0.0));
    let waiting = field(text, "Waiting").or_else(pending_and_swapped)?;
    let hit_ratio = share_after(text, ", Prefix cache hit rate:");
    let (prefill_tok_s, finished) = (field(text, "Avg prompt throughput")?, field(text, "Finished"));
    // The releases that count finished requests leave cached tokens out of the prompt throughput.
    let uncached = hit_ratio.or(Some(0.0)).filter(|&it| it <= MAX_HIT_RATIO_FOR_LENGTHS).map(|it| 1.0 - it);
    let prompt_tok_s = finished.and(uncached).map(|uncached| prefill_tok_s / uncached);
    Some(Status {
        origin: Origin { scope: scope(prefix), ..Origin::default() },
        gauges: known([
            (Signal::Running, Some(field(text, "Running")?)),
            (Signal::Waiting, Some(waiting)),
            (Signal::WaitingDeferred, field(text, "Deferred")),
            // The device's name varies. V0's second such field is its swap space.
            (Signal::KvUsage, share_after(text, "KV cache usage:")),
            (Signal::PrefixHitRatio, hit_ratio),
        ]),
        counts: known([(Signal::Completions, finished), (Signal::Preemptions, field(text, "Preemptions"))]),
        rates: known([
            (Signal::OutputTokens, Some(field(text, "Avg generation throughput")?)),
            (Signal::PrefillTokens, Some(prefill_tok_s)),
            (Signal::PromptTokens, prompt_tok_s),
        ]),
        follows_idle: false,
    })
}

/// The percentage after a label, as a share. Without its sign it may have been cut short.
fn share_after(text: &str, label: &str) -> Option<f64> {
    let (percent, rest) = leading_number(text.split_once(label)?.1)?;
    (rest.starts_with('%') && percent <= 100.0).then_some(percent / 100.0)
}

/// The prefix ends with `Engine 001:` or `4 Engines Aggregated:`, except in V0.
fn scope(prefix: &str) -> Scope {
    let mut words = prefix.trim_end().trim_end_matches(':').rsplit(' ');
    let scope = match [words.next(), words.next(), words.next()] {
        [Some(number), Some("Engine"), _] => number.parse().ok().map(Scope::Replica),
        [Some("Aggregated"), Some("Engines"), Some(count)] => {
            count.parse().ok().filter(|&n| n > 0).map(Scope::SumOf)
        }
        _ => None,
    };
    scope.unwrap_or_default()
}
