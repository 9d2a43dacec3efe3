//! The simulator's generator.

use pyo3::prelude::*;

use super::value_error;

const BAD_RANGE: &str = "the range is empty or unbounded";

/// The ChaCha12 generator that runs draw from. Ranges include both bounds.
#[pyclass(module = "pyserq")]
pub(super) struct Rng(berth_sim::Rng);

#[pymethods]
impl Rng {
    #[new]
    fn new(seed: u64) -> Self {
        Self(berth_sim::Rng::new(seed))
    }

    fn next_u32(&mut self) -> u32 {
        self.0.next_u32()
    }

    fn next_u64(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// Uniform on [0, 1).
    fn random_f64(&mut self) -> f64 {
        self.0.random_f64()
    }

    fn range_u32(&mut self, low: u32, high: u32) -> PyResult<u32> {
        self.0.range_u32(low, high).ok_or_else(|| value_error(BAD_RANGE))
    }

    fn range_u64(&mut self, low: u64, high: u64) -> PyResult<u64> {
        self.0.range_u64(low, high).ok_or_else(|| value_error(BAD_RANGE))
    }

    fn range_f64(&mut self, low: f64, high: f64) -> PyResult<f64> {
        self.0.range_f64(low, high).ok_or_else(|| value_error(BAD_RANGE))
    }
}
