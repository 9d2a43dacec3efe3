//! Prompts of a wanted length that no server has seen before.
//!
//! They are common English words, each one token in the usual vocabularies. Random token ids would be exact,
//! but chat does not take them, and what they draw from llama.cpp is now and then invalid UTF-8 and a 500.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::LazyLock;

use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

static WORDS: LazyLock<Vec<&str>> =
    LazyLock::new(|| include_str!("../../data/words.txt").split_whitespace().collect());

/// A server's count of a prompt: `fixed_tokens + tokens_per_word × words`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct TokenCounter {
    /// The chat template and special tokens.
    fixed_tokens: f64,
    tokens_per_word: f64,
}

impl TokenCounter {
    pub(crate) const WORD_FOR_WORD: Self = Self { fixed_tokens: 0.0, tokens_per_word: 1.0 };

    /// The line through two (words, tokens) counts, unless they make no sense.
    pub(crate) fn through(short: (u32, u32), long: (u32, u32)) -> Option<Self> {
        let tokens_per_word = (f64::from(long.1) - f64::from(short.1)) / f64::from(long.0 - short.0);
        let fixed_tokens = (f64::from(short.1) - tokens_per_word * f64::from(short.0)).max(0.0);
        (0.5..=10.0).contains(&tokens_per_word).then_some(Self { fixed_tokens, tokens_per_word })
    }

    pub(crate) fn tokens_of(self, words: u32) -> u32 {
        (self.fixed_tokens + self.tokens_per_word * f64::from(words)).round() as u32
    }

    pub(crate) fn words_for(self, tokens: u32) -> u32 {
        ((f64::from(tokens) - self.fixed_tokens) / self.tokens_per_word).floor().max(1.0) as u32
    }
}

/// A number that differs on every call and in every process. A fixed seed would repeat the prompts, and a
/// second run would measure the server's prefix cache.
pub(crate) fn unrepeatable_seed() -> u64 {
    RandomState::new().hash_one(())
}

/// The text of a request: a user's messages, with an earlier answer between each two.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Prompt {
    /// Each earlier message of the user, with the answer to it.
    pub(crate) history: Vec<(String, String)>,
    pub(crate) message: String,
}

impl Prompt {
    /// Words that no server has seen in this order.
    pub(crate) fn fresh(words: u32) -> Self {
        let mut prompt = Self::default();
        prompt.push_words(unrepeatable_seed(), 0..words);
        prompt
    }

    /// Appends a part of the endless text that this seed stands for, so that parts of it can be shared.
    pub(crate) fn push_words(&mut self, seed: u64, positions: Range<u32>) {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_word_pos(positions.start.into());
        for _ in positions {
            let word = WORDS[rng.next_u32() as usize % WORDS.len()];
            // With no space before it, a word may be several tokens, so the first is always the same.
            let is_first = self.message.is_empty() && self.history.is_empty();
            self.message.extend(if is_first { ["", "The"] } else { [" ", word] });
        }
    }

    /// Ends the message with the server's answer to it.
    pub(crate) fn push_answer(&mut self, answer: &str) {
        self.history.push((std::mem::take(&mut self.message), answer.to_owned()));
    }

    /// All of it as one text, for a server that takes no messages.
    pub(crate) fn joined(&self) -> String {
        let history = self.history.iter().flat_map(|(message, answer)| [message, answer]);
        history.chain([&self.message]).map(String::as_str).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chat_template_is_taken_off_the_words() {
        let token_counter = TokenCounter::through((16, 46), (48, 78)).unwrap();
        assert_eq!(token_counter.words_for(512), 482);
        assert_eq!(token_counter.words_for(8), 1);
    }

    #[test]
    fn counts_that_do_not_grow_with_the_prompt_teach_nothing() {
        assert_eq!(TokenCounter::through((16, 5), (48, 5)), None);
    }
}
