//! Values and errors across the boundary.

use berth_placement::Error;
use pyo3::exceptions::{PyConnectionError, PyKeyError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

pub(super) fn raised(error: Error) -> PyErr {
    match error {
        Error::Invalid(cause) => PyValueError::new_err(cause),
        Error::Unknown(cause) => PyKeyError::new_err(cause),
        Error::Unavailable(cause) => PyRuntimeError::new_err(cause),
        Error::Callback(error) => error
            .downcast::<PyErr>()
            .map_or_else(|other| PyRuntimeError::new_err(other.to_string()), |own| *own),
    }
}

pub(super) fn refused(error: berth_catalog::Error) -> PyErr {
    match error {
        berth_catalog::Error::Invalid(cause) => PyValueError::new_err(cause),
        berth_catalog::Error::Network(cause) => PyConnectionError::new_err(cause),
    }
}

pub(super) fn invalid(cause: impl ToString) -> PyErr {
    PyValueError::new_err(cause.to_string())
}

/// Carries a user's exception through the core, to be raised as it was.
pub(super) fn calling<T>(call: impl FnOnce() -> PyResult<T>) -> Result<T, Error> {
    call().map_err(|error| Error::Callback(Box::new(error)))
}

/// A Python number as an unsigned integer. Any other number is a `ValueError` with the argument's name.
pub(super) fn whole<T: TryFrom<u64>>(name: &str, number: f64) -> PyResult<T> {
    let fits =
        (number >= 0.0 && number.fract() == 0.0 && number < 1e18).then(|| T::try_from(number as u64).ok());
    fits.flatten().ok_or_else(|| {
        invalid(format!("`{name}` must be a whole number, neither negative nor huge, not {number}"))
    })
}

pub(super) fn field<'py, T: FromPyObjectOwned<'py>>(object: &Bound<'py, PyAny>, name: &str) -> PyResult<T> {
    let value = object.getattr(name)?;
    value.extract().map_err(|_| PyTypeError::new_err(format!("`{name}` has the wrong type: {value:?}")))
}

pub(super) fn count(object: &Bound<'_, PyAny>, name: &str) -> PyResult<u32> {
    whole(name, field(object, name)?)
}

/// A field that holds the name of one of an enum's variants.
pub(super) fn variant<T: serde::de::DeserializeOwned>(object: &Bound<'_, PyAny>, name: &str) -> PyResult<T> {
    let text: String = field(object, name)?;
    serde_json::from_value(text.to_lowercase().into()).map_err(|error| invalid(format!("`{name}`: {error}")))
}

pub(super) fn variant_name(variant: impl serde::Serialize) -> PyResult<String> {
    serde_json::to_value(variant).and_then(serde_json::from_value).map_err(invalid)
}

/// Calls one of the package's classes with keyword arguments.
pub(super) fn instance<'py>(
    module: &str,
    class: &str,
    fields: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyAny>> {
    fields.py().import(module)?.getattr(class)?.call((), Some(fields))
}

/// A dict of a struct's fields under their own names, and then of other values.
macro_rules! fields {
    ($py:expr, $source:ident { $($field:ident),* }, $($name:ident = $value:expr),* $(,)?) => {{
        let fields = pyo3::types::PyDict::new($py);
        $(fields.set_item(stringify!($field), &$source.$field)?;)*
        $(fields.set_item(stringify!($name), $value)?;)*
        fields
    }};
}
pub(super) use fields;
