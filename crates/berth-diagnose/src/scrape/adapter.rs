//! Adapters: data files that say which metrics carry each signal.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use berth_files::{Error, Result, did_you_mean, excerpt, same_name};
use serde::Deserialize;

use super::text::Labels;
use crate::trace::{Histogram, Signal, Source};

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
    .map(|text| {
        toml::from_str::<Adapter>(text).expect("a checked-in adapter is valid").with_histogram_signals()
    })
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
    /// Metrics, or histograms, that count each request under exactly one `priority`. On any other metric the
    /// series without a priority is the total of those with one.
    #[serde(default)]
    split_by_priority: Vec<String>,
    /// A counter of output tokens that moves only when a request ends, and so shows no speed until many have.
    #[serde(default)]
    output_counted_at_finish: Option<String>,
    /// The engine's names for its limits, by the names of berth's layout flags.
    #[serde(default)]
    pub(crate) flags: BTreeMap<String, String>,
    /// The first recipe that a replica exports is taken.
    pub(crate) signals: BTreeMap<Signal, Vec<SignalRecipe>>,
    #[serde(default)]
    pub(crate) histograms: BTreeMap<Histogram, Vec<SignalRecipe>>,
}

/// One way to read a signal.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SignalRecipe {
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

impl SignalRecipe {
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

    /// The adapter of the engine that a trace came from, if that is known.
    pub(crate) fn of_source(source: &Source) -> Option<&'static Self> {
        Self::engine(source.adapter.as_deref()?).ok()
    }

    pub(crate) fn engine(name: &str) -> Result<&'static Self> {
        Self::engines().find(|it| same_name(&it.name, name) || same_name(&it.title, name)).ok_or_else(|| {
            let names: Vec<_> = Self::engines().map(|adapter| adapter.name.as_str()).collect();
            let hint = did_you_mean(name, &names);
            Error::new(format!("no adapter for {} (there are {}){hint}", excerpt(name), names.join(", ")))
        })
    }

    /// Whether this metric's series without a `priority` is the total of its series with one.
    pub(super) fn has_priority_total(&self, metric: &str) -> bool {
        !self.split_by_priority.iter().any(|split| metric.starts_with(split.as_str()))
    }

    /// Whether a series of this name counts a request's output only when the request ends.
    pub(crate) fn counts_output_at_finish(&self, name: &str) -> bool {
        self.output_counted_at_finish.as_ref().is_some_and(|metric| name.ends_with(metric.as_str()))
    }

    /// Reads each histogram's `_sum` and `_count` as signals.
    fn with_histogram_signals(mut self) -> Self {
        for (histogram, recipes) in &self.histograms {
            let (sum, count) = histogram.sum_and_count();
            for recipe in recipes {
                let part = |suffix, scale| SignalRecipe {
                    metric: format!("{}_{suffix}", recipe.metric),
                    scale,
                    ..recipe.clone()
                };
                self.signals.entry(sum).or_default().push(part("sum", recipe.scale));
                self.signals.entry(count).or_default().push(part("count", None));
            }
        }
        self
    }

    /// The metrics that it reads, without the prefix.
    pub(crate) fn metrics(&self) -> Vec<String> {
        let bucketed = self.histograms.iter().filter(|(histogram, _)| histogram.keeps_buckets());
        let buckets = bucketed.flat_map(|(_, recipes)| recipes).map(|it| format!("{}_bucket", it.metric));
        let mut names: Vec<_> =
            self.signals.values().flatten().flat_map(SignalRecipe::metrics).cloned().chain(buckets).collect();
        names.sort();
        names.dedup();
        names
    }

    /// Whether a series' name, with `_` for `:`, is this adapter's `metric`.
    pub(crate) fn is_name_of(&self, name: &str, metric: &str) -> bool {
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
