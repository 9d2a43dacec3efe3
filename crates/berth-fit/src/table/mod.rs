//! Tables of cases: what `sweep`, `fit` and `calibrate` read, and `import` writes.

mod columns;
mod write;

use std::path::Path;

use berth_files::{Error, Input, Result, thousands};

use crate::Case;
use columns::Reader;
pub use write::cases_csv;

pub const MAX_CASES: usize = 200_000;
const MAX_TABLE_BYTES: u64 = 64 << 20;

#[derive(Debug)]
pub struct CaseTable {
    pub headers: Vec<String>,
    pub rows: Vec<CaseRow>,
}

#[derive(Debug)]
pub struct CaseRow {
    pub line: u64,
    /// As written, one for each header.
    pub cells: Vec<String>,
    /// A row that cannot be read does not stop the rest.
    pub case: Result<Case>,
    /// What was assumed in reading it.
    pub note: Option<String>,
}

impl CaseTable {
    /// A model `ORG/NAME` is looked up as `models/ORG--NAME.json` first.
    pub fn read(path: &Path, models: Option<&Path>) -> Result<Self> {
        if let Some(folder) = models.filter(|folder| !folder.is_dir()) {
            return Err(Error::new("not a folder of model configs").in_file(folder.display()));
        }
        Self::from_input(Input::open(path, MAX_TABLE_BYTES)?, models)
    }

    pub fn from_input(input: Input<'_>, models: Option<&Path>) -> Result<Self> {
        let mut table = input.table(&["model", "silicon", "prompt_tokens", "output_tokens"])?;
        let mut reader = Reader::new(&table, models)?;
        let columns: Vec<_> = table.columns().collect();
        let mut rows = Vec::new();
        while let Some(row) = table.next_row()? {
            if rows.len() == MAX_CASES {
                let cause = format!("more than {} cases", thousands(MAX_CASES as u64));
                return Err(row.error(cause).remedy("split the table"));
            }
            rows.push(CaseRow {
                line: row.line(),
                cells: columns.iter().map(|&column| row.text(column).into_owned()).collect(),
                case: reader.case(row),
                note: reader.note(row),
            });
        }
        if rows.is_empty() {
            return Err(table.error("the table has no rows"));
        }
        Ok(Self { headers: table.headers().to_vec(), rows })
    }

    /// Every case, or the error of the first row that has none.
    pub fn into_cases(self) -> Result<Vec<Case>> {
        self.rows.into_iter().map(|row| row.case).collect()
    }
}
