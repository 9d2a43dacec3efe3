//! Prompts of a wanted length that no server has seen before.
//!
//! They are common English words, each one token in the usual vocabularies. Random token ids would be exact,
//! but chat does not take them, and what they draw from llama.cpp is now and then invalid UTF-8 and a 500.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

static WORDS: LazyLock<Vec<&str>> =
    LazyLock::new(|| include_str!("../../data/words.txt").split_whitespace().collect());

/// A server's count of a prompt: `fixed_tokens + tokens_per_word × words`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Tokenizer {
    /// The chat template and special tokens.
    fixed_tokens: f64,
    tokens_per_word: f64,
}

impl Tokenizer {
    pub(crate) const WORD_FOR_WORD: Self = Self { fixed_tokens: 0.0, tokens_per_word: 1.0 };

    /// The line through two (words, tokens) counts, unless they make no sense.
    pub(crate) fn through(short: (u32, u32), long: (u32, u32)) -> Option<Self> {
        let tokens_per_word = (f64::from(long.1) - f64::from(short.1)) / f64::from(long.0 - short.0);
        let fixed_tokens = (f64::from(short.1) - tokens_per_word * f64::from(short.0)).max(0.0);
        (0.5..=10.0).contains(&tokens_per_word).then_some(Self { fixed_tokens, tokens_per_word })
    }

    pub(crate) fn words_for(self, tokens: u32) -> u32 {
        ((f64::from(tokens) - self.fixed_tokens) / self.tokens_per_word).floor().max(1.0) as u32
    }
}

/// A number that differs on every call and in every process. A fixed seed would repeat the prompts, and a
/// second run would measure the server's prefix cache.
pub(crate) fn unrepeatable() -> u64 {
    RandomState::new().hash_one(())
}

/// Appends words that depend on the seed alone.
pub(crate) fn push_words(text: &mut String, seed: u64, words: u32) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    for _ in 0..words {
        let word = WORDS[rng.random_range(0..WORDS.len())];
        // With no space before it, a word may be several tokens, so the first is always the same.
        text.extend(if text.is_empty() { ["", "The"] } else { [" ", word] });
    }
}

pub(crate) fn fresh_words(words: u32) -> String {
    let mut text = String::new();
    push_words(&mut text, unrepeatable(), words);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chat_template_is_taken_off_the_words() {
        let tokenizer = Tokenizer::through((16, 46), (48, 78)).unwrap();
        assert_eq!(tokenizer.words_for(512), 482);
        assert_eq!(tokenizer.words_for(8), 1);
    }

    #[test]
    fn counts_that_do_not_grow_with_the_prompt_teach_nothing() {
        assert_eq!(Tokenizer::through((16, 5), (48, 5)), None);
    }
}
