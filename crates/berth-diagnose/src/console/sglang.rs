//! SGLang's console, from 2024 to 1.0: a line for every prefill step, and one for every 40 decode steps.

use super::line::{Content, Message, Origin, Scope, Status, field, known, leading_number, split_at_phrase};
use crate::trace::Signal;

pub(super) const PREFILL: &str = "Prefill batch";
pub(super) const DECODE: &str = "Decode batch";
pub(super) const DECODE_STEPS_PER_LINE: f64 = 40.0;
/// The words before this field differ between releases.
const RETRACTED: &str = "#retracted_reqs";
const LIMITS: &str = "max_total_num_tokens=";
const STATE_POOL_CAP: &str = "max_running_requests is capped to";

pub(super) fn parse(line: &str) -> Option<Message<'_>> {
    let (prefix, text) = split_at_phrase(line, &[PREFILL, DECODE, RETRACTED, LIMITS, STATE_POOL_CAP])?;
    let content = if text.starts_with(LIMITS) {
        Content::Startup(known([
            (Signal::KvCapacityTokens, field(text, "max_total_num_tokens")),
            (Signal::MaxNumSeqs, field(text, "max_running_requests")),
            (Signal::MaxNumBatchedTokens, field(text, "chunked_prefill_size")),
        ]))
    } else if let Some(rest) = text.strip_prefix(STATE_POOL_CAP) {
        let (cap, reason) = leading_number(rest)?;
        Content::Startup(reason.contains("mamba").then(|| vec![(Signal::StatePoolSeqs, cap)])?)
    } else {
        let status = match text {
            _ if text.starts_with(PREFILL) => prefill(text),
            _ if text.starts_with(DECODE) => decode(text),
            _ => retraction(text),
        };
        status.map_or(Content::Incomplete, |it| Content::Status(Status { origin: origin(prefix), ..it }))
    };
    Some(Message { prefix, content })
}

fn prefill(text: &str) -> Option<Status> {
    let (computed, cached) = (field(text, "#new-token")?, field(text, "#cached-token"));
    let prompt = cached.map(|cached| computed + cached);
    // `#running-req` leaves out the requests of this step.
    let (running_before, admitted) = (field(text, "#running-req")?, field(text, "#new-seq").unwrap_or(0.0));
    Some(Status {
        gauges: gauges(text, running_before + admitted)?,
        counts: known([
            (Signal::PrefillTokens, Some(computed)),
            (Signal::PromptTokens, prompt),
            (Signal::PrefixHits, cached),
            (Signal::PrefixQueries, prompt),
        ]),
        follows_idle: running_before == 0.0,
        ..Status::default()
    })
}

fn decode(text: &str) -> Option<Status> {
    Some(Status {
        gauges: gauges(text, field(text, "#running-req")?)?,
        rates: vec![(Signal::OutputTokens, field(text, "gen throughput (token/s)")?)],
        ..Status::default()
    })
}

fn retraction(text: &str) -> Option<Status> {
    Some(Status { counts: vec![(Signal::Preemptions, field(text, RETRACTED)?)], ..Status::default() })
}

fn gauges(text: &str, running: f64) -> Option<Vec<(Signal, f64)>> {
    let share = |name| field(text, name).filter(|share| *share <= 1.0);
    Some(known([
        (Signal::Running, Some(running)),
        (Signal::Waiting, Some(field(text, "#queue-req")?)),
        (Signal::KvUsage, share("full token usage").or_else(|| share("token usage"))),
        (Signal::StateUsage, share("mamba usage")),
        (Signal::WindowUsage, share("swa token usage")),
    ]))
}

/// The stamp ends with the ranks, as in `[2026-10-20 14:02:01 DP1 TP2]`. Each is optional.
fn origin(prefix: &str) -> Origin {
    let ranks = prefix.rsplit_once('[').map_or(prefix, |(_, stamp)| stamp);
    let rank = |name: &str| ranks.split([' ', ']']).find_map(|word| word.strip_prefix(name)?.parse().ok());
    Origin {
        scope: rank("DP").map_or(Scope::WholeServer, Scope::Replica),
        rank: [rank("PP").unwrap_or(0), rank("TP").unwrap_or(0)],
    }
}
