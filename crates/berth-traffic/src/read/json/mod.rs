//! Traces in JSON: an object a line, an array, or an API's reply that wraps one.
//!
//! The first row of a log is not typical, so rows are held until their keys show the format. From then on
//! each row is read as it is parsed, and everything but the format's keys is passed over.

mod keys;
mod object;
mod parse;

use std::cell::Cell;

use berth_files::{Error, Input, Result};

use super::Failure;
use super::collect::Collector;
use super::fields::{Fields, recognise};
use super::log::Log;
use crate::Traffic;
use keys::Keys;
use object::{JsonRow, Object};

/// A file is taken to be of no named format once this many rows show none.
const SURVEYED_ROWS: usize = 200;

/// The most values that are held. Past this, rows that still show no lengths are forgotten.
const MAX_HELD_VALUES: usize = 200_000;

pub(super) fn read(input: Input<'_>, traffic: &Traffic, collector: &mut Collector) -> Result<(), Failure> {
    let line = Cell::new(0);
    let mut reader = Reader {
        traffic,
        collector,
        line: &line,
        keys: Keys::new(traffic),
        any_array_may_hold_rows: !input.is_json_lines(),
        held: Vec::new(),
        held_values: 0,
        names_considered: 0,
        candidate: None,
        log: None,
        has_empty_list: false,
        fault: None,
    };
    let streamed = input.stream_json(&line, &mut reader);
    reader.fault.take().map_or(streamed, Err)?;
    reader.end()
}

struct Reader<'a> {
    traffic: &'a Traffic,
    collector: &'a mut Collector,
    line: &'a Cell<u64>,
    keys: Keys,
    /// True within the first value of a file that is not JSON Lines.
    any_array_may_hold_rows: bool,
    /// The rows that wait for the format to be known, with their lines.
    held: Vec<(u64, Object)>,
    held_values: usize,
    /// How many names the file had when its fields were last looked for.
    names_considered: usize,
    /// The fields that the rows so far suggest.
    candidate: Option<Fields>,
    log: Option<Log>,
    has_empty_list: bool,
    /// Why the parser was stopped. A serde error could not carry it whole.
    fault: Option<Error>,
}

impl Reader<'_> {
    fn take_row(&mut self, line: u64, object: Object) -> Result<()> {
        let has_new_names = self.keys.names.count() > self.names_considered;
        self.names_considered = self.keys.names.count();
        let names = &self.keys.names;
        if let Some(log) = &mut self.log {
            if has_new_names {
                log.fields = Fields::find(log.fields.format, names, self.traffic)?;
                self.keys.keep_only(&log.fields);
            }
            let row = JsonRow { object: &object, names: &self.keys.names };
            return log.read(&row, self.collector).map_err(|error| error.at_line(line));
        }

        if has_new_names {
            self.candidate = Fields::find(recognise(names), names, self.traffic).ok();
        }
        self.held_values += object.size();
        self.held.push((line, object));
        let is_full = self.held_values > MAX_HELD_VALUES;
        let has_seen_enough = is_full || self.held.len() >= SURVEYED_ROWS;
        match self.candidate.take_if(|fields| has_seen_enough || (!fields.is_plain() && fields.time.exists()))
        {
            Some(fields) => self.begin(fields),
            None if is_full => {
                self.held_values = 0;
                self.held.drain(..).try_for_each(|_| self.collector.count_row())
            }
            None => Ok(()),
        }
    }

    fn begin(&mut self, fields: Fields) -> Result<()> {
        self.keys.keep_only(&fields);
        self.log = Some(Log::begin(fields, false, self.collector)?);
        std::mem::take(&mut self.held).into_iter().try_for_each(|(line, object)| self.take_row(line, object))
    }

    fn end(mut self) -> Result<(), Failure> {
        if self.log.is_none() {
            let names = &self.keys.names;
            match Fields::find(recognise(names), names, self.traffic) {
                Ok(fields) => self.begin(fields)?,
                Err(_) if self.has_empty_list && self.held.len() <= 1 => {
                    return Err(Failure::NoTrace(Error::new("the trace has no requests")));
                }
                Err(error) => {
                    return Err(Failure::NoTrace(error.about("the JSON is valid, but of no known format")));
                }
            }
        }
        Ok(self.log.map_or(Ok(()), |log| log.end(self.collector))?)
    }
}
