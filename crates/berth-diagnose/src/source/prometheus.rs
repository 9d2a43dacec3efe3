//! A time range from Prometheus' `query_range`.

use std::collections::{BTreeMap, BTreeSet};

use berth_files::{Error, Result};
use berth_prometheus::{Endpoint, Fetcher, LabelFilter, Matrix, SourceError, Steps, query_range};

use crate::scrape::{ADAPTERS, START_TIME, Scrapes};
use crate::trace::{NeutralTrace, SourceKind};

/// Prometheus refuses more points than this in one series.
const MAX_POINTS: f64 = 11_000.0;
/// Without a step from the user, a range has at most this many points.
const DEFAULT_POINTS: f64 = 480.0;
/// The usual scrape interval. A finer step only repeats samples.
const DEFAULT_STEP_S: f64 = 15.0;
/// A short range is cut into at least this many steps.
const MIN_STEPS: f64 = 10.0;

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
    let steps = Steps { start_unix_s: range.start_unix_s, end_unix_s: range.end_unix_s, step_s };
    let replies = queries.iter().map(|query| query_range(fetcher, server, query, steps));
    Ok(read_replies(replies.collect::<Result<_, _>>()?, engine).map_err(|error| error.in_file(server))?)
}

pub(super) fn read_replies(replies: Vec<Matrix>, engine: Option<&str>) -> Result<NeutralTrace> {
    let (mut rows, mut warnings) = (BTreeMap::new(), BTreeSet::new());
    for reply in replies {
        warnings.extend(reply.warnings);
        rows.extend(reply.series.into_iter().map(|series| (series.labels, series.points)));
    }
    let millis = |unix_s: f64| (unix_s * 1e3).round() as i64;
    let times: BTreeSet<_> = rows.values().flatten().map(|point| millis(point.0)).collect();
    let times: Vec<_> = times.into_iter().collect();
    let mut scrapes = Scrapes::new(SourceKind::Prometheus);
    scrapes.stamp(0, None);
    scrapes.notes.extend(warnings);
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
        for (unix_s, value) in points {
            scrapes.record(id, times.partition_point(|&time| time < millis(unix_s)), value)?;
        }
    }
    scrapes.into_trace(engine, None)
}
