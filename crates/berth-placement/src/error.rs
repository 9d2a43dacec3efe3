//! Why a workload could not be estimated or placed.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    /// A silicon key or allocation that the backend does not have.
    #[error("{0}")]
    Unknown(String),
    /// Nothing satisfies the policy, or the backend has too few chips.
    #[error("{0}")]
    Unavailable(String),
    /// The failure of a user's backend, objective or constraint.
    #[error(transparent)]
    Callback(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    pub(crate) fn invalid(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string())
    }
}

impl From<berth_catalog::Error> for Error {
    fn from(error: berth_catalog::Error) -> Self {
        Self::invalid(error)
    }
}
