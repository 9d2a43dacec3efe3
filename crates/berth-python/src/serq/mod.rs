//! `_berth._native.serq`, which the `pyserq` package re-exports.

mod program;
mod report;
mod rng;
mod rows;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// The versions of the compiled form and of the report that go with this dialect of serQ.
const IR_VERSION: u32 = 13;
const REPORT_VERSION: u32 = 1;

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", berth_sim::SERQ_VERSION)?;
    module.add("IR_VERSION", IR_VERSION)?;
    module.add("REPORT_VERSION", REPORT_VERSION)?;
    module.add_function(wrap_pyfunction!(program::compile, module)?)?;
    module.add_function(wrap_pyfunction!(program::run, module)?)?;
    module.add_function(wrap_pyfunction!(program::read_trace, module)?)?;
    module.add_function(wrap_pyfunction!(program::draw, module)?)?;
    module.add_class::<program::Program>()?;
    module.add_class::<report::Report>()?;
    module.add_class::<rows::Observe>()?;
    module.add_class::<rows::Gauge>()?;
    module.add_class::<rows::Claim>()?;
    module.add_class::<rows::Stage>()?;
    module.add_class::<rows::Pool>()?;
    module.add_class::<rng::Rng>()
}

fn value_error(cause: impl ToString) -> PyErr {
    PyValueError::new_err(cause.to_string())
}
