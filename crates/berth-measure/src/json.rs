//! JSON as Python's tools write it: bare `Infinity` and `NaN`, `4.0` for a count, several values in one file.

use berth_files::{Error, Result, excerpt, json_error, thousands};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

/// Runs, requests or records in one file.
const MAX_ENTRIES: usize = 1_000_000;

/// Strict JSON with the same lines. `Infinity` becomes `"inf"`, as vLLM spells it, `NaN` becomes `null`, `4.0`
/// becomes `4`, and an array at the top becomes its entries. `max_values` bounds the memory of what is read.
pub(crate) fn strict(text: String, max_values: u64) -> Result<String> {
    const SPELLINGS: [(&str, &str); 3] =
        [("-Infinity", "\"-inf\""), ("Infinity", "\"inf\""), ("NaN", "null")];
    let is_list = text.trim_start().starts_with('[');
    let (mut mended, mut copied) = (String::new(), 0);
    let (mut in_string, mut escaped, mut depth, mut values) = (false, false, 0_i64, 0);
    for (at, byte) in text.bytes().enumerate() {
        if in_string || at < copied {
            (in_string, escaped) = (in_string && (escaped || byte != b'"'), byte == b'\\' && !escaped);
            continue;
        }
        in_string = byte == b'"';
        depth += i64::from(matches!(byte, b'[' | b'{')) - i64::from(matches!(byte, b']' | b'}'));
        values += u64::from(matches!(byte, b',' | b'[' | b'{'));
        let change = match (byte, depth) {
            (b'[' | b',', 1) | (b']', 0) if is_list => Some((",", " ")),
            (b'-' | b'I' | b'N', _) => SPELLINGS.into_iter().find(|(bare, _)| text[at..].starts_with(bare)),
            (b'.', _) => matches!(text.as_bytes()[at..], [_, b'0', b',' | b'}' | b'\n' | b'\r', ..])
                .then_some((".0", "  ")),
            _ => None,
        };
        if let Some((old, new)) = change {
            mended.reserve(text.len().saturating_sub(mended.len()));
            mended.extend([&text[copied..at], new]);
            copied = at + old.len();
        }
    }
    if values > max_values {
        return Err(Error::new(format!("the file has more than {} values", thousands(max_values))));
    }
    if is_list && depth != 0 {
        return Err(Error::new("the JSON is truncated: its array does not end"));
    }
    Ok(if copied == 0 { text } else { mended + &text[copied..] })
}

/// Gives `take` each value at the top of the text. They may be on one line each or spread over many. An
/// error, its own too, gets the line.
pub(crate) fn each<T: DeserializeOwned, U>(
    text: &str,
    mut take: impl FnMut(T) -> Result<U>,
) -> impl Iterator<Item = Result<U>> {
    let mut bounds = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut start, mut line) = (0, 1);
    let lines = |text: &str| text.matches('\n').count() as u64;
    (0..).map_while(move |count| {
        let end = if bounds.next()?.is_ok() { bounds.byte_offset() } else { text.len() };
        if count == MAX_ENTRIES {
            return Some(Err(Error::new(format!("the file has more than {MAX_ENTRIES} entries"))));
        }
        let entry = text[start..end].trim_start();
        line += lines(&text[start..end - entry.len()]);
        let result = parse(entry).and_then(&mut take).map_err(|error| {
            let own = error.line().unwrap_or(1);
            error.at_line(line + own - 1)
        });
        (start, line) = (end, line + lines(entry));
        Some(result)
    })
}

/// An error names the key that it is under.
fn parse<T: DeserializeOwned>(entry: &str) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(entry)).map_err(|error| {
        let key =
            (error.inner().is_data() && error.path().iter().len() > 0).then(|| error.path().to_string());
        key.iter().fold(json_error(error.into_inner()), |error, key| error.about(excerpt(key)))
    })
}

/// A number that may be written as text, such as `"inf"` or the values of vLLM's `--metadata`.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub(crate) enum Loose {
    Number(f64),
    Text(String),
}

impl Loose {
    pub(crate) fn number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Text(text) => text.trim().parse().ok(),
        }
    }
}
