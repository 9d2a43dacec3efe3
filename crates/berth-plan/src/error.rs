//! Why a replay, a sweep or a plan gives no answer.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, thiserror::Error, serde::Serialize, serde::Deserialize)]
pub enum Error {
    /// Names the cause and, where there is one, the remedy.
    #[error("{0}")]
    Invalid(String),
    /// A file could not be written.
    #[error("{0}")]
    Unwritable(String),
    /// The caller's interrupt or executor ended the work.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    pub(crate) fn new(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string())
    }
}

/// Refuses a value outside the range, NaN included, by its flag's name.
pub(crate) fn within<T>(name: &str, value: T, range: std::ops::RangeInclusive<T>) -> Result<()>
where
    T: PartialOrd + std::fmt::Display + Into<f64>,
{
    if range.contains(&value) {
        return Ok(());
    }
    let value = berth_files::compact(value.into());
    Err(Error::new(format!("{name} must be between {} and {}, not {value}", range.start(), range.end())))
}
