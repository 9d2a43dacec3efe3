//! Traces in JSON: an object a line, or an array of objects. Only the wanted keys are built.

use std::fmt;
use std::io::Read;

use berth_files::{Error, Input, Moment, Result, excerpt, json_error};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::clock::Time;
use super::collect::{Collector, block_id, tokens};
use super::fields::Fields;
use crate::{Request, Traffic};

/// An array is held in memory whole; a larger trace has to be JSON Lines.
const MAX_ARRAY_BYTES: u64 = 256 << 20;

/// A longer dotted key is ignored.
const MAX_KEY_BYTES: usize = 200;

pub(super) fn read_lines(input: Input<'_>, traffic: &Traffic) -> Result<Collector> {
    let mut lines = input.json_lines();
    let first: Map<String, Value> = lines.next_value()?.unwrap_or_default();
    let mut reader = Reader::new(&first, traffic).map_err(|error| lines.locate(error))?;
    reader.object().deserialize(Value::Object(first)).map_err(|error| lines.locate(json_error(error)))?;
    loop {
        reader.add().map_err(|error| lines.locate(error))?;
        if lines.next_with(reader.object())?.is_none() {
            return Ok(reader.collector);
        }
    }
}

pub(super) fn read_array(input: Input<'_>, traffic: &Traffic) -> Result<Collector> {
    let mut bytes = Vec::new();
    input.into_reader().take(MAX_ARRAY_BYTES).read_to_end(&mut bytes).map_err(Error::new)?;
    if bytes.len() as u64 == MAX_ARRAY_BYTES {
        return Err(Error::new(format!(
            "the array is larger than the limit of {} MiB",
            MAX_ARRAY_BYTES >> 20
        ))
        .remedy("write one object a line, as `jq -c '.[]'` does"));
    }
    let elements = bytes.trim_ascii_start()[1..].trim_ascii_start();
    if elements.starts_with(b"]") {
        return Err(Error::new("the trace has no requests"));
    }
    let first = de::Deserialize::deserialize(&mut serde_json::Deserializer::from_slice(elements));
    let mut reader = Reader::new(&first.map_err(json_error)?, traffic)?;
    let mut json = serde_json::Deserializer::from_slice(&bytes);
    json.deserialize_seq(&mut reader).and_then(|()| json.end()).map_err(json_error)?;
    Ok(reader.collector)
}

struct Reader {
    /// The dotted keys of the first object.
    keys: Vec<String>,
    fields: Fields,
    /// The values of the wanted keys in the current object, in the order of `keys`.
    values: Vec<Value>,
    collector: Collector,
}

impl Reader {
    fn new(first: &Map<String, Value>, traffic: &Traffic) -> Result<Self> {
        let mut keys = Vec::new();
        dotted_keys(first, "", &mut keys);
        let fields = Fields::find(&keys, traffic)?;
        let (values, collector) = (vec![Value::Null; keys.len()], Collector::new(&fields, traffic));
        Ok(Self { keys, fields, values, collector })
    }

    fn object(&mut self) -> Object<'_> {
        Object { reader: self, path: String::new() }
    }

    fn wanted(&self) -> impl Iterator<Item = usize> {
        let Fields { time, prompt, output, hashes, block_tokens, .. } = self.fields;
        [Some(prompt), Some(output), time, hashes, block_tokens].into_iter().flatten()
    }

    fn add(&mut self) -> Result<()> {
        let Fields { time, prompt, output, block_tokens, .. } = self.fields;
        let Self { keys, values, collector, .. } = self;
        let about = |place: usize, error: Error| error.about(format_args!("key {}", excerpt(&keys[place])));
        let length = |place: usize| length(&values[place]).map_err(|error| about(place, error));
        let mut arrival_s = |place: usize| {
            let seconds = instant(&values[place]).and_then(|time| collector.clock.since_first_s(time));
            seconds.map_err(|error| about(place, error))
        };
        let request =
            Request::from((time.map_or(Ok(0.0), &mut arrival_s)?, length(prompt)?, length(output)?));
        if let (None, Some(place)) = (collector.block_tokens, block_tokens) {
            collector.block_tokens = Some(length(place)?).filter(|&size| size > 0);
        }
        values.fill(Value::Null);
        collector.add(request)
    }
}

fn dotted_keys(object: &Map<String, Value>, path: &str, keys: &mut Vec<String>) {
    for (key, value) in object.iter().filter(|(key, _)| path.len() + key.len() <= MAX_KEY_BYTES) {
        match value {
            Value::Object(inner) => dotted_keys(inner, &format!("{path}{key}."), keys),
            _ => keys.push(format!("{path}{key}")),
        }
    }
}

fn length(value: &Value) -> Result<u32> {
    tokens(match value {
        Value::Null => return Err(Error::new("the value is missing")),
        Value::String(text) => berth_files::parse_whole(text)?,
        other => other.as_u64().map_or_else(|| berth_files::parse_whole(&other.to_string()), Ok)?,
    })
}

fn instant(value: &Value) -> Result<Time> {
    match value {
        Value::Null => Err(Error::new("the value is missing")),
        Value::String(text) => berth_files::parse_number(text).map(Time::Number).or_else(|_| {
            let ns = berth_files::parse_timestamp_ns(text)?;
            Ok(Time::Date(Moment { month_first_ns: ns, day_first_ns: ns }))
        }),
        other => other.as_f64().map(Time::Number).ok_or_else(|| Error::new("the value is not a time")),
    }
}

impl<'de> Visitor<'de> for &mut Reader {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of requests")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut requests: A) -> Result<(), A::Error> {
        while requests.next_element_seed(self.object())?.is_some() {
            self.add().map_err(de::Error::custom)?;
        }
        Ok(())
    }
}

/// A request, or an object inside one at this dotted path.
struct Object<'r> {
    reader: &'r mut Reader,
    path: String,
}

impl<'de> DeserializeSeed<'de> for Object<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Object<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with a request's fields")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let Self { reader, path } = self;
        while let Some(mut key) = entries.next_key::<String>()? {
            key.insert_str(0, &path);
            let inside =
                |place: usize| reader.keys[place].strip_prefix(&key).is_some_and(|k| k.starts_with('.'));
            let place = reader.wanted().find(|&place| reader.keys[place] == key);
            match place {
                Some(_) if place == reader.fields.hashes => {
                    let ids = entries.next_value::<Option<Vec<BlockId>>>()?;
                    reader.collector.ids.extend(ids.into_iter().flatten().map(|id| id.0));
                }
                Some(place) => reader.values[place] = entries.next_value()?,
                None if reader.wanted().any(inside) => {
                    entries.next_value_seed(Object { reader, path: key + "." })?
                }
                None => drop(entries.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

/// A number of either sign, or a digest.
#[derive(serde::Deserialize)]
#[serde(from = "Value")]
struct BlockId(u64);

impl From<Value> for BlockId {
    fn from(id: Value) -> Self {
        Self(match id {
            Value::String(digest) => block_id(&digest),
            other => other.as_u64().unwrap_or_else(|| block_id(&other.to_string())),
        })
    }
}
