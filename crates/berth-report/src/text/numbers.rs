//! Figures with as many digits as a reader can use. One that is not finite reads `unknown`.

use berth_files::thousands;

const UNKNOWN: &str = "unknown";

fn fixed(value: f64, decimals: usize) -> String {
    let digits = format!("{:.decimals$}", value.abs());
    let (whole, fraction) = digits.split_at(digits.find('.').unwrap_or(digits.len()));
    let sign = if value < 0.0 && digits.contains(|c| ('1'..='9').contains(&c)) { "-" } else { "" };
    format!("{sign}{}{fraction}", whole.parse().map_or_else(|_| whole.to_owned(), thousands))
}

fn known(value: f64, show: impl FnOnce() -> String) -> String {
    if value.is_finite() { show() } else { UNKNOWN.to_owned() }
}

/// At least this many significant digits, less trailing zeros: `5.5`, `0.027`, `1,155`.
pub fn significant(value: f64, digits: i32) -> String {
    known(value, || {
        let magnitude = if value == 0.0 { 0 } else { value.abs().log10().floor() as i32 };
        let text = fixed(value, (digits - 1 - magnitude).clamp(0, 9) as usize);
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text }
    })
}

/// `1 request`, `19,366 requests`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", thousands(number), if number == 1 { "" } else { "s" })
}

/// `8.4 ms`, `470 ms`, `1.62 s`, `58.4 min`, `2 h`, `7 days`.
pub fn duration_ms(ms: f64) -> String {
    let (value, unit) = match ms.abs() {
        ..999.5 => (ms, "ms"),
        ..120e3 => (ms / 1e3, "s"),
        ..7_200e3 => (ms / 60e3, "min"),
        ..172_800e3 => (ms / 3_600e3, "h"),
        _ => (ms / 86_400e3, "days"),
    };
    known(ms, || format!("{} {unit}", significant(value, if ms.abs() < 10.0 { 2 } else { 3 })))
}

pub fn duration_s(seconds: f64) -> String {
    duration_ms(seconds * 1e3)
}

/// `$21.52`, `$0.043`, `$15,710`.
pub fn money(usd: f64) -> String {
    let digits = match usd.abs() {
        1000.0.. => fixed(usd.abs(), 0),
        small if small > 0.0 && small < 0.1 => fixed(small, (1.0 - small.log10().floor()).min(9.0) as usize),
        other => fixed(other, 2),
    };
    known(usd, || format!("{}${digits}", if usd < 0.0 { "-" } else { "" }))
}

/// A share of 1 as `32%`, `4.5%` or `99.7%`. Only all reads `100%`, and only none `0%`.
pub fn percent(share: f64) -> String {
    let value = share * 100.0;
    known(share, || match value {
        _ if value > 99.9 && value < 100.0 => ">99.9%".to_owned(),
        _ if value > 0.0 && value < 0.1 => "<0.1%".to_owned(),
        95.0..100.0 => significant(value, 3) + "%",
        _ => significant(value, if value.abs() < 1.0 { 1 } else { 2 }) + "%",
    })
}

/// In binary units, as engines log memory: `128 KiB`, `65.7 GiB`.
pub fn bytes(bytes: f64) -> String {
    const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];
    let power = ((bytes.abs().log2() / 10.0) as usize).min(UNITS.len() - 1);
    known(bytes, || format!("{} {}", significant(bytes / 1024_f64.powi(power as i32), 3), UNITS[power]))
}
