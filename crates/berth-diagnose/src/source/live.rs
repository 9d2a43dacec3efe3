//! Sampling live servers.

use std::time::{Duration, Instant, SystemTime};

use berth_files::Error;
use berth_prometheus::{Endpoint, Fetcher, SourceError};

use crate::scrape::Scrapes;
use crate::trace::{NeutralTrace, SourceKind};

/// Scrapes every endpoint each `interval_s` for `duration_s`, telling `progress` of the seconds gone.
///
/// The first round must succeed. Later failures are missed scrapes, so that a restart loses nothing.
pub fn sample_live(
    fetcher: &Fetcher,
    endpoints: &[Endpoint],
    engine: Option<&str>,
    duration_s: f64,
    interval_s: f64,
    progress: impl Fn(f64),
) -> Result<NeutralTrace, SourceError> {
    let mut scrapes = Scrapes::new(SourceKind::Url);
    let start = Instant::now();
    let start_unix_s = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    let (mut endpoints, mut missed) = (endpoints.to_vec(), Vec::new());
    let are_several = endpoints.len() > 1;
    for round in 0.. {
        for endpoint in &mut endpoints {
            let text = match scrape(fetcher, endpoint) {
                Err(SourceError::Server(cause)) if round > 0 => {
                    missed.push(cause);
                    continue;
                }
                reply => reply?,
            };
            // A busy server answers late, with its state at the time of answering.
            scrapes.stamp(round, Some(start_unix_s + start.elapsed().as_secs_f64()));
            let target = if are_several { endpoint.instance() } else { String::new() };
            let next = scrapes.add(&target, round, &text).map_err(|error| error.in_file(&endpoint))?;
            if next > round + 1 {
                return Err(Error::new("a series appears twice in one scrape").in_file(endpoint).into());
            }
        }
        let elapsed_s = start.elapsed().as_secs_f64();
        scrapes.stamp(round, Some(start_unix_s + elapsed_s));
        progress(elapsed_s);
        let next_s = ((elapsed_s / interval_s).floor() + 1.0) * interval_s;
        if next_s > duration_s + interval_s / 2.0 {
            break;
        }
        std::thread::sleep(Duration::from_secs_f64((next_s - elapsed_s).max(interval_s / 10.0)));
    }
    if let Some(first) = missed.first() {
        scrapes.notes.push(format!("Scrapes that failed: {}. The first: {first}.", missed.len()));
    }
    Ok(scrapes.into_trace(engine, Some(interval_s))?)
}

/// TensorRT-LLM answers `/metrics` with JSON. The endpoint then moves to where it has Prometheus' text.
fn scrape(fetcher: &Fetcher, endpoint: &mut Endpoint) -> Result<String, SourceError> {
    let text = fetcher.get(endpoint)?;
    match endpoint.beside_json_metrics().filter(|_| text.trim_start().starts_with(['[', '{'])) {
        Some(beside) => {
            *endpoint = beside;
            fetcher.get(endpoint)
        }
        None => Ok(text),
    }
}
