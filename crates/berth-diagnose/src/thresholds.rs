//! The numbers that the rules compare with: `data/thresholds.json`, overridden value by value.

use berth_files::{Error, Result, did_you_mean, excerpt};
use serde::Serialize;
use serde_json::Value;

use crate::trace::check_version;

const DEFAULTS: &str = include_str!("../data/thresholds.json");

/// Thresholds with these endings are shares of 1.
const SHARES: [&str; 3] = ["_share", "_use", "_usage"];

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Thresholds(Value);

impl Default for Thresholds {
    fn default() -> Self {
        Self(serde_json::from_str(DEFAULTS).expect("the checked-in thresholds are JSON"))
    }
}

impl Thresholds {
    /// The built-in thresholds, with those of a user's file in their place if there is one.
    pub fn load(overrides: Option<&std::path::Path>) -> Result<Self> {
        let Some(path) = overrides else { return Ok(Self::default()) };
        Self::with_overrides(&berth_files::read_text(path)?).map_err(|error| error.in_file(path.display()))
    }

    /// The defaults, with the values that this JSON text names replaced.
    pub fn with_overrides(text: &str) -> Result<Self> {
        let overrides: Value = berth_files::parse_json(text)?;
        if let Some(version) = overrides.get("schema_version").and_then(Value::as_u64) {
            check_version("thresholds file", u32::try_from(version).unwrap_or(u32::MAX))?;
        }
        let mut thresholds = Self::default();
        merge(&mut thresholds.0, &overrides, "")?;
        Ok(thresholds)
    }

    /// The value at a dotted path such as `kv.high_usage`.
    pub(crate) fn get(&self, path: &str) -> f64 {
        let value = path.split('.').fold(&self.0, |value, key| &value[key]);
        value.as_f64().unwrap_or_else(|| panic!("data/thresholds.json has no {path}"))
    }
}

fn merge(default: &mut Value, given: &Value, path: &str) -> Result<()> {
    let Value::Object(defaults) = default else {
        let most = if SHARES.iter().any(|ending| path.ends_with(ending)) { 1.0 } else { 1e9 };
        if !given.as_f64().is_some_and(|value| (0.0..=most).contains(&value)) {
            let cause = format!("`{path}` is {}", excerpt(&given.to_string()));
            return Err(Error::new(cause).remedy(format!("give a number from 0 to {most}")));
        }
        *default = given.clone();
        return Ok(());
    };
    let known: Vec<_> = defaults.keys().cloned().collect();
    let place = if path.is_empty() { "the file".into() } else { format!("`{path}`") };
    let keys = known.join(", ");
    let given =
        given.as_object().ok_or_else(|| Error::new(format!("{place} must be an object of {keys}")))?;
    for (key, value) in given {
        let default = defaults.get_mut(key).ok_or_else(|| {
            let hint = did_you_mean(key, &known);
            Error::new(format!("unknown threshold {} ({place} has {keys}){hint}", excerpt(key)))
        })?;
        merge(default, value, format!("{path}.{key}").trim_start_matches('.'))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_override_leaves_its_neighbours_alone() {
        let thresholds = Thresholds::with_overrides(r#"{"kv": {"high_usage": 0.8}}"#).unwrap();
        assert_eq!((thresholds.get("kv.high_usage"), thresholds.get("kv.min_usage")), (0.8, 0.5));
    }

    #[test]
    fn a_bad_override_names_its_cause() {
        for (text, cause) in [
            (r#"{"kv": {"high_usag": 0.8}}"#, "did you mean `high_usage`"),
            (r#"{"kv": {"high_usage": 90}}"#, "from 0 to 1"),
            (r#"{"queue": {"min_growth_requests": -1}}"#, "`queue.min_growth_requests` is `-1`"),
            (r#"{"kv": 1}"#, "must be an object"),
            (r#"{"schema_version": 2}"#, "schema_version 2"),
        ] {
            let error = Thresholds::with_overrides(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
