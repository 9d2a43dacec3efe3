//! Keyword arguments, read by name into the core's types.

use std::path::PathBuf;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyList, PyString, PyTuple};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Object, invalid};

const MAX_WORKERS: usize = 100_000;

/// An option that is `None` counts as absent.
pub(super) struct Options<'py> {
    given: Bound<'py, PyDict>,
    known: Vec<String>,
}

impl<'py> Options<'py> {
    pub(super) fn new(given: Bound<'py, PyDict>) -> Self {
        Self { given, known: Vec::new() }
    }

    pub(super) fn py(&self) -> Python<'py> {
        self.given.py()
    }

    /// An option is handed out once.
    pub(super) fn object(&mut self, name: &str) -> PyResult<Option<Object<'py>>> {
        if self.known.iter().any(|known| known == name) {
            return Ok(None);
        }
        self.known.push(name.to_owned());
        Ok(self.given.get_item(name)?.filter(|object| !object.is_none()))
    }

    /// The items of a list or tuple, or else the one value.
    pub(super) fn objects(&mut self, name: &str) -> PyResult<Vec<Object<'py>>> {
        match self.object(name)? {
            Some(many) if many.is_instance_of::<PyList>() || many.is_instance_of::<PyTuple>() => {
                let items: Vec<_> = many.try_iter()?.collect::<PyResult<_>>()?;
                if items.is_empty() { Err(invalid(format!("`{name}` is empty"))) } else { Ok(items) }
            }
            one => Ok(one.into_iter().collect()),
        }
    }

    pub(super) fn take<T: DeserializeOwned>(&mut self, name: &str) -> PyResult<Option<T>> {
        self.object(name)?.map(|object| convert(name, &object)).transpose()
    }

    pub(super) fn list<T: DeserializeOwned>(&mut self, name: &str) -> PyResult<Vec<T>> {
        self.objects(name)?.iter().map(|object| convert(name, object)).collect()
    }

    /// `base`, with each field replaced by the option of the same name.
    pub(super) fn over<T: Serialize + DeserializeOwned>(&mut self, base: T) -> PyResult<T> {
        let mut fields: Map<_, _> =
            serde_json::to_value(&base).and_then(serde_json::from_value).map_err(invalid)?;
        let mut changed = base;
        for name in fields.keys().cloned().collect::<Vec<_>>() {
            if let Some(value) = self.take(&name)? {
                fields.insert(name.clone(), value);
                changed = from_value(&name, fields.clone().into())?;
            }
        }
        Ok(changed)
    }

    /// The files that the options may name for reading.
    pub(super) fn inputs(&self) -> PyResult<Vec<PathBuf>> {
        let (mut afresh, mut paths) = (Self::new(self.given.clone()), Vec::new());
        for name in ["plan", "profile", "prices", "silicon", "prefill_silicon", "trace"] {
            paths.extend(afresh.objects(name)?.iter().filter_map(|object| object.extract::<PathBuf>().ok()));
        }
        Ok(paths)
    }

    pub(super) fn workers(&mut self) -> PyResult<Option<usize>> {
        match self.take("workers")? {
            Some(0 | MAX_WORKERS..) => {
                Err(invalid(format!("`workers` must be at least 1 and under {MAX_WORKERS}")))
            }
            workers => Ok(workers),
        }
    }

    /// Refuses any option that nothing has asked for.
    pub(super) fn finish(self) -> PyResult<()> {
        let given: Vec<String> = self.given.keys().extract()?;
        given.iter().find(|name| !self.known.contains(name)).map_or(Ok(()), |name| {
            let hint = berth_files::did_you_mean(name, &self.known);
            Err(PyTypeError::new_err(format!("unexpected keyword argument `{name}`{hint}")))
        })
    }
}

fn from_value<T: DeserializeOwned>(name: &str, value: Value) -> PyResult<T> {
    serde_json::from_value(value)
        .map_err(|error| invalid(berth_files::json_error(error).about(format!("`{name}`"))))
}

/// From text, a path, a truth value or a number, NumPy's included.
pub(super) fn convert<T: DeserializeOwned>(name: &str, object: &Object<'_>) -> PyResult<T> {
    let value = if object.is_instance_of::<PyString>() || object.hasattr("__fspath__")? {
        Value::from(object.extract::<PathBuf>()?.to_string_lossy())
    } else if let Ok(truth) = object.cast::<PyBool>() {
        Value::from(truth.is_true())
    } else if let Ok(whole) = object.extract::<u64>() {
        Value::from(whole)
    } else {
        match object.extract::<f64>() {
            Ok(number) if !number.is_finite() => return Err(invalid(format!("`{name}` is {number}"))),
            Ok(number) if number.fract() == 0.0 && number.abs() < 1e15 => Value::from(number as i64),
            Ok(number) => Value::from(number),
            Err(_) => {
                return Err(PyTypeError::new_err(format!(
                    "`{name}` cannot be a {}",
                    object.get_type().name()?
                )));
            }
        }
    };
    from_value(name, value)
}
