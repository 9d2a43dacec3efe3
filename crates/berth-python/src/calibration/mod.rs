//! `_berth._native.calibration`. Records cross as JSON text, so that unknown keys cross with them.

use std::path::PathBuf;

use berth_fit::{CalibrateOptions, Calibrated};
use berth_measure::record::{self, Record};
use berth_measure::{Given, Measurements};
use berth_placement::Accelerator;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::placement::{accelerator_of, model_of, silicon_profile};

fn invalid(error: berth_files::Error) -> PyErr {
    PyValueError::new_err(error.to_string())
}

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("plain data")
}

fn parse(json: &str) -> PyResult<Record> {
    berth_files::parse_json(json).and_then(Record::from_json).map_err(invalid)
}

/// At least one record, all from one source.
fn parse_all(records: &[String]) -> PyResult<Vec<Record>> {
    let records: Vec<_> = records.iter().map(|json| parse(json)).collect::<PyResult<_>>()?;
    record::one_source(records.iter().map(|record| record.source)).map_err(invalid)?;
    if records.is_empty() { Err(PyValueError::new_err("there are no records")) } else { Ok(records) }
}

#[pyfunction]
fn check_records(records: Vec<String>) -> PyResult<()> {
    parse_all(&records).map(drop)
}

#[pyfunction]
fn read_records(path: PathBuf) -> PyResult<Vec<String>> {
    Ok(record::read(path).map_err(invalid)?.iter().map(to_json).collect())
}

#[pyfunction]
fn write_records(records: Vec<String>, path: PathBuf) -> PyResult<()> {
    let lines: String = parse_all(&records)?.iter().map(|record| to_json(record) + "\n").collect();
    berth_files::write(path, lines).map_err(invalid)
}

/// One accelerator on its own records: the fitted `SiliconProfile`, its fit as JSON, and the warnings.
#[pyfunction]
fn calibrate<'py>(
    py: Python<'py>,
    prior: &Bound<'py, PyAny>,
    records: Vec<String>,
    models: Vec<Bound<'py, PyAny>>,
    holdout_frac: f64,
) -> PyResult<(Bound<'py, PyAny>, String, Vec<String>)> {
    let Accelerator { silicon, profile } = accelerator_of(prior)?;
    let own_models = models.iter().map(model_of).collect::<PyResult<_>>()?;
    let mut records = parse_all(&records)?;
    // A fleet's key need not be its profile's name.
    records.iter_mut().for_each(|record| record.silicon.clone_from(&silicon.key));
    let fit = || {
        let given = Given { silicon: Some(silicon.clone()), own_models, ..Given::default() };
        let measurements = Measurements::of_records(&records, &given)?;
        let options = CalibrateOptions { holdout_frac, ..CalibrateOptions::default() };
        let calibrated = measurements.calibrate(&profile, &options, Some(&berth_plan::simulate_cases))?;
        Ok((calibrated, measurements.tail_note().into_iter().chain(measurements.warnings).collect()))
    };
    let (Calibrated { profile, silicon: fits, .. }, warnings) = py.detach(fit).map_err(invalid)?;
    Ok((silicon_profile(py, &Accelerator { silicon, profile })?, to_json(&fits[0]), warnings))
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("SCHEMA", record::SCHEMA)?;
    module.add_function(wrap_pyfunction!(check_records, module)?)?;
    module.add_function(wrap_pyfunction!(read_records, module)?)?;
    module.add_function(wrap_pyfunction!(write_records, module)?)?;
    module.add_function(wrap_pyfunction!(calibrate, module)?)
}
