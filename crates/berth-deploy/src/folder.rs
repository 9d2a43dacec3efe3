//! Writing the files into a folder.

use std::path::{Path, PathBuf};

use berth_scenario::{Error, Result};

use crate::File;

/// Writes every file or, if one of them exists and `replace` is not set, none.
pub(crate) fn write(files: &[File], folder: &Path, replace: bool) -> Result<Vec<PathBuf>> {
    if folder.exists() && !folder.is_dir() {
        return Err(Error::invalid(format!("{} is a file; give --out a folder", folder.display())));
    }
    let paths: Vec<_> = files.iter().map(|file| folder.join(&file.name)).collect();
    // A link that leads nowhere counts too.
    if let Some(taken) =
        paths.iter().find(|path| path.symlink_metadata().is_ok() && (!replace || path.is_dir()))
    {
        let remedy = if taken.is_dir() { "" } else { "add --force to replace it, or " };
        return Err(Error::invalid(format!("{} exists; {remedy}give --out another folder", taken.display())));
    }
    std::fs::create_dir_all(folder)
        .map_err(|error| Error::failed(format!("cannot create {}: {error}", folder.display())))?;
    for (file, path) in files.iter().zip(&paths) {
        berth_files::write(path, &file.text).map_err(Error::failed)?;
    }
    Ok(paths)
}

/// The folder's other manifests, which `kubectl apply` would apply together with those just written.
pub(crate) fn other_manifests(folder: &Path, written: &[PathBuf]) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_manifest =
        |path: &PathBuf| path.extension().is_some_and(|end| end == "yaml" || end == "yml" || end == "json");
    let mut others: Vec<_> = paths.filter(|path| is_manifest(path) && !written.contains(path)).collect();
    others.sort();
    others
}
