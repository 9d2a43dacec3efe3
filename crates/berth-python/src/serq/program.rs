//! Compiling, running and drawing programs.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use berth_lang::{Options, WorkloadSource};
use berth_report::simulating::diagram;
use berth_sim::{Keep, Run};
use pyo3::prelude::*;

use super::report::Report;
use super::value_error;

/// Looking for Ctrl-C takes the GIL, which a busy thread yields only after 5 ms.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);

/// A compiled program with its settings, from `compile`.
#[pyclass(module = "pyserq", frozen)]
pub(super) struct Program(berth_lang::Program);

#[pymethods]
impl Program {
    /// The compiled form as indented JSON, in berth's own versioned layout.
    fn to_json(&self) -> PyResult<String> {
        self.0.to_json().map_err(value_error)
    }

    /// Reads and checks what `to_json` wrote.
    #[staticmethod]
    fn from_json(text: &str) -> PyResult<Self> {
        berth_lang::Program::from_json(text, &Options::default()).map(Self).map_err(value_error)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (String,))> {
        Ok((py.get_type::<Self>().getattr("from_json")?, (self.to_json()?,)))
    }
}

/// An input's value: a number, or the text of a constant expression.
#[derive(FromPyObject)]
pub(super) enum Input {
    Number(f64),
    Expression(String),
}

fn as_text(sets: BTreeMap<String, Input>) -> BTreeMap<String, String> {
    let text = |input| match input {
        Input::Number(number) if number.is_nan() => "0/0".to_owned(),
        Input::Number(number) => format!("{number:?}"),
        Input::Expression(text) => text,
    };
    sets.into_iter().map(|(key, input)| (key, text(input))).collect()
}

fn workload_of(path: Option<PathBuf>, text: Option<String>) -> PyResult<Option<WorkloadSource>> {
    let text = match (&path, text) {
        (Some(_), Some(_)) => {
            return Err(value_error("give one of `workload` and `workload_source`, not both"));
        }
        (Some(path), None) => Some(berth_files::read_text(path).map_err(value_error)?),
        (None, text) => text,
    };
    Ok(text.map(|text| WorkloadSource { text, path }))
}

fn translate(path: Option<&Path>, source: Option<&str>, options: &Options) -> PyResult<berth_lang::Program> {
    match (path, source) {
        (None, Some(source)) => berth_lang::compile(source, options),
        (Some(path), None) => {
            berth_lang::compile_file(path, &berth_files::read_text(path).map_err(value_error)?, options)
        }
        _ => return Err(value_error("give exactly one of `path` and `source`")),
    }
    .map_err(|error| {
        // An error in a pair begins with the file that it is in.
        let Some((workload, at)) = options.workload.as_ref().zip(error.position()) else {
            return value_error(error);
        };
        let file = match at.in_workload {
            true => workload.path.as_deref().unwrap_or(Path::new("workload")),
            false => path.unwrap_or(Path::new("deployment")),
        };
        value_error(format!("{}: {error}", file.display()))
    })
}

/// Compiles the program in a file, or in `source`, with the settings of its run.
///
/// With a `workload` file or a `workload_source` text, the two are read as serQ 0.1.6.
/// `sets` replaces the defaults of `args.number`, and `defs` the bodies of expression definitions.
/// Raises `ValueError` for a program or a setting that is refused.
#[pyfunction]
#[pyo3(signature = (
    path=None, *, source=None, workload=None, workload_source=None,
    sets=BTreeMap::new(), defs=BTreeMap::new(),
    seed=None, horizon=None, warmup=None, arrivals=None, trace=None,
))]
#[expect(clippy::too_many_arguments, reason = "they are the keywords of the Python function")]
pub(super) fn compile(
    path: Option<PathBuf>,
    source: Option<&str>,
    workload: Option<PathBuf>,
    workload_source: Option<String>,
    sets: BTreeMap<String, Input>,
    defs: BTreeMap<String, String>,
    seed: Option<u64>,
    horizon: Option<f64>,
    warmup: Option<f64>,
    arrivals: Option<u64>,
    trace: Option<PathBuf>,
) -> PyResult<Program> {
    let workload = workload_of(workload, workload_source)?;
    let options = Options {
        horizon,
        warmup,
        seed,
        arrivals,
        trace,
        sets: as_text(sets),
        defs,
        workload,
        never_run: false,
    };
    translate(path.as_deref(), source, &options).map(Program)
}

/// Simulates a program. Other threads run meanwhile, and Ctrl-C interrupts it.
#[pyfunction]
pub(super) fn run(py: Python<'_>, program: &Program) -> PyResult<Report> {
    py.detach(|| {
        let (asked, signal) = (Cell::new(Instant::now()), Cell::new(None));
        let interrupt = || {
            if asked.get().elapsed() < SIGNAL_INTERVAL {
                return false;
            }
            let raised = Python::attach(|py| py.check_signals()).map_err(|error| signal.set(Some(error)));
            asked.set(Instant::now());
            raised.is_err()
        };
        let outcome = Run::new(&program.0).keep(Keep::Everything).interrupt(&interrupt).run();
        signal.take().map_or_else(|| outcome.map(Report::from).map_err(value_error), Err)
    })
}

/// The path of a session through a program, as the text of a `"tikz"` picture or an `"svg"` image.
///
/// `path` is a file or a `Program`. No horizon is needed.
#[pyfunction]
#[pyo3(signature = (
    path=None, *, source=None, workload=None, workload_source=None,
    sets=BTreeMap::new(), defs=BTreeMap::new(), format="tikz",
))]
pub(super) fn draw(
    path: Option<&Bound<'_, PyAny>>,
    source: Option<&str>,
    workload: Option<PathBuf>,
    workload_source: Option<String>,
    sets: BTreeMap<String, Input>,
    defs: BTreeMap<String, String>,
    format: &str,
) -> PyResult<String> {
    let format = format.parse().map_err(value_error)?;
    let workload = workload_of(workload, workload_source)?;
    if let Some(compiled) = path.and_then(|path| path.cast::<Program>().ok()) {
        if source.is_some() || workload.is_some() || !sets.is_empty() || !defs.is_empty() {
            return Err(value_error(
                "a compiled program is drawn as it is, without `source`, a workload, `sets` or `defs`",
            ));
        }
        return Ok(diagram(&compiled.get().0, format));
    }
    let path: Option<PathBuf> = path.map(|path| path.extract()).transpose()?;
    let options = Options { sets: as_text(sets), defs, workload, never_run: true, ..Options::default() };
    Ok(diagram(&translate(path.as_deref(), source, &options)?, format))
}

type Turn = (f64, f64, f64, f64);

/// The sessions of a trace file, each a list of its turns `(new, out, think, forced)`.
#[pyfunction]
pub(super) fn read_trace(path: PathBuf) -> PyResult<Vec<Vec<Turn>>> {
    let sessions = berth_sim::read_trace(&path).map_err(value_error)?;
    Ok(sessions
        .iter()
        .map(|turns| turns.iter().map(|t| (t.new, t.out, t.think, t.forced)).collect())
        .collect())
}
