//! Aligned columns without rules, and labelled paragraphs.

use std::fmt;

use super::{Style, harmless};

const INDENT: &str = "  ";
const GAP: &str = "   ";
const LABEL_WIDTH: usize = 10;

/// `Label     text`, ending in a newline, with further lines of the text aligned under its first.
pub fn labelled(label: &str, text: impl AsRef<str>) -> String {
    let width = LABEL_WIDTH.max(label.chars().count() + 1);
    let text = text.as_ref().trim_end().replace('\n', &format!("\n{:width$}", ""));
    format!("{}{}{text}\n", Style::Bold.paint(label), " ".repeat(width - label.chars().count()))
}

/// Text, made [`harmless`], and its style.
#[derive(Clone, Debug)]
pub struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    pub fn styled(text: impl AsRef<str>, style: Style) -> Self {
        Self { text: harmless(text.as_ref()), style }
    }
}

impl<S: AsRef<str>> From<S> for Cell {
    fn from(text: S) -> Self {
        Self::styled(text, Style::Plain)
    }
}

/// Prints indented, a line for each row.
#[derive(Clone, Debug)]
pub struct Table {
    right_aligned: Vec<bool>,
    rows: Vec<Vec<Cell>>,
}

impl Table {
    /// A heading that starts with `>` aligns its column to the right. Headings that are all empty are left out.
    pub fn new<S: AsRef<str>>(headings: impl IntoIterator<Item = S>) -> Self {
        let (right_aligned, headings): (Vec<_>, Vec<_>) = headings
            .into_iter()
            .map(|heading| {
                let (heading, right) = (heading.as_ref(), heading.as_ref().strip_prefix('>'));
                (right.is_some(), Cell::styled(right.unwrap_or(heading), Style::Dim))
            })
            .unzip();
        let titled = headings.iter().any(|heading| !heading.text.is_empty());
        Self { right_aligned, rows: if titled { vec![headings] } else { Vec::new() } }
    }

    /// Adds a row of strings or [`Cell`]s. The last cell of a short row runs on over the columns after it.
    pub fn row<C: Into<Cell>>(&mut self, cells: impl IntoIterator<Item = C>) -> &mut Self {
        let cells: Vec<_> = cells.into_iter().map(Into::into).collect();
        self.right_aligned.resize(self.right_aligned.len().max(cells.len()), false);
        self.rows.push(cells);
        self
    }

    fn widths(&self) -> Vec<usize> {
        let mut widths = vec![0; self.right_aligned.len()];
        for row in &self.rows {
            let aligned = row.len().saturating_sub(usize::from(row.len() < widths.len()));
            for (width, cell) in widths.iter_mut().zip(&row[..aligned]) {
                *width = cell.text.chars().count().max(*width);
            }
        }
        widths
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths = self.widths();
        for row in &self.rows {
            let mut line = String::from(INDENT);
            for ((cell, width), &right) in row.iter().zip(&widths).zip(&self.right_aligned) {
                let padding = " ".repeat(width.saturating_sub(cell.text.chars().count()));
                let text = if cell.text.is_empty() { String::new() } else { cell.style.paint(&cell.text) };
                line += &if right { padding + &text } else { text + &padding };
                line += GAP;
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}
