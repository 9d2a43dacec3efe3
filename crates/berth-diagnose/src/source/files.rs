//! Saved scrapes, Prometheus replies and neutral traces.

use std::path::{Path, PathBuf};

use berth_files::{Error, Input, Result};

use super::prometheus;
use crate::scrape::{MAX_SCRAPE_BYTES, Scrapes};
use crate::trace::{NeutralTrace, SourceKind};

/// Reads files as one server's scrapes in order, and each folder as a server of its own, scraped in step
/// with the others. One JSON file may be a neutral trace or a reply of Prometheus' `query_range`.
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
    let mut empty = Vec::new();
    for (target, files) in &targets {
        let mut next = 0;
        for (index, path) in files.iter().enumerate() {
            let input = Input::open(path, MAX_SCRAPE_BYTES)?;
            let (name, json) = (input.name().to_owned(), input.head().starts_with(b"{"));
            let others_left = empty.len() < index || index + 1 < files.len();
            if input.head().is_empty() && others_left {
                // `curl > file` leaves an empty file while the server is down.
                empty.push(name);
                next += 1;
                continue;
            }
            let text = input.text()?;
            if json && targets.len() + files.len() == 2 {
                return read_json(&text, engine).map_err(|error| error.in_file(name));
            }
            next = scrapes.add(target, next, &text).map_err(|error| error.in_file(name))?;
        }
    }
    if let Some(first) = empty.first() {
        scrapes
            .notes
            .push(format!("Empty files count as missed scrapes: {}, the first {first}.", empty.len()));
    }
    scrapes.into_trace(engine, interval_s)
}

fn read_json(text: &str, engine: Option<&str>) -> Result<NeutralTrace> {
    #[derive(serde::Deserialize)]
    struct Probe {
        status: Option<serde::de::IgnoredAny>,
        schema_version: Option<serde::de::IgnoredAny>,
    }
    match berth_files::parse_json(text)? {
        Probe { status: Some(_), schema_version: None } => prometheus::read_replies(&[text], engine),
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
