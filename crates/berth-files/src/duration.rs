//! Spans of time with their unit: `60ms`, `2s`, `1h30m`.

use crate::{Error, Result, excerpt, parse_number};

const UNITS: [(&[&str], f64); 6] = [
    (&["us", "µs", "μs"], 1e-6),
    (&["ms", "msec", "millisecond", "milliseconds"], 1e-3),
    (&["s", "sec", "secs", "second", "seconds"], 1.0),
    (&["m", "min", "mins", "minute", "minutes"], 60.0),
    (&["h", "hr", "hrs", "hour", "hours"], 3600.0),
    (&["d", "day", "days"], 86_400.0),
];

/// Ten years.
const MAX_DURATION_S: f64 = 3650.0 * 86_400.0;

/// Seconds, zero or more. Only `0` may go without a unit.
pub fn parse_duration_s(text: &str) -> Result<f64> {
    let fault = |cause: &str| {
        Error::new(format!("{} {cause}", excerpt(text))).remedy("write a duration such as 60ms, 2s, 5m or 1h")
    };
    let mut rest = text.trim();
    match rest {
        "0" => return Ok(0.0),
        _ if rest.starts_with('-') => return Err(fault("is negative")),
        _ if rest.parse::<f64>().is_ok_and(f64::is_finite) => return Err(fault("has no unit")),
        _ => {}
    }
    let mut total_s = 0.0;
    loop {
        let (amount, after) = rest.split_at(rest.find(char::is_alphabetic).unwrap_or(rest.len()));
        let (unit, after) = after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
        let unit = UNITS.iter().find(|(names, _)| names.iter().any(|name| name.eq_ignore_ascii_case(unit)));
        let (Some(&(_, unit_s)), true) = (unit, amount.starts_with(|c: char| c.is_ascii_digit() || c == '.'))
        else {
            return Err(fault("is not a duration"));
        };
        let amount = parse_number(amount)?;
        // Dividing makes 60ms the same number as 0.06.
        total_s += if unit_s < 1.0 { amount / unit_s.recip().round() } else { amount * unit_s };
        rest = after.trim_start();
        if rest.is_empty() {
            break;
        }
    }
    if total_s > MAX_DURATION_S { Err(fault("is more than ten years")) } else { Ok(total_s) }
}
