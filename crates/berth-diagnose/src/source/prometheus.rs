//! A time range from Prometheus' `query_range`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use berth_files::{Error, Result, excerpt};
use serde::Deserialize;

use super::error::SourceError;
use super::http::{Endpoint, Fetcher};
use crate::scrape::{ADAPTERS, Labels, START_TIME, Scrapes, is_name};
use crate::trace::{NeutralTrace, SourceKind};

/// Prometheus refuses more points than this in one series.
const MAX_POINTS: f64 = 11_000.0;
/// Without a step from the user, a range has at most this many points.
const DEFAULT_POINTS: f64 = 480.0;
/// The usual scrape interval. A finer step only repeats samples.
const DEFAULT_STEP_S: f64 = 15.0;
/// A short range is cut into at least this many steps.
const MIN_STEPS: f64 = 10.0;

/// `name=value`, or with `!=`, `=~` or `!~` as in PromQL.
#[derive(Clone, Debug)]
pub struct LabelFilter {
    name: String,
    operator: &'static str,
    value: String,
}

impl FromStr for LabelFilter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, rest) = text.split_at(text.find(['=', '!']).unwrap_or(0));
        let split =
            ["=~", "!~", "!=", "="].into_iter().find_map(|it| Some((it, rest.strip_prefix(it)?.trim())));
        match split.filter(|_| is_name(name.trim())) {
            Some((operator, value)) => {
                let value = value.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(value);
                Ok(Self { name: name.trim().into(), operator, value: value.into() })
            }
            None => Err(Error::new("not a label filter").remedy("write job=vllm or pod=~chat-.*")),
        }
    }
}

impl fmt::Display for LabelFilter {
    /// A JSON string is a PromQL string, so the value stays text.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}{}", self.name, self.operator, serde_json::Value::from(self.value.as_str()))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Range {
    pub start_unix_s: f64,
    pub end_unix_s: f64,
    pub step_s: Option<f64>,
}

/// The engine's series that pass the filters, and the GPUs of their pods or hosts.
pub fn query_prometheus(
    fetcher: &Fetcher,
    server: &Endpoint,
    range: Range,
    filters: &[LabelFilter],
    engine: Option<&str>,
) -> Result<NeutralTrace, SourceError> {
    let span_s = range.end_unix_s - range.start_unix_s;
    if span_s <= 0.0 {
        return Err(Error::new("the range ends before it starts").remedy("check --start and --end").into());
    }
    let default_step_s = (span_s / DEFAULT_POINTS).max(DEFAULT_STEP_S.min(span_s / MIN_STEPS)).ceil();
    let step_s = range.step_s.unwrap_or(default_step_s);
    if span_s / step_s > MAX_POINTS {
        let cause = format!("the range has over {MAX_POINTS} steps, which Prometheus refuses");
        return Err(Error::new(cause).remedy("raise --interval").into());
    }
    let names = |gpu: bool| {
        let patterns = ADAPTERS.iter().filter(|adapter| adapter.gpu == gpu).map(|adapter| adapter.pattern());
        patterns.collect::<Vec<_>>().join("|")
    };
    let filters: String = filters.iter().map(|filter| format!(",{filter}")).collect();
    // GPU exporters are other jobs with other labels, so the filters would drop them.
    let queries = [
        format!("{{__name__=~\"{}|{START_TIME}\"{filters}}}", names(false)),
        format!("{{__name__=~\"{}\"}}", names(true)),
    ];
    let mut replies = Vec::new();
    for query in queries {
        let mut endpoint = server.clone();
        let base = server.0.path().split("/api/v1").next().unwrap_or_default().trim_end_matches('/');
        endpoint.0.set_path(&format!("{base}/api/v1/query_range"));
        endpoint.0.query_pairs_mut().append_pair("query", &query).extend_pairs(
            [("start", range.start_unix_s), ("end", range.end_unix_s), ("step", step_s)]
                .map(|(name, seconds)| (name, format!("{seconds:.3}"))),
        );
        let (status, body) = fetcher.reply(&endpoint)?;
        // Prometheus explains a failure in the body: a bad filter with 400, which is the user's to mend, a query
        // that it cannot execute with 422, and a timeout with 503.
        if !status.is_success() {
            match berth_files::parse_json::<Reply>(&body).ok().and_then(|reply| reply.error) {
                Some(_) if status == 400 => {}
                Some(cause) => {
                    let cause = cause.escape_debug();
                    return Err(SourceError::Server(format!(
                        "{endpoint} answered {status}. Prometheus says: {cause}"
                    )));
                }
                None => {
                    return Err(SourceError::Server(format!(
                        "{endpoint} answered {status}; is it Prometheus?"
                    )));
                }
            }
        }
        replies.push(body);
    }
    let replies: Vec<_> = replies.iter().map(String::as_str).collect();
    Ok(read_replies(&replies, engine).map_err(|error| error.in_file(server))?)
}

#[derive(Deserialize)]
struct Reply<'a> {
    error: Option<String>,
    /// Of an answer that may be incomplete.
    #[serde(default)]
    warnings: Vec<String>,
    #[serde(borrow)]
    data: Option<Matrix<'a>>,
}

#[derive(Deserialize)]
struct Matrix<'a> {
    #[serde(borrow)]
    result: Vec<Row<'a>>,
}

#[derive(Deserialize)]
struct Row<'a> {
    metric: Labels,
    #[serde(borrow)]
    values: Vec<(f64, &'a str)>,
}

pub(super) fn read_replies(replies: &[&str], engine: Option<&str>) -> Result<NeutralTrace> {
    let (mut rows, mut all_warnings) = (BTreeMap::new(), BTreeSet::new());
    for reply in replies {
        match berth_files::parse_json(reply)? {
            Reply { error: Some(cause), .. } => {
                return Err(Error::new(format!("Prometheus says: {}", cause.escape_debug())));
            }
            Reply { data, warnings, .. } => {
                all_warnings.extend(warnings);
                let matrix = data.ok_or_else(|| Error::new("not a reply of Prometheus' query_range"))?;
                rows.extend(matrix.result.into_iter().map(|row| (row.metric, row.values)));
            }
        }
    }
    let millis = |unix_s: f64| (unix_s * 1e3).round() as i64;
    let times: BTreeSet<_> = rows.values().flatten().map(|point| millis(point.0)).collect();
    let times: Vec<_> = times.into_iter().collect();
    let mut scrapes = Scrapes::new(SourceKind::Prometheus);
    scrapes.stamp(0, None);
    scrapes
        .notes
        .extend(all_warnings.iter().map(|warning| format!("Prometheus warns: {}", warning.escape_debug())));
    if rows.is_empty() {
        scrapes
            .notes
            .push("Prometheus has no matching series in that range: check --label and the times.".into());
    }
    for (scrape, &time) in times.iter().enumerate() {
        scrapes.stamp(scrape, Some(time as f64 / 1e3));
    }
    for (mut labels, points) in rows {
        let name = labels.remove("__name__").unwrap_or_default();
        let Some(id) = scrapes.register(&name, labels)? else { continue };
        for (unix_s, text) in points {
            let value = text.parse().map_err(|_| Error::new(format!("{} is no number", excerpt(text))))?;
            scrapes.record(id, times.partition_point(|&time| time < millis(unix_s)), value)?;
        }
    }
    scrapes.into_trace(engine, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filters_value_cannot_end_its_string() {
        let filter: LabelFilter = r#"job=a"} or up{x="\"#.parse().unwrap();
        assert_eq!(filter.to_string(), r#"job="a\"} or up{x=\"\\""#);
        assert!("a}b=c".parse::<LabelFilter>().is_err());
    }
}
