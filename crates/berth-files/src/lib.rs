//! Users' files and typed values, read as people save them and written whole.

mod date;
mod draft;
mod duration;
mod error;
mod input;
mod json;
mod json_stream;
mod number;
mod suggest;
mod table;
mod write;

pub use date::{Moment, parse_timestamp_ns};
pub use draft::end_without_drafts;
pub use duration::parse_duration_s;
pub use error::{Error, Result, excerpt};
pub use input::{Input, MAX_DOCUMENT_BYTES, read_json, read_text};
pub use json::{JsonLines, json_error, parse_json};
pub use json_stream::JsonSink;
pub use number::{compact, parse_number, parse_whole, thousands};
pub use suggest::{closest, did_you_mean, plain_name, same_name};
pub use table::{Column, Row, Table, is_missing};
pub use write::{csv_cell, csv_line, spare_inputs, write, write_with};
