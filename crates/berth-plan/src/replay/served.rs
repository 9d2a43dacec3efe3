//! What became of one request.

use std::io::{self, Write};

use berth_sim::Answer;
use berth_traffic::Trace;

use crate::target::Metric;

/// Times are seconds since the start of the replay.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Served {
    /// Its index in the trace.
    pub request: u32,
    /// The replica that decoded it.
    pub replica: u16,
    pub preemptions: u16,
    pub arrival_s: f64,
    /// When that replica first scheduled it.
    pub admitted_s: f64,
    pub first_token_s: f64,
    pub end_s: f64,
    pub prompt_tokens: u32,
    pub output_tokens: u32,
    /// Prompt tokens found in the prefix cache.
    pub cached_tokens: u32,
    /// False for a request of the warm-up or the fade-out.
    pub(super) counts: bool,
}

impl Served {
    pub(crate) fn new(answer: &Answer<'_>, trace: &Trace, replica: u16) -> Self {
        let request = trace.requests[answer.serial as usize];
        Self {
            request: answer.serial as u32,
            replica,
            preemptions: answer.preemptions.try_into().unwrap_or(u16::MAX),
            arrival_s: answer.start,
            admitted_s: answer.admitted.unwrap_or(answer.start),
            first_token_s: answer.first_token.unwrap_or(answer.end),
            end_s: answer.end,
            prompt_tokens: request.prompt_tokens,
            output_tokens: request.output_tokens,
            cached_tokens: answer.cache_use.hit as u32,
            counts: answer.counts,
        }
    }

    /// A default value holds the place of a request that is not answered yet.
    pub(super) fn is_answered(&self) -> bool {
        self.output_tokens > 0
    }

    pub fn ttft_ms(&self) -> f64 {
        (self.first_token_s - self.arrival_s) * 1e3
    }

    /// None for a request with one output token.
    pub fn tpot_ms(&self) -> Option<f64> {
        (self.output_tokens > 1)
            .then(|| (self.end_s - self.first_token_s) * 1e3 / f64::from(self.output_tokens - 1))
    }

    pub fn e2e_ms(&self) -> f64 {
        (self.end_s - self.arrival_s) * 1e3
    }

    pub fn latency_ms(&self, metric: Metric) -> Option<f64> {
        match metric {
            Metric::Ttft => Some(self.ttft_ms()),
            Metric::Tpot => self.tpot_ms(),
            Metric::E2e => Some(self.e2e_ms()),
        }
    }
}

/// One row a request. Its first three columns make it a trace too.
pub fn write_requests_csv(requests: &[Served], out: &mut dyn Write) -> io::Result<()> {
    writeln!(
        out,
        "arrival_s,prompt_tokens,output_tokens,ttft_ms,tpot_ms,e2e_ms,replica,cached_tokens,preemptions"
    )?;
    for served in requests {
        let Served { arrival_s, prompt_tokens, output_tokens, replica, cached_tokens, preemptions, .. } =
            served;
        let (ttft_ms, e2e_ms) = (served.ttft_ms(), served.e2e_ms());
        let tpot_ms = served.tpot_ms().map(|ms| format!("{ms:.6}")).unwrap_or_default();
        write!(out, "{arrival_s},{prompt_tokens},{output_tokens},{ttft_ms:.6},{tpot_ms},{e2e_ms:.6},")?;
        writeln!(out, "{replica},{cached_tokens},{preemptions}")?;
    }
    Ok(())
}
