//! Files that are written whole or not at all, and cells that a spreadsheet shows as text.

use std::borrow::Cow;
use std::fs::{self, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::{Error, Result};

/// Replaces a file in one step, so that a failure leaves the earlier file whole.
pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
    write_with(path, |out| out.write_all(contents.as_ref()))
}

/// [`write()`] for contents that are streamed.
pub fn write_with(path: impl AsRef<Path>, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let path = path.as_ref();
    replace(path, fill).map_err(|error| {
        let cause = match error.kind() {
            io::ErrorKind::NotFound => "its folder does not exist".to_owned(),
            io::ErrorKind::PermissionDenied => "permission denied".to_owned(),
            _ => error.to_string(),
        };
        Error::new(format!("cannot write it: {cause}")).in_file(path.display())
    })
}

/// Refuses to write over a file that the same command reads.
pub fn spare_inputs(
    inputs: impl IntoIterator<Item: AsRef<Path>>,
    outputs: impl IntoIterator<Item: AsRef<Path>>,
) -> Result<()> {
    // A pipe or a terminal may well be both.
    let real = |path: &Path| path.canonicalize().ok().filter(|path| path.is_file());
    let read: Vec<_> = inputs.into_iter().filter_map(|path| real(path.as_ref())).collect();
    match outputs.into_iter().find(|path| real(path.as_ref()).is_some_and(|path| read.contains(&path))) {
        Some(path) => Err(Error::new("this is an input and would be overwritten")
            .remedy("write to another name")
            .in_file(path.as_ref().display())),
        None => Ok(()),
    }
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
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let draft =
        tempfile::Builder::new().prefix(".berth-").make_in(folder, |path| fs::File::create_new(path))?;
    if let Some(earlier) = earlier {
        draft.as_file().set_permissions(earlier.permissions())?;
    }
    fill(draft.as_file())?;
    draft.as_file().sync_all()?;
    draft.persist(&path).map(drop).map_err(|failure| failure.error)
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
