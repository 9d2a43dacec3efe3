//! Prometheus' `query_range`: the request, its label filters, and its reply.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use berth_files::{Error, Result, excerpt};
use serde::Deserialize;

use crate::error::SourceError;
use crate::http::{Endpoint, Fetcher};

/// The largest reply that is read from Prometheus.
pub const MAX_REPLY_BYTES: u64 = 256 << 20;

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
        match split.filter(|_| is_label_name(name.trim())) {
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

fn is_label_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_:.".contains(&byte))
}

/// The times at which a query is evaluated.
#[derive(Clone, Copy, Debug)]
pub struct Steps {
    pub start_unix_s: f64,
    pub end_unix_s: f64,
    pub step_s: f64,
}

/// The answer to a query.
#[derive(Default)]
pub struct Matrix {
    pub series: Vec<Series>,
    /// Why the answer may be incomplete, as notes for the user.
    pub warnings: Vec<String>,
}

pub struct Series {
    pub labels: BTreeMap<String, String>,
    /// Each point's Unix time and value.
    pub points: Vec<(f64, f64)>,
}

pub fn query_range(
    fetcher: &Fetcher,
    server: &Endpoint,
    query: &str,
    steps: Steps,
) -> Result<Matrix, SourceError> {
    let mut endpoint = server.clone();
    let base = server.0.path().split("/api/v1").next().unwrap_or_default().trim_end_matches('/');
    endpoint.0.set_path(&format!("{base}/api/v1/query_range"));
    let times = [("start", steps.start_unix_s), ("end", steps.end_unix_s), ("step", steps.step_s)];
    let times = times.map(|(name, seconds)| (name, format!("{seconds:.3}")));
    endpoint.0.query_pairs_mut().append_pair("query", query).extend_pairs(times);
    let (status, body) = fetcher.reply(&endpoint)?;
    // Prometheus explains a failure in the body: a bad filter with 400, which is the user's to mend, a query
    // that it cannot execute with 422, and a timeout with 503.
    if !status.is_success() {
        let failed = |why: &str| Err(SourceError::Server(format!("{endpoint} answered {status}{why}")));
        match berth_files::parse_json::<Reply>(&body).ok().and_then(|reply| reply.error) {
            Some(_) if status == 400 => {}
            Some(cause) => return failed(&format!(". Prometheus says: {}", cause.escape_debug())),
            None => return failed("; is it Prometheus?"),
        }
    }
    Ok(Matrix::parse(&body).map_err(|error| error.in_file(server))?)
}

#[derive(Deserialize)]
struct Reply<'a> {
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
    #[serde(borrow)]
    data: Option<ReplyData<'a>>,
}

#[derive(Deserialize)]
struct ReplyData<'a> {
    #[serde(borrow)]
    result: Vec<ReplySeries<'a>>,
}

#[derive(Deserialize)]
struct ReplySeries<'a> {
    metric: BTreeMap<String, String>,
    #[serde(borrow)]
    values: Vec<(f64, &'a str)>,
}

impl Matrix {
    /// Reads the body of a reply, which a user may also have saved to a file.
    pub fn parse(body: &str) -> Result<Self> {
        let Reply { error, warnings, data } = berth_files::parse_json(body)?;
        if let Some(cause) = error {
            return Err(Error::new(format!("Prometheus says: {}", cause.escape_debug())));
        }
        let data = data.ok_or_else(|| Error::new("not a reply of Prometheus' query_range"))?;
        let point = |(unix_s, text): (f64, &str)| {
            Ok((unix_s, text.parse().map_err(|_| Error::new(format!("{} is no number", excerpt(text))))?))
        };
        let series = data.result.into_iter().map(|ReplySeries { metric, values }| {
            Ok(Series { labels: metric, points: values.into_iter().map(point).collect::<Result<_>>()? })
        });
        let warnings = warnings.iter().map(|warning| format!("Prometheus warns: {}", warning.escape_debug()));
        Ok(Self { series: series.collect::<Result<_>>()?, warnings: warnings.collect() })
    }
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
