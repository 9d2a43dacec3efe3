//! Keyword arguments as the options of a scenario.

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};

use berth_scenario::{Command, Declaration, Kind, Loader, Options, Remark, SavedPlan, declarations};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyList, PyString, PyTuple};
use serde_json::{Map, Value};

use super::{Object, invalid, raised};
use crate::placement::{accelerator_of, model_of};

const MAX_WORKERS: usize = 100_000;
/// The caller of the package's function, above its frame.
const CALLERS_STACK_LEVEL: u32 = 2;
/// The names under which the loader holds a DataFrame and a `Plan`.
const TABLE_NAME: &str = "(a table in Python)";
const PLAN_NAME: &str = "(a plan in Python)";

/// The keyword arguments of a call. One that is `None` counts as absent.
pub(super) struct Keywords<'py> {
    given: Bound<'py, PyDict>,
    /// Those that the function has taken for itself, such as the paths that it writes.
    taken: Vec<&'static str>,
}

/// The options of a call, and a loader that holds the objects among them.
pub(super) struct Question {
    pub(super) options: Options,
    pub(super) loader: Loader,
    remarks: Receiver<Remark>,
}

impl<'py> Keywords<'py> {
    pub(super) fn new(given: Bound<'py, PyDict>) -> Self {
        Self { given, taken: Vec::new() }
    }

    pub(super) fn take<T>(&mut self, name: &'static str) -> PyResult<Option<T>>
    where
        T: for<'a> FromPyObject<'a, 'py, Error: Into<PyErr>>,
    {
        self.taken.push(name);
        let object = self.given.get_item(name)?.filter(|object| !object.is_none());
        let named =
            |error: PyErr| PyTypeError::new_err(format!("`{name}`: {}", error.value(self.given.py())));
        object.map(|object| object.extract().map_err(Into::into).map_err(named)).transpose()
    }

    /// A keyword that is text in a small language of its own, such as a duration.
    pub(super) fn parse<T>(
        &mut self,
        name: &'static str,
        parse: impl Fn(&str) -> berth_files::Result<T>,
    ) -> PyResult<Option<T>> {
        let text = self.take::<Object<'py>>(name)?.map(|object| object.to_string());
        text.map(|text| parse(&text).map_err(|error| invalid(error.about(format!("`{name}`"))))).transpose()
    }

    pub(super) fn workers(&mut self) -> PyResult<Option<usize>> {
        match self.take::<i64>("workers")?.map(|workers| usize::try_from(workers).unwrap_or(0)) {
            Some(0 | MAX_WORKERS..) => {
                Err(invalid(format!("`workers` must be at least 1 and under {MAX_WORKERS}")))
            }
            workers => Ok(workers),
        }
    }

    /// Reads every keyword that was not taken as an option of this command.
    pub(super) fn question(self, command: Command) -> PyResult<Question> {
        let (tell, remarks) = mpsc::channel();
        // A remark that nobody is left to hear is dropped.
        let loader = Loader::new(move |remark| drop(tell.send(remark)));
        let mut question = Question { options: Options::default(), loader, remarks };
        let known = || declarations().iter().filter(|option| option.is_taken_by(command));
        for (name, object) in &self.given {
            let name: String = name.extract()?;
            if self.taken.contains(&&*name) {
                continue;
            }
            let Some(option) = known().find(|option| option.key == name) else {
                let names = known().map(|option| &*option.key).chain(self.taken.iter().copied());
                let hint = berth_files::did_you_mean(&name, names);
                return Err(PyTypeError::new_err(format!("unexpected keyword argument `{name}`{hint}")));
            };
            if !object.is_none() {
                let value = question.value_of(option, &object)?;
                question.options.set(&name, &value).map_err(raised)?;
            }
        }
        Ok(question)
    }
}

impl Question {
    /// Raises what the loader has remarked as Python warnings.
    pub(super) fn warn(&self, py: Python<'_>) -> PyResult<()> {
        let warn = py.import("warnings")?.getattr("warn")?;
        for Remark::Note(text) | Remark::Warning(text) in self.remarks.try_iter() {
            warn.call1((text, py.None(), CALLERS_STACK_LEVEL))?;
        }
        Ok(())
    }

    fn value_of(&mut self, option: &Declaration, object: &Object<'_>) -> PyResult<Value> {
        if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
            let items = object.try_iter()?.map(|item| self.one_value_of(option, &item?));
            return items.collect::<PyResult<Vec<_>>>().map(Value::from);
        }
        self.one_value_of(option, object)
    }

    fn one_value_of(&mut self, option: &Declaration, object: &Object<'_>) -> PyResult<Value> {
        if let Some(name) = self.supply(option, object)? {
            return Ok(name.into());
        }
        if !object.hasattr("items")? {
            return plain_value(&option.key, object);
        }
        let mut table = Map::new();
        for item in object.call_method0("items")?.try_iter()? {
            let (key, value): (String, Object<'_>) = item?.extract()?;
            table.insert(key, plain_value(&option.key, &value)?);
        }
        Ok(table.into())
    }

    /// Hands one of the package's objects to the loader, and gives the name that stands for it there.
    fn supply(&mut self, option: &Declaration, object: &Object<'_>) -> PyResult<Option<String>> {
        let loader = &mut self.loader;
        let name = match (&*option.key, option.kind) {
            ("model", _) if object.hasattr("total_params_b")? => {
                let model = model_of(object)?;
                loader.models.entry(model.name.clone()).insert_entry(model).key().clone()
            }
            (_, Kind::Name) if object.hasattr("peak_tflops")? => {
                let own = accelerator_of(object)?;
                let key = own.silicon.key.clone();
                if loader
                    .silicons
                    .insert(key.clone(), own.silicon.clone())
                    .is_some_and(|other| other != own.silicon)
                {
                    return Err(invalid(format!("two accelerators have the name `{key}`")));
                }
                loader.silicon_profiles.insert(key.clone(), own.profile);
                key
            }
            ("trace", _) if object.is_instance_of::<PyBytes>() => {
                loader.files.insert(TABLE_NAME.into(), object.extract::<&[u8]>()?.into());
                TABLE_NAME.into()
            }
            ("plan", _) if object.hasattr("_saved_json")? => {
                let json: String = object.call_method0("_saved_json")?.extract()?;
                loader.plans.insert(PLAN_NAME.into(), SavedPlan::from_json(&json).map_err(raised)?);
                if let Ok(table) = object.getattr("_table")?.extract::<&[u8]>() {
                    loader.files.entry(TABLE_NAME.into()).or_insert_with(|| table.into());
                }
                PLAN_NAME.into()
            }
            _ => return Ok(None),
        };
        Ok(Some(name))
    }
}

/// From text, a path, a truth value or a number, NumPy's included.
fn plain_value(name: &str, object: &Object<'_>) -> PyResult<Value> {
    if object.is_instance_of::<PyString>() || object.hasattr("__fspath__")? {
        return Ok(object.extract::<PathBuf>()?.to_string_lossy().into());
    }
    if let Ok(truth) = object.cast::<PyBool>() {
        return Ok(truth.is_true().into());
    }
    if let Ok(whole) = object.extract::<u64>() {
        return Ok(whole.into());
    }
    match object.extract::<f64>() {
        Ok(number) if number.is_finite() => Ok(number.into()),
        Ok(number) => Err(invalid(format!("`{name}` is {number}"))),
        Err(_) => Err(PyTypeError::new_err(format!("`{name}` cannot be a {}", object.get_type().name()?))),
    }
}
