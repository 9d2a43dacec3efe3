//! What the start of a table shows: its separator, its header and how its numbers and dates are spelt.

use std::cmp::Reverse;

use crate::date::Dates;
use crate::number::{Decimal, proven_mark};
use crate::same_name;

const SEPARATORS: [u8; 4] = *b",;\t|";

/// The header is among this many lines that are not blank.
const MAX_TITLE_LINES: usize = 30;

/// Rows that are looked at for the spelling of numbers and dates.
const SAMPLE_ROWS: usize = 200;

pub(super) struct Layout {
    pub(super) separator: u8,
    pub(super) newline: u8,
    /// Bytes and lines above the header.
    pub(super) title_bytes: usize,
    pub(super) title_lines: u64,
}

impl Layout {
    /// The header is the first line with the most known names or, failing that, the most named cells.
    pub(super) fn detect(head: &[u8], known: &[&str]) -> Option<Self> {
        let newline = if head.contains(&b'\n') { b'\n' } else { b'\r' };
        let mut separators = SEPARATORS.to_vec();
        let mut candidates = Vec::new();
        let mut start = 0;
        let lines = head.split_inclusive(|&byte| byte == newline).enumerate().map(|(index, line)| {
            start += line.len();
            (index as u64, start - line.len(), line)
        });
        let filled = lines.filter(|(_, _, line)| line.iter().any(u8::is_ascii_alphanumeric));
        for (title_lines, title_bytes, line) in filled.take(MAX_TITLE_LINES) {
            if let [b's', b'e', b'p', b'=', stated, ..] | [b'"', b's', b'e', b'p', b'=', stated, ..] =
                line.to_ascii_lowercase()[..]
            {
                separators = vec![stated];
                continue;
            }
            for &separator in &separators {
                let layout = Self { separator, newline, title_bytes, title_lines };
                candidates.push((layout.likeness(line, known), layout));
            }
            // A header is not looked for among the rows below one.
            if candidates.iter().any(|((known, _), _)| *known >= 3) {
                break;
            }
        }
        candidates.into_iter().min_by_key(|(likeness, _)| Reverse(*likeness)).map(|(_, layout)| layout)
    }

    fn likeness(&self, line: &[u8], known: &[&str]) -> (usize, usize) {
        let line = String::from_utf8_lossy(line);
        let names = line.split(char::from(self.separator)).filter(|cell| cell.contains(char::is_alphabetic));
        let names: Vec<_> = names.take(super::MAX_COLUMNS).collect();
        let known = known.iter().filter(|known| names.iter().any(|name| same_name(name, known)));
        (known.count(), names.len())
    }

    pub(super) fn reader<R: std::io::Read>(&self, bytes: R) -> csv::Reader<R> {
        csv::ReaderBuilder::new()
            .delimiter(self.separator)
            .terminator(csv::Terminator::Any(self.newline))
            .has_headers(false)
            .flexible(true)
            .buffer_capacity(crate::input::HEAD_BYTES)
            .from_reader(bytes)
    }

    /// Each column's decimal mark and order of dates, from its own cells or else from the other columns'.
    pub(super) fn spellings(&self, head: &[u8], columns: usize) -> Vec<(Decimal, Dates)> {
        let mut marks = vec![None; columns];
        let mut dates = vec![Dates::default(); columns];
        for row in self.reader(head).byte_records().skip(1).take(SAMPLE_ROWS).flatten() {
            for ((cell, mark), dates) in row.iter().zip(&mut marks).zip(&mut dates) {
                let cell = str::from_utf8(cell).unwrap_or_default().trim();
                *mark = mark.or_else(|| proven_mark(cell));
                dates.observe(cell);
            }
        }
        let shared = match (marks.contains(&Some('.')), marks.contains(&Some(','))) {
            (true, false) => Decimal::Known('.'),
            (false, true) => Decimal::Known(','),
            // Spreadsheets separate with semicolons where the decimal mark is a comma.
            (false, false) if self.separator != b';' => Decimal::LikelyPoint,
            _ => Decimal::Unknown,
        };
        marks.into_iter().map(|mark| mark.map_or(shared, Decimal::Known)).zip(dates).collect()
    }
}
