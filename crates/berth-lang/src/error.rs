//! Why a program is refused, and where.

use std::fmt;

use crate::program::Position;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Characters of a long line that are quoted on either side of the caret.
const QUOTED_CHARS: usize = 70;

/// Displays as `line:column: cause`, the line with a caret under it, and a hint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    at: Option<Position>,
    message: String,
    quotation: Option<String>,
    hint: Option<String>,
    /// The call of the entry that the error is in.
    call: Option<Position>,
}

impl Error {
    pub(crate) fn new(message: impl ToString) -> Self {
        Self(Box::new(Details {
            at: None,
            message: message.to_string(),
            quotation: None,
            hint: None,
            call: None,
        }))
    }

    pub(crate) fn at(at: Position, message: impl ToString) -> Self {
        Self::new(message).or_at(Some(at))
    }

    /// Places an error that has no place yet.
    pub(crate) fn or_at(mut self, at: Option<Position>) -> Self {
        self.0.at = self.0.at.or(at);
        self
    }

    pub(crate) fn in_call(mut self, call: Position) -> Self {
        self.0.call =
            self.0.call.or(Some(call).filter(|call| self.0.at.is_some_and(|at| at.line != call.line)));
        self
    }

    pub(crate) fn hint(mut self, hint: impl ToString) -> Self {
        self.0.hint = Some(hint.to_string());
        self
    }

    /// Hints at the known name closest to the one typed, if any is close.
    pub(crate) fn suggest<S: AsRef<str>>(self, typed: &str, known: impl IntoIterator<Item = S>) -> Self {
        match berth_files::closest(typed, known) {
            Some(name) => self.hint(format!("did you mean `{}`?", name.as_ref())),
            None => self,
        }
    }

    pub(crate) fn quoting(mut self, source: &str) -> Self {
        self.0.quotation = self.0.at.and_then(|at| quote(source, at));
        self
    }

    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }

    pub fn position(&self) -> Option<Position> {
        self.0.at
    }
}

/// Fails with a formatted message at a position, optionally followed by `; hint`.
macro_rules! refuse {
    ($at:expr, $($message:expr),+ $(; $($hint:expr),+)?) => {
        return Err($crate::error::Error::at($at, format!($($message),+))$(.hint(format!($($hint),+)))?)
    };
}
pub(crate) use refuse;

/// The source line at a position, over a line of carets that marks the word there.
pub fn quote(source: &str, at: Position) -> Option<String> {
    let line = source.trim_start_matches('\u{feff}').lines().nth((at.line as usize).checked_sub(1)?)?;
    let column = (at.column as usize).checked_sub(1)?;
    let skipped = column.saturating_sub(QUOTED_CHARS);
    let shown: String = (line.chars().skip(skipped).take(2 * QUOTED_CHARS))
        .map(|character| if character.is_control() { ' ' } else { character })
        .collect();
    let indent = column - skipped;
    let word = shown.chars().skip(indent).take_while(|c| c.is_alphanumeric() || matches!(c, '_' | '.'));
    let (number, carets) = (at.line.to_string(), "^".repeat(word.count().max(1)));
    Some(format!(
        "{number} | {}\n{:margin$} | {:indent$}{carets}",
        shown.trim_end(),
        "",
        "",
        margin = number.len()
    ))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { at, message, quotation, hint, call } = &*self.0;
        at.iter().try_for_each(|at| write!(f, "{}:{}: ", at.line, at.column))?;
        f.write_str(message)?;
        quotation.iter().try_for_each(|quotation| write!(f, "\n{quotation}"))?;
        call.iter().try_for_each(|call| write!(f, "\nnote: in the entry that line {} calls", call.line))?;
        hint.iter().try_for_each(|hint| write!(f, "\nhelp: {hint}"))
    }
}

impl std::error::Error for Error {}
