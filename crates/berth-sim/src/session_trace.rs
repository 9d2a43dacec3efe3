//! serQ's own trace files: rows of `session,turn,new,out,think[,forced]`.

use std::path::Path;

use berth_files::{Error, Input, excerpt, same_name};

use crate::error::RunError;

const COLUMNS: [&str; 6] = ["session", "turn", "new", "out", "think", "forced"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TraceTurn {
    pub new: f64,
    pub out: f64,
    pub think: f64,
    pub forced: f64,
}

/// The sessions of a trace file, each with its turns in the order of the rows.
pub fn read_trace(path: &Path) -> Result<Vec<Vec<TraceTurn>>, RunError> {
    berth_files::read_text(path)
        .and_then(|text| parse_trace(&path.to_string_lossy(), &text))
        .map_err(|error| *RunError::new(error))
}

/// [`read_trace`] of text in memory; `name` stands for the file in messages.
pub fn parse_trace(name: &str, text: &str) -> berth_files::Result<Vec<Vec<TraceTurn>>> {
    let mut sessions = Sessions::default();
    let names_columns = |line: &str| {
        let words = || line.split([',', ';', '\t', '|', '"']);
        ["new", "out"].iter().all(|column| words().any(|word| same_name(word, column)))
    };
    let is_comment = |line: &str| line.trim_start().starts_with('#');
    match text.lines().position(|line| !is_comment(line) && names_columns(line)) {
        Some(header) => {
            // Comments and repeated headers are blanked, so that the rest keeps its line numbers.
            let skipped =
                |index: usize, line: &str| is_comment(line) || (index > header && names_columns(line));
            let lines =
                text.lines().enumerate().map(|(index, line)| if skipped(index, line) { "" } else { line });
            let kept: String = lines.flat_map(|line| [line, "\n"]).collect();
            by_name(Input::from_bytes(name, kept.as_bytes())?, &mut sessions)?;
        }
        None => {
            for (line, number) in text.lines().map(str::trim).zip(1..) {
                if !(line.is_empty() || is_comment(line) || line.starts_with(COLUMNS[0])) {
                    by_place(line, &mut sessions)
                        .map_err(|cause| Error::new(cause).in_file(name).at_line(number))?;
                }
            }
        }
    }
    if sessions.turns.is_empty() {
        return Err(Error::new("the trace has no rows")
            .in_file(name)
            .remedy(format!("write `{}`", COLUMNS.join(","))));
    }
    Ok(sessions.turns)
}

#[derive(Default)]
struct Sessions {
    turns: Vec<Vec<TraceTurn>>,
    last: Option<u64>,
}

impl Sessions {
    fn add(&mut self, session: f64, amounts: [f64; 4]) -> Result<(), String> {
        if let Some((amount, column)) =
            amounts.iter().zip(&COLUMNS[2..]).find(|(a, _)| a.is_nan() || **a < 0.0)
        {
            return Err(format!("`{column}` is {amount}; it must be at least 0"));
        }
        let [new, out, think, forced] = amounts;
        let turn = TraceTurn { new, out, think, forced };
        match self.turns.last_mut().filter(|_| self.last == Some(session as u64)) {
            Some(turns) => turns.push(turn),
            None => self.turns.push(vec![turn]),
        }
        self.last = Some(session as u64);
        Ok(())
    }
}

fn by_name(input: Input<'_>, sessions: &mut Sessions) -> berth_files::Result<()> {
    let mut table = input.table(&COLUMNS)?;
    let session = table.require(&["session", "session_id"])?;
    let (new, out, think) =
        (table.require(&["new"])?, table.require(&["out"])?, table.require(&["think", "think_s"])?);
    let forced = table.column(&["forced"]);
    while let Some(row) = table.next_row()? {
        let amounts = [
            row.number(new)?,
            row.number(out)?,
            row.number(think)?,
            row.optional_number(forced)?.unwrap_or(0.0),
        ];
        sessions.add(row.number(session)?, amounts).map_err(|cause| row.error(cause))?;
    }
    Ok(())
}

fn by_place(line: &str, sessions: &mut Sessions) -> Result<(), String> {
    let fields: Vec<&str> = line.split(',').take(COLUMNS.len() + 1).collect();
    if !(5..=6).contains(&fields.len()) {
        return Err(format!(
            "a row needs 5 or 6 fields between commas; or start the file with `{}`",
            COLUMNS.join(",")
        ));
    }
    let number = |place: usize| {
        let field = fields.get(place).map_or("0", |field| field.trim());
        field
            .parse::<f64>()
            .map_err(|_| format!("`{}` is {}, which is not a number", COLUMNS[place], excerpt(field)))
    };
    sessions.add(number(0)?, [number(2)?, number(3)?, number(4)?, number(5)?])
}
