//! Traces in CSV.

use berth_files::{Column, Input, Result, Row};

use super::clock::{Clock, Time};
use super::collect::{Collector, block_id, tokens};
use super::fields::{Fields, known_names};
use crate::{Request, Traffic};

pub(super) fn read(input: Input<'_>, traffic: &Traffic) -> Result<Collector> {
    let mut table = input.table(&known_names(traffic))?;
    let fields = Fields::find(table.headers(), traffic)?;
    let column = |place: usize| table.require(&[&table.headers()[place]]);
    let (prompt, output) = (column(fields.prompt)?, column(fields.output)?);
    let optional = |place: Option<usize>| place.map(column).transpose();
    let (time, hashes) = (optional(fields.time)?, optional(fields.hashes)?);
    let block_tokens = optional(fields.block_tokens)?;

    let mut collector = Collector::new(&fields, traffic);
    while let Some(row) = table.next_row()? {
        let length = |column| tokens(row.whole(column)?).map_err(|error| row.locate_in(column, error));
        let request = Request {
            arrival_s: time.map_or(Ok(0.0), |time| arrival_s(row, time, &mut collector.clock))?,
            prompt_tokens: length(prompt)?,
            output_tokens: length(output)?,
        };
        if let Some(hashes) = row.filled(hashes) {
            let text = row.text(hashes);
            let ids = text.split(|c: char| !c.is_alphanumeric() && c != '-').filter(|id| !id.is_empty());
            collector.ids.extend(ids.map(block_id));
            if let (None, Some(column)) = (collector.block_tokens, block_tokens) {
                collector.block_tokens = Some(length(column)?).filter(|&size| size > 0);
            }
        }
        collector.add(request).map_err(|error| row.locate(error))?;
    }
    Ok(collector)
}

fn arrival_s(row: Row<'_>, column: Column, clock: &mut Clock) -> Result<f64> {
    let looks_like_date = || row.moment(column).is_ok() || row.text(column).contains(':');
    let time = match clock.reads_dates().unwrap_or_else(looks_like_date) {
        true => Time::Date(row.moment(column)?),
        false => Time::Number(row.number(column)?),
    };
    clock.since_first_s(time).map_err(|error| row.locate_in(column, error))
}
