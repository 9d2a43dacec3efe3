//! Traces in CSV.

use std::borrow::Cow;

use berth_files::{Column, Error, Input, Result, plain_name};

use super::Failure;
use super::blocks::block_ids_in;
use super::clock::{Clock, Time};
use super::collect::Collector;
use super::fields::{Fields, named_by_flags, recognise};
use super::formats::FORMATS;
use super::log::Log;
use super::names::Names;
use super::row::Row;
use crate::{Trace, Traffic, exact};

pub(super) fn read(input: Input<'_>, traffic: &Traffic, collector: &mut Collector) -> Result<(), Failure> {
    let mut table = input.table(&header_names(traffic)).map_err(Failure::NoTrace)?;
    if table.column(&[exact::MARK]).is_some() {
        return Ok(collector.take_exact(Trace::read_exact(&mut table)?)?);
    }
    let mut names = Names::default();
    for header in table.headers() {
        names.add(header);
    }
    let fields = Fields::find(recognise(&names), &names, traffic).map_err(Failure::NoTrace)?;
    for place in fields.places() {
        // This refuses two columns of one name.
        table.require(&[names.written(place)])?;
    }
    let columns: Vec<_> = table.columns().collect();
    let is_strict = !fields.is_log();
    let mut log = Log::begin(fields, is_strict, collector)?;
    while let Some(cells) = table.next_row()? {
        log.read(&TableRow { cells, columns: &columns }, collector).map_err(|error| cells.locate(error))?;
    }
    Ok(log.end(collector)?)
}

/// Every name that marks a line as a trace's header.
fn header_names(traffic: &Traffic) -> Vec<&str> {
    let known = FORMATS.all().flat_map(|format| [&format.time, &format.prompt, &format.output]).flatten();
    let mut names: Vec<_> = named_by_flags(traffic).chain(known).map(String::as_str).collect();
    names.sort_by_cached_key(|name| plain_name(name));
    names.dedup_by_key(|name| plain_name(name));
    names
}

struct TableRow<'t> {
    cells: berth_files::Row<'t>,
    columns: &'t [Column],
}

impl Row for TableRow<'_> {
    fn is_filled(&self, place: usize) -> bool {
        self.cells.filled(self.columns[place]).is_some()
    }

    fn text(&self, place: usize) -> Cow<'_, str> {
        self.cells.text(self.columns[place])
    }

    fn parse_whole(&self, place: usize) -> Result<u64> {
        self.cells.whole(self.columns[place])
    }

    fn parse_number(&self, place: usize) -> Result<f64> {
        self.cells.number(self.columns[place])
    }

    fn parse_time(&self, place: usize, clock: &Clock) -> Result<Time> {
        let column = self.columns[place];
        let looks_like_date = || self.cells.moment(column).is_ok() || self.text(place).contains(':');
        match clock.reads_dates().unwrap_or_else(looks_like_date) {
            true => self.cells.moment(column).map(Time::Date),
            false => self.cells.number(column).map(Time::Number),
        }
    }

    fn block_ids(&self, place: usize) -> Cow<'_, [u64]> {
        block_ids_in(&self.text(place)).into()
    }

    fn locate(&self, place: usize, error: Error) -> Error {
        self.cells.locate_in(self.columns[place], error)
    }
}
