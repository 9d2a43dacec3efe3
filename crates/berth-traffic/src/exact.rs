//! The exact CSV format, for traces that say more than a log does: waits for sub-agents, classes, requests that
//! do not count, and prefixes that no block ids or sessions imply. berth writes it for itself to read back.

use std::io::{self, Write};

use berth_files::{Column, Error, Result, Row, Table, thousands};

use crate::prefixes::PrefixPaths;
use crate::sessions::MAX_SESSION_REQUESTS;
use crate::trace::{MAX_SPAN_S, MAX_TOKENS};
use crate::{Request, Trace, Turn};

/// No other format has this column.
pub(crate) const MARK: &str = "prefix_path";

const COLUMNS: [&str; 12] = [
    "arrival_s",
    "prompt_tokens",
    "output_tokens",
    "counted",
    "class",
    "session_id",
    "sub_agent",
    "follows",
    "awaited_by",
    "think_s",
    "cached_tokens",
    MARK,
];

/// The most stretches in all the paths of a file.
const MAX_STRETCHES: usize = 20_000_000;

impl Trace {
    /// Whether the plain CSV would lose something of it.
    pub(crate) fn needs_exact_format(&self) -> bool {
        let awaits_sub_agents = self.turns.iter().flatten().any(|turn| turn.awaited_by.is_some());
        awaits_sub_agents
            || self.stated_prefixes.is_some()
            || self.classes.is_some()
            || self.counted.is_some()
    }

    /// `follows` and `awaited_by` are rows, counted from 0. A path such as `[3:900 7:5200]` says that a request's
    /// first 900 tokens are text 3, and those up to 5,200 text 7.
    pub(crate) fn write_exact(&self, out: &mut dyn Write) -> io::Result<()> {
        fn cell(value: Option<impl ToString>) -> String {
            value.map(|value| value.to_string()).unwrap_or_default()
        }
        let prefixes = self.prefixes(None);
        writeln!(out, "{}", COLUMNS.join(","))?;
        for (index, Request { arrival_s, prompt_tokens, output_tokens }) in self.requests.iter().enumerate() {
            let (counted, class) =
                (u8::from(self.may_count(index)), cell(self.classes.as_ref().map(|all| all[index])));
            write!(out, "{arrival_s},{prompt_tokens},{output_tokens},{counted},{class},")?;
            match self.turns.as_ref().map(|turns| turns[index]) {
                Some(Turn { session, agent, follows, awaited_by, think_s }) => {
                    write!(
                        out,
                        "{session},{agent},{},{},{},",
                        cell(follows),
                        cell(awaited_by),
                        cell(think_s)
                    )?;
                }
                None => write!(out, ",,,,,")?,
            }
            let Some(prefixes) = &prefixes else {
                writeln!(out, ",")?;
                continue;
            };
            let stretches = prefixes.stretches(index).filter(|part| part.end > part.start);
            let mut path: Vec<_> = stretches.map(|part| format!("{}:{}", part.branch, part.end)).collect();
            path.reverse();
            writeln!(
                out,
                "{},[{}]",
                cell(Some(prefixes.logged_hit(index)).filter(|&hit| hit > 0)),
                path.join(" ")
            )?;
        }
        Ok(())
    }

    pub(crate) fn read_exact(table: &mut Table<'_>) -> Result<Self> {
        let columns: Vec<Column> =
            COLUMNS.iter().map(|name| table.require(&[name])).collect::<Result<_>>()?;
        let &[
            arrival,
            prompt,
            output,
            counted,
            class,
            session,
            agent,
            follows,
            awaited_by,
            think,
            cached,
            path,
        ] = &columns[..]
        else {
            unreachable!("each name gives one column")
        };
        let (mut trace, mut paths, mut stretches) = (Self::default(), PrefixPaths::default(), 0);
        let (mut turns, mut classes, mut counts, mut hits) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        while let Some(row) = table.next_row()? {
            let index = trace.requests.len() as u64;
            if index == MAX_SESSION_REQUESTS || stretches > MAX_STRETCHES {
                let most = thousands(MAX_SESSION_REQUESTS);
                return Err(
                    row.locate(Error::new(format!("the trace has more than {most} rows, or too long paths")))
                );
            }
            let earliest_s = trace.requests.last().map_or(0.0, |before| before.arrival_s);
            let arrival_s = seconds(&row, arrival, earliest_s)?;
            let [prompt, output] = [prompt, output].map(|column| whole(&row, column, 1, MAX_TOKENS));
            trace.requests.push(Request::from((arrival_s, prompt?, output?)));
            let optional = |column, least, most| {
                row.filled(column).map(|_| whole(&row, column, least, most)).transpose()
            };
            counts.push(optional(counted, 0, 1)? != Some(0));
            classes.push(optional(class, 0, u8::MAX.into())?);
            hits.push(optional(cached, 0, MAX_TOKENS)?.unwrap_or(0));
            let turn = Turn {
                session: 0,
                agent: optional(agent, 0, u32::MAX.into())?.unwrap_or(0),
                follows: optional(follows, 0, index.saturating_sub(1))?.filter(|_| index > 0),
                awaited_by: optional(awaited_by, index + 1, MAX_SESSION_REQUESTS)?,
                think_s: row.filled(think).map(|_| seconds(&row, think, 0.0)).transpose()?,
            };
            turns.push(optional(session, 0, u32::MAX.into())?.map(|session| Turn { session, ..turn }));
            let steps =
                row.filled(path).map(|_| row.parse(path, parse_path)).transpose()?.unwrap_or_default();
            stretches += steps.len();
            paths.push(&steps, hits[index as usize]);
        }
        trace.turns = linked(turns)?;
        trace.classes = classes
            .iter()
            .any(Option::is_some)
            .then(|| classes.iter().map(|c| c.unwrap_or(0) as u8).collect());
        trace.stated_prefixes = (stretches > 0).then(|| paths.finish());
        trace.cached_tokens = hits.iter().any(|&hit| hit > 0).then_some(hits);
        if !counts.contains(&true) {
            return Err(Error::new("the trace has no requests that count"));
        }
        trace.counted = counts.contains(&false).then_some(counts);
        trace.start_at_zero();
        Ok(trace)
    }
}

/// The turns, if every row has one and none is linked to a row of another session.
fn linked(turns: Vec<Option<Turn>>) -> Result<Option<Vec<Turn>>> {
    if turns.iter().all(Option::is_none) {
        return Ok(None);
    }
    let session_of = |row: u32| Some(turns.get(row as usize).copied()??.session);
    let is_sound = |turn: &Turn| {
        [turn.follows, turn.awaited_by].into_iter().flatten().all(|row| session_of(row) == Some(turn.session))
    };
    match turns.iter().position(|turn| !turn.as_ref().is_some_and(is_sound)) {
        None => Ok(Some(turns.into_iter().flatten().collect())),
        Some(row) => Err(Error::new(format!("request {row} has no `session_id`, or waits for a row of another session"))
            .remedy("rows name each other by their place, so write the file again rather than removing or sorting them")),
    }
}

fn whole(row: &Row<'_>, column: Column, least: u64, most: u64) -> Result<u32> {
    match row.whole(column)? {
        value if (least..=most).contains(&value) => Ok(value as u32),
        _ => Err(row
            .locate_in(column, Error::new(format!("the value must be from {least} to {}", thousands(most))))),
    }
}

fn seconds(row: &Row<'_>, column: Column, least: f64) -> Result<f64> {
    match row.number(column)? {
        value if (least..=MAX_SPAN_S).contains(&value) => Ok(value),
        _ => Err(row.locate_in(column, Error::new(format!("the value must be from {least} s to ten years")))),
    }
}

/// Each text, and the position up to which the request follows it.
fn parse_path(text: &str) -> Result<Vec<(u32, u32)>> {
    let step =
        |step: &str| step.split_once(':').and_then(|(text, end)| text.parse().ok().zip(end.parse().ok()));
    let steps: Option<Vec<(u32, u32)>> = text.trim_matches(['[', ']']).split_whitespace().map(step).collect();
    let rises = |steps: &Vec<(u32, u32)>| {
        steps.iter().try_fold(0, |start, &(_, end)| (end > start).then_some(end)).is_some()
    };
    steps
        .filter(rises)
        .ok_or_else(|| Error::new("a path is TEXT:END pairs whose ends rise, as in [3:900 7:5200]"))
}
