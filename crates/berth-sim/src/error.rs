//! Why a run gave no report.

use std::fmt;

use berth_lang::program::Position;

#[derive(Clone, Debug, PartialEq)]
pub struct RunError {
    /// The statement or engine that failed, where there is one.
    pub at: Option<Position>,
    pub message: String,
    /// The caller's [`interrupt`](crate::Run::interrupt) stopped the run; the program is not at fault.
    pub interrupted: bool,
}

impl RunError {
    pub(crate) fn new(message: impl fmt::Display) -> Box<Self> {
        Box::new(Self { at: None, message: message.to_string(), interrupted: false })
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.at {
            Some(at) => write!(f, "{}:{}: {}", at.line, at.column, self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for RunError {}

/// Boxed, so that a success stays small.
pub(crate) type Result<T = ()> = std::result::Result<T, Box<RunError>>;

#[cold]
pub(crate) fn fail<T>(message: impl fmt::Display) -> Result<T> {
    Err(RunError::new(message))
}

/// Names the place of an error that has none yet.
#[cold]
pub(crate) fn placed(mut error: Box<RunError>, at: Position) -> Box<RunError> {
    error.at.get_or_insert(at);
    error
}
