//! Trace files and synthetic traffic as requests.

mod arrange;
mod context;
mod curve;
mod description;
mod exact;
mod generate;
mod merge;
mod origin;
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
pub use curve::{Bucket, LengthShape, LoadCurve};
pub use description::{CurveSummary, Description};
pub use origin::{Origin, Skipped};
pub use playback::Playback;
pub use prefixes::{Prefixes, Stretch};
pub use read::{MAX_TRACE_BYTES, TimeUnit};
pub use reuse::{UnlimitedCaches, Visit, hits_by_cache_size};
pub use sessions::Sessions;
pub use shape::Preset;
pub use summary::{Lengths, Summary};
pub use trace::{BlockHashes, Request, Trace, Turn};
pub use traffic::{Loaded, MAX_CONCURRENCY, NO_ARRIVAL_TIMES, Traffic};
pub use window::Margins;
