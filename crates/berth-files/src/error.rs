//! What is wrong with an input, where, and how to mend it.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The most characters of a user's text that a message repeats.
const MAX_EXCERPT_CHARS: usize = 60;

/// Prints as `FILE:LINE: cause; remedy`.
#[derive(Clone, Debug, PartialEq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq)]
struct Details {
    file: Option<String>,
    line: Option<u64>,
    cause: String,
    remedy: Option<String>,
}

impl Error {
    pub fn new(cause: impl ToString) -> Self {
        Self(Box::new(Details { file: None, line: None, cause: cause.to_string(), remedy: None }))
    }

    /// Names the file, unless one is named already.
    pub fn in_file(mut self, file: impl ToString) -> Self {
        self.0.file.get_or_insert_with(|| file.to_string());
        self
    }

    /// Lines count from 1.
    pub fn at_line(mut self, line: u64) -> Self {
        self.0.line = Some(line);
        self
    }

    pub fn remedy(mut self, remedy: impl ToString) -> Self {
        self.0.remedy = Some(remedy.to_string());
        self
    }

    /// Says which column, field or flag the cause is about.
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        self.0.cause = format!("{subject}: {}", self.0.cause);
        self
    }

    pub fn line(&self) -> Option<u64> {
        self.0.line
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { file, line, cause, remedy } = &*self.0;
        match (file, line) {
            (Some(file), Some(line)) => write!(f, "{file}:{line}: ")?,
            (Some(file), None) => write!(f, "{file}: ")?,
            (None, Some(line)) => write!(f, "line {line}: ")?,
            (None, None) => {}
        }
        f.write_str(cause)?;
        remedy.iter().try_for_each(|remedy| write!(f, "; {remedy}"))
    }
}

impl std::error::Error for Error {}

/// A user's text for a message: in backticks, shortened, and with control characters escaped.
pub fn excerpt(text: &str) -> String {
    let mut shown = String::from("`");
    for (count, character) in text.chars().enumerate() {
        if count == MAX_EXCERPT_CHARS {
            shown.push('…');
            break;
        } else if character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown + "`"
}
