//! Prometheus series to a neutral trace: parse, keep what an adapter reads, combine by replica.

mod adapter;
mod combine;
mod replicas;
mod text;

use std::collections::BTreeSet;

use berth_files::{Error, Result, excerpt, thousands};
use rustc_hash::FxHashMap;

pub(crate) use adapter::{ADAPTERS, Adapter, START_TIME};
pub(crate) use text::{Labels, is_name};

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
const MAX_VALUES: usize = 20_000_000;

/// A series that an adapter reads, with its value in each scrape; NaN where it was absent.
struct Series {
    /// As exported.
    name: String,
    labels: Labels,
    /// None for [`START_TIME`].
    adapter: Option<&'static Adapter>,
    /// The adapter's name for it.
    metric: String,
    values: Vec<f64>,
}

impl Series {
    fn at(&self, scrape: usize) -> f64 {
        self.values.get(scrape).copied().unwrap_or(f64::NAN)
    }

    fn is_engine(&self) -> bool {
        self.adapter.is_some_and(|adapter| !adapter.gpu)
    }
}

/// Scrapes as they are collected. Only the series that an adapter reads are kept.
pub struct Scrapes {
    kind: SourceKind,
    known: Vec<(&'static Adapter, Vec<String>)>,
    series: Vec<Series>,
    /// Each target's series by their text; none for those that no adapter reads.
    index: FxHashMap<String, FxHashMap<Box<str>, Option<usize>>>,
    seen: usize,
    unmapped: BTreeSet<String>,
    /// Unix time of each scrape, where it is known.
    times: Vec<Option<f64>>,
    pub(crate) notes: Vec<String>,
}

impl Scrapes {
    pub fn new(kind: SourceKind) -> Self {
        Self {
            kind,
            known: ADAPTERS.iter().map(|adapter| (adapter, adapter.metrics())).collect(),
            series: Vec::new(),
            index: FxHashMap::default(),
            seen: 0,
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
    /// A GPU exporter's text among an engine's takes no turn of its own.
    pub(crate) fn add(&mut self, target: &str, mut scrape: usize, text: &str) -> Result<usize> {
        let mut index = self.index.remove(target).unwrap_or_default();
        let mut readings = Vec::new();
        let mut samples = 0;
        for (number, line) in text.lines().enumerate() {
            let read = text::line(line).and_then(|line| {
                let Some(line) = line else { return Ok(()) };
                samples += 1;
                let id = match index.get(line.series) {
                    Some(&id) => id,
                    None => {
                        let (name, mut labels) = text::series(line.series)?;
                        if !target.is_empty() {
                            labels.entry("instance".into()).or_insert_with(|| target.into());
                        }
                        let id = self.register(name, labels)?;
                        *index.entry(line.series.into()).or_insert(id)
                    }
                };
                readings.extend(id.map(|id| (id, line.value, line.unix_s, number)));
                Ok(())
            });
            read.map_err(|error| error.at_line(number as u64 + 1))?;
        }
        self.index.insert(target.into(), index);
        if samples == 0 {
            return Err(Error::new("it holds no metric").remedy("save the body of the server's /metrics"));
        }
        let has = |kind: fn(&Series) -> bool| readings.iter().any(|reading| kind(&self.series[reading.0]));
        let next = scrape;
        let beside = target.is_empty() && !has(Series::is_engine) && has(|series| series.adapter.is_some());
        if beside {
            scrape = scrape.saturating_sub(1);
            readings.retain(|reading| self.series[reading.0].adapter.is_some());
        }
        // The process's own series come before the engine's, so their repeats wait for the next scrape.
        let mut early = Vec::new();
        for (id, value, unix_s, number) in readings {
            let (engine, filled) = (self.series[id].is_engine(), self.series[id].values.len());
            if filled > scrape && !engine {
                early.push((id, value));
                continue;
            }
            let held = if filled > scrape { std::mem::take(&mut early) } else { Vec::new() };
            scrape = scrape.max(filled);
            for (id, value) in held.into_iter().chain([(id, value)]) {
                self.record(id, scrape, value).map_err(|error| error.at_line(number as u64 + 1))?;
            }
            self.stamp(scrape, unix_s.filter(|_| engine));
        }
        let simulated_s =
            text.strip_prefix(SIMULATED_AT).and_then(|rest| rest.split_once(" s")?.0.parse().ok());
        self.stamp(scrape, simulated_s.filter(|time_s: &f64| (0.0..=MAX_VALUE).contains(time_s)));
        Ok(if beside { next } else { scrape + 1 })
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
        self.seen += 1;
        if self.seen > MAX_SERIES {
            return Err(Error::new(format!("more than {} series", thousands(MAX_SERIES as u64)))
                .remedy("diagnose fewer servers at a time"));
        }
        let plain = name.replace(':', "_");
        let read = self.known.iter().find_map(|(adapter, metrics)| {
            let metric = metrics.iter().find(|metric| adapter.names(&plain, metric))?;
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
