//! Dates and times as logs and spreadsheets spell them. A time without a zone is UTC.

use jiff::civil::Date;

use crate::{Error, Result, excerpt};

const NS_PER_S: i64 = 1_000_000_000;
const EPOCH: Date = Date::constant(1970, 1, 1);
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

/// A time in nanoseconds since 1970, read both ways; the two differ for a date such as `01/02/2024`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moment {
    pub month_first_ns: i64,
    pub day_first_ns: i64,
}

impl Moment {
    pub(crate) fn certain_ns(self, text: &str) -> Result<i64> {
        if self.month_first_ns == self.day_first_ns {
            return Ok(self.month_first_ns);
        }
        Err(Error::new(format!("{} is ambiguous: the day or the month may come first", excerpt(text)))
            .remedy("write dates as 2024-05-31"))
    }
}

/// Nanoseconds since 1970 of a date with an optional time and zone. An ambiguous date is refused.
pub fn parse_timestamp_ns(text: &str) -> Result<i64> {
    Dates::default().moment(text.trim())?.certain_ns(text)
}

/// Reads the times of one column. Neighbouring rows share their date, which is parsed once.
#[derive(Clone, Debug, Default)]
pub(crate) struct Dates {
    day_first: Option<bool>,
    last_date: String,
    last_days: (i64, i64),
}

impl Dates {
    /// Learns from a date such as `31/05/2024` which part comes first.
    pub(crate) fn observe(&mut self, text: &str) {
        if self.day_first.is_none() && text.bytes().take(3).any(|byte| byte == b'/' || byte == b'-') {
            match readings(split(text).0) {
                Some((Some(_), None)) => self.day_first = Some(false),
                Some((None, Some(_))) => self.day_first = Some(true),
                _ => {}
            }
        }
    }

    pub(crate) fn moment(&mut self, text: &str) -> Result<Moment> {
        self.read(text).ok_or_else(|| {
            Error::new(format!("{} is not a date and time", excerpt(text)))
                .remedy("write it as 2024-05-31 18:15:46.5")
        })
    }

    fn read(&mut self, text: &str) -> Option<Moment> {
        let (date, clock) = split(text);
        if date != self.last_date || date.is_empty() {
            self.last_days = match (readings(date)?, self.day_first) {
                ((Some(days), _), Some(false)) | ((_, Some(days)), Some(true)) => (days, days),
                ((Some(month_first), Some(day_first)), None) => (month_first, day_first),
                ((one, other), _) => one.or(other).map(|days| (days, days))?,
            };
            date.clone_into(&mut self.last_date);
        }
        let clock_ns = if clock.is_empty() { 0 } else { clock_ns(clock.as_bytes())? };
        let at = |days: i64| days.checked_mul(86_400 * NS_PER_S)?.checked_add(clock_ns);
        Some(Moment { month_first_ns: at(self.last_days.0)?, day_first_ns: at(self.last_days.1)? })
    }
}

/// The date, and the time from the digits before the first colon.
fn split(text: &str) -> (&str, &str) {
    let Some(colon) = text.bytes().position(|byte| byte == b':') else { return (text, "") };
    let hour = text.as_bytes()[..colon].iter().rev().take(2).take_while(|byte| byte.is_ascii_digit()).count();
    text.split_at(colon - hour)
}

/// Days since 1970 with the month first and with the day first, where each is a real date.
fn readings(date: &str) -> Option<(Option<i64>, Option<i64>)> {
    let date = date.strip_suffix('T').unwrap_or(date).to_ascii_lowercase();
    let (mut numbers, mut named_month) = (Vec::new(), None);
    for word in date.split([' ', '-', '/', '.', ',', '\'']).filter(|word| !matches!(*word, "" | "at" | "@")) {
        if let Some(month) = MONTHS.iter().position(|month| word.starts_with(month)) {
            named_month = Some(month as i16 + 1);
        } else if !WEEKDAYS.iter().any(|weekday| word.starts_with(weekday)) {
            let digits = ["st", "nd", "rd", "th"].iter().find_map(|end| word.strip_suffix(end));
            numbers.push(digits.unwrap_or(word).parse::<i16>().ok()?);
        }
    }
    let days = |year: i16, month: i16, day: i16| {
        let year = if year < 100 { year + 2000 } else { year };
        let date = Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok()?;
        Some(date.duration_since(EPOCH).as_hours() / 24)
    };
    let certain = match (named_month, &numbers[..]) {
        (Some(month), &[year @ (100..), day] | &[day, year]) => days(year, month, day),
        (None, &[year @ (100..), month, day]) => days(year, month, day),
        // No custom writes the month first with points.
        (None, &[day, month, year]) if date.contains('.') => days(year, month, day),
        (None, &[first, second, year]) => {
            return Some((days(year, first, second), days(year, second, first)));
        }
        _ => return None,
    };
    Some((certain, certain))
}

/// Takes up to `most` digits from the front, and gives their value and count.
fn digits(text: &mut &[u8], most: usize) -> Option<(i64, usize)> {
    let (mut value, mut count) = (0, 0);
    while count < most
        && let Some(digit @ b'0'..=b'9') = text.get(count)
    {
        value = value * 10 + i64::from(digit - b'0');
        count += 1;
    }
    *text = &text[count..];
    (count > 0).then_some((value, count))
}

/// Nanoseconds after midnight UTC of `18:15`, `6:15:46.68 PM` or `18:15:46+02:00`.
pub(crate) fn clock_ns(mut text: &[u8]) -> Option<i64> {
    let mut hour = digits(&mut text, 2)?.0;
    text = text.strip_prefix(b":")?;
    let minute = digits(&mut text, 2)?.0;
    let (mut second, mut fraction_ns) = (0, 0);
    if let [b':', rest @ ..] = text {
        text = rest;
        second = digits(&mut text, 2)?.0;
        if let [b'.' | b',', rest @ ..] = text {
            text = rest;
            let (value, count) = digits(&mut text, 9)?;
            fraction_ns = value * 10_i64.pow(9 - count as u32);
            digits(&mut text, 9);
        }
    }
    let mut offset_s = 0;
    if !text.is_empty() {
        let rest = String::from_utf8_lossy(text).to_ascii_lowercase();
        let mut zone = rest.trim();
        for (half, start) in [("am", 0), ("pm", 12)] {
            if let (Some(after), 1..=12) = (zone.strip_prefix(half), hour) {
                (zone, hour) = (after.trim(), hour % 12 + start);
            }
        }
        offset_s = zone_offset_s(zone)?;
    }
    (hour < 24 && minute < 60 && second <= 60)
        .then_some((hour * 3600 + minute * 60 + second - offset_s) * NS_PER_S + fraction_ns)
}

fn zone_offset_s(zone: &str) -> Option<i64> {
    let offset = ["z", "utc", "gmt"].iter().find_map(|name| zone.strip_prefix(name)).unwrap_or(zone);
    let (sign, mut rest) = match offset.as_bytes() {
        [] => return Some(0),
        [b'+', rest @ ..] => (1, rest),
        [b'-', rest @ ..] => (-1, rest),
        _ => return None,
    };
    let hours = digits(&mut rest, 2)?.0;
    rest = rest.strip_prefix(b":").unwrap_or(rest);
    let minutes = digits(&mut rest, 2).map_or(0, |(minutes, _)| minutes);
    (matches!(rest, [] | [b' ' | b'[', ..]) && hours < 24).then_some(sign * (hours * 3600 + minutes * 60))
}
