//! The values that were read from one JSON object.

use std::borrow::Cow;

use berth_files::{Error, Moment, Result, compact, excerpt};

use crate::read::blocks::block_ids_in;
use crate::read::clock::{Clock, Time};
use crate::read::names::Names;
use crate::read::row::Row;

#[derive(Clone)]
pub(super) enum Value {
    Whole(u64),
    Number(f64),
    Text(String),
    /// Text that is too long to be a name, an id, a number or a date. Only its fingerprint is kept.
    LongText(u64),
    BlockIds(Vec<u64>),
}

#[derive(Default)]
pub(super) struct Object {
    /// Each value with its place among the file's names. Nulls are left out.
    pub(super) values: Vec<(usize, Value)>,
    /// Whether the object itself counts tokens, and whether rows within it do.
    pub(super) counts_tokens: bool,
    pub(super) wraps_rows: bool,
    /// The objects in its `results`.
    pub(super) results: Vec<Object>,
}

impl Object {
    /// How many values it holds, and 1 for itself.
    pub(super) fn size(&self) -> usize {
        let ids =
            self.values.iter().map(|(_, value)| if let Value::BlockIds(ids) = value { ids.len() } else { 0 });
        1 + self.values.len() + ids.sum::<usize>()
    }
}

pub(super) struct JsonRow<'a> {
    pub(super) object: &'a Object,
    pub(super) names: &'a Names,
}

impl JsonRow<'_> {
    fn get(&self, place: usize) -> Option<&Value> {
        self.object.values.iter().find(|(own, _)| *own == place).map(|(_, value)| value)
    }

    fn parse<T>(&self, place: usize, parse: impl FnOnce(&Value) -> Result<T>) -> Result<T> {
        let value = self.get(place).ok_or_else(|| Error::new("the value is missing"));
        value.and_then(parse).map_err(|error| self.locate(place, error))
    }
}

impl Row for JsonRow<'_> {
    fn is_filled(&self, place: usize) -> bool {
        self.get(place).is_some()
    }

    fn text(&self, place: usize) -> Cow<'_, str> {
        match self.get(place) {
            Some(Value::Text(text)) => text.into(),
            Some(Value::Whole(whole)) => whole.to_string().into(),
            Some(Value::Number(number)) => compact(*number).into(),
            // The line break keeps this from being taken for a model's name.
            Some(Value::LongText(fingerprint)) => format!("long text\n{fingerprint}").into(),
            Some(Value::BlockIds(_)) | None => "".into(),
        }
    }

    fn parse_whole(&self, place: usize) -> Result<u64> {
        self.parse(place, |value| match value {
            Value::Whole(whole) => Ok(*whole),
            _ => berth_files::parse_whole(&self.text(place)),
        })
    }

    fn parse_number(&self, place: usize) -> Result<f64> {
        self.parse(place, |value| match value {
            Value::Whole(whole) => Ok(*whole as f64),
            Value::Number(number) => Ok(*number),
            _ => berth_files::parse_number(&self.text(place)),
        })
    }

    fn parse_time(&self, place: usize, clock: &Clock) -> Result<Time> {
        let date = || {
            let ns = self.parse(place, |_| berth_files::parse_timestamp_ns(&self.text(place)))?;
            Ok(Time::Date(Moment { month_first_ns: ns, day_first_ns: ns }))
        };
        let number = || self.parse_number(place).map(Time::Number);
        match clock.reads_dates() {
            Some(true) => date().or_else(|error| number().map_err(|_| error)),
            _ => number().or_else(|_| date()),
        }
    }

    fn block_ids(&self, place: usize) -> Cow<'_, [u64]> {
        match self.get(place) {
            Some(Value::BlockIds(ids)) => ids.into(),
            _ => block_ids_in(&self.text(place)).into(),
        }
    }

    fn locate(&self, place: usize, error: Error) -> Error {
        error.about(format_args!("key {}", excerpt(self.names.written(place))))
    }
}
