//! A table of separated values, streamed a row at a time.

mod layout;
mod row;

use std::cell::RefCell;
use std::io::{self, Cursor, Read};

use csv::ByteRecord;

use crate::date::Dates;
use crate::input::{too_large, unreadable};
use crate::number::Decimal;
use crate::{Error, Input, Result, closest, excerpt, same_name};
use layout::Layout;
pub use row::{Row, is_missing};

/// The longest row, with the empty rows before it.
const MAX_ROW_BYTES: u64 = 8 << 20;

/// As many as a spreadsheet holds.
const MAX_COLUMNS: usize = 16_384;

/// Columns that a message lists.
const MAX_LISTED_COLUMNS: usize = 12;

/// A column of the [`Table`] that gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Column(usize);

impl Column {
    /// Its place in [`Table::headers`].
    pub fn index(self) -> usize {
        self.0
    }
}

/// Title lines, empty rows, `#` comments and repeats of the header are skipped.
pub struct Table<'a> {
    name: String,
    reader: csv::Reader<Metered<'a>>,
    layout: Layout,
    header: ByteRecord,
    headers: Vec<String>,
    spellings: Vec<(Decimal, RefCell<Dates>)>,
    record: ByteRecord,
}

impl<'a> Table<'a> {
    pub(crate) fn new(input: Input<'a>, known: &[&str]) -> Result<Self> {
        let layout = Layout::detect(&input.head, known).ok_or_else(|| input.error("the file is empty"))?;
        let Input { name, head, rest } = input;
        let head = &head[layout.title_bytes..];
        let bytes = Box::new(Cursor::new(head.to_vec()).chain(rest));
        let reader = layout.reader(Metered { bytes, since_row: 0, ended: false });
        let (header, record) = Default::default();
        let mut table = Self { name, reader, layout, header, headers: vec![], spellings: vec![], record };
        table.read_record()?;
        if table.record.len() > MAX_COLUMNS {
            return Err(table.error(format!("the header has more than {MAX_COLUMNS} columns")));
        }
        table.header = table.record.clone();
        table.headers = table.header.iter().map(|name| row::text(name).into_owned()).collect();
        while table.headers.last().is_some_and(String::is_empty) {
            table.headers.pop();
        }
        let spellings = table.layout.spellings(head, table.headers.len());
        table.spellings = spellings.into_iter().map(|(mark, dates)| (mark, RefCell::new(dates))).collect();
        Ok(table)
    }

    /// The file's name in messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The columns' names as written.
    pub fn headers(&self) -> &[String] {
        &self.headers
    }

    /// Every column, in the order of [`Table::headers`].
    pub fn columns(&self) -> impl Iterator<Item = Column> + use<> {
        (0..self.headers.len()).map(Column)
    }

    /// The column with the first of these names that the table has, whatever its letter case and spacing.
    pub fn column(&self, names: &[&str]) -> Option<Column> {
        let find = |name: &&str| self.headers.iter().position(|header| same_name(header, name));
        names.iter().find_map(find).map(Column)
    }

    /// [`Table::column`], or an error if it is missing or there are two.
    pub fn require(&self, names: &[&str]) -> Result<Column> {
        let at_header = |cause: String| self.error(cause).at_line(self.layout.title_lines + 1);
        let Some(column) = self.column(names) else {
            let name = names.first().copied().unwrap_or_default();
            let remedy = match closest(name, &self.headers) {
                Some(near) => format!("is {} meant to be it?", excerpt(near)),
                None => format!("the columns are {}", self.listed_headers()),
            };
            return Err(at_header(format!("there is no column {}", excerpt(name))).remedy(remedy));
        };
        let name = &self.headers[column.0];
        if self.headers[column.0 + 1..].iter().any(|other| same_name(other, name)) {
            return Err(at_header(format!("two columns are named {}", excerpt(name))).remedy("rename one"));
        }
        Ok(column)
    }

    /// The first columns' names, for a message.
    pub fn listed_headers(&self) -> String {
        let listed: Vec<_> = self.headers.iter().take(MAX_LISTED_COLUMNS).map(|name| excerpt(name)).collect();
        listed.join(", ") + if self.headers.len() > MAX_LISTED_COLUMNS { ", …" } else { "" }
    }

    /// An error about the whole table.
    pub fn error(&self, cause: impl ToString) -> Error {
        Error::new(cause).in_file(&self.name)
    }

    /// The next row, or `None` at the end. Cells that a short row lacks are empty.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        self.reader.get_mut().since_row = 0;
        loop {
            if !self.read_record()? {
                return Ok(None);
            }
            if !self.is_filler() {
                break;
            }
        }
        let (row, cells, columns) = (Row(self), self.record.len(), self.headers.len());
        if cells > columns && self.record.iter().skip(columns).any(|cell| !cell.trim_ascii().is_empty()) {
            let cause = format!("the row has {cells} cells, but the header has {columns}");
            return Err(row.error(cause).remedy("put quotes around cells that hold the separator"));
        }
        if cells < columns && self.reader.get_ref().ended {
            return Err(
                row.error(format!("the file is truncated: its last row has {cells} of {columns} cells"))
            );
        }
        Ok(Some(row))
    }

    fn read_record(&mut self) -> Result<bool> {
        self.reader.read_byte_record(&mut self.record).map_err(|error| {
            let error =
                if let csv::ErrorKind::Io(io) = error.kind() { unreadable(io) } else { Error::new(error) };
            error.in_file(&self.name).at_line(self.line())
        })
    }

    fn is_filler(&self) -> bool {
        let mut cells = self.record.iter().map(<[u8]>::trim_ascii);
        match cells.next() {
            Some([b'0'..=b'9', ..]) => false,
            Some([] | [b'#', ..] | b"```" | [0x1a]) | None if cells.all(<[u8]>::is_empty) => true,
            _ => self.record.iter().map(<[u8]>::trim_ascii).eq(self.header.iter().map(<[u8]>::trim_ascii)),
        }
    }

    /// The line on which the last record ends.
    fn line(&self) -> u64 {
        let position = self.reader.position();
        let line = match self.layout.newline {
            b'\n' => position.line() - u64::from(!self.reader.get_ref().ended),
            _ => position.record(),
        };
        self.layout.title_lines + line.max(1)
    }
}

/// Bounds a row, and notes the end of the input, which only a row without a newline runs into.
struct Metered<'a> {
    bytes: Box<dyn Read + 'a>,
    since_row: u64,
    ended: bool,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        self.ended = count == 0;
        self.since_row += count as u64;
        if self.since_row > MAX_ROW_BYTES { Err(too_large("the row", MAX_ROW_BYTES)) } else { Ok(count) }
    }
}
