//! `_berth._native.planning`: the commands that take a scenario, and `sweep`. Results cross as JSON and text.

mod options;
mod session;
mod work;

use std::path::PathBuf;

use berth_answers::{Answer, DiagnoseFiles, MetricsSource, PlanFiles, ReplayFiles};
use berth_files::Input;
use berth_fit::CaseTable;
use berth_physics::Profile;
use berth_report::planning;
use berth_scenario::{Command, Error, Resolved, SavedPlan};
use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use options::Keywords;
use session::Session;

type Object<'py> = Bound<'py, PyAny>;

fn invalid(cause: impl ToString) -> PyErr {
    PyValueError::new_err(cause.to_string())
}

pub(crate) fn raised(error: Error) -> PyErr {
    match error {
        Error::Invalid(cause) => PyValueError::new_err(cause),
        Error::Usage(cause) => PyTypeError::new_err(cause),
        Error::Failed(cause) => PyOSError::new_err(cause),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
    }
}

/// The answer as JSON and as text without colour.
fn plain(answer: Answer) -> (String, String) {
    (answer.json, anstream::adapter::strip_str(&answer.text).to_string())
}

/// Resolves the keywords and does a command's work, away from the interpreter's thread.
fn run<T: Send>(
    py: Python<'_>,
    command: Command,
    mut keywords: Keywords<'_>,
    spread: Option<Object<'_>>,
    work: impl FnOnce(&Resolved, &Session<'_>) -> berth_scenario::Result<T> + Send,
) -> PyResult<T> {
    let workers = if command.searches() { keywords.workers()? } else { None };
    let question = keywords.question(command)?;
    let (options, loader) = (&question.options, &question.loader);
    let result = session::run(py, spread, workers, |session| {
        work(&berth_scenario::resolve(command, options, loader)?, session)
    })?;
    question.warn(py)?;
    Ok(result)
}

/// The answer, the saved plan if there is a pick, and the page.
type PlanParts = ((String, String), Option<String>, String);

fn search(command: Command, options: Bound<'_, PyDict>, spread: Option<Object<'_>>) -> PyResult<PlanParts> {
    let (py, mut keywords) = (options.py(), Keywords::new(options));
    let files = PlanFiles {
        out: keywords.take("out")?,
        html: keywords.take("html")?,
        keep_in_memory: true,
        keep_saved_plan: false,
    };
    let answer = if command == Command::Capacity { berth_answers::capacity } else { berth_answers::plan };
    let found = run(py, command, keywords, spread, |resolved, session| {
        answer(resolved, &files, session, Some(&|| session.is_interrupted()))
    })?;
    Ok((plain(found.answer), found.saved.map(|saved| saved.to_json()), found.page.unwrap_or_default()))
}

#[pyfunction]
fn plan(options: Bound<'_, PyDict>, spread: Option<Object<'_>>) -> PyResult<PlanParts> {
    search(Command::Plan, options, spread)
}

#[pyfunction]
fn capacity(options: Bound<'_, PyDict>, spread: Option<Object<'_>>) -> PyResult<PlanParts> {
    search(Command::Capacity, options, spread)
}

#[pyfunction]
fn save_plan(json: &str, path: PathBuf) -> PyResult<()> {
    SavedPlan::from_json(json).and_then(|plan| plan.save(&path)).map_err(raised)
}

/// Replaces a file in one step.
#[pyfunction]
fn write_file(path: PathBuf, text: &str) -> PyResult<()> {
    berth_files::write(path, text).map_err(|error| raised(Error::failed(error)))
}

/// The answer, and the requests as CSV.
#[pyfunction]
fn replay(options: Bound<'_, PyDict>) -> PyResult<((String, String), Vec<u8>)> {
    let (py, mut keywords) = (options.py(), Keywords::new(options));
    let interval_s = keywords.parse("metrics_interval", berth_files::parse_duration_s)?;
    let files = ReplayFiles {
        requests_out: keywords.take("requests_out")?,
        emit_program: keywords.take("emit_program")?,
        metrics_out: keywords.take("metrics_out")?,
        metrics_interval_s: interval_s.unwrap_or(berth_diagnose::DEFAULT_INTERVAL_S),
        html: keywords.take("html")?,
    };
    let replayed = run(py, Command::Replay, keywords, None, |resolved, session| {
        berth_answers::replay(resolved, &files, Some(&|| session.is_interrupted()))
    })?;
    let mut requests = Vec::new();
    berth_plan::write_requests_csv(&replayed.served, &mut requests)?;
    Ok((plain(replayed.answer), requests))
}

#[pyfunction]
fn traffic(options: Bound<'_, PyDict>) -> PyResult<(String, String)> {
    let (py, mut keywords) = (options.py(), Keywords::new(options));
    let out: Option<PathBuf> = keywords.take("out")?;
    run(py, Command::Traffic, keywords, None, |resolved, _| berth_answers::traffic(resolved, out.as_deref()))
        .map(plain)
}

#[pyfunction]
fn inspect(options: Bound<'_, PyDict>) -> PyResult<(String, String)> {
    let (py, mut keywords) = (options.py(), Keywords::new(options));
    let tokens: Vec<u32> = keywords.take("tokens")?.unwrap_or_default();
    if tokens.contains(&0) {
        return Err(invalid("each of `tokens` must be at least 1"));
    }
    run(py, Command::Inspect, keywords, None, |resolved, _| berth_answers::inspect(resolved, &tokens))
        .map(plain)
}

#[pyfunction]
fn diagnose(options: Bound<'_, PyDict>) -> PyResult<(String, String)> {
    let (py, mut keywords) = (options.py(), Keywords::new(options));
    let labels: Vec<String> = keywords.take("label")?.unwrap_or_default();
    let source = MetricsSource {
        scrapes: keywords.take("scrapes")?.unwrap_or_default(),
        urls: keywords.take("url")?.unwrap_or_default(),
        prometheus: keywords.take("prometheus")?,
        interval_s: keywords.parse("interval", MetricsSource::seconds)?,
        duration_s: keywords.parse("duration", MetricsSource::seconds)?,
        start_unix_s: keywords.parse("start", MetricsSource::unix_s)?,
        end_unix_s: keywords.parse("end", MetricsSource::unix_s)?,
        labels: labels.iter().map(|label| label.parse().map_err(invalid)).collect::<PyResult<_>>()?,
        timeout_s: keywords.parse("timeout", MetricsSource::seconds)?,
    };
    let files = DiagnoseFiles {
        thresholds: keywords.take("thresholds")?,
        out: keywords.take("out")?,
        html: keywords.take("html")?,
    };
    let diagnose =
        |resolved: &Resolved, _: &Session<'_>| berth_answers::diagnose(resolved, &source, &files, &|_, _| ());
    run(py, Command::Diagnose, keywords, None, diagnose).map(plain)
}

/// The predictions as JSON, and the table with them as CSV. `cases` is a path, or CSV as bytes.
#[pyfunction]
fn sweep(
    cases: &Object<'_>,
    options: Bound<'_, PyDict>,
    spread: Option<Object<'_>>,
) -> PyResult<(String, String)> {
    let (py, mut keywords) = (cases.py(), Keywords::new(options));
    let (models, profile) = (keywords.take::<PathBuf>("models")?, keywords.take::<PathBuf>("profile")?);
    let profile = profile.as_deref().map(Profile::load).transpose().map_err(invalid)?.unwrap_or_default();
    let confidence = keywords.take("confidence")?.unwrap_or(berth_physics::DEFAULT_CONFIDENCE);
    let workers = keywords.workers()?;
    let table = match cases.extract::<&[u8]>() {
        Ok(csv) => {
            Input::from_bytes("cases", csv).and_then(|input| CaseTable::from_input(input, models.as_deref()))
        }
        Err(_) => CaseTable::read(&cases.extract::<PathBuf>()?, models.as_deref()),
    };
    let table = table.map_err(invalid)?;
    let predictions = session::run(py, spread, workers, |session| {
        Ok(work::sweep(&table.rows, &profile, confidence, session)?)
    })?;
    let json = serde_json::to_string(&planning::sweep_rows(&table, &predictions)).map_err(invalid)?;
    Ok((json, planning::sweep_csv(&table, &predictions)))
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(plan, module)?)?;
    module.add_function(wrap_pyfunction!(capacity, module)?)?;
    module.add_function(wrap_pyfunction!(save_plan, module)?)?;
    module.add_function(wrap_pyfunction!(write_file, module)?)?;
    module.add_function(wrap_pyfunction!(replay, module)?)?;
    module.add_function(wrap_pyfunction!(traffic, module)?)?;
    module.add_function(wrap_pyfunction!(inspect, module)?)?;
    module.add_function(wrap_pyfunction!(diagnose, module)?)?;
    module.add_function(wrap_pyfunction!(sweep, module)?)?;
    module.add_function(wrap_pyfunction!(work::work, module)?)
}
