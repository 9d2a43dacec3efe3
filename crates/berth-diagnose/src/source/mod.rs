//! Where scrapes come from: files, live servers and Prometheus. All of it only reads.

mod files;
mod live;
mod prometheus;

pub use berth_prometheus::{Endpoint, Fetcher, LabelFilter, SourceError};
pub use files::read_files;
pub use live::sample_live;
pub use prometheus::{Range, query_prometheus};
