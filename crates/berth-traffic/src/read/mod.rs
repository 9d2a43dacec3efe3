//! Trace files, recognised by their content.

mod clock;
mod collect;
mod fields;
mod json;
mod table;

use berth_files::{Input, Result};

use crate::{Loaded, Traffic};
pub use clock::TimeUnit;

/// The largest trace file, unzipped.
pub const MAX_TRACE_BYTES: u64 = 4 << 30;

/// The requests, and whether the file gives their times.
pub(crate) fn read(input: Input<'_>, traffic: &Traffic) -> Result<(Loaded, bool)> {
    let name = input.name().to_owned();
    let mut marks = input.head().iter().filter(|byte| !byte.is_ascii_whitespace());
    let collected = match (marks.next(), marks.next()) {
        _ if input.starts_with_object() => json::read_lines(input, traffic),
        (Some(b'['), Some(b'{' | b']')) => json::read_array(input, traffic),
        _ => table::read(input, traffic),
    };
    collected.and_then(|collected| collected.finish(&name)).map_err(|error| error.in_file(&name))
}
