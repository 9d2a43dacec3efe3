//! The cells of a sounding, and their order.

use std::fmt;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use crate::Error;
use crate::record::{MAX_BATCH, MAX_TOKENS};

const BATCHES: [u32; 5] = [1, 4, 8, 16, 32];
const PROMPTS: [u32; 3] = [512, 2048, 7680];
const OUTPUTS: [u32; 2] = [128, 256];
/// The context that the default lengths are chosen for.
const DEFAULT_CONTEXT_TOKENS: u32 = 8192;
const MAX_CELLS: usize = 100_000;
/// Prompt tokens of one cell, all of which are in memory at once.
const MAX_CELL_TOKENS: u64 = 64 << 20;

/// `batch` requests of these lengths, sent together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Cell {
    pub batch: u32,
    pub prompt_tokens: u32,
    pub output_tokens: u32,
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "batch {}, prompt {}, output {}", self.batch, self.prompt_tokens, self.output_tokens)
    }
}

/// An empty list stands for the default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grid {
    pub batches: Vec<u32>,
    pub prompts: Vec<u32>,
    pub outputs: Vec<u32>,
    pub reps: u32,
    pub seed: u64,
}

impl Grid {
    pub(super) fn check(&self) -> Result<(), Error> {
        for (flag, values, least, most) in [
            ("--batches", &self.batches[..], 1, MAX_BATCH),
            ("--prompts", &self.prompts, 1, MAX_TOKENS),
            // TPOT needs a second token.
            ("--outputs", &self.outputs, 2, MAX_TOKENS),
            ("--reps", &[self.reps], 1, MAX_CELLS as u32),
        ] {
            if let Some(value) = values.iter().find(|value| !(least..=most).contains(value)) {
                return Err(Error::Input(format!("{flag} must be from {least} to {most}, not {value}")));
            }
        }
        let [batches, prompts, outputs] = self.axes(DEFAULT_CONTEXT_TOKENS);
        let cells = [batches.len(), prompts.len(), outputs.len()].into_iter();
        if cells.fold(self.reps as usize, usize::saturating_mul) > MAX_CELLS {
            return Err(Error::Input(format!("the grid has more than {MAX_CELLS} cells")));
        }
        let largest = |sizes: Vec<u32>| u64::from(sizes.into_iter().max().unwrap_or(0));
        if largest(batches) * largest(prompts) > MAX_CELL_TOKENS {
            return Err(Error::Input(format!("a cell has more than {MAX_CELL_TOKENS} prompt tokens in all")));
        }
        Ok(())
    }

    /// The default lengths shrink to suit a short context.
    fn axes(&self, context_tokens: u32) -> [Vec<u32>; 3] {
        let outputs = OUTPUTS.map(|tokens| (context_tokens.min(2048) * tokens / 2048).max(2));
        let longest_output = self.outputs.iter().copied().max().unwrap_or(outputs[1]);
        // A sixteenth is spare, for a tokenizer that makes a little more of the prompt.
        let room = (context_tokens - context_tokens / 16).saturating_sub(longest_output);
        let fits = PROMPTS[2].saturating_add(longest_output) < context_tokens;
        let prompts = if fits { PROMPTS } else { [room / 8, room / 2, room].map(|tokens| tokens.max(1)) };
        [(&self.batches, &BATCHES[..]), (&self.prompts, &prompts), (&self.outputs, &outputs)].map(
            |(given, default)| {
                let mut sizes = if given.is_empty() { default.to_vec() } else { given.clone() };
                sizes.sort_unstable();
                sizes.dedup();
                sizes
            },
        )
    }

    /// Every cell once before any twice, so that a run cut short still covers the grid; and shuffled, so that
    /// a server that warms up or throttles does not look like an effect of size.
    pub(super) fn cells(&self, context_tokens: u32) -> Vec<Cell> {
        let [batches, prompts, outputs] = self.axes(context_tokens);
        let mut round = Vec::new();
        for &batch in &batches {
            for &prompt_tokens in &prompts {
                round.extend(outputs.iter().map(|&output_tokens| Cell {
                    batch,
                    prompt_tokens,
                    output_tokens,
                }));
            }
        }
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        let shuffled = |_| {
            round.shuffle(&mut rng);
            round.clone()
        };
        (0..self.reps).flat_map(shuffled).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_grid_fits_any_context() {
        for context in [128, 512, 4096, 8192, 131_072, u32::MAX] {
            let cells = Grid { reps: 3, ..Grid::default() }.cells(context);
            assert_eq!(cells.len(), 90);
            assert!(cells.iter().all(|cell| cell.prompt_tokens + cell.output_tokens <= context), "{context}");
        }
    }
}
