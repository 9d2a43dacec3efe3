//! Requests that are longer than the model's context.

use std::str::FromStr;

use berth_files::{Error, Result, excerpt, thousands};
use serde::{Deserialize, Serialize};

use crate::{Loaded, Request};

/// What becomes of a request whose prompt and output exceed the context.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TooLong {
    /// Shorten the prompt, and the output too if it would take more than half of the context.
    Clip,
    Drop,
}

impl FromStr for TooLong {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match &*text.to_ascii_lowercase() {
            "clip" => Ok(Self::Clip),
            "drop" => Ok(Self::Drop),
            _ => Err(Error::new(format!("{} is neither `clip` nor `drop`", excerpt(text)))),
        }
    }
}

impl Request {
    /// Shortens a request that exceeds the context, as [`TooLong::Clip`] says.
    pub(crate) fn clip(&mut self, context_tokens: u32) {
        if self.total_tokens() > u64::from(context_tokens) {
            let room = context_tokens.saturating_sub(self.prompt_tokens).max(context_tokens / 2);
            self.output_tokens = self.output_tokens.min(room);
            self.prompt_tokens = self.prompt_tokens.min(context_tokens - self.output_tokens);
        }
    }
}

/// The error for requests that are too long, when the user gave no remedy or one that would leave nothing.
pub(crate) fn too_long_error(cause: String, longest_tokens: u64, too_long: Option<TooLong>) -> Error {
    match too_long {
        Some(_) => Error::new(cause).remedy("none would be left, so a longer context is needed"),
        None => Error::new(format!("{cause} (the longest has {})", thousands(longest_tokens)))
            .remedy("pass `--too-long clip` to shorten them or `--too-long drop` to leave them out"),
    }
}

impl Loaded {
    pub(crate) fn fit(&mut self, context_tokens: u32, too_long: Option<TooLong>) -> Result<()> {
        let requests = &mut self.trace.requests;
        let fits = |request: &Request| request.total_tokens() <= u64::from(context_tokens);
        let count = requests.iter().filter(|request| !fits(request)).count();
        if count == 0 {
            return Ok(());
        }
        let cause = format!(
            "{} of {} requests {} longer than the context of {} tokens",
            thousands(count as u64),
            thousands(requests.len() as u64),
            if count == 1 { "is" } else { "are" },
            thousands(context_tokens.into()),
        );
        match too_long {
            Some(TooLong::Clip) if context_tokens >= 2 => {
                requests.iter_mut().for_each(|request| request.clip(context_tokens));
                self.trace.trim_hashes();
                self.origin.clipped_requests = count as u64;
                self.notes.push(format!("{cause}: clipped"));
            }
            Some(TooLong::Drop) if count < requests.len() => {
                self.trace.retain(fits);
                self.origin.dropped_requests = count as u64;
                self.notes.push(format!("{cause}: dropped"));
            }
            _ => {
                let longest = requests.iter().map(Request::total_tokens).max().unwrap_or_default();
                return Err(too_long_error(cause, longest, too_long));
            }
        }
        Ok(())
    }
}
