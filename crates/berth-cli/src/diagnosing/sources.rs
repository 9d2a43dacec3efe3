//! The flags that say where metrics come from.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use berth_diagnose::{
    DEFAULT_INTERVAL_S, Endpoint, Fetcher, LabelFilter, MAX_SCRAPE_BYTES, MIN_INTERVAL_S, NeutralTrace,
    Range, SourceError,
};

use crate::exit::{Exit, Outcome};
use crate::output;

const LIVE_DURATION_S: f64 = 30.0;
const PROMETHEUS_DURATION_S: f64 = 900.0;
/// A year.
const MAX_SECONDS: f64 = 366.0 * 86_400.0;
/// Scraping more often than this would load the server that is being judged.
const MIN_LIVE_INTERVAL_S: f64 = 0.05;
const MAX_REPLY_BYTES: u64 = 256 << 20;
const TOKEN_VARIABLE: &str = "BERTH_METRICS_TOKEN";

#[derive(clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("metrics").required(true).args(["scrapes", "url", "prometheus"]))]
pub(super) struct Sources {
    /// A console log of vLLM or SGLang, or saved scrapes: files in order, or a folder of *.prom files for each server
    #[arg(value_name = "DIR|FILE")]
    pub(super) scrapes: Vec<PathBuf>,
    /// A live server's /metrics; repeat it for more replicas or a GPU exporter
    #[arg(long, alias = "base-url")]
    url: Vec<String>,
    /// A Prometheus server. A bearer token, for --url too, is read from BERTH_METRICS_TOKEN
    #[arg(long, value_name = "URL")]
    prometheus: Option<String>,
    /// The time between scrapes [default: 2s; for Prometheus about 15s]
    #[arg(long, value_name = "TIME", value_parser = seconds, allow_hyphen_values = true)]
    interval: Option<f64>,
    /// How long to sample --url [default: 30s], or to look back in Prometheus [default: 15m]
    #[arg(long, value_name = "TIME", value_parser = seconds, allow_hyphen_values = true, conflicts_with = "scrapes")]
    duration: Option<f64>,
    /// Where the Prometheus range starts: a date and time, or Unix seconds
    #[arg(long, value_name = "WHEN", value_parser = unix_s, conflicts_with_all = ["scrapes", "url"])]
    start: Option<f64>,
    /// Where it ends [default: now]
    #[arg(long, value_name = "WHEN", value_parser = unix_s, conflicts_with_all = ["scrapes", "url"])]
    end: Option<f64>,
    /// Only these Prometheus series: NAME=VALUE, or with !=, =~ or !~; repeatable
    #[arg(long, value_name = "FILTER", conflicts_with_all = ["scrapes", "url"])]
    label: Vec<LabelFilter>,
    /// The longest wait for one reply
    #[arg(long, value_name = "TIME", value_parser = seconds, default_value = "30s", allow_hyphen_values = true)]
    timeout: f64,
}

impl Sources {
    pub(super) fn read(&self, engine: Option<&str>) -> Outcome<NeutralTrace> {
        if !self.scrapes.is_empty() {
            return Ok(berth_diagnose::read_files(&self.scrapes, engine, self.interval)?);
        }
        let token = std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.is_empty());
        let max_bytes = if self.url.is_empty() { MAX_REPLY_BYTES } else { MAX_SCRAPE_BYTES };
        let fetcher = Fetcher::new(Duration::from_secs_f64(self.timeout), max_bytes, token).map_err(exit)?;
        match &self.prometheus {
            Some(server) => {
                let server = endpoint("--prometheus", server)?;
                berth_diagnose::query_prometheus(&fetcher, &server, self.range()?, &self.label, engine)
                    .map_err(exit)
            }
            None => self.sample(&fetcher, engine),
        }
    }

    fn sample(&self, fetcher: &Fetcher, engine: Option<&str>) -> Outcome<NeutralTrace> {
        let endpoints = self.url.iter().map(|url| Ok(endpoint("--url", url)?.or_metrics()));
        let endpoints = endpoints.collect::<Outcome<Vec<_>>>()?;
        let duration_s = self.duration.unwrap_or(LIVE_DURATION_S);
        let interval_s =
            self.interval.unwrap_or((duration_s / 5.0).clamp(MIN_LIVE_INTERVAL_S, DEFAULT_INTERVAL_S));
        if interval_s < MIN_LIVE_INTERVAL_S {
            return Err(Exit::bad_input("an --interval under 50ms would load the server; raise it"));
        }
        let bar = output::progress(duration_s.ceil() as u64).with_message("seconds sampled");
        let progress = |elapsed_s: f64| bar.set_position(elapsed_s as u64);
        berth_diagnose::sample_live(fetcher, &endpoints, engine, duration_s, interval_s, progress)
            .map_err(exit)
    }

    fn range(&self) -> Outcome<Range> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let (start_unix_s, end_unix_s) = match (self.start, self.end, self.duration) {
            (Some(_), Some(_), Some(_)) => {
                return Err(Exit::bad_input("give two of --start, --end and --duration"));
            }
            (Some(start), end, duration) => (start, end.or(duration.map(|it| start + it)).unwrap_or(now)),
            (None, end, duration) => {
                let end = end.unwrap_or(now);
                (end - duration.unwrap_or(PROMETHEUS_DURATION_S), end)
            }
        };
        Ok(Range { start_unix_s, end_unix_s, step_s: self.interval })
    }
}

/// Parsed here and not by clap, whose message would repeat a password in the URL.
pub(super) fn endpoint(flag: &str, url: &str) -> Outcome<Endpoint> {
    Ok(url.parse().map_err(|error: berth_files::Error| error.about(flag))?)
}

pub(super) fn exit(error: SourceError) -> Exit {
    match error {
        SourceError::Input(cause) => Exit::bad_input(cause),
        SourceError::Server(cause) => Exit::Failed(cause),
    }
}

pub(super) fn seconds(text: &str) -> Result<f64, String> {
    let seconds = berth_files::parse_duration_s(text).map_err(|error| error.to_string())?;
    (MIN_INTERVAL_S..=MAX_SECONDS)
        .contains(&seconds)
        .then_some(seconds)
        .ok_or("must be from 1ms to a year".into())
}

fn unix_s(text: &str) -> berth_files::Result<f64> {
    let number = text.parse::<f64>().ok().filter(|seconds| (0.0..1e11).contains(seconds));
    number.map_or_else(|| Ok(berth_files::parse_timestamp_ns(text)? as f64 / 1e9), Ok)
}
