//! Where a diagnosis gets its metrics: saved scrapes, a live server or Prometheus.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use berth_diagnose::{
    DEFAULT_INTERVAL_S, Endpoint, Fetcher, LabelFilter, MAX_SCRAPE_BYTES, MIN_INTERVAL_S, NeutralTrace,
    Range, SourceError,
};
use berth_prometheus::MAX_REPLY_BYTES;
use berth_scenario::{Error, Result};

const LIVE_DURATION_S: f64 = 30.0;
const PROMETHEUS_DURATION_S: f64 = 900.0;
const TIMEOUT_S: f64 = 30.0;
/// A year.
const MAX_SECONDS: f64 = 366.0 * 86_400.0;
/// Scraping more often than this would load the server that is being judged.
const MIN_LIVE_INTERVAL_S: f64 = 0.05;

/// Each field is the flag of its name. One of the first three is given.
#[derive(Default)]
pub struct MetricsSource {
    pub scrapes: Vec<PathBuf>,
    pub urls: Vec<String>,
    pub prometheus: Option<String>,
    pub interval_s: Option<f64>,
    pub duration_s: Option<f64>,
    pub start_unix_s: Option<f64>,
    pub end_unix_s: Option<f64>,
    pub labels: Vec<LabelFilter>,
    pub timeout_s: Option<f64>,
}

impl MetricsSource {
    /// Reads an interval, a duration or a timeout.
    pub fn seconds(text: &str) -> berth_files::Result<f64> {
        let seconds = berth_files::parse_duration_s(text)?;
        let allowed = (MIN_INTERVAL_S..=MAX_SECONDS).contains(&seconds);
        allowed.then_some(seconds).ok_or(berth_files::Error::new("must be from 1ms to a year"))
    }

    /// Reads a date and time, or Unix seconds.
    pub fn unix_s(text: &str) -> berth_files::Result<f64> {
        let number = text.parse::<f64>().ok().filter(|seconds| (0.0..1e11).contains(seconds));
        number.map_or_else(|| Ok(berth_files::parse_timestamp_ns(text)? as f64 / 1e9), Ok)
    }

    pub(crate) fn read(&self, engine: Option<&str>, progress: &dyn Fn(f64, f64)) -> Result<NeutralTrace> {
        let given = [!self.scrapes.is_empty(), !self.urls.is_empty(), self.prometheus.is_some()];
        if given.iter().filter(|&&is_given| is_given).count() != 1 {
            return Err(Error::Usage("give one of saved scrapes, --url and --prometheus".into()));
        }
        if !self.scrapes.is_empty() {
            return Ok(berth_diagnose::read_files(&self.scrapes, engine, self.interval_s)?);
        }
        let token = berth_prometheus::token_from_environment();
        let max_bytes = if self.urls.is_empty() { MAX_REPLY_BYTES } else { MAX_SCRAPE_BYTES };
        let timeout = Duration::from_secs_f64(self.timeout_s.unwrap_or(TIMEOUT_S));
        let fetcher = Fetcher::new(timeout, max_bytes, token).map_err(source_error)?;
        match &self.prometheus {
            Some(server) => {
                let server = endpoint("--prometheus", server)?;
                berth_diagnose::query_prometheus(&fetcher, &server, self.range()?, &self.labels, engine)
                    .map_err(source_error)
            }
            None => self.sample(&fetcher, engine, progress),
        }
    }

    fn sample(
        &self,
        fetcher: &Fetcher,
        engine: Option<&str>,
        progress: &dyn Fn(f64, f64),
    ) -> Result<NeutralTrace> {
        let endpoints = self.urls.iter().map(|url| Ok(endpoint("--url", url)?.or_metrics()));
        let endpoints = endpoints.collect::<Result<Vec<_>>>()?;
        let duration_s = self.duration_s.unwrap_or(LIVE_DURATION_S);
        let interval_s =
            self.interval_s.unwrap_or((duration_s / 5.0).clamp(MIN_LIVE_INTERVAL_S, DEFAULT_INTERVAL_S));
        if interval_s < MIN_LIVE_INTERVAL_S {
            return Err(Error::invalid("an --interval under 50ms would load the server; raise it"));
        }
        let progress = |elapsed_s: f64| progress(elapsed_s, duration_s);
        berth_diagnose::sample_live(fetcher, &endpoints, engine, duration_s, interval_s, progress)
            .map_err(source_error)
    }

    fn range(&self) -> Result<Range> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let (start_unix_s, end_unix_s) = match (self.start_unix_s, self.end_unix_s, self.duration_s) {
            (Some(_), Some(_), Some(_)) => {
                return Err(Error::invalid("give two of --start, --end and --duration"));
            }
            (Some(start), end, duration) => (start, end.or(duration.map(|it| start + it)).unwrap_or(now)),
            (None, end, duration) => {
                let end = end.unwrap_or(now);
                (end - duration.unwrap_or(PROMETHEUS_DURATION_S), end)
            }
        };
        Ok(Range { start_unix_s, end_unix_s, step_s: self.interval_s })
    }
}

/// Reads a server's address. The error names the flag and never repeats the URL, which may hold a password.
pub fn endpoint(flag: &str, url: &str) -> Result<Endpoint> {
    Ok(url.parse().map_err(|error: berth_files::Error| error.about(flag))?)
}

pub fn source_error(error: SourceError) -> Error {
    match error {
        SourceError::Input(cause) => Error::invalid(cause),
        SourceError::Server(cause) => Error::Failed(cause),
    }
}
