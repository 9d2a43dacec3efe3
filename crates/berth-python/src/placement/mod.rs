//! `_berth._native.placement`. Python's dataclasses are read by their attributes and built by name.

mod client;
mod queueing;
mod specs;
mod values;

use pyo3::prelude::*;

pub(crate) use specs::{accelerator_of, model_of, silicon_profile};

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    specs::register(module)?;
    client::register(module)?;
    queueing::register(module)
}
