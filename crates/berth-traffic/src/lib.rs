//! Trace files and synthetic traffic as requests.

mod context;
mod read;
mod summary;
mod synthetic;
mod trace;
mod traffic;
mod window;
mod write;

pub use context::TooLong;
pub use read::{MAX_TRACE_BYTES, TimeUnit};
pub use summary::{Lengths, Summary};
pub use trace::{BlockHashes, Request, Trace, Turn};
pub use traffic::{Loaded, Origin, Traffic};
