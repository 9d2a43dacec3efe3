//! A question as plain data, and its TOML and JSON forms.

use std::path::Path;

use berth_files::{excerpt, same_name};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::options::{Declaration, Options};

/// The newest layout of a scenario file. A file need not state it.
pub(crate) const VERSION: u64 = 1;
/// Far more than one cluster serves, and few enough to plan.
pub(crate) const MAX_WORKLOADS: usize = 64;
/// As a list of tables, this key holds the workloads. As text it is an option like any other.
const WORKLOADS: &str = "workload";

/// Workloads, each with a model, its traffic, its targets and whatever is settled about the pool that serves
/// it. What a workload leaves open is searched.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Scenario {
    /// These hold for every workload that does not state them itself.
    #[serde(flatten)]
    pub shared: Options,
    /// Empty if `shared` describes the only workload.
    #[serde(rename = "workload", skip_serializing_if = "Vec::is_empty")]
    pub workloads: Vec<Options>,
}

/// A fault, with the key that has it and the index of the workload that holds the key.
struct Fault {
    error: Error,
    key: String,
    workload: Option<usize>,
}

impl TryFrom<Value> for Scenario {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        Self::read(&value).map_err(|fault| fault.error)
    }
}

impl Scenario {
    /// Reads a scenario file's text. `file` names it in messages.
    pub fn from_toml(file: &str, text: &str) -> Result<Self> {
        let located = |cause: String, offset: Option<usize>| {
            let error = berth_files::Error::new(cause).in_file(file);
            let line =
                offset.map(|offset| text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1);
            Error::from(line.into_iter().fold(error, |error, line| error.at_line(line as u64)))
        };
        let table: Value = toml::from_str(text).map_err(|error| {
            let cause =
                format!("{}; a scenario is TOML, with text in quotes: ttft = \"p99:2s\"", error.message());
            located(cause, error.span().map(|span| span.start))
        })?;
        if table.as_object().is_some_and(Map::is_empty) {
            return Err(located("the file is empty".into(), None));
        }
        Self::read(&table).map_err(|fault| located(fault.error.to_string(), offset_of(&fault, text)))
    }

    pub fn to_toml(&self) -> String {
        toml::to_string(self).expect("options are plain values")
    }

    fn read(value: &Value) -> std::result::Result<Self, Fault> {
        let fault = |cause: String, key: &str| Fault {
            error: Error::Invalid(cause),
            key: key.into(),
            workload: None,
        };
        let mut top =
            value.as_object().ok_or_else(|| fault("a scenario is a table of options".into(), ""))?.clone();
        top.shift_remove("$schema");
        if let Some(version) = top.shift_remove("version").filter(|version| *version != VERSION) {
            let cause =
                format!("the scenario has version {version}, and this berth reads {VERSION}; upgrade berth");
            return Err(fault(cause, "version"));
        }
        let holds_tables = |(key, value): &(&String, &Value)| {
            (same_name(key, WORKLOADS) || same_name(key, "workloads"))
                && (value.is_array() || value.is_object())
        };
        let key = top.iter().find(holds_tables).map(|(key, _)| key.clone());
        let tables = match key.and_then(|key| top.shift_remove(&key)) {
            Some(Value::Array(tables)) => tables,
            one => one.into_iter().collect(),
        };
        if tables.len() > MAX_WORKLOADS {
            return Err(fault(format!("a scenario has at most {MAX_WORKLOADS} workloads"), WORKLOADS));
        }
        let mut scenario = Self { shared: read_options(&top, None)?, workloads: Vec::new() };
        for (index, table) in tables.iter().enumerate() {
            let table =
                table.as_object().ok_or_else(|| fault("each workload is a table".into(), WORKLOADS))?;
            scenario.workloads.push(read_options(table, Some(index))?);
        }
        // One key cannot hold both the tables and a preset for all of them, so the preset moves into each.
        if !scenario.workloads.is_empty() && scenario.shared.has(WORKLOADS) {
            scenario = Self::of(scenario.each_workload());
        }
        Ok(scenario)
    }

    /// The scenario whose workloads each state all of their options.
    pub fn of(mut workloads: Vec<Options>) -> Self {
        match workloads.len() {
            1 => Self { shared: workloads.remove(0), workloads },
            _ => Self { shared: Options::default(), workloads },
        }
    }

    /// The whole of each workload's options.
    pub fn each_workload(&self) -> Vec<Options> {
        if self.workloads.is_empty() {
            return vec![self.shared.clone()];
        }
        self.workloads.iter().map(|own| own.over(&self.shared)).collect()
    }

    fn layers_mut(&mut self) -> impl Iterator<Item = &mut Options> {
        self.workloads.iter_mut().chain([&mut self.shared])
    }

    /// Makes the paths of a scenario that was read from `file` reachable from the working directory.
    pub(crate) fn find_files_beside(&mut self, file: &Path) {
        let folder = file.parent().unwrap_or(Path::new(""));
        self.layers_mut().for_each(|options| options.find_files_in(folder));
    }

    /// Prepares the paths for a file in `folder`, or without one for use from any working directory.
    pub(crate) fn name_files_from(&mut self, folder: Option<&Path>) {
        self.layers_mut().for_each(|options| options.name_files_from(folder));
    }
}

fn read_options(table: &Map<String, Value>, workload: Option<usize>) -> std::result::Result<Options, Fault> {
    let mut options = Options::default();
    for (key, value) in table {
        let read = match Declaration::find(key) {
            Some(option) if !option.belongs_in_a_scenario() => {
                Err(Error::invalid(format!("{} cannot stand in a scenario; give it as a flag", excerpt(key))))
            }
            Some(option) if options.has(&option.key) => {
                Err(Error::invalid(format!("`{}` is given under two names; keep one of them", option.key)))
            }
            _ => options.set(key, value),
        };
        read.map_err(|error| Fault { error, key: key.clone(), workload })?;
    }
    Ok(options)
}

/// Where the key at fault stands in a scenario file.
fn offset_of(fault: &Fault, text: &str) -> Option<usize> {
    use toml::de::{DeTable, DeValue};
    let top = DeTable::parse(text).ok()?.into_inner();
    let table = match fault.workload {
        None => &top,
        Some(index) => top.iter().find_map(|(key, value)| match value.get_ref() {
            _ if !key.get_ref().to_lowercase().starts_with(WORKLOADS) => None,
            DeValue::Array(tables) => tables.get(index)?.get_ref().as_table(),
            table => table.as_table(),
        })?,
    };
    table.keys().find(|key| *key.get_ref() == fault.key).map(|key| key.span().start)
}
