//! The flags that say where metrics come from.

use std::path::PathBuf;

use berth_answers::MetricsSource;
use berth_diagnose::LabelFilter;

#[derive(clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("metrics").required(true).args(["scrapes", "url", "prometheus"]))]
pub(super) struct Sources {
    /// A console log of vLLM or SGLang, or saved scrapes: files in order, or a folder of *.prom files for each server
    #[arg(value_name = "DIR|FILE")]
    scrapes: Vec<PathBuf>,
    /// A live server's /metrics; repeat it for more replicas or a GPU exporter
    #[arg(long, alias = "base-url")]
    url: Vec<String>,
    /// A Prometheus server. A bearer token, for --url too, is read from BERTH_METRICS_TOKEN
    #[arg(long, value_name = "URL")]
    prometheus: Option<String>,
    /// The time between scrapes [default: 2s; for Prometheus about 15s]
    #[arg(long, value_name = "TIME", value_parser = MetricsSource::seconds, allow_hyphen_values = true)]
    interval: Option<f64>,
    /// How long to sample --url [default: 30s], or to look back in Prometheus [default: 15m]
    #[arg(long, value_name = "TIME", value_parser = MetricsSource::seconds, allow_hyphen_values = true, conflicts_with = "scrapes")]
    duration: Option<f64>,
    /// Where the Prometheus range starts: a date and time, or Unix seconds
    #[arg(long, value_name = "WHEN", value_parser = MetricsSource::unix_s, conflicts_with_all = ["scrapes", "url"])]
    start: Option<f64>,
    /// Where it ends [default: now]
    #[arg(long, value_name = "WHEN", value_parser = MetricsSource::unix_s, conflicts_with_all = ["scrapes", "url"])]
    end: Option<f64>,
    /// Only these Prometheus series: NAME=VALUE, or with !=, =~ or !~; repeatable
    #[arg(long, value_name = "FILTER", conflicts_with_all = ["scrapes", "url"])]
    label: Vec<LabelFilter>,
    /// The longest wait for one reply [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = MetricsSource::seconds, allow_hyphen_values = true)]
    timeout: Option<f64>,
}

impl From<Sources> for MetricsSource {
    fn from(flags: Sources) -> Self {
        Self {
            scrapes: flags.scrapes,
            urls: flags.url,
            prometheus: flags.prometheus,
            interval_s: flags.interval,
            duration_s: flags.duration,
            start_unix_s: flags.start,
            end_unix_s: flags.end,
            labels: flags.label,
            timeout_s: flags.timeout,
        }
    }
}
