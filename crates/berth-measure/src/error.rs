//! Whose fault it is.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user can mend it by changing an argument or a file.
    #[error("{0}")]
    Input(String),
    /// The server, the network or the disk failed.
    #[error("{0}")]
    Failed(String),
}

impl From<berth_files::Error> for Error {
    fn from(error: berth_files::Error) -> Self {
        Self::Input(error.to_string())
    }
}

impl From<berth_physics::Unrunnable> for Error {
    fn from(error: berth_physics::Unrunnable) -> Self {
        Self::Input(error.to_string())
    }
}
