//! One layer of a scenario: the options that one source states.

mod declaration;
mod kind;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use berth_files::{did_you_mean, excerpt, parse_duration_s, same_name};
use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::error::{Error, Result};
pub use declaration::{Command, Declaration, declarations};
pub(crate) use declaration::{Fills, TrafficKind};
pub use kind::{Kind, parse_count};

/// Checked values by key. An option that is absent is left to a lower layer, a default or the search.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options(BTreeMap<&'static str, Vec<Value>>);

impl Options {
    /// States an option under any of its names. `null` leaves it open.
    pub fn set(&mut self, name: &str, given: &Value) -> Result<()> {
        let Some(option) = Declaration::find(name) else {
            let hint = did_you_mean(name, declarations().iter().map(|option| &option.key));
            return Err(Error::Usage(format!("unknown option {}{hint}", excerpt(name))));
        };
        if given.is_null() {
            return Ok(());
        }
        let mut values = option.read(given).map_err(|error| error.about(format!("`{}`", option.key)))?;
        if option.negated && same_name(name, &option.flag()) {
            values = vec![Value::Bool(values[0] == false)];
        }
        self.insert(option, values);
        Ok(())
    }

    /// States values that [`Declaration::read`] has checked.
    pub fn insert(&mut self, option: &'static Declaration, values: Vec<Value>) {
        self.0.insert(&option.key, values);
    }

    pub fn remove(&mut self, key: &str) {
        self.0.remove(key);
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// The stated options with their values, in the order of the help.
    pub fn stated(&self) -> impl Iterator<Item = (&'static Declaration, &[Value])> {
        declarations().iter().filter_map(|option| Some((option, self.0.get(&*option.key)?.as_slice())))
    }

    /// Every value of an option.
    pub fn list<T: DeserializeOwned>(&self, key: &str) -> Result<Vec<T>> {
        let values = self.0.get(key).into_iter().flatten();
        values.map(|value| T::deserialize(value).map_err(|error| misfit(key, error))).collect()
    }

    /// The value of an option of which this command takes one.
    pub fn one<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let mut values = self.list(key)?;
        if values.len() > 1 {
            let flag = key.replace('_', "-");
            return Err(Error::invalid(format!("`{key}` lists several values; choose one with --{flag}")));
        }
        Ok(values.pop())
    }

    /// `base` with the fields that these options state.
    pub(crate) fn fill<T: Serialize + DeserializeOwned>(&self, part: Fills, base: T) -> Result<T> {
        let mut fields = serde_json::to_value(&base).map_err(Error::invalid)?;
        let mut filled = base;
        for (option, values) in self.stated() {
            if option.fills != Some(part) || option.read_apart {
                continue;
            }
            let value = match (option.kind, option.repeats) {
                (_, true) => values.into(),
                (Kind::Duration, _) => parse_duration_s(values[0].as_str().unwrap_or_default())?.into(),
                _ => self.one(&option.key)?.unwrap_or_default(),
            };
            fields[option.field.as_ref().unwrap_or(&option.key)] = value;
            // Reading after each field lets the error name the option.
            filled = T::deserialize(&fields).map_err(|error| misfit(&option.key, error))?;
        }
        Ok(filled)
    }

    pub fn retain(&mut self, keep: impl Fn(&Declaration) -> bool) {
        self.0.retain(|key, _| Declaration::find(key).is_some_and(&keep));
    }

    pub(crate) fn states_any(&self, wanted: impl Fn(&Declaration) -> bool) -> bool {
        self.stated().any(|(option, _)| wanted(option))
    }

    /// The kind of traffic that these options give, if they give any.
    pub(crate) fn traffic_kind(&self) -> Option<TrafficKind> {
        if self.has("trace") || self.has("prometheus") {
            Some(TrafficKind::Trace)
        } else if self.has("workload") || self.has("prompt") && self.has("output") {
            Some(TrafficKind::Synthetic)
        } else {
            None
        }
    }

    /// These options in place of the same ones of `lower`.
    pub fn over(&self, lower: &Self) -> Self {
        let mut merged = lower.clone();
        if let Some(kind) = self.traffic_kind() {
            merged.retain(|option| option.only_for.is_none_or(|only| only == kind));
            // The rate of synthetic traffic would otherwise stretch the trace that replaces it.
            if kind == TrafficKind::Trace && lower.traffic_kind() == Some(TrafficKind::Synthetic) {
                merged.remove("rate");
            }
        }
        merged.0.extend(self.0.clone());
        merged
    }

    /// The flags that state these options.
    pub fn flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        for (option, values) in self.stated() {
            let flag = option.flag();
            let words: Vec<String> = values.iter().map(word).collect();
            match option.kind {
                Kind::Switch if values[0] == option.negated => {}
                Kind::SwitchOrRange if values[0] == true => flags.push(format!("--{flag}")),
                Kind::Switch => flags.push(format!("--{flag}")),
                _ if option.searched => flags.push(format!("--{flag}={}", words.join(","))),
                _ => flags.extend(words.iter().map(|word| format!("--{flag}={word}"))),
            }
        }
        flags
    }

    /// The values that may name a file. A name that is no file is a catalog key or a price.
    fn paths_mut(&mut self) -> impl Iterator<Item = (Kind, &mut String)> {
        self.0.iter_mut().flat_map(|(key, values)| {
            let kind = Declaration::find(key).map_or(Kind::Text, |option| option.kind);
            let may_be_a_file = matches!(kind, Kind::Path | Kind::Name | Kind::Prices);
            let texts = values.iter_mut().filter_map(|value| match value {
                Value::String(text) => Some(text),
                _ => None,
            });
            texts.filter(move |text| may_be_a_file && *text != "-").map(move |text| (kind, text))
        })
    }

    /// Every file that these options may read.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.clone().paths_mut().map(|(_, text)| PathBuf::from(&*text)).collect()
    }

    /// Makes the files that are named relative to `folder` reachable from the working directory.
    pub(crate) fn find_files_in(&mut self, folder: &Path) {
        for (kind, text) in self.paths_mut() {
            let path = folder.join(&*text);
            let looks_like_a_file =
                path.extension().is_some_and(|ending| ["toml", "json", "csv"].iter().any(|it| ending == *it));
            if kind == Kind::Path || looks_like_a_file || path.exists() {
                *text = path.to_string_lossy().into_owned();
            }
        }
    }

    /// Names each file that exists by its path from `folder` if it lies beneath it, and else absolutely.
    pub(crate) fn name_files_from(&mut self, folder: Option<&Path>) {
        for (_, text) in self.paths_mut() {
            if let Ok(path) = Path::new(text).canonicalize() {
                let beneath = folder.and_then(|folder| path.strip_prefix(folder).ok());
                let beneath = beneath.map(|rest| if rest == Path::new("") { Path::new(".") } else { rest });
                *text = beneath.unwrap_or(&path).to_string_lossy().into_owned();
            }
        }
    }
}

fn misfit(key: &str, error: serde_json::Error) -> Error {
    berth_files::json_error(error).about(format!("`{key}`")).into()
}

fn word(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(word).collect::<Vec<_>>().join(","),
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    }
}

impl Serialize for Options {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_map(self.stated().map(|(option, values)| match values {
            [one] => (&option.key, one.clone()),
            several => (&option.key, several.into()),
        }))
    }
}
