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

/// An [`Error::Invalid`] from a format string.
macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*)) };
}
pub(crate) use invalid;
