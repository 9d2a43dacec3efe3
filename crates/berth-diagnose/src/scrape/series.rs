//! One Prometheus series over all scrapes.

use super::adapter::Adapter;
use super::text::Labels;

/// A series that an adapter reads, with its value in each scrape; NaN where it was absent.
pub(super) struct Series {
    /// As exported.
    pub(super) name: String,
    pub(super) labels: Labels,
    /// None for the start time of the process, which belongs to no adapter.
    pub(super) adapter: Option<&'static Adapter>,
    /// The adapter's name for it.
    pub(super) metric: String,
    pub(super) values: Vec<f64>,
}

impl Series {
    pub(super) fn at(&self, scrape: usize) -> f64 {
        self.values.get(scrape).copied().unwrap_or(f64::NAN)
    }

    pub(super) fn is_engine(&self) -> bool {
        self.adapter.is_some_and(|adapter| !adapter.gpu)
    }
}
