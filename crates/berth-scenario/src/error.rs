//! Why a scenario gives no answer.

pub type Result<T> = std::result::Result<T, Error>;

/// Each message names the cause and, where there is one, the remedy.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The user can mend it by changing an option or a file.
    #[error("{0}")]
    Invalid(String),
    /// An option is unknown, or a required one is missing. Python raises `TypeError` for these.
    #[error("{0}")]
    Usage(String),
    /// The network or the disk failed.
    #[error("{0}")]
    Failed(String),
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    pub fn invalid(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string())
    }

    /// Says which workload a fault of the user's is about.
    pub fn about(self, workload: &str) -> Self {
        match self {
            Self::Invalid(cause) => Self::Invalid(format!("{workload}: {cause}")),
            Self::Usage(cause) => Self::Usage(format!("{workload}: {cause}")),
            other => other,
        }
    }

    pub fn failed(cause: impl ToString) -> Self {
        Self::Failed(cause.to_string())
    }
}

impl From<berth_files::Error> for Error {
    fn from(error: berth_files::Error) -> Self {
        Self::invalid(error)
    }
}

impl From<berth_physics::Unrunnable> for Error {
    fn from(error: berth_physics::Unrunnable) -> Self {
        Self::invalid(error)
    }
}

impl From<berth_catalog::Error> for Error {
    fn from(error: berth_catalog::Error) -> Self {
        match error {
            berth_catalog::Error::Invalid(cause) => Self::Invalid(cause),
            berth_catalog::Error::Network(cause) => Self::Failed(cause),
        }
    }
}

impl From<berth_plan::Error> for Error {
    fn from(error: berth_plan::Error) -> Self {
        match error {
            berth_plan::Error::Invalid(cause) => Self::Invalid(cause),
            berth_plan::Error::Unwritable(cause) => Self::Failed(cause),
            berth_plan::Error::Interrupted => Self::Interrupted,
        }
    }
}
