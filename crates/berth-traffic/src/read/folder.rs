//! A folder of logs as one trace, as coding agents keep a file for each session.

use std::fs;
use std::path::{Path, PathBuf};

use berth_files::{Error, Input, Result, thousands};

use super::collect::Collector;
use super::{Failure, MAX_TRACE_BYTES, read_file};
use crate::Traffic;

const MAX_FILES: usize = 200_000;

/// Claude Code keeps a sub-agent's file four folders down from its own.
const MAX_FOLDER_DEPTH: usize = 8;

const EXTENSIONS: [&str; 6] = ["jsonl", "ndjson", "json", "csv", "tsv", "gz"];

/// The files in a folder and below it that may be logs, in the order of their names.
fn log_files(path: &Path) -> Result<Vec<PathBuf>> {
    let (mut files, mut entries_seen) = (Vec::new(), 0);
    let mut folders = vec![(path.to_owned(), 0)];
    while let Some((folder, depth)) = folders.pop() {
        let unreadable = |error| Error::new(format!("cannot read it: {error}")).in_file(folder.display());
        for entry in fs::read_dir(&folder).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            entries_seen += 1;
            if entries_seen > MAX_FILES {
                return Err(Error::new(format!(
                    "the folder has more than {} files",
                    thousands(MAX_FILES as u64)
                ))
                .remedy("name a folder within it")
                .in_file(path.display()));
            }
            let path = entry.path();
            let extension = path.extension().unwrap_or_default();
            // A link to a folder is not followed, because it may lead in a circle.
            match entry.file_type().map_err(unreadable)?.is_dir() {
                _ if entry.file_name().as_encoded_bytes().starts_with(b".") => {}
                true if depth < MAX_FOLDER_DEPTH => folders.push((path, depth + 1)),
                false
                    if path.is_file()
                        && EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) =>
                {
                    files.push(path);
                }
                _ => {}
            }
        }
    }
    files.sort();
    Ok(files)
}

pub(super) fn read(folder: &Path, traffic: &Traffic, collector: &mut Collector) -> Result<()> {
    let files = log_files(folder)?;
    let mut without_requests = Vec::new();
    for file in &files {
        match read_file(Input::open(file, MAX_TRACE_BYTES)?, traffic, collector) {
            Ok(()) => {}
            Err(Failure::NoTrace(error)) => without_requests.push((file, error)),
            Err(Failure::Fault(error)) => return Err(error.in_file(file.display())),
        }
    }
    match without_requests.first() {
        None if files.is_empty() => Err(Error::new("the folder has no logs")
            .remedy(format!("name a file, or a folder of files that end in .{}", EXTENSIONS.join(", .")))),
        None => Ok(()),
        Some((file, error)) if without_requests.len() == files.len() => {
            Err(error.clone().in_file(file.display()))
        }
        Some((file, _)) => {
            let (count, all) = (thousands(without_requests.len() as u64), thousands(files.len() as u64));
            let example = file.strip_prefix(folder).unwrap_or(file);
            collector.notes.push(format!("{count} of {all} files hold no requests, such as {example:?}"));
            Ok(())
        }
    }
}
