//! A request trace, sent open-loop: each request leaves at its own time, whatever became of the others.

use std::io::{self, Write};
use std::time::Duration;

use berth_plan::Percentiles;
use berth_traffic::Trace;
use serde::Serialize;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::server::{Server, lateness};
use crate::client::prompt::{Tokenizer, fresh_words, push_words, unrepeatable};
use crate::client::{Failure, Failures, Timing};

/// The server is taken for dead after this many requests in a row find it gone.
const MAX_FINAL_FAILURES: u32 = 10;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Played {
    pub requests: usize,
    pub completed: usize,
    pub failed: u64,
    pub failures: Failures,
    pub ttft_ms: Option<Percentiles>,
    pub tpot_ms: Option<Percentiles>,
    pub e2e_ms: Option<Percentiles>,
    /// The most that the client ran behind its own schedule.
    pub late_ms: f64,
    /// Why the trace was not played to its end.
    pub stopped: Option<String>,
    pub warnings: Vec<String>,
    /// Each finished request, by its place in the trace.
    #[serde(skip)]
    results: Vec<(usize, Result<Timing, Failure>)>,
}

impl Server {
    /// Calls `on_finish` as each request ends.
    pub fn play(&mut self, trace: &Trace, mut on_finish: impl FnMut()) -> Played {
        let mut played = Played { requests: trace.requests.len(), ..Played::default() };
        let (client, tokenizer, salt) = (self.client.clone(), self.tokenizer, unrepeatable());
        let sending = async {
            let start = Instant::now();
            let due = |index: usize| start + Duration::from_secs_f64(trace.requests[index].arrival_s);
            let (mut in_flight, mut next, mut final_failures) = (JoinSet::new(), 0, 0);
            while (next < trace.requests.len() || !in_flight.is_empty())
                && final_failures < MAX_FINAL_FAILURES
            {
                tokio::select! {
                    () = async { sleep_until(due(next)).await }, if next < trace.requests.len() => {
                        let text = prompt(trace, next, tokenizer, salt);
                        let ask = client.ask(&text, trace.requests[next].output_tokens, trace.hashes.is_some());
                        let (client, due) = (client.clone(), due(next));
                        in_flight.spawn(async move { (next, due.elapsed(), client.answer(ask).await) });
                        next += 1;
                    }
                    Some(finished) = in_flight.join_next() => {
                        let (index, late, result) = finished.expect("a request does not panic");
                        let is_final = result.as_ref().is_err_and(Failure::is_final);
                        final_failures = if is_final { final_failures + 1 } else { 0 };
                        played.late_ms = played.late_ms.max(late.as_secs_f64() * 1e3);
                        played.results.push((index, result.map(|answer| answer.timing)));
                        on_finish();
                    }
                }
            }
        };
        match self.run(sending) {
            Ok(((), stall_ms)) => played.late_ms = played.late_ms.max(stall_ms),
            Err(_) => played.stopped = Some("interrupted".into()),
        }
        played.sum_up(trace);
        played
    }
}

/// Blocks with the same hash get the same words, so that the server's cache sees the trace's own sharing.
fn prompt(trace: &Trace, index: usize, tokenizer: Tokenizer, salt: u64) -> String {
    let words = tokenizer.words_for(trace.requests[index].prompt_tokens);
    let Some(hashes) = &trace.hashes else { return fresh_words(words) };
    let (mut text, mut written, mut end_tokens) = (String::new(), 0, 0_u32);
    for id in hashes.of(index) {
        end_tokens = end_tokens.saturating_add(hashes.block_tokens());
        let end = tokenizer.words_for(end_tokens).min(words);
        push_words(&mut text, salt ^ id, end - written);
        written = end;
    }
    push_words(&mut text, unrepeatable(), words - written);
    text
}

impl Played {
    fn sum_up(&mut self, trace: &Trace) {
        self.results.sort_unstable_by_key(|(index, _)| *index);
        let failures = || self.results.iter().filter_map(|(_, result)| result.as_ref().err());
        let timings = self.results.iter().filter_map(|(_, result)| result.as_ref().ok());
        failures().for_each(|failure| self.failures.add(failure));
        self.failed = self.failures.total();
        self.completed = timings.clone().count();
        self.ttft_ms = Percentiles::of(timings.clone().map(|timing| timing.ttft_ms));
        self.tpot_ms = Percentiles::of(timings.clone().filter_map(Timing::tpot_ms));
        self.e2e_ms = Percentiles::of(timings.map(|timing| timing.last_token_ms));

        if let Some(failure) = failures().next_back() {
            self.warnings.push(format!(
                "{} requests failed ({}) and are in no percentile; the last: {failure}",
                self.failed, self.failures
            ));
            if self.results.len() < self.requests {
                self.stopped.get_or_insert("the server is gone".into());
            }
        }
        let short = self.results.iter().filter(|(index, result)| {
            result.as_ref().is_ok_and(|timing| timing.output_tokens < trace.requests[*index].output_tokens)
        });
        if let count @ 1.. = short.count() {
            self.warnings
                .push(format!("{count} replies were shorter than the trace's, which lightened the load"));
        }
        self.warnings.extend(lateness(self.late_ms));
    }

    /// One row for each finished request, with the server's own token counts.
    pub fn write_csv(&self, trace: &Trace, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "arrival_s,prompt_tokens,output_tokens,ttft_ms,e2e_ms,failure")?;
        for (index, result) in &self.results {
            let asked = trace.requests[*index];
            write!(out, "{},", asked.arrival_s)?;
            match result {
                Ok(Timing { prompt_tokens, output_tokens, ttft_ms, last_token_ms, .. }) => {
                    let prompt_tokens = prompt_tokens.unwrap_or(asked.prompt_tokens);
                    writeln!(out, "{prompt_tokens},{output_tokens},{ttft_ms:.3},{last_token_ms:.3},")?;
                }
                Err(failure) => {
                    writeln!(out, "{},{},,,{}", asked.prompt_tokens, asked.output_tokens, failure.kind)?
                }
            }
        }
        Ok(())
    }
}
