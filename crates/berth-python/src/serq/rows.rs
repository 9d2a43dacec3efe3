//! The rows of a report, each a read-only view into it.

use std::sync::Arc;

use berth_sim::{ClaimReport, GaugeReport, ObserveReport, PoolReport, Report, StageReport};
use pyo3::prelude::*;

/// One entry of one of a report's lists, which keeps the report alive and copies no samples.
pub(super) struct Row<T> {
    report: Arc<Report>,
    list: fn(&Report) -> &[T],
    place: usize,
}

impl<T> Row<T> {
    pub(super) fn all(report: &Arc<Report>, list: fn(&Report) -> &[T]) -> impl Iterator<Item = Self> {
        (0..list(report).len()).map(move |place| Self { report: Arc::clone(report), list, place })
    }

    fn get(&self) -> &T {
        &(self.list)(&self.report)[self.place]
    }
}

pub(super) trait Named {
    fn named(&self) -> &str;
}

macro_rules! row {
    ($(#[$doc:meta])* $class:ident($data:ty) { $($field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[pyclass(module = "pyserq", frozen)]
        pub(super) struct $class(pub Row<$data>);

        impl Named for $class {
            fn named(&self) -> &str {
                &self.0.get().name
            }
        }

        #[pymethods]
        impl $class {
            #[getter]
            fn name(&self) -> &str {
                self.named()
            }

            $(#[getter]
            fn $field(&self) -> &$type {
                &self.0.get().$field
            })*

            fn __repr__(&self) -> String {
                format!("<pyserq.{} {}>", stringify!($class), self.named())
            }
        }
    };
}

row! {
    /// The statistics of one `observe`, and its samples.
    Observe(ObserveReport) {
        count: u64, mean: f64, ci: f64, cv2: f64, p99: f64,
        samples: [f64], times: [f64], sessions: [u64], turns: [u32],
    }
}

row! {
    /// The time statistics of one `gauge`, and its change points.
    Gauge(GaugeReport) { mean: f64, ci: f64, min: f64, max: f64, times: [f64], values: [f64], }
}

row! {
    /// The outcome of one `claim`.
    Claim(ClaimReport) {
        kind: str, result: str, checked: u64, failures: u64, first: Option<f64>, note: Option<String>,
    }
}

row! {
    /// One stage, or one member of an array of them.
    Stage(StageReport) {
        index: Option<usize>, mean_number: f64, utilization: f64, completed: u64, throughput: f64,
        mean_wait: f64, mean_service: f64, iterations: u64, prefill_only: f64, decode_only: f64, mixed: f64,
        mean_decodes: f64, mean_decode_batch: f64, mean_decode_step: f64, mean_itl: f64, itl_p50: f64,
        itl_p99: f64, idle_with_work: bool,
    }
}

row! {
    /// One pool, or one member of an array of them.
    Pool(PoolReport) {
        index: Option<usize>, mean_used: f64, mean_cached: f64, mean_queue: f64, mean_holders: f64,
        mean_wait: f64, admissions: u64, evicted_entries: u64, evicted_units: f64, preemptions: u64,
        spills: u64, rejected: u64, stuck: u64, over_cap: Option<(String, f64)>, growing_at_end: u64,
        growing_stalled: bool,
    }
}
