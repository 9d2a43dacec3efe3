//! The kinds of value that options have, and the one spelling in which each is kept.

use std::str::FromStr;

use berth_catalog::{Dtype, Engine};
use berth_files::{
    Error, Result, excerpt, parse_duration_s, parse_number, parse_whole, same_name, thousands,
};
use berth_plan::autoscale::parse_replica_range;
use berth_plan::{Metric, Routing, Target};
use berth_traffic::TimeUnit;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Declaration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// On or off. Its flag takes no value.
    Switch,
    /// On, off, or a range of replicas such as `1..16`. Its flag may go without a value.
    SwitchOrRange,
    /// A whole number from 1 that fits 32 bits.
    Count,
    /// A whole number from 0.
    Whole,
    Number,
    /// A time with its unit, such as `10m`.
    Duration,
    Text,
    /// One of the declaration's `choices`.
    Choice,
    /// A file or folder.
    Path,
    /// A name in the catalog or on the hub, or else a file.
    Name,
    /// A server's URL, which may hold a password and so is never repeated or saved.
    Address,
    Target,
    Dtype,
    Engine,
    Routing,
    TimeUnit,
    /// `KEY=USD` or a price list. A table of keys and prices also serves.
    Prices,
    /// `KEY=N`. A table of keys and counts also serves.
    Chips,
    /// Prices of prompt and output tokens, and perhaps of cached prompt tokens.
    ApiPrice,
}

impl Declaration {
    /// The values that `given` stands for, checked. Text is read as on the command line, so a flag, a TOML
    /// key and a Python keyword all take the same spellings.
    pub fn read(&self, given: &Value) -> Result<Vec<Value>> {
        let several = self.repeats || self.searched;
        match given {
            Value::Array(prices) if self.kind == Kind::ApiPrice => {
                let prices: Vec<String> = prices.iter().map(as_text).collect::<Result<_>>()?;
                Ok(vec![self.read_text(&prices.join(","))?])
            }
            Value::Array(items) if items.is_empty() => Err(Error::new("the list is empty")),
            Value::Array(items) if several && !items.iter().any(Value::is_array) => {
                Ok(items.iter().map(|item| self.read(item)).collect::<Result<Vec<_>>>()?.concat())
            }
            Value::Object(table) if matches!(self.kind, Kind::Prices | Kind::Chips) => {
                let entry = |(key, figure)| self.read_text(&format!("{key}={}", as_text(figure)?));
                table.iter().map(entry).collect()
            }
            // A path may hold a comma, so text that looks like one is not split.
            Value::String(list) if self.searched && !list.contains(['/', '\\']) => {
                list.split(',').map(|item| self.read_text(item.trim())).collect()
            }
            // As text, a fraction such as 1.500 could be taken for a count with a thousands separator.
            Value::Number(number) if self.kind == Kind::Number => Ok(vec![number.clone().into()]),
            Value::Number(number) if number.is_f64() && matches!(self.kind, Kind::Count | Kind::Whole) => {
                match number.as_f64().filter(|number| number.fract() == 0.0) {
                    Some(whole) => Ok(vec![self.read_text(&whole.to_string())?]),
                    None => Err(Error::new(format!("{number} is not a whole number"))),
                }
            }
            one => Ok(vec![self.read_text(&as_text(one)?)?]),
        }
    }

    fn read_text(&self, text: &str) -> Result<Value> {
        match self.kind {
            Kind::Switch => switch(text).map(Value::from),
            Kind::SwitchOrRange => switch(text).map(Value::from).or_else(|_| {
                let range = parse_replica_range(text).map_err(Error::new)?;
                Ok(format!("{}..{}", range.start(), range.end()).into())
            }),
            Kind::Count => parse_count(text).map(Value::from),
            Kind::Whole => parse_whole(text).map(Value::from),
            Kind::Number => parse_number(text).map(Value::from),
            Kind::Duration => parse_duration_s(text).map(|_| text.into()),
            Kind::Text | Kind::Path | Kind::Name | Kind::Address | Kind::Prices => Ok(text.into()),
            Kind::Choice => match self.choices.iter().find(|choice| same_name(choice, text)) {
                Some(choice) => Ok(choice.as_str().into()),
                None => {
                    Err(Error::new(format!("{} is not one of {}", excerpt(text), self.choices.join(", "))))
                }
            },
            Kind::Target => Target::parse(self.metric(), text).map(|_| text.into()).map_err(Error::new),
            Kind::Dtype => parsed::<Dtype>(text),
            Kind::Engine => parsed::<Engine>(text),
            Kind::Routing => parsed::<Routing>(text),
            Kind::TimeUnit => parsed::<TimeUnit>(text),
            Kind::Chips => match text.rsplit_once('=') {
                Some((key, chips)) => Ok(format!("{}={}", key.trim(), parse_count(chips)?).into()),
                None => {
                    Err(Error::new(format!("{} has no count", excerpt(text))).remedy("write h100-sxm=16"))
                }
            },
            Kind::ApiPrice => api_price(text),
        }
    }

    /// What a target option limits.
    pub(crate) fn metric(&self) -> Metric {
        serde_json::from_value(self.key.as_str().into()).expect("a target's key names its metric")
    }
}

fn as_text(value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        Value::Array(_) => Err(Error::new("it takes one value, not a list")),
        Value::Object(_) | Value::Null => Err(Error::new("it takes a number or text")),
    }
}

fn parsed<T: FromStr<Err: ToString> + Serialize>(text: &str) -> Result<Value> {
    serde_json::to_value(text.trim().parse::<T>().map_err(Error::new)?).map_err(Error::new)
}

fn switch(text: &str) -> Result<bool> {
    match &*text.trim().to_ascii_lowercase() {
        "true" | "yes" => Ok(true),
        "false" | "no" => Ok(false),
        _ => Err(Error::new(format!("{} is neither true nor false", excerpt(text)))),
    }
}

/// A count as people type it: `8192` or `8,192`.
pub fn parse_count(text: &str) -> Result<u32> {
    let count = u32::try_from(parse_whole(text)?).ok().filter(|count| *count > 0);
    count.ok_or_else(|| Error::new(format!("must be from 1 to {}", thousands(u32::MAX.into()))))
}

fn api_price(text: &str) -> Result<Value> {
    let price =
        |usd: &str| usd.trim().trim_start_matches('$').parse().ok().filter(|usd: &f64| usd.is_finite());
    match text.split(',').map(price).collect::<Option<Vec<f64>>>() {
        Some(prices) if matches!(prices.len(), 2 | 3) => Ok(prices.into()),
        _ => Err(Error::new("give two prices, as in 0.60,2.40, or a third for cached prompts too")),
    }
}
