//! Requests to metrics endpoints and to Prometheus, and the load curve that Prometheus has recorded.
//! All of it only reads.

mod error;
mod http;
mod load;
mod query;

pub use error::SourceError;
pub use http::{Endpoint, Fetcher, token_from_environment};
pub use load::load_traffic;
pub use query::{LabelFilter, MAX_REPLY_BYTES, Matrix, Series, Steps, query_range};
