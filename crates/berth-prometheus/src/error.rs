//! Whose fault it is that a source could not be read.

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    /// The user can mend it.
    #[error(transparent)]
    Input(#[from] berth_files::Error),
    /// The network or the server failed.
    #[error("{0}")]
    Server(String),
}
