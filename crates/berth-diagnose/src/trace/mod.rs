//! The neutral trace: what an engine showed over time, in names that belong to no engine.

mod signal;

use std::collections::BTreeMap;

use berth_files::{Error, Result, excerpt};
use serde::{Deserialize, Serialize};

pub(crate) use signal::Kind;
pub use signal::{Histogram, Signal};

/// The version of the trace, the thresholds and the reports.
pub(crate) const SCHEMA_VERSION: u32 = 1;

/// No engine's counter comes near this, and sums of such values stay finite.
pub(crate) const MAX_VALUE: f64 = 1e30;

/// Samples of all replicas together, in a trace that is made from scrapes or from a console log.
pub(crate) const MAX_SAMPLES: usize = 400_000;
pub(crate) const MAX_REPLICAS: usize = 1024;

/// Samples closer than this give no rate.
pub const MIN_INTERVAL_S: f64 = 0.001;

/// Samples of one or more replicas on one clock.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NeutralTrace {
    pub schema_version: u32,
    #[serde(default)]
    pub source: Source,
    pub replicas: Vec<Replica>,
}

/// Where a trace came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Source {
    pub kind: SourceKind,
    /// The engine's adapter; none if no engine was recognised.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adapter: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scenario: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    /// Unix time at which `t_s` is 0, if the source has a clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_unix_s: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub aggregation_policy: Vec<String>,
    /// The metrics behind each signal.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub mapped_fields: BTreeMap<Signal, Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unmapped_metrics: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceKind {
    /// Written by a person or another tool.
    #[default]
    Declared,
    Synthetic,
    File,
    Stdin,
    Url,
    Prometheus,
    /// The status lines of an engine's console log.
    Console,
}

/// One scheduler with its own queue and KV cache.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replica {
    /// The labels that tell it from the others.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    pub samples: Vec<Sample>,
}

/// One instant. A signal that is absent is unknown, not zero.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub t_s: f64,
    /// `[upper bound, cumulative count]` pairs; the count past the last bound is the histogram's own.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub buckets: BTreeMap<Histogram, Vec<(f64, f64)>>,
    #[serde(flatten, deserialize_with = "without_nulls")]
    pub values: BTreeMap<Signal, f64>,
}

/// Other tools write `null` for what they do not know.
fn without_nulls<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<Signal, f64>, D::Error> {
    let values = BTreeMap::<Signal, Option<f64>>::deserialize(deserializer)?;
    Ok(values.into_iter().filter_map(|(signal, value)| Some((signal, value?))).collect())
}

impl Sample {
    pub fn get(&self, signal: Signal) -> Option<f64> {
        self.values.get(&signal).copied()
    }

    /// Whether this sample is no observation, and only marks where a log begins again after a silence.
    pub(crate) fn is_marker(&self) -> bool {
        self.values.contains_key(&Signal::SilentS)
    }

    fn check(&self) -> Result<()> {
        let in_range = |value: f64| (0.0..=MAX_VALUE).contains(&value);
        if !in_range(self.t_s) {
            return Err(Error::new(format!("`t_s` is {:?}", self.t_s)).remedy("give seconds from 0"));
        }
        for (signal, &value) in &self.values {
            let wrong = || Error::new(format!("`{}` is {value:?}", signal.name()));
            if !in_range(value) {
                return Err(wrong().remedy("give a value from 0 to 1e30, or leave it out if unknown"));
            }
            if signal.kind() == Kind::Ratio && value > 1.0 {
                return Err(wrong().remedy("give a share from 0 to 1, not a percentage"));
            }
        }
        let sound = |buckets: &Vec<(f64, f64)>| {
            buckets.iter().all(|&(bound, count)| in_range(bound) && in_range(count))
                && buckets.is_sorted_by(|a, b| a.0 < b.0)
        };
        match self.buckets.values().all(sound) {
            true => Ok(()),
            false => Err(Error::new("`buckets` need rising bounds and no negative number")),
        }
    }
}

/// The samples that are observations, and no markers.
pub(crate) fn count_observations(samples: &[Sample]) -> usize {
    samples.iter().filter(|sample| !sample.is_marker()).count()
}

impl NeutralTrace {
    pub(crate) fn new(source: Source, replicas: Vec<Replica>) -> Self {
        Self { schema_version: SCHEMA_VERSION, source, replicas }
    }

    /// Reads and checks a trace's JSON.
    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            schema_version: Option<u32>,
        }
        let version = berth_files::parse_json::<Versioned>(text)?.schema_version.ok_or_else(|| {
            Error::new("not a neutral trace: it has no `schema_version`")
                .remedy("make one with `ibl adapt` or `ibl synthesize`")
        })?;
        check_version("neutral trace", version)?;
        let trace: Self = berth_files::parse_json(text)?;
        if trace.replicas.is_empty() {
            return Err(Error::new("the trace has no replica"));
        }
        for replica in &trace.replicas {
            replica.check().map_err(|error| match trace.replicas.len() {
                1 => error,
                _ => error.about(format!("replica {}", excerpt(&replica.name()))),
            })?;
        }
        Ok(trace)
    }
}

pub(crate) fn check_version(format: &str, version: u32) -> Result<()> {
    if version == SCHEMA_VERSION {
        return Ok(());
    }
    let error = Error::new(format!("this {format} has schema_version {version}, not {SCHEMA_VERSION}"));
    Err(if version > SCHEMA_VERSION { error.remedy("upgrade berth to read it") } else { error })
}

impl Replica {
    pub(crate) fn name(&self) -> String {
        let labels: Vec<_> = self.labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
        if labels.is_empty() { "server".into() } else { labels.join(",") }
    }

    /// Replicas of one pool serve one model in one role, so that their requests may be added.
    pub(crate) fn pool(&self) -> [Option<&String>; 2] {
        ["model_name", "engine_type"].map(|label| self.labels.get(label))
    }

    fn check(&self) -> Result<()> {
        if self.samples.is_empty() {
            return Err(Error::new("`samples` is empty"));
        }
        for (index, sample) in self.samples.iter().enumerate() {
            let early = index > 0 && sample.t_s - self.samples[index - 1].t_s < MIN_INTERVAL_S / 2.0;
            let checked = match early {
                true => Err(Error::new("`t_s` must rise by a millisecond or more from sample to sample")),
                false => sample.check(),
            };
            checked.map_err(|error| error.about(format!("sample {}", index + 1)))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
