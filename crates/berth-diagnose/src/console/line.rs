//! What one line of a console says. The engines' own modules fill these types.

use crate::trace::{MAX_VALUE, Signal};

/// An engine's message, taken from a line.
pub(super) struct Message<'a> {
    /// What stands before it on the line: times, ranks and the names of processes.
    pub(super) prefix: &'a str,
    pub(super) content: Content,
}

pub(super) enum Content {
    /// The limits that a server prints when it starts.
    Startup(Vec<(Signal, f64)>),
    Status(Status),
    /// A status line that lacks a field which all of them have, as when it was cut or wrapped.
    Incomplete,
}

#[derive(Default)]
pub(super) struct Status {
    pub(super) origin: Origin,
    /// Values at that instant.
    pub(super) gauges: Vec<(Signal, f64)>,
    /// What counters gained with this line.
    pub(super) counts: Vec<(Signal, f64)>,
    /// What counters gained each second since the last line that had rates.
    pub(super) rates: Vec<(Signal, f64)>,
    /// The line shows that nothing was running before it.
    pub(super) follows_idle: bool,
}

/// Which of a server's schedulers printed a line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Origin {
    pub(super) scope: Scope,
    /// The pipeline and tensor ranks. All ranks of a replica print the same things.
    pub(super) rank: [u32; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scope {
    #[default]
    WholeServer,
    /// One data-parallel replica, by its number.
    Replica(u32),
    /// The sum over this many replicas.
    SumOf(u32),
}

/// Splits a line where the first of these phrases starts.
pub(super) fn split_at_phrase<'a>(line: &'a str, phrases: &[&str]) -> Option<(&'a str, &'a str)> {
    phrases.iter().find_map(|phrase| line.find(phrase)).map(|at| line.split_at(at))
}

/// The number of the field `name: 12.5` or `name=12`. The name is whole, so `token usage` is not found in
/// `full token usage`.
pub(super) fn field(message: &str, name: &str) -> Option<f64> {
    message.match_indices(name).find_map(|(at, _)| {
        let starts_field = at == 0 || message[..at].trim_end().ends_with([',', '.']);
        let value = message[at + name.len()..].strip_prefix([':', '=']).filter(|_| starts_field)?;
        Some(leading_number(value)?.0)
    })
}

/// The number that a text starts with, and the rest of the text.
pub(super) fn leading_number(text: &str) -> Option<(f64, &str)> {
    let text = text.trim_start();
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let number = text[..end].trim_end_matches('.').parse().ok().filter(|number| *number <= MAX_VALUE)?;
    Some((number, &text[end..]))
}

/// The pairs whose value is known.
pub(super) fn known<const N: usize>(values: [(Signal, Option<f64>); N]) -> Vec<(Signal, f64)> {
    values.into_iter().filter_map(|(signal, value)| Some((signal, value?))).collect()
}
