//! `_berth._native.planning`: `plan`, `replay` and `sweep`. Results cross as JSON and text.

mod job;
mod options;
mod session;
mod work;

use std::path::PathBuf;

use berth_files::Input;
use berth_fit::CaseTable;
use berth_plan::{Error, SavedPlan};
use berth_report::{ReplayFiles, html, planning};
use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use job::Demand;
use options::Options;

type Object<'py> = Bound<'py, PyAny>;

fn invalid(cause: impl ToString) -> PyErr {
    PyValueError::new_err(cause.to_string())
}

fn raised(error: Error) -> PyErr {
    match error {
        Error::Invalid(cause) => PyValueError::new_err(cause),
        Error::Unwritable(cause) => PyOSError::new_err(cause),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
    }
}

fn json(value: &impl serde::Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(invalid)
}

fn unstyled(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

/// The plan as JSON and as text.
#[pyfunction]
fn plan(
    model: &Object<'_>,
    options: Bound<'_, PyDict>,
    spread: Option<Object<'_>>,
) -> PyResult<(String, String)> {
    let (py, mut options) = (model.py(), Options::new(options));
    let job = job::plan_job(model, &mut options)?;
    let (out, page): (Option<PathBuf>, Option<PathBuf>) = (options.take("out")?, options.take("html")?);
    berth_files::spare_inputs(options.inputs()?, out.iter().chain(&page)).map_err(invalid)?;
    let workers = options.workers()?;
    let demand = Demand::new(options, &job.model, &job.layout, Vec::new())?;
    let plan = session::run(py, spread, workers, |session| {
        let interrupted = || session.is_interrupted();
        let workload = demand.workload(&interrupted);
        let plan = berth_plan::plan(&job, &workload, session)?;
        if let Some((path, pick)) = out.as_ref().zip(plan.pick.as_ref()) {
            SavedPlan::new(pick, &plan.traffic).save(path)?;
        }
        if let Some(path) = page {
            berth_files::write(path, html::plan(&plan, plan.replay_shown(&workload)?.as_ref()))
                .map_err(|error| Error::Unwritable(error.to_string()))?;
        }
        Ok(plan)
    })?;
    let mut notes = Vec::from_iter(plan.unpriced_note());
    notes.extend((plan.targets != demand.targets).then(|| {
        format!(
            "no target bounds the wait for a first token, so {} under {} ms is assumed",
            plan.targets[0].label(),
            plan.targets[0].limit_ms
        )
    }));
    job::warn(py, &notes)?;
    Ok((json(&plan)?, unstyled(&planning::plan(&plan, out.as_deref()))))
}

/// The replay as JSON and as text, and its requests as CSV.
#[pyfunction]
fn replay(
    py: Python<'_>,
    model: Option<Object<'_>>,
    options: Bound<'_, PyDict>,
) -> PyResult<(String, String, Vec<u8>)> {
    let mut options = Options::new(options);
    let (deployment, targets) = job::deployment(model.as_ref(), &mut options)?;
    let slowdown = options.take("slowdown")?.unwrap_or(1.0);
    let interval = options.take::<String>("metrics_interval")?;
    let files = ReplayFiles {
        requests_out: options.take("requests_out")?,
        emit_program: options.take("emit_program")?,
        metrics_out: options.take("metrics_out")?,
        metrics_interval_s: interval
            .map_or(Ok(berth_diagnose::DEFAULT_INTERVAL_S), |text| berth_files::parse_duration_s(&text))
            .map_err(invalid)?,
        html: options.take("html")?,
    };
    berth_files::spare_inputs(options.inputs()?, files.paths()).map_err(invalid)?;
    let demand = Demand::new(options, &deployment.model, &deployment.serving.layout, targets)?;
    let traffic = demand.trace.summary();
    let replay = session::run(py, None, None, |session| {
        files.replay(&deployment, &demand.workload(&|| session.is_interrupted()), slowdown)
    })?;
    let mut requests = Vec::new();
    berth_plan::write_requests_csv(&replay.served, &mut requests)?;
    Ok((json(&replay)?, unstyled(&planning::replay(&replay, &traffic, demand.concurrency)), requests))
}

/// The predictions as JSON, and the table with them as CSV. `cases` is a path, or CSV as bytes.
#[pyfunction]
fn sweep(
    cases: &Object<'_>,
    options: Bound<'_, PyDict>,
    spread: Option<Object<'_>>,
) -> PyResult<(String, String)> {
    let (py, mut options) = (cases.py(), Options::new(options));
    let (models, profile) = (options.take::<PathBuf>("models")?, job::profile(&mut options)?);
    let workers = options.workers()?;
    options.finish()?;
    let table = match cases.extract::<&[u8]>() {
        Ok(csv) => {
            Input::from_bytes("cases", csv).and_then(|input| CaseTable::from_input(input, models.as_deref()))
        }
        Err(_) => CaseTable::read(&cases.extract::<PathBuf>()?, models.as_deref()),
    };
    let table = table.map_err(invalid)?;
    let predictions =
        session::run(py, spread, workers, |session| work::sweep(&table.rows, &profile, session))?;
    Ok((json(&planning::sweep_rows(&table, &predictions))?, planning::sweep_csv(&table, &predictions)))
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(plan, module)?)?;
    module.add_function(wrap_pyfunction!(replay, module)?)?;
    module.add_function(wrap_pyfunction!(sweep, module)?)?;
    module.add_function(wrap_pyfunction!(work::work, module)?)
}
