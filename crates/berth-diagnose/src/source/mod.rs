//! Where scrapes come from: files, live servers and Prometheus. All of it only reads.

mod files;
mod http;
mod live;
mod prometheus;

pub use files::read_files;
pub use http::{Endpoint, Fetcher};
pub use live::sample_live;
pub use prometheus::{LabelFilter, Range, query_prometheus};

/// Why no trace was had.
#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    /// The user can mend it.
    #[error(transparent)]
    Input(#[from] berth_files::Error),
    /// The network or the server failed.
    #[error("{0}")]
    Server(String),
}
