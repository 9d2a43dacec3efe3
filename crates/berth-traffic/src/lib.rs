//! Trace files and synthetic traffic as requests.

mod arrange;
mod context;
mod generate;
mod merge;
mod playback;
mod population;
mod prefixes;
mod read;
mod reuse;
mod sessions;
mod shape;
mod summary;
mod synthetic;
mod trace;
mod traffic;
mod window;
mod write;

pub use context::TooLong;
pub use playback::Playback;
pub use prefixes::{Prefixes, Stretch};
pub use read::{MAX_TRACE_BYTES, TimeUnit};
pub use reuse::{UnlimitedCaches, Visit, hits_by_cache_size};
pub use sessions::Sessions;
pub use shape::Preset;
pub use summary::{Lengths, Summary};
pub use trace::{BlockHashes, Request, Trace, Turn};
pub use traffic::{Loaded, MAX_CONCURRENCY, Origin, Traffic};
pub use window::Margins;
