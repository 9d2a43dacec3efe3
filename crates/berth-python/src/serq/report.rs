//! What a run gives.

use std::sync::Arc;

use pyo3::PyClass;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use super::rows::{Claim, Gauge, Named, Observe, Pool, Row, Stage};
use super::value_error;

/// Of the bytes in a pickle, which follow the fields of [`berth_sim::Report`].
const PICKLE_VERSION: u32 = 1;

/// That version, and the bytes.
type Pickled<'py> = (u32, Bound<'py, PyBytes>);

/// The statistics of one run, from `run`.
#[pyclass(module = "pyserq", frozen)]
pub(super) struct Report(Arc<berth_sim::Report>);

impl From<berth_sim::Report> for Report {
    fn from(report: berth_sim::Report) -> Self {
        Self(Arc::new(report))
    }
}

impl Report {
    fn all_observes(&self) -> impl Iterator<Item = Observe> {
        Row::all(&self.0, |report| &report.observes).map(Observe)
    }

    fn all_gauges(&self) -> impl Iterator<Item = Gauge> {
        Row::all(&self.0, |report| &report.gauges).map(Gauge)
    }

    fn all_claims(&self) -> impl Iterator<Item = Claim> {
        Row::all(&self.0, |report| &report.claims).map(Claim)
    }

    fn all_stages(&self) -> impl Iterator<Item = Stage> {
        Row::all(&self.0, |report| &report.stages).map(Stage)
    }

    fn all_pools(&self) -> impl Iterator<Item = Pool> {
        Row::all(&self.0, |report| &report.pools).map(Pool)
    }
}

fn named<T: Named>(rows: impl Iterator<Item = T>, name: &str) -> impl Iterator<Item = T> {
    rows.filter(move |row| row.named() == name)
}

fn by_name<T>(py: Python<'_>, rows: impl Iterator<Item = T>) -> PyResult<Bound<'_, PyDict>>
where
    T: Named + PyClass + Into<PyClassInitializer<T>>,
{
    let dict = PyDict::new(py);
    for row in rows {
        dict.set_item(row.named().to_owned(), Bound::new(py, row)?)?;
    }
    Ok(dict)
}

#[pymethods]
impl Report {
    #[getter]
    fn serq_version(&self) -> &'static str {
        berth_sim::SERQ_VERSION
    }

    #[getter]
    fn horizon(&self) -> f64 {
        self.0.horizon
    }

    #[getter]
    fn end(&self) -> f64 {
        self.0.end
    }

    #[getter]
    fn warmup(&self) -> f64 {
        self.0.warmup
    }

    #[getter]
    fn seed(&self) -> u64 {
        self.0.seed
    }

    #[getter]
    fn events(&self) -> u64 {
        self.0.events
    }

    #[getter]
    fn arrivals(&self) -> u64 {
        self.0.arrivals
    }

    #[getter]
    fn ended(&self) -> u64 {
        self.0.ended
    }

    #[getter]
    fn turns(&self) -> u64 {
        self.0.turns
    }

    #[getter]
    fn mean_live(&self) -> f64 {
        self.0.mean_live
    }

    #[getter]
    fn observes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        by_name(py, self.all_observes())
    }

    #[getter]
    fn client<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        by_name(py, Row::all(&self.0, |report| &report.client).map(Observe))
    }

    #[getter]
    fn gauges<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        by_name(py, self.all_gauges())
    }

    #[getter]
    fn claims<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        by_name(py, self.all_claims())
    }

    #[getter]
    fn stages(&self) -> Vec<Stage> {
        self.all_stages().collect()
    }

    #[getter]
    fn pools(&self) -> Vec<Pool> {
        self.all_pools().collect()
    }

    /// The report as one line of JSON, without samples.
    fn json(&self) -> String {
        self.0.json()
    }

    fn observe(&self, name: &str) -> Option<Observe> {
        named(self.all_observes(), name).next()
    }

    fn gauge(&self, name: &str) -> Option<Gauge> {
        named(self.all_gauges(), name).next()
    }

    fn claim(&self, name: &str) -> Option<Claim> {
        named(self.all_claims(), name).next()
    }

    /// The stage of this name, or member 0 of the array.
    fn stage(&self, name: &str) -> Option<Stage> {
        named(self.all_stages(), name).next()
    }

    /// The pool of this name, or member 0 of the array.
    fn pool(&self, name: &str) -> Option<Pool> {
        named(self.all_pools(), name).next()
    }

    fn stages_named(&self, name: &str) -> Vec<Stage> {
        named(self.all_stages(), name).collect()
    }

    fn pools_named(&self, name: &str) -> Vec<Pool> {
        named(self.all_pools(), name).collect()
    }

    fn __repr__(&self) -> String {
        format!("<pyserq.Report of {} sessions, to time {}>", self.0.arrivals, self.0.end)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, Pickled<'py>)> {
        let bytes = postcard::to_extend(&*self.0, Vec::new()).map_err(value_error)?;
        Ok((py.get_type::<Self>().getattr("_unpickle")?, (PICKLE_VERSION, PyBytes::new(py, &bytes))))
    }

    #[staticmethod]
    fn _unpickle(version: u32, bytes: &[u8]) -> PyResult<Self> {
        if version != PICKLE_VERSION {
            return Err(value_error(format!(
                "the pickled report is in version {version} of its format, not {PICKLE_VERSION}; upgrade berth"
            )));
        }
        postcard::from_bytes::<berth_sim::Report>(bytes).map(Self::from).map_err(value_error)
    }
}
