//! Why a fact could not be had.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user can mend it by changing an argument or a file.
    #[error("{0}")]
    Invalid(String),
    /// The Hugging Face hub could not be reached.
    #[error("{0}")]
    Network(String),
}

impl Error {
    /// Names the file or model that the error is about.
    pub(crate) fn within(self, source: impl std::fmt::Display) -> Self {
        match self {
            Self::Invalid(cause) => invalid!("{source}: {cause}"),
            network => network,
        }
    }
}

impl From<berth_files::Error> for Error {
    fn from(error: berth_files::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

/// An [`Error::Invalid`] from a format string.
macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*)) };
}
pub(crate) use invalid;

/// Refuses NaN and any number outside the range.
pub fn in_range(name: &str, value: f64, least: f64, most: f64) -> Result<f64> {
    if (least..=most).contains(&value) {
        Ok(value)
    } else {
        Err(invalid!("`{name}` must be between {least} and {most}, not {}", berth_files::compact(value)))
    }
}
