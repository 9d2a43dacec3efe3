//! `berth.queueing`.

use berth_placement::queueing::{self, Slots};
use pyo3::prelude::*;

use super::values::{raised, whole};

#[pyfunction]
fn erlang_c(c: f64, offered_load: f64) -> PyResult<f64> {
    queueing::erlang_c(whole("c", c)?, offered_load).map_err(raised)
}

#[pyfunction]
fn p99_wait_s(c: f64, mu: f64, lam: f64) -> PyResult<f64> {
    queueing::p99_wait_s(whole("c", c)?, mu, lam).map_err(raised)
}

#[pyfunction]
fn concurrent_prefill_ttft_ms(
    prefill_ms: f64,
    overhead_ms: f64,
    batch: f64,
    c_prefill: f64,
) -> PyResult<f64> {
    let (batch, c_prefill) = (whole("batch", batch)?, whole("c_prefill", c_prefill)?);
    queueing::concurrent_prefill_ttft_ms(prefill_ms, overhead_ms, batch, c_prefill).map_err(raised)
}

/// The fields of a `FleetSizing`, in order.
#[pyfunction]
fn size_replicas(
    arrival_rps: f64,
    residence_s: f64,
    batch: f64,
    ttft_ms: f64,
    p99_ttft_ms: Option<f64>,
) -> PyResult<(bool, u32, f64, f64, String)> {
    let slots = Slots { arrival_rps, residence_s, batch: whole("batch", batch)?, ttft_ms };
    Ok(match slots.size_replicas(p99_ttft_ms).map_err(raised)? {
        Ok(sizing) => (true, sizing.replicas, sizing.utilization, sizing.p99_ttft_ms, String::new()),
        Err(reason) => (false, 0, 0.0, f64::INFINITY, reason),
    })
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MAX_REPLICAS", queueing::MAX_REPLICAS)?;
    module.add("DEFAULT_TARGET_UTIL", queueing::DEFAULT_TARGET_UTILIZATION)?;
    module.add_function(wrap_pyfunction!(erlang_c, module)?)?;
    module.add_function(wrap_pyfunction!(p99_wait_s, module)?)?;
    module.add_function(wrap_pyfunction!(concurrent_prefill_ttft_ms, module)?)?;
    module.add_function(wrap_pyfunction!(size_replicas, module)?)
}
