//! Where scrapes come from: files, live servers and Prometheus. All of it only reads.

mod error;
mod files;
mod http;
mod live;
mod prometheus;

pub use error::SourceError;
pub use files::read_files;
pub use http::{Endpoint, Fetcher};
pub use live::sample_live;
pub use prometheus::{LabelFilter, Range, query_prometheus};
