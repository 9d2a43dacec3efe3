//! Traces and logs, recognised by their content.
//!
//! `table` and `json` turn a file into rows. `fields` finds the format of `data/formats.toml` that the rows'
//! names fit, and `log` decides by that format what each row means. `collect` gathers the requests of one file
//! or of a `folder`, and `finish` makes a trace or a load curve of them.

mod blocks;
mod buckets;
mod clock;
mod codex;
mod collect;
mod fields;
mod finish;
mod folder;
mod formats;
mod json;
mod labels;
mod log;
mod names;
mod row;
mod table;
mod usage;
mod weka;

use std::path::Path;

use berth_files::{Error, Input, Result};

use crate::{LoadCurve, Origin, Trace, Traffic};
pub use clock::TimeUnit;
use collect::Collector;

/// The largest trace file, unzipped: a million rows with 16 kB of text each.
pub const MAX_TRACE_BYTES: u64 = 16 << 30;

/// The deepest key that is read.
const MAX_NAME_PARTS: usize = 8;

/// What a file or folder holds, before any cutting or scaling.
pub(crate) struct Recording {
    pub(crate) recorded: Recorded,
    pub(crate) origin: Origin,
    pub(crate) notes: Vec<String>,
}

pub(crate) enum Recorded {
    /// In sessions that are not `timed`, a request's time counts from the start of its own session.
    Requests { trace: Trace, timed: bool },
    /// If the counts are made up, `--rate`, `--prompt` or `--output` has been used to make them.
    Curve { curve: LoadCurve, counts_are_made_up: bool },
}

/// Why a file gave no rows.
enum Failure {
    /// It is some other kind of file, which a folder may well hold.
    NoTrace(Error),
    Fault(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Fault(error)
    }
}

pub(crate) fn read_path(path: &Path, traffic: &Traffic) -> Result<Recording> {
    if !path.is_dir() {
        return read(Input::open(path, MAX_TRACE_BYTES)?, traffic);
    }
    let name = path.display().to_string();
    let mut collector = Collector::new(traffic);
    let collected = folder::read(path, traffic, &mut collector);
    collected.and_then(|()| collector.finish(&name, traffic)).map_err(|error| error.in_file(&name))
}

pub(crate) fn read(input: Input<'_>, traffic: &Traffic) -> Result<Recording> {
    let name = input.name().to_owned();
    let mut collector = Collector::new(traffic);
    match read_file(input, traffic, &mut collector) {
        Ok(()) => collector.finish(&name, traffic),
        Err(Failure::NoTrace(error) | Failure::Fault(error)) => Err(error),
    }
    .map_err(|error| error.in_file(&name))
}

fn read_file(input: Input<'_>, traffic: &Traffic, collector: &mut Collector) -> Result<(), Failure> {
    if weka::is_session(&input) {
        Ok(weka::read(input, collector)?)
    } else if input.is_json() {
        json::read(input, traffic, collector)
    } else {
        table::read(input, traffic, collector)
    }
}
