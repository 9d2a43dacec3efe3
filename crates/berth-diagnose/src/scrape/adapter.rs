//! Adapters: data files that say which metrics carry each signal.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use berth_files::{Error, Result, did_you_mean, excerpt, same_name};
use serde::Deserialize;

use super::text::Labels;
use crate::trace::{Histogram, Signal};

/// Every Prometheus client exports it, with no prefix.
pub(crate) const START_TIME: &str = "process_start_time_seconds";

pub(crate) static ADAPTERS: LazyLock<Vec<Adapter>> = LazyLock::new(|| {
    [
        include_str!("../../data/adapters/vllm.toml"),
        include_str!("../../data/adapters/sglang.toml"),
        include_str!("../../data/adapters/llamacpp.toml"),
        include_str!("../../data/adapters/tgi.toml"),
        include_str!("../../data/adapters/trtllm.toml"),
        include_str!("../../data/adapters/dcgm.toml"),
        include_str!("../../data/adapters/amd.toml"),
    ]
    .map(|text| toml::from_str::<Adapter>(text).expect("a checked-in adapter is valid").expanded())
    .into()
});

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Adapter {
    pub(crate) name: String,
    pub(crate) title: String,
    /// What its metrics start with, `:` written as `_`. A `*` stands for any prefix or none.
    prefix: String,
    /// A GPU exporter, which stands beside an engine.
    #[serde(default)]
    pub(crate) gpu: bool,
    /// Requests wait for a slot only, never for KV cache or a token budget.
    #[serde(default)]
    pub(crate) fixed_slots: bool,
    /// The engine's names for its limits, by the names of berth's layout flags.
    #[serde(default)]
    pub(crate) flags: BTreeMap<String, String>,
    /// The first choice that a replica exports is taken.
    pub(crate) signals: BTreeMap<Signal, Vec<Choice>>,
    #[serde(default)]
    pub(crate) histograms: BTreeMap<Histogram, Vec<Choice>>,
}

/// One way to read a signal.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Choice {
    pub(crate) metric: String,
    /// Metrics that are added to it where they exist.
    pub(crate) plus: Vec<String>,
    /// A metric that it is multiplied by.
    pub(crate) times: Option<String>,
    /// A metric that it is divided by.
    pub(crate) over: Option<String>,
    pub(crate) scale: Option<f64>,
    /// Only series with one of these values of each label.
    pub(super) only: BTreeMap<String, Vec<String>>,
    /// The value is the product of these labels.
    pub(crate) from_labels: Vec<String>,
    /// Only if this metric exists too.
    pub(crate) with: Option<String>,
    /// The engine exports a constant 0 when the feature is off.
    pub(crate) zero_is_missing: bool,
}

impl Choice {
    pub(crate) fn accepts(&self, labels: &Labels) -> bool {
        self.only.iter().all(|(name, values)| labels.get(name).is_some_and(|value| values.contains(value)))
    }

    fn metrics(&self) -> impl Iterator<Item = &String> {
        [&self.metric].into_iter().chain(&self.plus).chain(&self.times).chain(&self.over).chain(&self.with)
    }
}

impl Adapter {
    pub(crate) fn engines() -> impl Iterator<Item = &'static Self> {
        ADAPTERS.iter().filter(|adapter| !adapter.gpu)
    }

    pub(crate) fn engine(name: &str) -> Result<&'static Self> {
        Self::engines().find(|it| same_name(&it.name, name) || same_name(&it.title, name)).ok_or_else(|| {
            let names: Vec<_> = Self::engines().map(|adapter| adapter.name.as_str()).collect();
            let hint = did_you_mean(name, &names);
            Error::new(format!("no adapter for {} (there are {}){hint}", excerpt(name), names.join(", ")))
        })
    }

    /// Reads each histogram's `_sum` and `_count` as signals.
    fn expanded(mut self) -> Self {
        for (histogram, choices) in &self.histograms {
            let (sum, count) = histogram.sum_and_count();
            for choice in choices {
                let part = |suffix, scale| Choice {
                    metric: format!("{}_{suffix}", choice.metric),
                    scale,
                    ..choice.clone()
                };
                self.signals.entry(sum).or_default().push(part("sum", choice.scale));
                self.signals.entry(count).or_default().push(part("count", None));
            }
        }
        self
    }

    /// The metrics that it reads, without the prefix.
    pub(crate) fn metrics(&self) -> Vec<String> {
        let bucketed = self.histograms.iter().filter(|(histogram, _)| histogram.keeps_buckets());
        let buckets = bucketed.flat_map(|(_, choices)| choices).map(|it| format!("{}_bucket", it.metric));
        let mut names: Vec<_> =
            self.signals.values().flatten().flat_map(Choice::metrics).cloned().chain(buckets).collect();
        names.sort();
        names.dedup();
        names
    }

    /// Whether a series' name, with `_` for `:`, is this adapter's `metric`.
    pub(crate) fn names(&self, name: &str, metric: &str) -> bool {
        name.strip_suffix(metric).is_some_and(|prefix| match self.prefix.as_str() {
            "*" => prefix.is_empty() || prefix.ends_with('_'),
            own => prefix == own || prefix.strip_prefix("ray_") == Some(own),
        })
    }

    /// A regular expression for the names that it reads.
    pub(crate) fn pattern(&self) -> String {
        let prefix = match self.prefix.as_str() {
            "*" => "(.+_)?".into(),
            own => format!("(ray_)?{}", own.replace('_', "[:_]")),
        };
        format!("{prefix}({})", self.metrics().join("|"))
    }
}
