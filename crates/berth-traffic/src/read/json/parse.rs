//! Walks JSON as serde parses it, and picks out the rows and their values.
//!
//! The walker accepts a value of any type anywhere. Serde's message for an unexpected type would repeat the
//! value, which may be a prompt.

use std::fmt;

use berth_files::{Error, JsonSink, is_missing};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::Reader;
use super::keys::{ArrayKind, KeyId, Keys, ROW};
use super::object::{Object, Value};
use crate::read::blocks::{MAX_BLOCK_IDS, block_id, block_ids_in};
use crate::read::collect::{fingerprint, too_many};

/// Longer text is no name, id, number or date.
const MAX_TEXT_BYTES: usize = 512;

/// The most values in one row, its `results` included. Only a key that is repeated without end gets there.
const MAX_ROW_VALUES: usize = 100_000;

impl JsonSink for Reader<'_> {
    fn take_value<'de, D: Deserializer<'de>>(&mut self, json: D) -> Result<(), D::Error> {
        let mut outside = Object::default();
        let walked = Walker { reader: self, object: &mut outside, at: Position::Outermost }.deserialize(json);
        self.any_array_may_hold_rows = false;
        walked
    }
}

/// What the value that is walked next stands for.
#[derive(Clone, Copy)]
enum Position {
    /// A row, an array of rows, or a reply that wraps rows.
    Outermost,
    /// An element of an array of rows.
    Row,
    /// An element of `results`.
    Result,
    /// The value of a key, and whether that belongs to the outermost object.
    Value { key: KeyId, is_outermost: bool },
    /// One `{key, value}` pair of the attributes under this key.
    Attribute(KeyId),
    /// An attribute's value, which stands in an object such as `{"intValue": "12"}`.
    TypedValue(KeyId),
}

struct Walker<'w, 'r> {
    reader: &'w mut Reader<'r>,
    /// The object that the value belongs to.
    object: &'w mut Object,
    at: Position,
}

impl<'r> Walker<'_, 'r> {
    fn at(&mut self, at: Position) -> Walker<'_, 'r> {
        Walker { reader: self.reader, object: self.object, at }
    }

    fn stop<E: de::Error>(&mut self, fault: Error) -> E {
        let line = fault.line().unwrap_or(self.reader.line.get());
        self.reader.fault = Some(fault.at_line(line));
        E::custom("stopped")
    }

    /// Keeps a plain value, or only notes its key if the value is null.
    fn keep<E: de::Error>(mut self, value: Option<Value>) -> Result<(), E> {
        let (Position::Value { key, .. } | Position::TypedValue(key)) = self.at else { return Ok(()) };
        let place = self.reader.keys.place(key);
        let Some(value) = value else { return Ok(()) };
        if self.object.values.len() >= MAX_ROW_VALUES {
            return Err(self.stop(too_many("values in one row", MAX_ROW_VALUES as u64)));
        }
        self.object.counts_tokens |= self.reader.keys.get(key).counts_tokens;
        self.object.values.push((place, value));
        Ok(())
    }

    fn walk_entries<'de, A: MapAccess<'de>>(
        &mut self,
        parent: KeyId,
        is_outermost: bool,
        mut entries: A,
    ) -> Result<(), A::Error> {
        while let Some(key) = entries.next_key_seed(KeyIn { keys: &mut self.reader.keys, parent })? {
            match key {
                Some(key) => entries.next_value_seed(self.at(Position::Value { key, is_outermost }))?,
                None => drop(entries.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    /// Walks an object that is a row, or that turns out to wrap rows.
    fn walk_row<'de, A: MapAccess<'de>>(mut self, entries: A) -> Result<(), A::Error> {
        let line = self.reader.line.get();
        let mut row = Object::default();
        let is_outermost = matches!(self.at, Position::Outermost);
        Walker { reader: self.reader, object: &mut row, at: self.at }.walk_entries(
            ROW,
            is_outermost,
            entries,
        )?;
        if let Position::Result = self.at {
            if self.object.results.len() >= MAX_ROW_VALUES {
                return Err(self.stop(too_many("results in one row", MAX_ROW_VALUES as u64)));
            }
            self.object.results.push(Object { results: Vec::new(), ..row });
            return Ok(());
        }
        let has_counted_results = row.results.iter().any(|result| result.counts_tokens);
        self.object.wraps_rows |= row.counts_tokens || row.wraps_rows || has_counted_results;
        let taken = if has_counted_results {
            row.results.into_iter().try_for_each(|mut result| {
                let shared = row.values.iter().filter(|_| !row.counts_tokens);
                result.values.extend(shared.cloned());
                self.reader.take_row(line, result)
            })
        } else if row.wraps_rows {
            // Any counts of a wrapper are totals of its rows.
            Ok(())
        } else {
            self.reader.take_row(line, Object { results: Vec::new(), ..row })
        };
        taken.map_err(|fault| self.stop(fault))
    }

    fn walk_attribute<'de, A: MapAccess<'de>>(
        mut self,
        parent: KeyId,
        mut entries: A,
    ) -> Result<(), A::Error> {
        let (mut key, mut has_key) = (None, false);
        // A value that comes before its key has to wait for it.
        let mut early_value = None::<serde_json::Value>;
        while let Some(part) = entries.next_key::<AttributePart>()? {
            match (part, key) {
                (AttributePart::Key, _) => {
                    key = entries.next_value_seed(KeyIn { keys: &mut self.reader.keys, parent })?;
                    has_key = true;
                }
                (AttributePart::Value, Some(key)) => {
                    entries.next_value_seed(self.at(Position::TypedValue(key)))?
                }
                (AttributePart::Value, None) if !has_key => early_value = Some(entries.next_value()?),
                _ => drop(entries.next_value::<IgnoredAny>()?),
            }
        }
        match (key, early_value) {
            (Some(key), Some(value)) => {
                self.at(Position::TypedValue(key)).deserialize(value).map_err(de::Error::custom)
            }
            _ => Ok(()),
        }
    }

    fn walk_elements<'de, A: SeqAccess<'de>>(
        &mut self,
        at: Position,
        mut elements: A,
    ) -> Result<(), A::Error> {
        let mut is_empty = true;
        while elements.next_element_seed(self.at(at))?.is_some() {
            is_empty = false;
        }
        self.reader.has_empty_list |= is_empty && matches!(at, Position::Row);
        Ok(())
    }

    fn walk_block_ids<'de, A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<(), A::Error> {
        let mut ids = Vec::new();
        while let Some(BlockId(id)) = elements.next_element()? {
            if ids.len() == MAX_BLOCK_IDS {
                return Err(self.stop(too_many("block ids", MAX_BLOCK_IDS as u64)));
            }
            ids.push(id);
        }
        self.keep(Some(Value::BlockIds(ids)))
    }
}

impl<'de> DeserializeSeed<'de> for Walker<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Walker<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.keep(None)
    }

    fn visit_bool<E: de::Error>(self, truth: bool) -> Result<(), E> {
        if let Position::Value { key, .. } = self.at
            && self.reader.keys.get(key).says_has_more
        {
            let has_more_pages = &mut self.reader.collector.has_more_pages;
            *has_more_pages = Some(truth && has_more_pages.unwrap_or(true));
        }
        self.keep(Some(Value::Text(truth.to_string())))
    }

    fn visit_u64<E: de::Error>(self, whole: u64) -> Result<(), E> {
        self.keep(Some(Value::Whole(whole)))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<(), E> {
        self.visit_f64(number as f64)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<(), E> {
        self.keep(Some(Value::Number(number)))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        let holds_ids = |key| self.reader.keys.get(key).array_kind == ArrayKind::BlockIds;
        let value = match (self.at, text.trim()) {
            (_, text) if is_missing(text) => None,
            (Position::Value { key, .. }, text) if holds_ids(key) => {
                Some(Value::BlockIds(block_ids_in(text)))
            }
            (_, text) if text.len() > MAX_TEXT_BYTES => Some(Value::LongText(fingerprint(&text))),
            (_, text) => Some(Value::Text(text.to_owned())),
        };
        self.keep(value)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<(), A::Error> {
        match self.at {
            Position::Outermost | Position::Row | Position::Result => self.walk_row(entries),
            Position::Value { key, is_outermost } => self.walk_entries(key, is_outermost, entries),
            Position::Attribute(parent) => self.walk_attribute(parent, entries),
            at @ Position::TypedValue(_) => {
                while entries.next_key::<IgnoredAny>()?.is_some() {
                    entries.next_value_seed(self.at(at))?;
                }
                Ok(())
            }
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, elements: A) -> Result<(), A::Error> {
        let (key, is_outermost) = match self.at {
            // An array of arrays is a list of pages.
            Position::Outermost | Position::Row => return self.walk_elements(Position::Row, elements),
            Position::Value { key, is_outermost } => (key, is_outermost),
            _ => return IgnoredAny.visit_seq(elements).map(drop),
        };
        let may_hold_rows = is_outermost && self.reader.any_array_may_hold_rows;
        match self.reader.keys.get(key).array_kind {
            ArrayKind::BlockIds => self.walk_block_ids(elements),
            ArrayKind::Attributes => self.walk_elements(Position::Attribute(key), elements),
            ArrayKind::Results if !may_hold_rows => self.walk_elements(Position::Result, elements),
            ArrayKind::Results | ArrayKind::Rows => self.walk_elements(Position::Row, elements),
            ArrayKind::Unknown if may_hold_rows && !self.object.wraps_rows => {
                self.walk_elements(Position::Row, elements)?;
                if self.object.wraps_rows {
                    self.reader.keys.mark_as_rows(key);
                }
                Ok(())
            }
            ArrayKind::Unknown => IgnoredAny.visit_seq(elements).map(drop),
        }
    }
}

/// Looks a key up as it is parsed. A key that is not to be read gives `None`.
struct KeyIn<'k> {
    keys: &'k mut Keys,
    parent: KeyId,
}

impl<'de> DeserializeSeed<'de> for KeyIn<'_> {
    type Value = Option<KeyId>;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_str(self)
    }
}

impl Visitor<'_> for KeyIn<'_> {
    type Value = Option<KeyId>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the name of a key")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(self.keys.child(self.parent, text))
    }
}

#[derive(serde::Deserialize)]
#[serde(field_identifier, rename_all = "lowercase")]
enum AttributePart {
    Key,
    Value,
    #[serde(other)]
    Other,
}

/// A number of either sign, or a digest.
#[derive(serde::Deserialize)]
#[serde(from = "serde_json::Value")]
struct BlockId(u64);

impl From<serde_json::Value> for BlockId {
    fn from(id: serde_json::Value) -> Self {
        Self(match id {
            serde_json::Value::String(digest) => block_id(&digest),
            other => other.as_u64().unwrap_or_else(|| block_id(&other.to_string())),
        })
    }
}
