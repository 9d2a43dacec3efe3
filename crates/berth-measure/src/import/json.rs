//! JSON as Python writes it, with bare `Infinity` and `NaN`, and several values in one file.

use berth_files::{Error, Result, parse_json};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

/// Runs or requests in one file.
const MAX_VALUES: usize = 1_000_000;

/// `Infinity` becomes `"inf"`, as vLLM spells it, and `NaN` becomes `null`. Lines keep their numbers.
pub(super) fn strict(text: String) -> String {
    const SPELLINGS: [(&str, &str); 3] =
        [("-Infinity", "\"-inf\""), ("Infinity", "\"inf\""), ("NaN", "null")];
    let (mut mended, mut copied) = (String::new(), 0);
    let (mut in_string, mut escaped) = (false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            b'-' | b'I' | b'N' if !in_string && at >= copied => {
                if let Some((bare, valid)) = SPELLINGS.iter().find(|(bare, _)| text[at..].starts_with(bare)) {
                    mended.extend([&text[copied..at], valid]);
                    copied = at + bare.len();
                }
            }
            _ => {}
        }
    }
    if copied == 0 { text } else { mended + &text[copied..] }
}

/// Each value at the top of the text, with its line. They may be on one line each or spread over many.
pub(super) fn values<T: DeserializeOwned>(text: &str) -> impl Iterator<Item = Result<T>> {
    let mut bounds = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut start, mut lines_before) = (0, 0);
    (0..).map_while(move |count| {
        let end = if bounds.next()?.is_ok() { bounds.byte_offset() } else { text.len() };
        if count == MAX_VALUES {
            return Some(Err(Error::new(format!("the file has more than {MAX_VALUES} entries"))));
        }
        let value = parse_json(&text[start..end]).map_err(|error| {
            let line = lines_before + error.line().unwrap_or(1);
            error.at_line(line)
        });
        lines_before += text[start..end].matches('\n').count() as u64;
        start = end;
        Some(value)
    })
}

/// A number that may be written as text, such as `"inf"` or the values of vLLM's `--metadata`.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub(super) enum Loose {
    Number(f64),
    Text(String),
}

impl Loose {
    pub(super) fn number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Text(text) => text.trim().parse().ok(),
        }
    }
}
