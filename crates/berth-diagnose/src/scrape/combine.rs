//! A replica's series to its signals.

use std::collections::{BTreeMap, BTreeSet};

use berth_files::{Error, Result};

use super::adapter::{ADAPTERS, Adapter, START_TIME, SignalRecipe};
use super::replicas::{self, ReplicaSeries};
use super::series::Series;
use crate::trace::{Histogram, Kind, MAX_SAMPLES, NeutralTrace, Replica, Sample, Signal, Source};

const POLICY: [&str; 6] = [
    "Each instance, pod, worker, model, engine_type, engine and dp_rank is a replica of its own.",
    "Tensor, pipeline and expert ranks are copies: the lowest rank is kept.",
    "Parts (finished_reason, is_streaming, source, ...) are added; a scheduler's priority parts only without their total.",
    "Ratios and limits are never added: a replica has the largest, and its busiest GPU's use.",
    "A total that covers several replicas is shared evenly among them.",
    "A new name is preferred to an old one. An absent series is unknown, or zero before a counter's first event.",
];

/// Labels of copies, most significant first.
const RANKS: [&str; 3] = ["pp_rank", "tp_rank", "moe_ep_rank"];

/// Exporters round, so a ratio may be a little over 1.
const RATIO_SLACK: f64 = 1.05;

/// A value for each scrape; NaN where it is unknown.
type Column = Vec<f64>;

pub(super) fn trace(series: &[Series], engine: Option<&Adapter>, times_s: &[f64]) -> Result<NeutralTrace> {
    let mut source = Source {
        adapter: engine.map(|adapter| adapter.name.clone()),
        aggregation_policy: POLICY.map(String::from).into(),
        ..Source::default()
    };
    let groups = replicas::group(series, engine)?;
    if groups.len() * times_s.len() > MAX_SAMPLES {
        return Err(Error::new(format!("replicas times scrapes is over {MAX_SAMPLES}"))
            .remedy("diagnose a shorter window or fewer servers"));
    }
    let mut mapped: BTreeMap<Signal, BTreeSet<String>> = BTreeMap::new();
    let mut replicas = Vec::new();
    for replica in &groups {
        let reader = SignalReader { replica, scrapes: times_s.len() };
        let mut samples: Vec<_> = times_s.iter().map(|&t_s| Sample { t_s, ..Sample::default() }).collect();
        let start = vec![SignalRecipe { metric: START_TIME.into(), ..SignalRecipe::default() }];
        let gpus = ADAPTERS.iter().filter(|adapter| adapter.gpu);
        let wanted = engine.into_iter().chain(gpus).flat_map(|adapter| &adapter.signals);
        for (&signal, recipes) in wanted.chain([(&Signal::StartedAtS, &start)]) {
            let found = recipes.iter().find_map(|recipe| Some((recipe, reader.read(recipe, signal.kind())?)));
            let Some((recipe, column)) = found else { continue };
            let names = reader.names(recipe);
            if signal.kind() == Kind::Ratio
                && let Some(value) = column.iter().find(|&&value| value > RATIO_SLACK)
            {
                return Err(Error::new(format!("{} gives a share of {value}", names.join(" and ")))
                    .remedy("it must be from 0 to 1"));
            }
            mapped.entry(signal).or_default().extend(names);
            for (sample, value) in samples.iter_mut().zip(column).filter(|(_, value)| value.is_finite()) {
                sample
                    .values
                    .insert(signal, if signal.kind() == Kind::Ratio { value.min(1.0) } else { value });
            }
        }
        for (&histogram, recipes) in engine.iter().flat_map(|adapter| &adapter.histograms) {
            reader.read_buckets(histogram, recipes, &mut samples);
        }
        drop_downtime(&mut samples);
        start_counters_at_zero(&mut samples);
        replicas.push(Replica { labels: replica.labels.clone(), samples });
    }
    source.mapped_fields =
        mapped.into_iter().map(|(signal, names)| (signal, names.into_iter().collect())).collect();
    Ok(NeutralTrace::new(source, replicas))
}

/// Drops the scrapes in which the engine was down, though a GPU exporter may have answered.
fn drop_downtime(samples: &mut Vec<Sample>) {
    let from_other_sources = [Signal::ComputeUse, Signal::BandwidthUse, Signal::StartedAtS];
    let up = |sample: &Sample| sample.values.keys().any(|signal| !from_other_sources.contains(signal));
    if samples.iter().any(up) {
        samples.retain(up);
    }
}

/// Many counters exist only after their first event, so a counter that appears was zero before.
fn start_counters_at_zero(samples: &mut [Sample]) {
    for &signal in Signal::ALL.iter().filter(|signal| signal.kind() == Kind::Counter) {
        let first = samples.iter().position(|sample| sample.get(signal).is_some()).unwrap_or(0);
        for sample in &mut samples[..first] {
            sample.values.insert(signal, 0.0);
        }
    }
}

/// Reads one replica's signals from its series.
struct SignalReader<'a> {
    replica: &'a ReplicaSeries<'a>,
    scrapes: usize,
}

impl SignalReader<'_> {
    fn read(&self, recipe: &SignalRecipe, kind: Kind) -> Option<Column> {
        if recipe.with.as_ref().is_some_and(|metric| !self.replica.series.contains_key(metric.as_str())) {
            return None;
        }
        let column = |metric: &str| self.merge(self.select(metric, recipe), recipe, kind);
        let mut values = column(&recipe.metric)?;
        let mut apply = |other: Column, operation: fn(f64, f64) -> f64| {
            values.iter_mut().zip(other).for_each(|(value, other)| *value = operation(*value, other));
        };
        for other in recipe.plus.iter().filter_map(|metric| column(metric)) {
            apply(other, add);
        }
        if let Some(metric) = &recipe.times {
            apply(column(metric)?, |a, b| a * b);
        }
        if let Some(metric) = &recipe.over {
            apply(column(metric)?, |a, b| if b > 0.0 { a / b } else { f64::NAN });
        }
        values.iter_mut().for_each(|value| *value *= recipe.scale.unwrap_or(1.0));
        let known = |value: &f64| value.is_finite() && !(recipe.zero_is_missing && *value == 0.0);
        values.iter().any(known).then_some(values)
    }

    fn names(&self, recipe: &SignalRecipe) -> Vec<String> {
        let metrics =
            [&recipe.metric].into_iter().chain(&recipe.plus).chain(&recipe.times).chain(&recipe.over);
        metrics
            .filter_map(|metric| Some(self.replica.series.get(metric.as_str())?[0].0.name.clone()))
            .collect()
    }

    /// The series of a metric that count: those of the lowest rank, and a total rather than its parts.
    fn select(&self, metric: &str, recipe: &SignalRecipe) -> Vec<(&Series, usize)> {
        let mut found = self.replica.series.get(metric).cloned().unwrap_or_default();
        found.retain(|(series, _)| recipe.accepts(&series.labels));
        let order = |series: &Series| {
            let rank = RANKS.map(|rank| series.labels.get(rank).and_then(|it| it.parse::<u64>().ok()));
            let has_priority_total = series.adapter.is_some_and(|it| it.has_priority_total(metric));
            (rank, has_priority_total && series.labels.contains_key("priority"))
        };
        let first = found.iter().map(|(series, _)| order(series)).min();
        found.retain(|(series, _)| Some(order(series)) == first);
        found
    }

    fn merge(&self, parts: Vec<(&Series, usize)>, recipe: &SignalRecipe, kind: Kind) -> Option<Column> {
        let mut column = (!parts.is_empty()).then(|| vec![f64::NAN; self.scrapes])?;
        for (series, replicas_covered) in parts {
            let label = |name: &String| series.labels.get(name).and_then(|value| value.parse::<u32>().ok());
            let factor: f64 =
                recipe.from_labels.iter().map(|it| label(it).map_or(f64::NAN, f64::from)).product();
            for (scrape, merged) in column.iter_mut().enumerate() {
                let value = series.at(scrape) * factor;
                *merged = match kind {
                    Kind::Level | Kind::Counter => add(*merged, value / replicas_covered as f64),
                    Kind::Ratio | Kind::Fact => merged.max(value),
                };
            }
        }
        Some(column)
    }

    fn read_buckets(&self, histogram: Histogram, recipes: &[SignalRecipe], samples: &mut [Sample]) {
        let mut found = recipes.iter().map(|it| (it, self.select(&format!("{}_bucket", it.metric), it)));
        let Some((recipe, parts)) = found.find(|(_, parts)| histogram.keeps_buckets() && !parts.is_empty())
        else {
            return;
        };
        // The bits of a float that is not negative sort as its value does.
        let mut by_bound: BTreeMap<u64, Vec<_>> = BTreeMap::new();
        for part in parts {
            let bound = part.0.labels.get("le").and_then(|le| le.parse::<f64>().ok());
            if let Some(bound) = bound.filter(|bound| (0.0..=f64::from(u32::MAX)).contains(bound)) {
                by_bound.entry(bound.abs().to_bits()).or_default().push(part);
            }
        }
        for (bound, parts) in by_bound {
            let counts = self.merge(parts, recipe, Kind::Counter).unwrap_or_default();
            for (sample, count) in samples.iter_mut().zip(counts).filter(|(_, count)| count.is_finite()) {
                sample.buckets.entry(histogram).or_default().push((f64::from_bits(bound), count));
            }
        }
    }
}

/// The sum of what is known.
fn add(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() { a.max(b) } else { a + b }
}
