//! A scenario file or a saved plan as the question that the page's fields show.

use std::collections::HashSet;

use berth_catalog::{Model, Silicon};
use berth_scenario::{Loader, Options, Result, SavedPlan, Scenario};
use serde_json::Value;

use crate::question::Question;

/// A file to open, by its name.
pub enum Start {
    Scenario(String),
    Plan(String),
}

impl Start {
    /// The question, and the paths that requests may name because this file does.
    pub(crate) fn read_from_disk(&self) -> Result<(Value, HashSet<String>)> {
        let question = self.question(&Loader::new(|_| {}))?;
        let layers = question.scenario.workloads.iter().chain([&question.flags, &question.scenario.shared]);
        let paths = layers.flat_map(Options::paths).filter(|path| path.is_file() || path.is_dir());
        Ok((question.to_json(), paths.map(|path| path.to_string_lossy().into_owned()).collect()))
    }

    pub(crate) fn question(&self, loader: &Loader) -> Result<Question> {
        match self {
            Self::Scenario(name) => {
                let scenario = Scenario::of(loader.scenario(name)?.each_workload());
                Ok(Question { scenario, flags: Options::default() })
            }
            Self::Plan(name) => question_of_plan(name, &loader.plan(name)?),
        }
    }
}

/// A saved plan holds its own model, accelerators, prices and constants. Where those did not come from the
/// catalog, the question names the plan in their place, so their files are not needed again.
fn question_of_plan(name: &str, saved: &SavedPlan) -> Result<Question> {
    let mut workloads = saved.scenario.each_workload();
    let mut flags = Options::default();
    if let [options] = &mut workloads[..] {
        let any_is = |key: &str, is_own: fn(&str) -> bool| -> Result<bool> {
            Ok(options.list::<String>(key)?.iter().any(|value| is_own(value)))
        };
        let own_model = !options.has("model") || any_is("model", |model| Model::find(model).is_err())?;
        let own_silicon = any_is("silicon", |silicon| Silicon::find(silicon).is_err())?;
        let own_prices = own_silicon || any_is("prices", |source| !source.contains('='))?;
        let held_by_plan = [
            ("model", own_model),
            ("silicon", own_silicon),
            ("profile", options.has("profile")),
            ("prices", own_prices),
            ("spot", own_prices),
            ("region", own_prices),
        ];
        for (key, _) in held_by_plan.into_iter().filter(|(_, is_held)| *is_held) {
            options.remove(key);
            flags.set("plan", &name.into())?;
        }
    }
    Ok(Question { scenario: Scenario::of(workloads), flags })
}
