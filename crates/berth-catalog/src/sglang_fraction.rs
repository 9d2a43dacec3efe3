//! The memory fraction that SGLang works out for itself when it is given none.
//!
//! The formula is that of `arg_groups/memory_hook.py` in SGLang 1.0.1. The fraction covers only weights and KV,
//! so what it leaves must hold the activations and the CUDA graphs.

use crate::Silicon;

const BASE_MIB: f64 = 512.0;
/// Activations, for each token of a step, of which at least `LEAST_CHUNK_TOKENS` are counted.
const ACTIVATIONS_MIB_PER_TOKEN: f64 = 1.5;
const LEAST_CHUNK_TOKENS: u32 = 2048;
const COLLECTIVES_MIB_PER_CHIP: f64 = 128.0;
/// Graphs, for each request of the largest batch that is captured.
const GRAPH_MIB_PER_REQUEST: f64 = 2.0;
/// Data-parallel attention pads each graph to all ranks, and pads more above `LARGE_GRAPH_REQUESTS`.
const PADDING_MIB_PER_REQUEST: [f64; 2] = [3.0, 4.5];
const LARGE_GRAPH_REQUESTS: u32 = 300;
/// A chip with more than `LARGE_CHIP_MIB` keeps at least this much back.
const LEAST_RESERVE_MIB: f64 = 10_240.0;
const LARGE_CHIP_MIB: f64 = 61_440.0;
/// The formula would give a very large step the whole chip, though servers run such steps with far less.
const LEAST_FRACTION: f64 = 0.5;

/// What the fraction depends on, besides the chip.
#[derive(Clone, Copy, Debug)]
pub struct SglangShape {
    pub tp: u32,
    pub pp: u32,
    /// The ranks of data-parallel attention, or 1.
    pub attention_ranks: u32,
    /// Of the whole replica.
    pub step_tokens: u32,
    /// A stated batch limit of the whole replica. SGLang captures graphs up to it.
    pub stated_batch_limit: Option<u32>,
}

impl SglangShape {
    /// The first release that is known to have this formula.
    pub const FIRST_RELEASE: (u32, u32) = (1, 0);

    /// Rounded down to two decimals.
    pub fn memory_fraction(&self, silicon: &Silicon) -> f64 {
        let memory_mib = silicon.memory_bytes() / f64::from(1 << 20);
        let ranks = self.attention_ranks;
        let usual_graphs = match (memory_mib / 1024.0, self.tp >= 4) {
            (..20.0, _) => 8,
            (..60.0, false) => 128,
            (..60.0, true) => 160,
            (..160.0, false) => 256,
            _ => 512,
        };
        let graph_requests = self.stated_batch_limit.map_or(usual_graphs, |limit| limit.div_ceil(ranks));
        let padding_mib = PADDING_MIB_PER_REQUEST[usize::from(graph_requests > LARGE_GRAPH_REQUESTS)];
        let padding_mib = if ranks > 1 { padding_mib * f64::from(ranks) } else { 0.0 };
        let reserve_mib = BASE_MIB
            + ACTIVATIONS_MIB_PER_TOKEN * f64::from((self.step_tokens / ranks).max(LEAST_CHUNK_TOKENS))
            + COLLECTIVES_MIB_PER_CHIP * f64::from(self.tp) * f64::from(self.pp)
            + (GRAPH_MIB_PER_REQUEST + padding_mib) * f64::from(graph_requests);
        let least_mib = if memory_mib > LARGE_CHIP_MIB { LEAST_RESERVE_MIB } else { 0.0 };
        let fraction = 1.0 - reserve_mib.max(least_mib) / memory_mib;
        ((fraction * 100.0).floor() / 100.0).max(LEAST_FRACTION)
    }
}
