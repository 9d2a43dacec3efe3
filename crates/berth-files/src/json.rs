//! JSON and JSON Lines, with the place of each fault.

use std::io::{BufRead, Read};

use serde::Deserialize;

use crate::input::{is_remark, too_large, unreadable};
use crate::{Error, Result, closest};

/// The longest line of a JSON Lines file, with the blank lines before it.
const MAX_LINE_BYTES: u64 = 32 << 20;

/// Parses JSON text. An error has the line and, for a misspelt key, the likely one.
pub fn parse_json<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    if text.trim().is_empty() {
        return Err(Error::new("the file is empty"));
    }
    serde_json::from_str(text).map_err(json_error)
}

/// What serde_json found wrong, for a caller that drives a deserializer itself.
pub fn json_error(error: serde_json::Error) -> Error {
    match error.line() {
        _ if error.is_io() => unreadable(&error.into()),
        0 => explain(&error),
        line => explain(&error).at_line(line as u64),
    }
}

fn explain(error: &serde_json::Error) -> Error {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let cause: String = cause.chars().filter(|character| !character.is_control()).take(1000).collect();
    if error.is_eof() {
        return Error::new("the JSON is truncated: it ends in the middle of a value");
    }
    if error.is_syntax() {
        return Error::new(format!("invalid JSON at column {}: {cause}", error.column()));
    }
    // serde writes: unknown field `x`, expected one of `a`, `b`
    let mut names = cause.split('`').skip(1).step_by(2);
    let unknown = names.next().filter(|_| cause.starts_with("unknown "));
    match (unknown.and_then(|unknown| closest(unknown, names)), cause.split_once(", expected")) {
        (Some(meant), Some((cause, _))) => Error::new(cause).remedy(format!("did you mean `{meant}`?")),
        _ => Error::new(&cause),
    }
}

/// A stream of JSON values, one a line. Blank lines and comments are skipped.
pub struct JsonLines<'a> {
    name: String,
    reader: Box<dyn BufRead + 'a>,
    text: Vec<u8>,
    line: u64,
}

impl<'a> JsonLines<'a> {
    pub(crate) fn new(name: String, reader: Box<dyn BufRead + 'a>) -> Self {
        Self { name, reader, text: Vec::new(), line: 0 }
    }

    /// The next value, or `None` at the end.
    pub fn next_value<T: serde::de::DeserializeOwned>(&mut self) -> Result<Option<T>> {
        if !self.advance()? {
            return Ok(None);
        }
        serde_json::from_slice(self.text()).map(Some).map_err(|error| self.explain(&error))
    }

    /// The current line.
    pub(crate) fn text(&self) -> &[u8] {
        self.text.trim_ascii()
    }

    /// A fault in the current line. Only a line that the file ends in can have been cut off.
    pub(crate) fn explain(&self, error: &serde_json::Error) -> Error {
        self.locate(match error.is_eof() && self.text.ends_with(b"\n") {
            true => Error::new("the line ends in the middle of a JSON value")
                .remedy("mend or remove the line, or write one value a line, as `jq -c .` does"),
            false => explain(error),
        })
    }

    /// Moves to the next line that holds a value, if there is one.
    pub(crate) fn advance(&mut self) -> Result<bool> {
        let mut allowed = MAX_LINE_BYTES;
        loop {
            self.text.clear();
            self.line += 1;
            let read = self.reader.by_ref().take(allowed).read_until(b'\n', &mut self.text);
            let count = read.map_err(|error| self.locate(unreadable(&error)))?;
            allowed -= count as u64;
            if allowed == 0 {
                return Err(self.locate(unreadable(&too_large("the line", MAX_LINE_BYTES))));
            }
            if count == 0 || !is_remark(&self.text) {
                return Ok(count > 0);
            }
        }
    }

    /// The line of the last value.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// Puts an error at the line of the last value.
    pub fn locate(&self, error: Error) -> Error {
        error.in_file(&self.name).at_line(self.line)
    }
}
