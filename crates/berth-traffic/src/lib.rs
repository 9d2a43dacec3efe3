//! Trace files and synthetic traffic as requests.

mod trace;

pub use trace::{BlockHashes, Request, Trace};
