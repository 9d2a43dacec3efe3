//! A file or stream as UTF-8 bytes: unzipped, decoded and bounded.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;
use flate2::bufread::MultiGzDecoder;
use serde::de::DeserializeOwned;

use crate::{Error, JsonLines, Result, Table, parse_json};

/// The limit for a file that is held in memory whole, such as a config, a program or a profile.
pub const MAX_DOCUMENT_BYTES: u64 = 64 << 20;

/// How much of the start of an input is looked at to tell its format.
pub(crate) const HEAD_BYTES: usize = 64 << 10;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Real traces and results unzip to some tens of times their size, and a bomb to hundreds.
const MAX_UNZIP_FACTOR: u64 = 200;

/// The whole of a small text file; `-` is standard input.
pub fn read_text(path: impl AsRef<Path>) -> Result<String> {
    Input::open(path, MAX_DOCUMENT_BYTES)?.text()
}

/// The value in a small JSON file; `-` is standard input.
pub fn read_json<T: DeserializeOwned>(path: impl AsRef<Path>) -> Result<T> {
    Input::open(path, MAX_DOCUMENT_BYTES)?.json()
}

/// An open input. Gzip is recognised by content, and the size limit counts unzipped bytes.
pub struct Input<'a> {
    pub(crate) name: String,
    pub(crate) head: Vec<u8>,
    pub(crate) rest: Box<dyn Read + 'a>,
}

impl<'a> Input<'a> {
    /// Opens a file, or standard input for `-`.
    pub fn open(path: impl AsRef<Path>, max_bytes: u64) -> Result<Self> {
        let path = path.as_ref();
        if path == Path::new("-") {
            return Self::from_reader("standard input", io::stdin(), max_bytes);
        }
        let name = path.display();
        if path.is_dir() {
            return Err(Error::new("this is a folder").remedy("name a file in it").in_file(name));
        }
        let file = File::open(path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::new("no such file").in_file(&name),
            _ => unreadable(&error).in_file(&name),
        })?;
        Self::from_reader(name, file, max_bytes)
    }

    /// Bytes in memory, under [`MAX_DOCUMENT_BYTES`]; `name` stands for the file in messages.
    pub fn from_bytes(name: impl ToString, bytes: &'a [u8]) -> Result<Self> {
        Self::from_reader(name, bytes, MAX_DOCUMENT_BYTES)
    }

    pub fn from_reader(name: impl ToString, reader: impl Read + 'a, max_bytes: u64) -> Result<Self> {
        let name = name.to_string();
        let failed = |error| unreadable(&error).in_file(&name);
        let mut raw = BufReader::with_capacity(HEAD_BYTES, reader);
        let unzipped: Box<dyn Read + 'a> = if raw.fill_buf().map_err(failed)?.starts_with(&GZIP_MAGIC) {
            Box::new(Unzipped { decoder: MultiGzDecoder::new(raw.take(u64::MAX)), seen: 0 })
        } else {
            Box::new(raw)
        };
        let mut rest = Box::new(DecodeReaderBytes::new(Limited { inner: unzipped, seen: 0, max_bytes }));
        let mut head = Vec::with_capacity(HEAD_BYTES);
        rest.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head).map_err(failed)?;
        if head.contains(&0) {
            return Err(Error::new("this is not a text file")
                .remedy("export workbooks, Parquet and archives as UTF-8 CSV or JSON; gzip is read as it is")
                .in_file(name));
        }
        Ok(Self { name, head, rest })
    }

    /// The file's name in messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The first 64 KiB, less leading white space, for telling formats apart.
    pub fn head(&self) -> &[u8] {
        self.head.trim_ascii_start()
    }

    /// Whether the first line that is no comment opens a JSON object.
    pub fn starts_with_object(&self) -> bool {
        let first = self.head.split(|&byte| byte == b'\n').find(|line| !is_remark(line));
        first.is_some_and(|line| line.trim_ascii_start().starts_with(b"{"))
    }

    /// An error about this input.
    pub fn error(&self, cause: impl ToString) -> Error {
        Error::new(cause).in_file(&self.name)
    }

    pub fn text(self) -> Result<String> {
        let Self { name, head: mut bytes, mut rest } = self;
        rest.read_to_end(&mut bytes).map_err(|error| unreadable(&error).in_file(&name))?;
        String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.split(|&byte| byte == b'\n').count() as u64;
            Error::new("the text is not UTF-8").remedy("save it as UTF-8").in_file(&name).at_line(line)
        })
    }

    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        let name = self.name.clone();
        parse_json(&self.text()?).map_err(|error| error.in_file(name))
    }

    /// One JSON value a line, streamed.
    pub fn json_lines(self) -> JsonLines<'a> {
        JsonLines::new(self.name.clone(), self.into_reader())
    }

    /// A table, streamed. Its header is the line that holds most of the `known` column names.
    pub fn table(self, known: &[&str]) -> Result<Table<'a>> {
        Table::new(self, known)
    }

    /// The decoded bytes, for a parser that streams them itself.
    pub fn into_reader(self) -> Box<dyn BufRead + 'a> {
        Box::new(BufReader::with_capacity(HEAD_BYTES, Cursor::new(self.head).chain(self.rest)))
    }
}

pub(crate) fn unreadable(error: &io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => Error::new("the file is truncated").remedy("copy it again"),
        io::ErrorKind::FileTooLarge => Error::new(error),
        _ => Error::new(format!("cannot read it: {error}")),
    }
}

pub(crate) fn too_large(what: &str, max_bytes: u64) -> io::Error {
    let limit = match max_bytes {
        bytes if bytes >= 1 << 20 => format!("{} MiB", crate::thousands(bytes >> 20)),
        bytes => format!("{bytes} bytes"),
    };
    io::Error::new(io::ErrorKind::FileTooLarge, format!("{what} is larger than the limit of {limit}"))
}

/// Refuses a bomb as soon as it outgrows a document, however high the limit of its reader is.
struct Unzipped<R> {
    /// The `Take` counts the zipped bytes.
    decoder: MultiGzDecoder<io::Take<R>>,
    seen: u64,
}

impl<R: BufRead> Read for Unzipped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let zipped = u64::MAX - self.decoder.get_ref().limit();
        if self.seen > MAX_DOCUMENT_BYTES.max(zipped * MAX_UNZIP_FACTOR) {
            let cause = format!(
                "it unzips to over {MAX_UNZIP_FACTOR} times its size; if that is right, unzip it first"
            );
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
        }
        self.decoder.read(buffer).inspect(|&count| self.seen += count as u64)
    }
}

/// Fails, where `Take` would end quietly.
struct Limited<R> {
    inner: R,
    seen: u64,
    max_bytes: u64,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.seen += count as u64;
        if self.seen > self.max_bytes {
            return Err(too_large("the input", self.max_bytes));
        }
        Ok(count)
    }
}

/// A blank line, a comment, or the fence around text pasted from Markdown.
pub(crate) fn is_remark(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start(), [] | [b'#', ..] | [b'/', b'/', ..] | [b'`', b'`', b'`', ..])
}
