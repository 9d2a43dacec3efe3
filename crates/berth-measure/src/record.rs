//! Records: one measured cell a line, in the JSON Lines format of schemas 1 to 5.

use std::fmt;
use std::path::Path;

use berth_files::{Error, Input, Result, closest, excerpt};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::json;

/// The newest schema, and the one that is written.
pub const SCHEMA: u32 = 5;
/// A long sounding writes a few thousand.
const MAX_RECORDS: usize = 100_000;
pub(crate) const MAX_RECORD_FILE_BYTES: u64 = 64 << 20;
const MAX_RECORD_VALUES: u64 = 5_000_000;
pub(crate) const MAX_BATCH: u32 = 16_384;
pub(crate) const MAX_TOKENS: u32 = 16 << 20;
/// A day.
const MAX_LATENCY_MS: f64 = 86_400e3;

const REQUIRED: [&str; 7] = [
    "silicon",
    "model_name",
    "batch",
    "avg_prompt_tokens",
    "avg_output_tokens",
    "measured_ttft_ms",
    "measured_tpot_ms",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    #[default]
    Measured,
    /// Drawn from the cost model.
    Mock,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Mock { "mock" } else { "measured" })
    }
}

/// `batch` equal requests, sent together to an idle server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(default = "first_schema")]
    pub schema: u32,
    pub silicon: String,
    pub model_name: String,
    #[serde(deserialize_with = "count")]
    pub batch: u32,
    #[serde(deserialize_with = "count")]
    pub avg_prompt_tokens: u32,
    #[serde(deserialize_with = "count")]
    pub avg_output_tokens: u32,
    /// The batch's tail: the longest wait for a first token.
    pub measured_ttft_ms: f64,
    /// The mean over the batch of (last token − first token) / (output tokens − 1).
    pub measured_tpot_ms: f64,
    /// Orders the records in time. `sound` writes seconds since 1970.
    #[serde(default)]
    pub t: f64,
    /// Bytes of one weight.
    #[serde(default = "sixteen_bits")]
    pub w_bytes: f64,
    /// Bytes of one number in the KV cache.
    #[serde(default = "sixteen_bits")]
    pub kv_bytes: f64,
    #[serde(default)]
    pub source: Source,
    #[serde(default = "self_reported")]
    pub silicon_provenance: String,
    pub power_w: Option<f64>,
    pub power_provenance: Option<String>,
    /// Every other key, berth's own and unknown ones alike.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

fn first_schema() -> u32 {
    1
}

fn sixteen_bits() -> f64 {
    2.0
}

pub(crate) fn self_reported() -> String {
    "self_reported".into()
}

/// A mean may have a fraction. What is out of range stays out of range, for [`Record::check`] to name.
fn count<'de, D: Deserializer<'de>>(number: D) -> Result<u32, D::Error> {
    f64::deserialize(number).map(|number| number.round() as u32)
}

impl Record {
    pub fn from_json(json: Value) -> Result<Self> {
        let Value::Object(fields) = json else { return Err(Error::new("a record must be a JSON object")) };
        let lower_case = |(key, value): (String, Value)| {
            let lower = key.to_lowercase();
            let is_known = REQUIRED.contains(&lower.as_str()) || lower == "source" || lower == "schema";
            let value = match value {
                Value::String(source) if lower == "source" => source.trim().to_lowercase().into(),
                value => value,
            };
            (if is_known { lower } else { key }, value)
        };
        let fields: Map<_, _> = fields.into_iter().map(lower_case).collect();
        if let Some(schema) = fields.get("schema")
            && !schema.as_u64().is_some_and(|schema| (1..=u64::from(SCHEMA)).contains(&schema))
        {
            return Err(Error::new(format!(
                "schema {} is not one of 1 to {SCHEMA}",
                excerpt(&schema.to_string())
            ))
            .remedy("a newer schema needs a newer berth"));
        }
        if let Some(key) = REQUIRED.into_iter().find(|&key| fields.get(key).is_none_or(Value::is_null)) {
            let missing = Error::new(format!("the record has no value for `{key}`"));
            let strangers = fields.keys().filter(|found| !REQUIRED.contains(&found.as_str()));
            return Err(match closest(key, strangers) {
                Some(found) => missing.remedy(format!("is {} meant for it?", excerpt(found))),
                None => missing,
            });
        }
        if let Some(key) = REQUIRED[2..].iter().find(|&&key| !fields[key].is_number()) {
            return Err(Error::new(format!("`{key}` is {}, not a number", fields[*key])));
        }
        let record: Self = serde_json::from_value(Value::Object(fields)).map_err(berth_files::json_error)?;
        record.check()?;
        Ok(record)
    }

    fn check(&self) -> Result<()> {
        for (key, value, most) in [
            ("batch", f64::from(self.batch), f64::from(MAX_BATCH)),
            ("avg_prompt_tokens", f64::from(self.avg_prompt_tokens), f64::from(MAX_TOKENS)),
            ("avg_output_tokens", f64::from(self.avg_output_tokens), f64::from(MAX_TOKENS)),
            ("measured_ttft_ms", self.measured_ttft_ms, MAX_LATENCY_MS),
            ("measured_tpot_ms", self.measured_tpot_ms, MAX_LATENCY_MS),
            ("w_bytes", self.w_bytes, 4.0),
            ("kv_bytes", self.kv_bytes, 4.0),
        ] {
            if !(value > 0.0 && value <= most) {
                return Err(Error::new(format!("`{key}` must be above 0 and at most {most}")));
            }
        }
        Ok(())
    }
}

pub fn read(path: impl AsRef<Path>) -> Result<Vec<Record>> {
    parse(Input::open(path, MAX_RECORD_FILE_BYTES)?)
}

/// At least one record, all from one [`Source`].
pub fn parse(input: Input) -> Result<Vec<Record>> {
    let file = input.name().to_owned();
    records(input.text()?).map_err(|error| error.in_file(file))
}

fn records(text: String) -> Result<Vec<Record>> {
    let mut first = None;
    let take = |json| {
        let record = Record::from_json(json)?;
        one_source([*first.get_or_insert(record.source), record.source]).map(|_| record)
    };
    let text = json::strict(text, MAX_RECORD_VALUES)?;
    let records: Vec<_> = json::each(&text, take).take(MAX_RECORDS + 1).collect::<Result<_>>()?;
    match records.len() {
        0 => Err(Error::new("the file has no records")),
        1..=MAX_RECORDS => Ok(records),
        _ => Err(Error::new(format!("the file has more than {MAX_RECORDS} records"))),
    }
}

/// Refuses a mix: mock figures beside measured ones would pass for measurements.
pub fn one_source(sources: impl IntoIterator<Item = Source>) -> Result<Source> {
    let mut sources = sources.into_iter();
    let first = sources.next().unwrap_or_default();
    if sources.any(|source| source != first) {
        return Err(Error::new("mock and measured records are mixed").remedy("use each kind on its own"));
    }
    Ok(first)
}
