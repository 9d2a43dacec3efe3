//! What one replica gets through when it never lacks work.

use berth_traffic::Trace;
use serde::{Deserialize, Serialize};

use crate::deployment::Deployment;
use crate::error::Result;
use crate::replay::{self, ReplayOptions, Served, Summary};
use crate::workload::Workload;

/// The run fills the batch this many times, within these numbers of requests. The first quarter is a warm-up.
const BATCHES: usize = 8;
const REQUESTS: (usize, usize) = (400, 16_000);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Saturation {
    pub(super) requests_per_s: f64,
    /// From admitting the last request to the last token.
    pub(super) tail_s: f64,
    pub(super) summary: Summary,
}

/// The workload's requests, repeated if need be, from enough clients to keep a replica's batch full.
pub(super) fn saturating<'a>(replica: &Deployment, workload: &Workload<'a>) -> Result<Workload<'a>> {
    let lengths = workload.trace.summary();
    let started = replica.start(workload)?.serving;
    // Short requests and shared prefixes let more run than the mean length suggests.
    let fitting = started
        .requests_that_fit((lengths.prompt_tokens.mean + lengths.output_tokens.mean) / 2.0)
        .max(1) as usize;
    let count = (BATCHES * fitting).clamp(REQUESTS.0, REQUESTS.1);
    let trace = match workload.trace.requests.len() >= count {
        true => workload.trace.slice(0..count),
        false => Trace::from_iter(
            workload
                .trace
                .requests
                .iter()
                .cycle()
                .take(count)
                .map(|request| berth_traffic::Request { arrival_s: 0.0, ..*request }),
        ),
    };
    let clients = (fitting + 1).min(count / 4) as u32;
    Ok(Workload { concurrency: Some(clients), ..workload.with_trace(trace, None) })
}

pub(super) fn measure(replica: &Deployment, workload: &Workload) -> Result<Saturation> {
    let replay = replay::replay(replica, workload, &ReplayOptions::default())?;
    let mut admissions_s: Vec<f64> = replay.served.iter().map(|served| served.admitted_s).collect();
    admissions_s.sort_unstable_by(f64::total_cmp);
    let (start_s, end_s) = (admissions_s[admissions_s.len() / 4], admissions_s[admissions_s.len() - 1]);
    // A request counts for the share of its time in the engine that falls between the two.
    let share = |served: &Served| {
        (served.end_s.min(end_s) - served.admitted_s.max(start_s)).max(0.0)
            / (served.end_s - served.admitted_s)
    };
    let done: f64 = replay.served.iter().map(share).sum();
    let last_token_s = replay.summary.end_s();
    let requests_per_s =
        if end_s > start_s { done / (end_s - start_s) } else { admissions_s.len() as f64 / last_token_s };
    Ok(Saturation { requests_per_s, tail_s: last_token_s - end_s, summary: replay.summary })
}
