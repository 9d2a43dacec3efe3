//! Prometheus series to a neutral trace: parse, keep what an adapter reads, combine by replica.

mod adapter;
mod combine;
mod replicas;
mod series;
mod text;

use std::collections::BTreeSet;

use berth_files::{Error, Result, excerpt, thousands};
use rustc_hash::FxHashMap;

pub(crate) use adapter::{ADAPTERS, Adapter, START_TIME};
use series::Series;
pub(crate) use text::{Labels, has_metric_line};

use crate::trace::{MAX_VALUE, MIN_INTERVAL_S, NeutralTrace, SourceKind};

/// One scrape, unzipped. A vLLM replica's is about 50 kB.
pub const MAX_SCRAPE_BYTES: u64 = 64 << 20;
/// How a simulated scrape starts; its time follows.
pub(crate) const SIMULATED_AT: &str = "# Simulated by berth at ";
/// An earlier time is on a simulation's clock.
const FIRST_UNIX_S: f64 = 1e9;
/// Distinct series, read or not.
const MAX_SERIES: usize = 500_000;
/// Series that an adapter reads, times scrapes: a day at 15 s of some forty vLLM replicas.
const MAX_VALUES: usize = 32_000_000;

/// One line's value.
#[derive(Clone, Copy)]
struct Reading {
    /// Its place in [`Scrapes::series`].
    series: usize,
    value: f64,
    unix_s: Option<f64>,
    line_number: u64,
}

/// Scrapes as they are collected. Only the series that an adapter reads are kept.
pub struct Scrapes {
    kind: SourceKind,
    /// Each adapter with the metrics that it reads.
    adapter_metrics: Vec<(&'static Adapter, Vec<String>)>,
    series: Vec<Series>,
    /// Each target's series by their text; none for those that no adapter reads.
    index: FxHashMap<String, FxHashMap<Box<str>, Option<usize>>>,
    /// Distinct series so far, read or not.
    series_seen: usize,
    unmapped: BTreeSet<String>,
    /// Unix time of each scrape, where it is known.
    times: Vec<Option<f64>>,
    pub(crate) notes: Vec<String>,
}

impl Scrapes {
    pub fn new(kind: SourceKind) -> Self {
        Self {
            kind,
            adapter_metrics: ADAPTERS.iter().map(|adapter| (adapter, adapter.metrics())).collect(),
            series: Vec::new(),
            index: FxHashMap::default(),
            series_seen: 0,
            unmapped: BTreeSet::new(),
            times: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Adds the next scrape of the only target, in Prometheus or OpenMetrics text.
    pub fn push(&mut self, text: &str) -> Result<()> {
        self.add("", self.times.len(), text).map(drop)
    }

    /// Adds a target's text as scrape number `scrape`, and gives the number of the target's next one.
    ///
    /// An engine's series that comes again starts the next scrape, as in a file that was appended to.
    /// A GPU exporter's text among an engine's belongs to the scrape before it.
    pub(crate) fn add(&mut self, target: &str, scrape: usize, text: &str) -> Result<usize> {
        let mut readings = self.parse(target, text)?;
        let has = |is_kind: fn(&Series) -> bool| readings.iter().any(|it| is_kind(&self.series[it.series]));
        let is_gpu_exporter =
            target.is_empty() && !has(Series::is_engine) && has(|series| series.adapter.is_some());
        if is_gpu_exporter {
            readings.retain(|reading| self.series[reading.series].adapter.is_some());
        }
        let first = if is_gpu_exporter { scrape.saturating_sub(1) } else { scrape };
        let last = self.record_from(first, readings)?;
        let simulated_s =
            text.strip_prefix(SIMULATED_AT).and_then(|rest| rest.split_once(" s")?.0.parse().ok());
        self.stamp(last, simulated_s.filter(|time_s: &f64| (0.0..=MAX_VALUE).contains(time_s)));
        Ok(if is_gpu_exporter { scrape } else { last + 1 })
    }

    /// The values in a text of those series that an adapter reads, in their order.
    fn parse(&mut self, target: &str, text: &str) -> Result<Vec<Reading>> {
        let mut index = self.index.remove(target).unwrap_or_default();
        let mut readings = Vec::new();
        let mut has_metric = false;
        for (line, line_number) in text.lines().zip(1..) {
            let locate = |error: Error| error.at_line(line_number);
            let Some(line) = text::line(line).map_err(locate)? else { continue };
            has_metric = true;
            let series = match index.get(line.series) {
                Some(&series) => series,
                None => {
                    let (name, mut labels) = text::series(line.series).map_err(locate)?;
                    if !target.is_empty() {
                        labels.entry("instance".into()).or_insert_with(|| target.into());
                    }
                    let series = self.register(name, labels).map_err(locate)?;
                    *index.entry(line.series.into()).or_insert(series)
                }
            };
            let (value, unix_s) = (line.value, line.unix_s);
            readings.extend(series.map(|series| Reading { series, value, unix_s, line_number }));
        }
        self.index.insert(target.into(), index);
        if !has_metric {
            return Err(Error::new("it holds no metric").remedy("save the body of the server's /metrics"));
        }
        Ok(readings)
    }

    /// Stores readings from scrape number `scrape` on, and gives the number of the last scrape that they fill.
    fn record_from(&mut self, mut scrape: usize, readings: Vec<Reading>) -> Result<usize> {
        // The process's own series come before the engine's in the text. Their repeats are therefore held
        // back until one of the engine's series shows that the next scrape has begun.
        let mut held_back = Vec::new();
        for reading in readings {
            let series = &self.series[reading.series];
            let (is_engine, is_repeat) = (series.is_engine(), series.values.len() > scrape);
            if is_repeat && !is_engine {
                held_back.push(reading);
                continue;
            }
            scrape = scrape.max(series.values.len());
            let released = if is_repeat { std::mem::take(&mut held_back) } else { Vec::new() };
            for Reading { series, value, line_number, .. } in released.into_iter().chain([reading]) {
                self.record(series, scrape, value).map_err(|error| error.at_line(line_number))?;
            }
            self.stamp(scrape, reading.unix_s.filter(|_| is_engine));
        }
        Ok(scrape)
    }

    /// Notes that a scrape exists, and its time unless that is known already.
    pub(crate) fn stamp(&mut self, scrape: usize, unix_s: Option<f64>) {
        if self.times.len() <= scrape {
            self.times.resize(scrape + 1, None);
        }
        self.times[scrape] = self.times[scrape].or(unix_s);
    }

    /// A new series' number, if an adapter reads it.
    pub(crate) fn register(&mut self, name: &str, labels: Labels) -> Result<Option<usize>> {
        self.series_seen += 1;
        if self.series_seen > MAX_SERIES {
            return Err(Error::new(format!("more than {} series", thousands(MAX_SERIES as u64)))
                .remedy("diagnose fewer servers at a time"));
        }
        let plain = name.replace(':', "_");
        let read = self.adapter_metrics.iter().find_map(|(adapter, metrics)| {
            let metric = metrics.iter().find(|metric| adapter.is_name_of(&plain, metric))?;
            Some((Some(*adapter), metric.clone()))
        });
        let Some((adapter, metric)) = read.or_else(|| (name == START_TIME).then_some((None, plain))) else {
            self.unmapped.insert(name.into());
            return Ok(None);
        };
        self.series.push(Series { name: name.into(), labels, adapter, metric, values: Vec::new() });
        Ok(Some(self.series.len() - 1))
    }

    pub(crate) fn record(&mut self, id: usize, scrape: usize, value: f64) -> Result<()> {
        if self.series.len().saturating_mul(scrape + 1) > MAX_VALUES {
            return Err(Error::new(format!("more than {} values", thousands(MAX_VALUES as u64)))
                .remedy("diagnose a shorter window or fewer servers"));
        }
        let series = &mut self.series[id];
        // A gauge of a feature that is off may read -1; an engine's counts of requests never do.
        let counts = ["running", "waiting", "queue_reqs", "_total", "_count"];
        if value.is_finite()
            && (value > MAX_VALUE || value < 0.0 && counts.iter().any(|word| series.metric.contains(word)))
        {
            return Err(Error::new(format!("{} cannot be {value:?}", excerpt(&series.name))));
        }
        if series.values.len() <= scrape {
            series.values.resize(scrape + 1, f64::NAN);
        }
        series.values[scrape] = if value.is_finite() && value >= 0.0 { value } else { f64::NAN };
        Ok(())
    }

    /// The neutral trace. `engine` names the adapter, which is otherwise detected. `interval_s` is the
    /// time between scrapes that carry no time of their own.
    pub fn into_trace(mut self, engine: Option<&str>, interval_s: Option<f64>) -> Result<NeutralTrace> {
        if self.times.is_empty() {
            return Err(Error::new("there is no scrape"));
        }
        let adapter = self.engine(engine)?;
        let stamped: Option<Vec<f64>> = self.times.iter().copied().collect();
        let stamped = stamped.filter(|times| times.is_sorted_by(|a, b| b - a >= MIN_INTERVAL_S / 2.0));
        let start_unix_s = stamped.as_ref().and_then(|times| times.first().copied());
        let times_s: Vec<f64> = match stamped {
            Some(times) => times.iter().map(|time| time - times[0]).collect(),
            None => {
                if interval_s.is_none() && self.times.len() > 1 {
                    self.notes.push(format!(
                        "The scrapes carry no time, so rates assume {DEFAULT_INTERVAL_S} s between them. \
                         Give --interval."
                    ));
                }
                let interval_s = interval_s.unwrap_or(DEFAULT_INTERVAL_S);
                (0..self.times.len()).map(|scrape| scrape as f64 * interval_s).collect()
            }
        };
        let mut trace = combine::trace(&self.series, adapter, &times_s)?;
        let source = &mut trace.source;
        let mapped: BTreeSet<_> = source.mapped_fields.values().flatten().collect();
        let unused = self.series.iter().map(|series| &series.name).filter(|name| !mapped.contains(name));
        self.unmapped.extend(unused.filter(|name| !name.ends_with("_bucket")).cloned());
        // A histogram's buckets are listed through its `_sum` and `_count`; `_created` is no measurement.
        self.unmapped.retain(|name| !name.ends_with("_bucket") && !name.ends_with("_created"));
        source.unmapped_metrics = Some(self.unmapped.into_iter().collect());
        source.kind = self.kind;
        source.start_unix_s = start_unix_s.filter(|unix_s| *unix_s > FIRST_UNIX_S);
        source.notes.extend(self.notes);
        Ok(trace)
    }

    fn engine(&self, named: Option<&str>) -> Result<Option<&'static Adapter>> {
        let exports = |adapter: &&'static Adapter| {
            self.series.iter().any(|series| series.adapter.is_some_and(|own| own.name == adapter.name))
        };
        let found: Vec<_> = Adapter::engines().filter(exports).collect();
        let names = found.iter().map(|adapter| adapter.name.as_str()).collect::<Vec<_>>().join(" and ");
        match named.map(Adapter::engine).transpose()? {
            Some(adapter) if found.is_empty() || exports(&adapter) => Ok(Some(adapter)),
            Some(adapter) => Err(Error::new(format!("these are metrics of {names}, not {}", adapter.name))),
            None if found.len() > 1 => {
                Err(Error::new(format!("there are metrics of {names}")).remedy("choose one with --engine"))
            }
            None => Ok(found.first().copied()),
        }
    }
}

/// Between scrapes, unless the user says otherwise.
pub const DEFAULT_INTERVAL_S: f64 = 2.0;
