//! The cells of one row as text, numbers and times.

use std::borrow::Cow;

use super::{Column, Table};
use crate::{Error, Moment, Result, excerpt, number};

/// What exports write for a value that is missing.
const MISSING: [&str; 7] = ["", "-", "na", "n/a", "#n/a", "null", "none"];

/// Whether this text is how an export says that there is no value.
pub fn is_missing(text: &str) -> bool {
    MISSING.iter().any(|missing| missing.eq_ignore_ascii_case(text))
}

/// Every error names the file, the line and the column.
#[derive(Clone, Copy)]
pub struct Row<'t>(pub(super) &'t Table<'t>);

/// A cell without its padding, and without the quotes that padding hides from the CSV parser.
pub(super) fn text(cell: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(cell) {
        Ok(padded) => {
            let text = padded.trim();
            let quoted = text.strip_prefix('"').and_then(|text| text.strip_suffix('"'));
            Cow::Borrowed(quoted.filter(|_| padded.starts_with(' ')).unwrap_or(text))
        }
        Err(_) => String::from_utf8_lossy(cell.trim_ascii()),
    }
}

impl<'t> Row<'t> {
    pub fn line(&self) -> u64 {
        self.0.line()
    }

    /// An error about this row.
    pub fn error(&self, cause: impl ToString) -> Error {
        self.locate(Error::new(cause))
    }

    /// Puts an error at this row.
    pub fn locate(&self, error: Error) -> Error {
        error.in_file(&self.0.name).at_line(self.line())
    }

    /// Puts an error at one cell.
    pub fn locate_in(&self, column: Column, error: Error) -> Error {
        self.locate(error.about(format_args!("column {}", excerpt(&self.0.headers[column.0]))))
    }

    #[inline]
    fn bytes(&self, column: Column) -> &'t [u8] {
        self.0.record.get(column.0).unwrap_or_default()
    }

    /// The cell, trimmed.
    pub fn text(&self, column: Column) -> Cow<'t, str> {
        text(self.bytes(column))
    }

    /// The column, if the table has it and this row has a value in it: `NA`, `null` and `-` are no values.
    #[inline]
    pub fn filled(&self, column: impl Into<Option<Column>>) -> Option<Column> {
        column.into().filter(|&column| {
            self.bytes(column).first().is_some_and(u8::is_ascii_digit) || !is_missing(&self.text(column))
        })
    }

    /// A finite number.
    pub fn number(&self, column: Column) -> Result<f64> {
        self.parse(column, |text| number::number(text, self.0.spellings[column.0].0))
    }

    /// A whole number, zero or more.
    #[inline]
    pub fn whole(&self, column: Column) -> Result<u64> {
        let bytes = self.bytes(column).trim_ascii_end();
        if (1..16).contains(&bytes.len()) && bytes.iter().all(u8::is_ascii_digit) {
            return Ok(bytes.iter().fold(0, |value, digit| value * 10 + u64::from(digit - b'0')));
        }
        self.parse(column, |text| number::whole(text, self.0.spellings[column.0].0))
    }

    /// [`Row::number`], or `None` if the column is absent or the cell has no value.
    pub fn optional_number(&self, column: impl Into<Option<Column>>) -> Result<Option<f64>> {
        self.filled(column).map(|column| self.number(column)).transpose()
    }

    /// [`Row::whole`], or `None` if the column is absent or the cell has no value.
    pub fn optional_whole(&self, column: impl Into<Option<Column>>) -> Result<Option<u64>> {
        self.filled(column).map(|column| self.whole(column)).transpose()
    }

    /// Nanoseconds since 1970. A date that the column leaves ambiguous is refused.
    pub fn timestamp_ns(&self, column: Column) -> Result<i64> {
        let moment = self.moment(column)?;
        self.parse(column, |text| moment.certain_ns(text))
    }

    /// Both readings of a date and time, for a caller that needs only the differences between rows.
    pub fn moment(&self, column: Column) -> Result<Moment> {
        self.parse(column, |text| self.0.spellings[column.0].1.borrow_mut().moment(text))
    }

    /// A cell that must not be empty, read by the caller's own parser.
    pub fn parse<T>(&self, column: Column, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let (text, cells, columns) = (self.text(column), self.0.record.len(), self.0.headers.len());
        let value = match &*text {
            "" if column.0 >= cells => {
                Err(Error::new(format!("the row is truncated: it has {cells} of {columns} cells")))
            }
            "" => Err(Error::new("the cell is empty")),
            text => parse(text),
        };
        value.map_err(|error| self.locate_in(column, error))
    }
}
