//! A request's scenario, and which of its options is to blame for an error.

use berth_files::excerpt;
use berth_scenario::{Command, Declaration, Kind, Loader, Options, Resolved, Scenario, resolve_scenario};
use serde_json::{Map, Value};

use crate::refusal::{Outcome, Refusal};

/// The options that load something, other than the model, in an order in which none needs a later one.
const LOADED_OPTIONS: [&str; 6] = ["silicon", "profile", "prices", "spot", "region", "own"];

#[derive(Clone)]
pub(crate) struct Question {
    pub(crate) scenario: Scenario,
    /// What the command line would give beside a scenario file: `plan`, and the `name` of one of its workloads.
    pub(crate) flags: Options,
}

impl Question {
    pub(crate) fn read(json: Value) -> Outcome<Self> {
        let Value::Object(mut keys) = json else {
            return Err(Refusal::bad_input("a scenario is a JSON object with the keys of the TOML file"));
        };
        let mut flags = Options::default();
        let has_workloads = keys.get("workload").is_some_and(Value::is_array);
        for key in ["plan"].into_iter().chain(has_workloads.then_some("name")) {
            flags.set(key, &keys.shift_remove(key).unwrap_or_default())?;
        }
        let scenario = Scenario::try_from(Value::Object(keys.clone()))
            .map_err(|error| Refusal::from(error).or_about(unreadable_option(&keys)))?;
        Ok(Self { scenario, flags })
    }

    /// The form that [`Self::read`] takes.
    pub(crate) fn to_json(&self) -> Value {
        let mut json = serde_json::to_value(&self.scenario).expect("options are plain values");
        for (option, values) in self.flags.stated() {
            json[option.key.as_str()] = values[0].clone();
        }
        json
    }

    /// The same question with flags such as `--tp=4` laid over it, from which `keep` has chosen what stays.
    pub(crate) fn with_flags(&self, flags: &[String], keep: impl Fn(&Declaration) -> bool) -> Outcome<Self> {
        let changes = read_flags(flags)?;
        let chosen = self.flags.one::<String>("name")?;
        let mut workloads = self.scenario.each_workload();
        for options in &mut workloads {
            if chosen.is_none() || options.one::<String>("name")? == chosen {
                let dropped: Vec<_> =
                    options.stated().map(|(option, _)| option).filter(|it| !keep(it)).collect();
                dropped.into_iter().for_each(|option| options.remove(&option.key));
                *options = changes.over(options);
            }
        }
        Ok(Self { scenario: Scenario::of(workloads), flags: self.flags.clone() })
    }

    pub(crate) fn resolve<'l>(&self, command: Command, loader: &'l Loader) -> Outcome<Resolved<'l>> {
        resolve_scenario(command, &self.scenario, &self.flags, loader)
            .map_err(|error| Refusal::from(error).or_about(self.unloadable_option(command, loader)))
    }

    /// Loads one more option at a time until that fails. The model is blamed last and is not loaded again,
    /// since the hub may be slow to refuse it.
    fn unloadable_option(&self, command: Command, loader: &Loader) -> Option<&'static str> {
        let loads =
            |options: &Options| resolve_scenario(command, &Scenario::default(), options, loader).is_ok();
        if self.flags.one::<String>("plan").ok()?.is_some_and(|name| loader.plan(&name).is_err()) {
            return Some("plan");
        }
        let workloads = self.scenario.each_workload();
        for options in &workloads {
            let mut tried = Options::default();
            for key in LOADED_OPTIONS {
                if let Some((option, values)) = options.stated().find(|(option, _)| option.key == key) {
                    tried.insert(option, values.to_vec());
                    if !loads(&tried) {
                        return Some(key);
                    }
                }
            }
            if let Some((address, _)) = options.stated().find(|(option, _)| option.kind == Kind::Address) {
                return Some(address.key.as_str());
            }
        }
        workloads.iter().any(|options| options.has("model")).then_some("model")
    }

    /// Blames the first option that the message names, preferring one that the question states.
    pub(crate) fn blame(&self, refusal: Refusal) -> Refusal {
        let workloads = self.scenario.each_workload();
        let is_stated = |key: &&str| workloads.iter().any(|options| options.has(key));
        let named = options_named_in(&refusal.message);
        let mut traces = workloads.iter().filter_map(|options| options.one::<String>("trace").ok()?);
        let names_trace = traces.any(|trace| refusal.message.contains(&trace));
        let stated = named.iter().copied().find(is_stated);
        refusal.or_about(stated.or(names_trace.then_some("trace")).or(named.first().copied()))
    }
}

/// The first option whose value cannot be read, at the top or in a workload.
fn unreadable_option(keys: &Map<String, Value>) -> Option<&'static str> {
    keys.iter().find_map(|(key, value)| match value {
        Value::Array(tables) if tables.iter().any(Value::is_object) => {
            tables.iter().find_map(|table| unreadable_option(table.as_object()?))
        }
        _ => {
            let option = Declaration::find(key)?;
            Options::default().set(key, value).is_err().then_some(option.key.as_str())
        }
    })
}

/// Messages name an option as `--max-model-len`, or by its key in backticks.
fn options_named_in(message: &str) -> Vec<&'static str> {
    let words = message.split(|c: char| !c.is_ascii_alphanumeric() && !"-_`".contains(c));
    let names = words.filter(|word| word.starts_with('`') || word.starts_with("--"));
    names
        .filter_map(|word| Declaration::find(word.trim_matches(['`', '-'])))
        .map(|it| it.key.as_str())
        .collect()
}

/// Reads `--key=value`, `--key value` and `--switch`.
fn read_flags(flags: &[String]) -> Outcome<Options> {
    let mut given = Map::new();
    let mut words = flags.iter().peekable();
    while let Some(word) = words.next() {
        let flag = word
            .strip_prefix("--")
            .ok_or_else(|| Refusal::bad_input(format!("{} is no flag", excerpt(word))))?;
        let (name, value) = match flag.split_once('=') {
            Some(both) => both,
            None => (flag, words.next_if(|next| !next.starts_with("--")).map_or("true", String::as_str)),
        };
        let value = match given.shift_remove(name) {
            Some(Value::Array(earlier)) => earlier.into_iter().chain([value.into()]).collect(),
            Some(earlier) => Value::Array(vec![earlier, value.into()]),
            None => value.into(),
        };
        given.insert(name.to_owned(), value);
    }
    Ok(Scenario::try_from(Value::Object(given))?.shared)
}
