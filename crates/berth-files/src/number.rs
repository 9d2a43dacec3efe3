//! Numbers with decimal commas and thousands marks.

use crate::{Error, Result, excerpt};

/// Above this, a float no longer holds every whole number.
const MAX_WHOLE: f64 = (1u64 << 53) as f64;

/// Marks that only ever group digits.
const GROUP_MARKS: [char; 7] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’', '_'];

/// How to read `1.234` and `1,234`, the only spellings that do not speak for themselves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Decimal {
    /// Other numbers show which mark it is.
    Known(char),
    /// Nothing shows it, but a point is the custom.
    LikelyPoint,
    Unknown,
}

/// A finite number as typed: `1234.5`, `1,234.5`, `1.234,5`, `0,5`, `1e3`. `1,234` is refused as ambiguous.
pub fn parse_number(text: &str) -> Result<f64> {
    number(text.trim(), Decimal::LikelyPoint)
}

/// A whole number, zero or more, as typed: `4096`, `4,096`, `4096.0`.
pub fn parse_whole(text: &str) -> Result<u64> {
    whole(text.trim(), Decimal::LikelyPoint)
}

/// `19366` as `19,366`.
pub fn thousands(count: u64) -> String {
    let mut digits = count.to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

/// A number for a message: `2.5` and `8`, but `1e300` without its 300 digits.
pub fn compact(value: f64) -> String {
    format!("{value:?}").trim_end_matches(".0").to_owned()
}

pub(crate) fn number(text: &str, decimal: Decimal) -> Result<f64> {
    let bare = unadorned(text);
    let mark = match (two_way_mark(bare), decimal) {
        (None, _) => decimal_mark(bare).unwrap_or('.'),
        (Some(_), Decimal::Known(mark)) => mark,
        (Some('.'), Decimal::LikelyPoint) => '.',
        (Some(mark), _) => {
            let (large, small) = (bare.replace(mark, ""), bare.replace(mark, "."));
            return Err(Error::new(format!("{} is ambiguous: it may be {large} or {small}", excerpt(text)))
                .remedy(format!("write {large} or {small}0")));
        }
    };
    read(bare, mark)
        .filter(|value| value.is_finite())
        .ok_or_else(|| Error::new(format!("{} is not a finite number", excerpt(text))))
}

pub(crate) fn whole(text: &str, decimal: Decimal) -> Result<u64> {
    // A count has no fraction, so a mark before three digits groups them.
    let decimal = match (two_way_mark(text), decimal) {
        (Some(','), Decimal::LikelyPoint | Decimal::Unknown) => Decimal::Known('.'),
        (Some('.'), Decimal::Unknown) if !text.ends_with(".000") => Decimal::Known(','),
        _ => decimal,
    };
    let fault = match number(text, decimal)? {
        value if value < 0.0 => "is negative",
        value if value.fract() != 0.0 => "is not a whole number",
        value if value > MAX_WHOLE => "is too large",
        value => return Ok(value as u64),
    };
    Err(Error::new(format!("{} {fault}", excerpt(text))))
}

/// Without a dollar sign, or the apostrophe with which a spreadsheet marks text.
fn unadorned(text: &str) -> &str {
    text.trim_start_matches(['\'', '$']).trim_end_matches('$').trim()
}

/// The mark of a number such as `1,234` or `12.345`, which may be a decimal or a thousands mark.
fn two_way_mark(text: &str) -> Option<char> {
    let digits = text.trim_start_matches(['-', '+']).as_bytes();
    let (before, [mark @ (b'.' | b','), after @ ..]) = digits.split_at(digits.len().checked_sub(4)?) else {
        return None;
    };
    let plain = before.iter().chain(after).all(u8::is_ascii_digit);
    (plain && matches!(before, [b'1'..=b'9', ..]) && before.len() <= 3).then_some(char::from(*mark))
}

/// The last mark is the decimal one, unless it is repeated.
fn decimal_mark(text: &str) -> Option<char> {
    let at = text.bytes().rposition(|byte| byte == b'.' || byte == b',')?;
    let last = text.as_bytes()[at];
    Some(if (last == b'.') == text.as_bytes()[..at].contains(&last) { ',' } else { '.' })
}

/// The decimal mark that this cell proves its file to use.
pub(crate) fn proven_mark(cell: &str) -> Option<char> {
    let bare = unadorned(cell);
    decimal_mark(bare).filter(|&mark| two_way_mark(bare).is_none() && read(bare, mark).is_some())
}

fn read(text: &str, mark: char) -> Option<f64> {
    if let ('.', Ok(value)) = (mark, text.parse()) {
        return Some(value);
    }
    let (integer, fraction) = text.split_once(mark).unwrap_or((text, ""));
    let groups: Vec<_> = integer.split(|c| c == '.' || c == ',' || GROUP_MARKS.contains(&c)).collect();
    let grouped = match &groups[..] {
        // Indian grouping has pairs before the last three digits.
        [first, middle @ .., last] => {
            (1..=3).contains(&first.trim_start_matches(['-', '+']).len())
                && middle.iter().all(|group| matches!(group.len(), 2 | 3))
                && last.len() == 3
        }
        _ => true,
    };
    grouped.then(|| format!("{}.{fraction}", groups.concat()).parse().ok())?
}
