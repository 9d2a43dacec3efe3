//! A steady workload, and the work that it asks of any hardware.

use berth_catalog::{Model, Silicon, in_range};
use berth_physics::{Layout, Profile, Replica};

use crate::{Error, Result};

pub(crate) const MAX_BATCH: f64 = 1e6;
const MAX_TOKENS: f64 = 1e8;
pub(crate) const MAX_RATE_RPS: f64 = 1e9;
/// From a microsecond to eleven days.
const TARGET_MS: (f64, f64) = (1e-3, 1e9);

/// Requests of mean lengths, `batch` of them decoding together on each replica.
#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub model: Model,
    pub prompt_tokens: f64,
    pub output_tokens: f64,
    pub batch: u32,
    pub p99_ttft_ms: Option<f64>,
    pub p99_tpot_ms: Option<f64>,
    /// Poisson arrivals, for which replicas are added.
    pub arrival_rps: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Signature {
    pub prefill_flops_per_request: f64,
    pub decode_flops_per_token: f64,
    /// Operations for each byte that a decode step reads.
    pub decode_intensity: f64,
}

impl Workload {
    pub const DEFAULT_PROMPT_TOKENS: u32 = 1024;
    pub const DEFAULT_OUTPUT_TOKENS: u32 = 256;
    pub const DEFAULT_BATCH: u32 = 16;

    pub fn new(model: Model) -> Self {
        Self {
            model,
            prompt_tokens: Self::DEFAULT_PROMPT_TOKENS.into(),
            output_tokens: Self::DEFAULT_OUTPUT_TOKENS.into(),
            batch: Self::DEFAULT_BATCH,
            p99_ttft_ms: None,
            p99_tpot_ms: None,
            arrival_rps: None,
        }
    }

    pub fn check(&self) -> Result<()> {
        let values = [
            ("prompt tokens", Some(self.prompt_tokens), (1.0, MAX_TOKENS)),
            ("output tokens", Some(self.output_tokens), (1.0, MAX_TOKENS)),
            ("batch", Some(self.batch.into()), (1.0, MAX_BATCH)),
            ("p99_ttft_ms", self.p99_ttft_ms, TARGET_MS),
            ("p99_tpot_ms", self.p99_tpot_ms, TARGET_MS),
            ("arrival rate", self.arrival_rps, (1e-6, MAX_RATE_RPS)),
        ];
        for (name, value, (least, most)) in values {
            value.map(|value| in_range(name, value, least, most)).transpose()?;
        }
        Ok(())
    }

    /// A request's length when it ends.
    pub fn tokens(&self) -> f64 {
        self.prompt_tokens + self.output_tokens
    }

    /// A request's mean length while it decodes.
    pub fn context(&self) -> f64 {
        self.prompt_tokens + self.output_tokens / 2.0
    }

    /// Why no accelerator can serve this, if so.
    pub fn beyond_context(&self) -> Option<String> {
        let (tokens, context) = (self.tokens().ceil() as u64, u64::from(self.model.context_tokens));
        (tokens > context).then(|| {
            let [tokens, context] = [tokens, context].map(berth_files::thousands);
            format!("prompt and output come to {tokens} tokens, beyond the model's context of {context}")
        })
    }

    /// The cost model's own count, taken on one chip that is large enough for anything.
    pub fn signature(&self) -> Result<Signature> {
        self.check()?;
        let chip = Silicon { memory_mib: Some(1e12), ..Silicon::catalog()[0].clone() };
        let replica = Replica::with_any_context(&self.model, &chip, &Layout::default(), Profile::built_in())
            .map_err(Error::invalid)?;
        let batch = f64::from(self.batch);
        let decode = replica.work(&replica.decode_batch(batch, self.context()));
        Ok(Signature {
            prefill_flops_per_request: replica.work(&replica.prefill_batch(1.0, self.prompt_tokens)).flops,
            decode_flops_per_token: decode.flops / batch,
            decode_intensity: decode.flops / (decode.weight_bytes + decode.kv_bytes),
        })
    }
}
