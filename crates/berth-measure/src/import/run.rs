//! One benchmark run, in berth's meanings and units.

use serde::{Serialize, Serializer};

/// A mean TPOT may differ by this share from what its file's other figures imply.
const TPOT_TOLERANCE: f64 = 0.15;
/// The mean of requests' TPOTs and the mean over all tokens differ by cov(TPOT, length) / mean length, which
/// is at most σ(TPOT) × σ(length) / mean length. This bounds the second factor where a file does not give it.
const MAX_LENGTH_VARIATION: f64 = 1.5;
/// σ(TPOT) / mean where a file does not give it.
const USUAL_TPOT_VARIATION: f64 = 0.15;
/// Over four rounds or more of equal requests, clients are busy for at least this share of the run.
const LEAST_BUSY_SHARE: f64 = 0.6;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Run {
    pub file: String,
    /// Its place in the file, from 0.
    pub run: usize,
    pub tool: &'static str,
    pub model: Option<String>,
    pub completed: u64,
    pub failed: Option<u64>,
    pub duration_s: Option<f64>,
    pub mean_prompt_tokens: f64,
    pub mean_output_tokens: f64,
    pub output_tok_s: Option<f64>,
    pub mean_ttft_ms: Option<f64>,
    pub p99_ttft_ms: Option<f64>,
    /// The mean over requests of (last token − first token) / (output tokens − 1), as the file reports it.
    pub mean_tpot_ms: Option<f64>,
    pub mean_e2e_ms: Option<f64>,
    pub concurrency_limit: Option<u64>,
    /// Infinite if the client sent as fast as it could, which JSON shows as `"inf"`.
    #[serde(serialize_with = "rate")]
    pub offered_rps: Option<f64>,
    /// Set only if the file's latencies contradict `mean_tpot_ms`: the TPOT that they imply.
    pub contradicting_tpot_ms: Option<f64>,
    /// What the file says of the server.
    pub server: Server,
    pub warnings: Vec<String>,
    /// The tool says that the run was cancelled or did not finish.
    #[serde(skip)]
    pub(crate) is_broken: bool,
    #[serde(skip)]
    pub(crate) spread: Spread,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Server {
    pub engine: Option<String>,
    pub engine_version: Option<String>,
    pub gpu_name: Option<String>,
    pub tp: Option<u32>,
    pub ep: Option<u32>,
    pub replicas: Option<u32>,
    pub weight_dtype: Option<String>,
    pub kv_dtype: Option<String>,
    pub dp_attention: bool,
    pub speculative: bool,
}

/// How requests differ from each other, as far as the file tells.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Spread {
    pub tpot_std_ms: Option<f64>,
    pub output_std_tokens: Option<f64>,
    /// The mean TPOT, worked out again from each request's gaps.
    pub recomputed_tpot_ms: Option<f64>,
}

fn rate<S: Serializer>(rps: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    match rps {
        Some(rps) if rps.is_infinite() => serializer.serialize_str("inf"),
        _ => rps.serialize(serializer),
    }
}

impl Run {
    pub(crate) fn place(&self) -> String {
        format!("{}, run {}", self.file, self.run)
    }

    /// Lengths that vary do not average to whole numbers.
    pub(crate) fn has_equal_lengths(&self) -> bool {
        self.mean_prompt_tokens.fract() == 0.0 && self.mean_output_tokens.fract() == 0.0
    }

    /// Each warning after the file and run that it is about.
    pub fn located_warnings(&self) -> impl Iterator<Item = String> {
        self.warnings.iter().map(|warning| format!("{}: {warning}", self.place()))
    }

    /// Refuses a run that measured nothing, and flags what is doubtful in one that did.
    pub(super) fn checked(mut self) -> Result<Self, String> {
        let failed = self.failed.unwrap_or(0);
        if self.completed == 0 || self.mean_output_tokens == 0.0 {
            let completed = self.completed;
            return Err(format!(
                "a failed run, not a measurement: {completed} requests completed, {failed} failed, and no \
                 output tokens came"
            ));
        }
        if self.is_broken {
            return Err(
                "the run was cancelled or is incomplete, so it is not a measurement; run it again".into()
            );
        }
        // The tools write 0 for a latency that they did not measure.
        for latency in [&mut self.mean_ttft_ms, &mut self.p99_ttft_ms, &mut self.mean_tpot_ms] {
            latency.take_if(|ms| *ms == 0.0);
        }
        self.offered_rps.take_if(|rps| *rps == 0.0);
        self.concurrency_limit.take_if(|limit| *limit == 0);
        for (name, figure) in [
            ("the duration", self.duration_s),
            ("the mean prompt length", Some(self.mean_prompt_tokens)),
            ("the mean output length", Some(self.mean_output_tokens)),
            ("the throughput", self.output_tok_s),
            ("the mean TTFT", self.mean_ttft_ms),
            ("the p99 TTFT", self.p99_ttft_ms),
            ("the mean TPOT", self.mean_tpot_ms),
            ("the mean latency", self.mean_e2e_ms),
            ("the request rate", self.offered_rps.filter(|&rps| rps != f64::INFINITY)),
        ] {
            if let Some(figure) = figure.filter(|&figure| !(figure > 0.0 && figure < 1e9)) {
                return Err(format!("{name} is {figure:?}, which no run can have"));
            }
        }
        if failed > 0 {
            let all = failed.saturating_add(self.completed);
            self.warnings.push(format!("{failed} of {all} requests failed; the figures cover the rest"));
        }
        if let Some((reported, implied)) = self.mean_tpot_ms.zip(self.contradiction()) {
            self.contradicting_tpot_ms = Some(implied);
            self.warnings.push(format!(
                "the reported TPOT of {reported:.1} ms contradicts the file's own latencies, which imply \
                 {implied:.1} ms; it is never calibrated on"
            ));
        }
        Ok(self)
    }

    /// The TPOT that the run's other figures imply, if the reported one cannot be squared with it.
    fn contradiction(&self) -> Option<f64> {
        let reported = self.mean_tpot_ms?;
        let Spread { tpot_std_ms, output_std_tokens, recomputed_tpot_ms } = self.spread;
        if let Some(recomputed) = recomputed_tpot_ms {
            return ((reported - recomputed).abs() > TPOT_TOLERANCE * recomputed).then_some(recomputed);
        }
        let variation = output_std_tokens.map_or(MAX_LENGTH_VARIATION, |std| std / self.mean_output_tokens);
        let weighting_ms = tpot_std_ms.unwrap_or(USUAL_TPOT_VARIATION * reported) * variation;
        let (ttft_ms, gaps) =
            (self.mean_ttft_ms?, Some(self.mean_output_tokens - 1.0).filter(|&n| n >= 1.0)?);
        let slack = |implied: f64| TPOT_TOLERANCE * implied + weighting_ms;
        if let Some(e2e_ms) = self.mean_e2e_ms {
            let implied = (e2e_ms - ttft_ms) / gaps;
            return ((reported - implied).abs() > slack(implied)).then_some(implied);
        }
        // Little's law. A closed loop keeps all its clients busy, but for the last round of requests.
        let (completed, duration_ms) = (self.completed as f64, self.duration_s? * 1e3);
        let clients = self.concurrency_limit.map_or(completed, |limit| completed.min(limit as f64));
        let most = (clients * duration_ms / completed - ttft_ms) / gaps;
        let is_saturated = self.offered_rps == Some(f64::INFINITY) && completed >= 4.0 * clients;
        let is_steady = is_saturated && self.failed == Some(0) && self.has_equal_lengths();
        let is_too_low = is_steady && reported < LEAST_BUSY_SHARE * most;
        (reported > most + slack(most) || is_too_low).then_some(most)
    }
}
