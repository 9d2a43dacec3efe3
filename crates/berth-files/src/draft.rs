//! The temporary file that an output is written to before it takes the output's name.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::NamedTempFile;

/// The drafts that are on disk. A draft is made, renamed and removed only while this is locked.
static DRAFTS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn drafts() -> MutexGuard<'static, Vec<PathBuf>> {
    DRAFTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes every draft and then calls `end`, which is to end the process. No file is begun or replaced meanwhile.
pub fn end_without_drafts(end: impl FnOnce()) {
    let drafts = drafts();
    for path in drafts.iter() {
        // The process is ending, so nothing more can be done about a draft that stays.
        let _ = std::fs::remove_file(path);
    }
    end();
}

/// Is removed when it is dropped, unless it has been renamed.
pub(crate) struct Draft {
    path: PathBuf,
    file: Option<NamedTempFile>,
}

impl Draft {
    /// A draft in the folder of its destination, because a rename cannot leave the file system.
    pub(crate) fn beside(destination: &Path) -> io::Result<Self> {
        let mut drafts = drafts();
        let file = tempfile::Builder::new()
            .prefix(".berth-")
            .make_in(folder_of(destination), |path| File::create_new(path))?;
        drafts.push(file.path().to_owned());
        Ok(Self { path: file.path().to_owned(), file: Some(file) })
    }

    pub(crate) fn file(&self) -> &File {
        self.file.as_ref().expect("a draft has its file until it is renamed or dropped").as_file()
    }

    pub(crate) fn rename_to(mut self, destination: &Path) -> io::Result<()> {
        let _drafts = drafts();
        self.file
            .take()
            .map_or(Ok(()), |file| file.persist(destination).map(drop).map_err(|failure| failure.error))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let mut drafts = drafts();
        self.file = None;
        drafts.retain(|path| *path != self.path);
    }
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
