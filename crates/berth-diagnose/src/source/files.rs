//! Saved scrapes, console logs, Prometheus replies and neutral traces.

use std::path::{Path, PathBuf};

use berth_files::{Error, Input, Result};
use berth_prometheus::Matrix;

use super::prometheus;
use crate::console::{ConsoleLogs, MAX_LOG_BYTES, has_status_line};
use crate::scrape::{MAX_SCRAPE_BYTES, Scrapes, has_metric_line};
use crate::trace::{NeutralTrace, SourceKind};

/// Reads files as one server's scrapes in order, and each folder as a server of its own, scraped in step
/// with the others. The files may instead be console logs. One JSON file may be a neutral trace or a reply of Prometheus' `query_range`.
pub fn read_files(paths: &[PathBuf], engine: Option<&str>, interval_s: Option<f64>) -> Result<NeutralTrace> {
    let (folders, files): (Vec<_>, Vec<_>) = paths.iter().cloned().partition(|path| path.is_dir());
    let mut targets = Vec::new();
    for folder in &folders {
        let name = if paths.len() > 1 { folder.display().to_string() } else { String::new() };
        targets.push((name, scrapes_in(folder)?));
    }
    if !files.is_empty() {
        targets.push((if folders.is_empty() { "" } else { "files" }.into(), files));
    }
    let mut scrapes = Scrapes::new(SourceKind::File);
    let mut logs = ConsoleLogs::default();
    let (mut first_scrape, mut first_log) = (None, None);
    let mut empty = Vec::new();
    for (target, files) in &targets {
        let mut next = 0;
        for (index, path) in files.iter().enumerate() {
            let input = Input::open(path, MAX_LOG_BYTES)?;
            let name = input.name().to_owned();
            let others_left = empty.len() < index || index + 1 < files.len();
            if input.head().is_empty() && others_left {
                // `curl > file` leaves an empty file while the server is down.
                empty.push(name);
                next += 1;
                continue;
            }
            let format = Format::of(&String::from_utf8_lossy(input.head()));
            if format == Format::Console {
                logs.read(input)?;
                first_log.get_or_insert(name);
                continue;
            }
            let text = Input::from_reader(&name, input.into_reader(), MAX_SCRAPE_BYTES)?.text()?;
            if format == Format::Json && targets.len() == 1 && files.len() == 1 {
                return read_json(&text, engine).map_err(|error| error.in_file(name));
            }
            next = scrapes.add(target, next, &text).map_err(|error| error.in_file(&name))?;
            first_scrape.get_or_insert(name);
        }
    }
    match (first_log, first_scrape) {
        (Some(log), Some(scrape)) => {
            return Err(Error::new(format!(
                "{log} is a console log and {scrape} is a scrape, and they share no clock"
            ))
            .remedy("diagnose each kind on its own"));
        }
        (Some(log), None) => return logs.into_trace(engine, interval_s).map_err(|error| error.in_file(log)),
        (None, _) => {}
    }
    if let Some(first) = empty.first() {
        scrapes
            .notes
            .push(format!("Empty files count as missed scrapes: {}, the first {first}.", empty.len()));
    }
    scrapes.into_trace(engine, interval_s)
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    PrometheusText,
    Json,
    Console,
}

impl Format {
    /// From the start of a file. A server prints much before its first status line, so a text that is nothing
    /// else is searched for such lines to its end.
    fn of(head: &str) -> Self {
        let is_docker_json_log = head.starts_with("{\"log\":");
        if head.is_empty() || head.starts_with("# HELP ") || has_metric_line(head) && !has_status_line(head) {
            Self::PrometheusText
        } else if head.starts_with('{') && !is_docker_json_log && !has_status_line(head) {
            Self::Json
        } else {
            Self::Console
        }
    }
}

fn read_json(text: &str, engine: Option<&str>) -> Result<NeutralTrace> {
    #[derive(serde::Deserialize)]
    struct Probe {
        status: Option<serde::de::IgnoredAny>,
        schema_version: Option<serde::de::IgnoredAny>,
    }
    match berth_files::parse_json(text)? {
        Probe { status: Some(_), schema_version: None } => {
            Matrix::parse(text).and_then(|reply| prometheus::read_replies(vec![reply], engine))
        }
        _ => NeutralTrace::parse(text),
    }
}

/// A folder's `*.prom` and `*.prom.gz` files in name order, numbers by value, so that 9 comes before 10.
fn scrapes_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let failed = |cause: &dyn std::fmt::Display| Error::new(cause).in_file(folder.display());
    let mut names = Vec::new();
    for entry in folder.read_dir().map_err(|error| failed(&error))? {
        let entry = entry.map_err(|error| failed(&error))?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if !name.starts_with('.') && name.trim_end_matches(".gz").ends_with(".prom") {
            names.push((padded(&name), entry.path()));
        }
    }
    if names.is_empty() {
        return Err(
            failed(&"it holds no *.prom file").remedy("save each scrape as NAME.prom, or list the files")
        );
    }
    names.sort();
    Ok(names.into_iter().map(|(_, path)| path).collect())
}

fn padded(name: &str) -> String {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| match String::from_utf8_lossy(run) {
        digits if run[0].is_ascii_digit() => format!("{digits:0>20}"),
        other => other.into_owned(),
    })
    .collect()
}
