//! The files that users have uploaded. They are held in memory and never reach the disk.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use berth_files::excerpt;
use tokio::sync::Semaphore;

use crate::limits::{MAX_FILE_NAME_BYTES, MAX_KEPT_BYTES, MAX_KEPT_FILES, MAX_UPLOADS_AT_ONCE};
use crate::refusal::{Outcome, Refusal};

/// Names and contents, the oldest first.
type Files = VecDeque<(String, Arc<[u8]>)>;

pub(crate) struct Uploads {
    files: Mutex<Files>,
    /// Held while an upload's body is read.
    pub(crate) turns: Semaphore,
}

impl Uploads {
    pub(crate) fn new() -> Self {
        Self { files: Mutex::default(), turns: Semaphore::new(MAX_UPLOADS_AT_ONCE) }
    }

    fn files(&self) -> MutexGuard<'_, Files> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn by_name(&self) -> HashMap<String, Arc<[u8]>> {
        self.files().iter().cloned().collect()
    }

    /// Keeps a file, and gives the name by which a scenario can ask for it. A second `config.json` with other
    /// contents becomes `config-2.json`, so that an earlier address keeps its meaning.
    pub(crate) fn keep(&self, name: &str, contents: &[u8]) -> Outcome<String> {
        let is_plain = !name.contains(|c: char| c.is_control() || c == '/' || c == '\\');
        if !is_plain || name.len() > MAX_FILE_NAME_BYTES {
            return Err(Refusal::bad_input(format!(
                "{} cannot name an upload; give a name of at most {MAX_FILE_NAME_BYTES} bytes, without a folder",
                excerpt(name)
            )));
        }
        // A comma separates the values of a list.
        let name = name.trim().replace(',', "_");
        let (stem, ending) = name.split_at(name.find('.').unwrap_or(name.len()));
        let mut files = self.files();
        let (mut kept_as, mut number) = (name.clone(), 1);
        while files.iter().any(|(other, bytes)| *other == kept_as && **bytes != *contents) {
            number += 1;
            kept_as = format!("{stem}-{number}{ending}");
        }
        files.retain(|(other, _)| *other != kept_as);
        let kept_bytes = |files: &Files| files.iter().map(|(_, bytes)| bytes.len()).sum::<usize>();
        while files.len() >= MAX_KEPT_FILES || kept_bytes(&files) + contents.len() > MAX_KEPT_BYTES {
            if files.pop_front().is_none() {
                break;
            }
        }
        files.push_back((kept_as.clone(), contents.into()));
        Ok(kept_as)
    }
}
