//! Files that are written whole or not at all, and cells that a spreadsheet shows as text.

use std::borrow::Cow;
use std::fs::{self, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::draft::{Draft, folder_of};
use crate::{Error, Result};

/// Replaces a file in one step, so that a failure leaves the earlier file whole.
pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
    write_with(path, |out| out.write_all(contents.as_ref()))
}

/// [`write()`] for contents that are streamed.
pub fn write_with(path: impl AsRef<Path>, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let path = path.as_ref();
    replace(path, fill).map_err(|error| unwritable(path, &error))
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    let cannot = |cause: &str| Error::new(format!("cannot write it: {cause}")).in_file(path.display());
    match error.kind() {
        io::ErrorKind::NotFound => {
            cannot("its folder does not exist").remedy("make the folder, or write to another")
        }
        io::ErrorKind::NotADirectory => cannot("a file stands where its folder should be"),
        io::ErrorKind::IsADirectory => cannot("this is a folder").remedy("name a file in it"),
        io::ErrorKind::PermissionDenied => cannot("permission denied").remedy("write to another folder"),
        _ => cannot(&error.to_string()),
    }
}

/// Checks a command's outputs before its work begins, so that no result is lost for want of a place.
///
/// Each output has to be writable, and may be neither a file that the command reads nor another of its outputs.
pub fn spare_inputs(
    inputs: impl IntoIterator<Item: AsRef<Path>>,
    outputs: impl IntoIterator<Item: AsRef<Path>>,
) -> Result<()> {
    let read: Vec<_> = inputs.into_iter().filter_map(|path| path.as_ref().canonicalize().ok()).collect();
    let mut written = Vec::new();
    for output in outputs {
        let path = output.as_ref();
        let Some(file) = writable_file(path).map_err(|error| unwritable(path, &error))? else { continue };
        let cause = if read.contains(&file) {
            "this is an input and would be overwritten"
        } else if written.contains(&file) {
            "two outputs would be written to this one file"
        } else {
            written.push(file);
            continue;
        };
        return Err(Error::new(cause).remedy("write to another name").in_file(path.display()));
    }
    Ok(())
}

/// The real path of the file that writing here would replace. A pipe or a device has none: it may well be
/// an input too, or take several outputs.
fn writable_file(path: &Path) -> io::Result<Option<PathBuf>> {
    let names_a_folder = path.as_os_str().to_string_lossy().ends_with(std::path::is_separator);
    let file = match fs::metadata(path) {
        Ok(earlier) if earlier.is_file() => path.canonicalize()?,
        Ok(earlier) if !earlier.is_dir() => return Ok(None),
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        Err(_) if !names_a_folder => {
            folder_of(path).canonicalize()?.join(path.file_name().ok_or(io::ErrorKind::IsADirectory)?)
        }
        _ => return Err(io::ErrorKind::IsADirectory.into()),
    };
    // Permission bits do not tell of read-only mounts or access lists, and trying does.
    Draft::beside(&file).map(|_| Some(file))
}

fn replace(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let fill = |file: &fs::File| {
        let mut out = BufWriter::new(file);
        fill(&mut out).and_then(|()| out.flush())
    };
    let earlier = fs::metadata(path).ok();
    // A pipe or a device, such as /dev/stdout, cannot be replaced.
    if earlier.as_ref().is_some_and(|earlier| !earlier.is_file()) {
        return fill(&OpenOptions::new().write(true).open(path)?);
    }
    // A link stays a link.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let draft = Draft::beside(&path)?;
    if let Some(earlier) = earlier {
        draft.file().set_permissions(earlier.permissions())?;
    }
    fill(draft.file())?;
    draft.file().sync_all()?;
    draft.rename_to(&path)
}

/// Text as one CSV cell: quoted if need be, and with an apostrophe before anything that looks like a formula.
pub fn csv_cell(text: &str) -> Cow<'_, str> {
    let formula = text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r'])
        && text.trim().parse::<f64>().is_err();
    let text = if formula { Cow::Owned(format!("'{text}")) } else { Cow::Borrowed(text) };
    if text.contains([',', ';', '"', '\t', '\r', '\n']) {
        Cow::Owned(format!("\"{}\"", text.replace('"', "\"\"")))
    } else {
        text
    }
}

/// One CSV line of [`csv_cell`]s, with its newline.
pub fn csv_line<S: AsRef<str>>(cells: impl IntoIterator<Item = S>) -> String {
    let cells: Vec<_> = cells.into_iter().map(|cell| csv_cell(cell.as_ref()).into_owned()).collect();
    cells.join(",") + "\n"
}
