//! One cell's requests, and what their timings add up to.

use super::grid::Cell;
use super::server::{Interrupted, Server};
use crate::client::prompt::Prompt;
use crate::client::{Answer, Failure, FailureKind};
use crate::stats;

/// What a cell took, when every request of it succeeded.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Burst {
    pub tail_ttft_ms: f64,
    pub median_ttft_ms: f64,
    pub mean_tpot_ms: f64,
    /// The mean of the server's counts, if it gave them.
    pub prompt_tokens: Option<f64>,
    pub output_tokens: f64,
    pub cached_tokens: f64,
    /// Requests decoding at once, on average while any was. Below the batch if the server queued some.
    pub decoding: f64,
    /// From the first request's leaving to the last of the first tokens.
    pub prefill_span_ms: f64,
    /// How far the client fell behind, in sending or in reading.
    pub late_ms: f64,
}

impl Server {
    /// A cell with a failed request is no measurement: the others ran in a smaller batch than it says.
    pub(super) fn burst(&mut self, cell: Cell) -> Result<Result<Burst, Vec<Failure>>, Interrupted> {
        let client = self.client.clone();
        let words = self.token_counter.words_for(cell.prompt_tokens);
        let completions =
            (0..cell.batch).map(|_| client.completion(&Prompt::fresh(words), cell.output_tokens, false));
        let (results, stall_ms) = self.run(client.burst(completions.collect()))?;
        let (mut answers, mut failures) = (Vec::new(), Vec::new());
        for result in results {
            match result {
                Ok(answer) => answers.push(answer),
                Err(failure) => failures.push(failure),
            }
        }
        if !failures.is_empty() {
            return Ok(Err(failures));
        }
        let untimed =
            Failure::new(FailureKind::BadStream, "the tokens came all at once, so there is no TPOT");
        Ok(Burst::of(&answers, stall_ms).ok_or(vec![untimed; answers.len()]))
    }
}

impl Burst {
    fn of(answers: &[Answer], stall_ms: f64) -> Option<Self> {
        let start = answers.iter().map(|answer| answer.sent).min()?;
        let offset_ms = |answer: &Answer| (answer.sent - start).as_secs_f64() * 1e3;
        let most = |figure: &dyn Fn(&Answer) -> f64| answers.iter().map(figure).fold(0.0, f64::max);
        let timings = || answers.iter().map(|answer| &answer.timing);
        let decodes =
            answers.iter().map(|a| (offset_ms(a) + a.timing.ttft_ms, offset_ms(a) + a.timing.last_token_ms));
        Some(Self {
            tail_ttft_ms: most(&|answer| answer.timing.ttft_ms),
            median_ttft_ms: stats::median(timings().map(|timing| timing.ttft_ms))?,
            mean_tpot_ms: stats::mean(timings().filter_map(|timing| timing.tpot_ms()))?,
            prompt_tokens: stats::mean(timings().filter_map(|timing| timing.prompt_tokens).map(f64::from)),
            output_tokens: stats::mean(timings().map(|timing| f64::from(timing.output_tokens)))?,
            cached_tokens: stats::mean(timings().map(|timing| f64::from(timing.cached_tokens.unwrap_or(0))))?,
            decoding: mean_overlap(decodes.collect()),
            prefill_span_ms: most(&|answer| offset_ms(answer) + answer.timing.ttft_ms),
            late_ms: most(&offset_ms).max(stall_ms),
        })
    }
}

/// The total length of the spans over the length of their union.
fn mean_overlap(mut spans: Vec<(f64, f64)>) -> f64 {
    spans.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut total, mut union, mut reached) = (0.0, 0.0, 0.0_f64);
    for (start, end) in spans {
        total += end - start;
        union += (end - start.max(reached)).max(0.0);
        reached = reached.max(end);
    }
    (total / union).max(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_served_two_at_a_time_overlap_twofold() {
        assert_eq!(mean_overlap(vec![(1.0, 3.0), (5.0, 7.0), (1.0, 3.0), (5.0, 7.0)]), 2.0);
    }
}
