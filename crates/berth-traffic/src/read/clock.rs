//! Times as files give them, turned into seconds since the first row.

use std::str::FromStr;

use berth_files::{Error, Moment, Result, excerpt};
use serde::{Deserialize, Serialize};

use crate::trace::MAX_SPAN_S;

/// Seconds since 1970 from 2001 to 2096: a number of this size is taken for a Unix time.
const UNIX_TIMES_S: std::ops::Range<f64> = 1e9..4e9;

/// The unit of times that are plain numbers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TimeUnit {
    S,
    Ms,
    Us,
    Ns,
}

impl FromStr for TimeUnit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match &*text.to_ascii_lowercase() {
            "s" | "sec" | "seconds" => Ok(Self::S),
            "ms" | "millis" | "milliseconds" => Ok(Self::Ms),
            "us" | "micros" | "microseconds" => Ok(Self::Us),
            "ns" | "nanos" | "nanoseconds" => Ok(Self::Ns),
            _ => Err(Error::new(format!("{} is not one of s, ms, us and ns", excerpt(text)))),
        }
    }
}

impl TimeUnit {
    fn per_second(self) -> f64 {
        match self {
            Self::S => 1.0,
            Self::Ms => 1e3,
            Self::Us => 1e6,
            Self::Ns => 1e9,
        }
    }

    /// The unit that ends a name such as `arrival_ms`, `arrivalMs` or `Time (s)`.
    pub(super) fn in_name(name: &str) -> Option<Self> {
        let name = name.trim_end_matches(|c: char| !c.is_alphanumeric());
        let last_word = name.rsplit(|c: char| !c.is_alphanumeric()).next()?;
        let camel = || last_word[last_word.rfind(char::is_uppercase)?..].parse().ok();
        let ends_in_lowercase_word = last_word.chars().any(char::is_lowercase);
        last_word.parse().ok().or_else(|| camel().filter(|_| ends_in_lowercase_word))
    }

    fn of_unix_time(time: f64) -> Option<Self> {
        let units = [Self::S, Self::Ms, Self::Us, Self::Ns];
        units.into_iter().find(|unit| UNIX_TIMES_S.contains(&(time / unit.per_second())))
    }
}

#[derive(Clone, Copy)]
pub(super) enum Time {
    Number(f64),
    Date(Moment),
}

pub(super) struct Clock {
    stated_unit: Option<TimeUnit>,
    /// The unit that the format or the column's name gives.
    usual_unit: Option<TimeUnit>,
    unit: Option<TimeUnit>,
    first: Option<Time>,
}

impl Clock {
    /// A stated unit comes first, then the size of a Unix time, then the format's or the name's unit.
    pub(super) fn new(stated_unit: Option<TimeUnit>) -> Self {
        Self { stated_unit, usual_unit: None, unit: None, first: None }
    }

    /// Takes the usual unit of the next file. The files of a folder share one clock, and so one unit.
    pub(super) fn expect_unit(&mut self, usual_unit: Option<TimeUnit>) -> Result<()> {
        if self.reads_dates() == Some(false) && usual_unit != self.usual_unit {
            return Err(Error::new("its times are in another unit than those of the files before it")
                .remedy("keep each kind of file in a folder of its own"));
        }
        self.usual_unit = usual_unit;
        Ok(())
    }

    pub(super) fn reads_dates(&self) -> Option<bool> {
        self.first.map(|first| matches!(first, Time::Date(_)))
    }

    pub(super) fn since_first_s(&mut self, time: Time) -> Result<f64> {
        if let (None, Time::Number(first)) = (self.first, time) {
            // Milliseconds from a trace's start reach the size of a Unix time in seconds after 12 days.
            let unix = TimeUnit::of_unix_time(first).filter(|&unit| unit != TimeUnit::S);
            self.unit = self.stated_unit.or(unix).or(self.usual_unit).or(TimeUnit::of_unix_time(first));
        }
        let seconds = match (*self.first.get_or_insert(time), time, self.unit) {
            (_, Time::Number(..0.0), _) => return Err(Error::new("the time is negative")),
            (Time::Number(first), Time::Number(time), Some(unit)) => (time - first) / unit.per_second(),
            (Time::Number(_), Time::Number(_), None) => {
                return Err(Error::new("the times are numbers of an unknown unit")
                    .remedy("state it with `--time-unit s` or `--time-unit ms`"));
            }
            (Time::Date(first), Time::Date(time), _) => {
                let since_ns = time.month_first_ns.saturating_sub(first.month_first_ns);
                // Within one day, both readings of a date such as 01/02/2024 give the same gaps.
                if since_ns != time.day_first_ns.saturating_sub(first.day_first_ns) {
                    return Err(Error::new("the dates are ambiguous: the day or the month may come first")
                        .remedy("write them as 2024-05-31"));
                }
                since_ns as f64 / 1e9
            }
            _ => return Err(Error::new("the times mix dates and numbers")),
        };
        if seconds.abs() > MAX_SPAN_S {
            return Err(Error::new("the time is more than ten years from the first row's"));
        }
        Ok(seconds)
    }
}
