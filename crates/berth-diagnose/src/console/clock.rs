//! The time of a log line. vLLM prints no year, and SGLang's releases of 2024 print no date.

use jiff::civil::Date;

const DAY_S: i64 = 86_400;
const EPOCH: Date = Date::constant(1970, 1, 1);
/// The year of a log that states none. The years around it are no leap years, and neither is it.
const ASSUMED_YEAR: i16 = 2002;
/// Lines of several processes are written a little out of order. A time of day that is earlier by more than
/// this belongs to the next day.
const MAX_DISORDER_S: i64 = 3600;

/// A time as a line prints it, in whole seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Stamp {
    year: Option<i16>,
    month_and_day: Option<(i8, i8)>,
    second_of_day: i64,
}

impl Stamp {
    /// The last time in the text before a message. That is the engine's own, if it printed one, and otherwise
    /// that of the container runtime.
    pub(super) fn last_in(prefix: &str) -> Option<Self> {
        let bytes = prefix.as_bytes();
        (0..bytes.len().saturating_sub(7)).rev().find_map(|start| {
            let (before, clock) = bytes.split_at(start);
            if clock[2] != b':' || clock[5] != b':' {
                return None;
            }
            let (hour, minute, second) = (digits(&clock[..2])?, digits(&clock[3..5])?, digits(&clock[6..8])?);
            let (year, month_and_day) = date_at_end(before);
            let second_of_day = i64::from(hour) * 3600 + i64::from(minute) * 60 + i64::from(second);
            (hour < 24 && minute < 60 && second <= 60).then_some(Self { year, month_and_day, second_of_day })
        })
    }
}

fn digits(bytes: &[u8]) -> Option<i16> {
    bytes.iter().try_fold(0, |value, byte| byte.is_ascii_digit().then(|| value * 10 + i16::from(byte - b'0')))
}

/// The year and the month and day of a text that ends like `2026-11-03T` or `11-03 `.
fn date_at_end(text: &[u8]) -> (Option<i16>, Option<(i8, i8)>) {
    let [rest @ .., m1, m2, b'-' | b'/', d1, d2, b' ' | b'T'] = text else { return (None, None) };
    let month_and_day =
        digits(&[*m1, *m2]).zip(digits(&[*d1, *d2])).map(|(month, day)| (month as i8, day as i8));
    match rest {
        [.., y1, y2, y3, y4, b'-' | b'/'] => (digits(&[*y1, *y2, *y3, *y4]), month_and_day),
        _ => (None, month_and_day),
    }
}

/// Puts the stamps of one server's lines on one axis, by filling in what they leave out from the lines before.
#[derive(Default)]
pub(super) struct Clock {
    last_s: Option<i64>,
    /// The last month and day that came without a year, and the day number that it was given.
    last_date: Option<((i8, i8), i64)>,
}

impl Clock {
    /// Seconds since an arbitrary day. None if the stamp has a date that does not exist.
    pub(super) fn seconds(&mut self, stamp: Stamp) -> Option<i64> {
        let day = match (stamp.year, stamp.month_and_day) {
            (Some(year), Some(date)) => day_number(year, date)?,
            (None, Some(date)) => self.day_without_year(date)?,
            (_, None) => self.last_s.map_or(0, |last_s| {
                (last_s - MAX_DISORDER_S - stamp.second_of_day + DAY_S - 1).div_euclid(DAY_S)
            }),
        };
        self.last_s = Some(day * DAY_S + stamp.second_of_day);
        self.last_s
    }

    pub(super) fn last_s(&self) -> Option<i64> {
        self.last_s
    }

    /// The day nearest to that of the line before, so that 1 January follows 31 December.
    fn day_without_year(&mut self, date: (i8, i8)) -> Option<i64> {
        const LEAP_DAY: (i8, i8) = (2, 29);
        let (last_date, last_day) = match self.last_date {
            Some(last) => last,
            None => ((1, 1), day_number(ASSUMED_YEAR, (1, 1))?),
        };
        let year = if [date, last_date].contains(&LEAP_DAY) { ASSUMED_YEAR + 2 } else { ASSUMED_YEAR };
        let from = day_number(year, last_date)?;
        let steps =
            [year - 1, year, year + 1].into_iter().filter_map(|year| Some(day_number(year, date)? - from));
        let day = last_day + steps.min_by_key(|days| days.abs())?;
        self.last_date = Some((date, day));
        Some(day)
    }
}

fn day_number(year: i16, (month, day): (i8, i8)) -> Option<i64> {
    Some(Date::new(year, month, day).ok()?.duration_since(EPOCH).as_hours() / 24)
}
