//! The records file of a sounding, which grows by one whole line at a time.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use berth_files::Input;

use crate::Error;
use crate::record::{self, MAX_RECORD_FILE_BYTES, Record};

/// What to do with a file that is already there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Existing {
    Refuse,
    Resume,
    Overwrite,
}

pub(super) struct RecordsFile {
    path: PathBuf,
    file: File,
    is_new: bool,
    /// The length that the file is cut to when the first record comes, and not before: a run that measures
    /// nothing changes nothing.
    keep_bytes: Option<u64>,
    needs_newline: bool,
}

impl RecordsFile {
    /// The file, and the records that a resumed run already has.
    pub(super) fn open(path: &Path, existing: Existing) -> Result<(Self, Vec<Record>), Error> {
        let name = path.display();
        let unusable = |error: std::io::Error| Error::Input(format!("cannot write {name}: {error}"));
        let is_new = !path.exists();
        let file = OpenOptions::new().create(true).append(true).open(path).map_err(unusable)?;
        let metadata = file.metadata().map_err(unusable)?;
        if !metadata.is_file() {
            return Err(Error::Input(format!("--out {name} is not an ordinary file")));
        }
        let mut records_file =
            Self { path: path.to_owned(), file, is_new, keep_bytes: Some(0), needs_newline: false };
        if metadata.len() == 0 || existing == Existing::Overwrite {
            return Ok((records_file, Vec::new()));
        }
        if existing == Existing::Refuse {
            return Err(Error::Input(format!(
                "{name} already exists; go on from it with --resume, replace it with --overwrite, or name \
                 another --out"
            )));
        }
        let not_resumable =
            || Error::Input(format!("{name} is not a plain records file, so it cannot be resumed"));
        if metadata.len() > MAX_RECORD_FILE_BYTES {
            return Err(not_resumable());
        }
        let text = fs::read_to_string(path).map_err(|_| not_resumable())?;
        let whole = without_torn_line(&text);
        records_file.keep_bytes = Some(whole.len() as u64);
        records_file.needs_newline = !whole.is_empty() && !whole.ends_with('\n');
        if whole.trim().is_empty() {
            return Ok((records_file, Vec::new()));
        }
        Ok((records_file, record::parse(Input::from_bytes(name, whole.as_bytes())?)?))
    }

    pub(super) fn append(&mut self, record: &Record) -> Result<(), Error> {
        let json = serde_json::to_string(record).expect("a record is JSON");
        let line = format!("{}{json}\n", if std::mem::take(&mut self.needs_newline) { "\n" } else { "" });
        (self.keep_bytes.take().map_or(Ok(()), |bytes| self.file.set_len(bytes)))
            .and_then(|()| self.file.write_all(line.as_bytes()))
            .and_then(|()| self.file.sync_data())
            .map_err(|error| Error::Failed(format!("cannot write {}: {error}", self.path.display())))
    }
}

impl Drop for RecordsFile {
    fn drop(&mut self) {
        if self.is_new && self.keep_bytes.is_some() {
            // An empty file that stays behind does no harm.
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// A full disk or a power cut can leave the start of a record as the last line.
fn without_torn_line(text: &str) -> &str {
    let (whole, last) = text.split_at(text.rfind('\n').map_or(0, |newline| newline + 1));
    let is_ours = !whole.is_empty() || last.starts_with("{\"schema\"");
    let is_torn = serde_json::from_str::<serde::de::IgnoredAny>(last).is_err_and(|error| error.is_eof());
    if is_ours && is_torn { whole } else { text }
}
