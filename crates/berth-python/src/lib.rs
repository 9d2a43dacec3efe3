//! Python bindings: `_berth._native`, with one submodule for each part of the product.

mod calibration;
mod deploying;
mod placement;
mod planning;
mod serq;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the `berth` command line and gives its exit status.
#[pyfunction]
fn berth(py: Python<'_>, args: Vec<OsString>) -> u8 {
    py.detach(|| berth_cli::berth(args))
}

/// Runs the `ibl` command line and gives its exit status.
#[pyfunction]
fn ibl(py: Python<'_>, args: Vec<OsString>) -> u8 {
    py.detach(|| berth_cli::ibl(args))
}

#[pymodule]
fn _native(native: &Bound<'_, PyModule>) -> PyResult<()> {
    native.add("__version__", env!("CARGO_PKG_VERSION"))?;
    native.add_function(wrap_pyfunction!(berth, native)?)?;
    native.add_function(wrap_pyfunction!(ibl, native)?)?;
    calibration::register(&submodule(native, "calibration")?)?;
    deploying::register(&submodule(native, "deploying")?)?;
    placement::register(&submodule(native, "placement")?)?;
    planning::register(&submodule(native, "planning")?)?;
    serq::register(&submodule(native, "serq")?)
}

/// A submodule that `import` and `pickle` can find by name.
fn submodule<'py>(native: &Bound<'py, PyModule>, name: &str) -> PyResult<Bound<'py, PyModule>> {
    let path = format!("_berth._native.{name}");
    let module = PyModule::new(native.py(), &path)?;
    native.add(name, &module)?;
    native.py().import("sys")?.getattr("modules")?.set_item(path, &module)?;
    Ok(module)
}
