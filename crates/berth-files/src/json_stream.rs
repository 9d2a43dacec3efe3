//! JSON of any size and layout, streamed: one document, several in a row, or a value a line.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};

use serde::Deserializer;
use serde::de::IgnoredAny;

use crate::input::is_remark;
use crate::{Input, Result, json_error};

/// Takes the top-level values of a stream one at a time, without their being built.
pub trait JsonSink {
    fn take_value<'de, D: Deserializer<'de>>(&mut self, json: D) -> Result<(), D::Error>;
}

impl Input<'_> {
    /// Whether the input opens a JSON object or array, after any comments.
    pub fn is_json(&self) -> bool {
        let start = self.head_after_remarks();
        let parses = || {
            let first = serde_json::Deserializer::from_slice(start).into_iter::<IgnoredAny>().next();
            first.is_some_and(|value| value.map_or_else(|error| error.is_eof(), |_| true))
        };
        // A table's title or first column may start with a bracket too.
        match start {
            [b'{', ..] => true,
            [b'[', rest @ ..] => rest.trim_ascii_start().starts_with(b"{") || parses(),
            _ => false,
        }
    }

    /// Whether the first line is a whole JSON value and more lines follow.
    pub fn is_json_lines(&self) -> bool {
        let mut lines = self.head_after_remarks().trim_ascii_end().split(|&byte| byte == b'\n');
        let is_whole = |line| serde_json::from_slice::<IgnoredAny>(line).is_ok();
        lines.next().is_some_and(is_whole) && lines.next().is_some()
    }

    fn head_after_remarks(&self) -> &[u8] {
        let lines = self.head.split_inclusive(|&byte| byte == b'\n');
        let remark_bytes: usize = lines.take_while(|line| is_remark(line)).map(<[u8]>::len).sum();
        self.head[remark_bytes..].trim_ascii_start()
    }

    /// Gives every top-level value to the sink. `line` always holds the line that is being read.
    pub fn stream_json(self, line: &Cell<u64>, sink: &mut impl JsonSink) -> Result<()> {
        let name = self.name.clone();
        // Parsing a line in memory is several times as fast as parsing a stream of bytes.
        match self.is_json_lines() {
            true => stream_lines(self, line, sink),
            false => stream_documents(self, line, sink).map_err(|error| json_error(error).in_file(name)),
        }
    }
}

fn stream_lines(input: Input<'_>, line: &Cell<u64>, sink: &mut impl JsonSink) -> Result<()> {
    let mut lines = input.json_lines();
    while lines.advance()? {
        line.set(lines.line());
        let mut rest = lines.text();
        // `cat` puts two values on one line where a file has no final newline.
        loop {
            let mut json = serde_json::Deserializer::from_slice(rest);
            sink.take_value(&mut json).map_err(|error| lines.explain(&error))?;
            if json.end().is_ok() {
                break;
            }
            let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
            values.next().transpose().map_err(|error| lines.explain(&error))?;
            rest = &rest[values.byte_offset()..];
        }
    }
    Ok(())
}

fn stream_documents(input: Input<'_>, line: &Cell<u64>, sink: &mut impl JsonSink) -> serde_json::Result<()> {
    let lines = LineByLine { bytes: input.into_reader(), line, at_line_start: true, in_remark: false };
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(lines));
    loop {
        match json.end() {
            Err(error) if !error.is_io() => sink.take_value(&mut json)?,
            end => return end,
        }
    }
}

/// Gives at most one line at each read, so that the count of lines keeps step with the parser.
/// Comments and Markdown fences become empty lines.
struct LineByLine<'a> {
    bytes: Box<dyn BufRead + 'a>,
    line: &'a Cell<u64>,
    at_line_start: bool,
    in_remark: bool,
}

impl Read for LineByLine<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut available = self.bytes.fill_buf()?;
        available = &available[..available.len().min(buffer.len())];
        if available.is_empty() {
            return Ok(0);
        }
        if self.at_line_start {
            self.line.set(self.line.get() + 1);
            self.in_remark = matches!(available, [b'#' | b'/' | b'`', ..]) && is_remark(available);
        }
        let count = { available }.skip_until(b'\n')?;
        buffer[..count].copy_from_slice(&available[..count]);
        self.at_line_start = available[count - 1] == b'\n';
        if self.in_remark {
            buffer[..count - usize::from(self.at_line_start)].fill(b' ');
        }
        self.bytes.consume(count);
        Ok(count)
    }
}
