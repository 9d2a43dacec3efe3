//! The time of one engine step.
//!
//! [`Hardware`] counts the bytes and operations of one rank, [`StepCost`] turns those into
//! coefficients with the fitted constants, and `formula` combines the coefficients with a [`Batch`].

mod code;
mod coefficients;
mod collectives;
mod formula;
mod hardware;
mod program;
mod reach;

use serde::Serialize;

pub use coefficients::StepCost;
pub(crate) use hardware::Hardware;
pub use hardware::Work;
pub use program::StepProgram;

/// What a step computes: the simulator's `batch.…`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Batch {
    /// Sequences that decode.
    pub decoding: f64,
    /// Prompt tokens.
    pub prefilled: f64,
    /// Context of the decodes and of the prompts, in the pool's units.
    pub kv_decode: f64,
    pub kv_prefill: f64,
    /// Pairs of query and key in the prompts.
    pub attention: f64,
}

impl std::ops::Add for Batch {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            decoding: self.decoding + other.decoding,
            prefilled: self.prefilled + other.prefilled,
            kv_decode: self.kv_decode + other.kv_decode,
            kv_prefill: self.kv_prefill + other.kv_prefill,
            attention: self.attention + other.attention,
        }
    }
}

/// The parts of a step, in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Terms<N = f64> {
    /// Fixed time of the layers' kernels.
    pub kernels: N,
    /// Reading the dense weights and the experts that the batch touches.
    pub weights: N,
    /// Matrix products.
    pub compute: N,
    /// The part of `weights` and `compute` that runs at the same time, and so counts once.
    pub overlap: N,
    /// Norms, residuals and other traffic of hidden states.
    pub activations: N,
    pub collectives: N,
    /// Attention of prompt tokens.
    pub attention: N,
    /// Reading the decodes' KV cache and recurrent state.
    pub kv: N,
    /// The least that the host needs to plan the step and launch the terms above, which run meanwhile.
    pub launch: N,
    /// Host time that the accelerator waits for.
    pub host: N,
    /// Drafting tokens for speculative decoding.
    pub draft: N,
}

impl Terms {
    /// Whether reading memory takes longer than arithmetic.
    pub fn is_memory_bound(&self) -> bool {
        self.weights + self.kv + self.activations >= self.compute + self.attention
    }
}
