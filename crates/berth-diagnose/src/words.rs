//! Numbers inside the sentences of a diagnosis.

/// `3`, `3.3`, `0.27`, `24,000`.
pub(crate) fn number(value: f64) -> String {
    if value >= 10.0 {
        return berth_files::thousands(value.round() as u64);
    }
    let text = if value.abs() >= 1.0 { format!("{value:.1}") } else { format!("{value:.2}") };
    text.trim_end_matches('0').trim_end_matches('.').into()
}

pub(crate) fn percent(share: f64) -> String {
    match share {
        _ if share > 0.0 && share < 0.005 => "under 1%".into(),
        _ if (0.995..1.0).contains(&share) => "over 99%".into(),
        _ => format!("{:.0}%", share * 100.0),
    }
}

/// `1 request`, `3.3 requests`.
pub(crate) fn count(value: f64, noun: &str) -> String {
    let number = number(value);
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// `250 ms`, `5 s`.
pub(crate) fn duration(ms: f64) -> String {
    if ms < 1e3 { format!("{} ms", number(ms)) } else { format!("{} s", number(ms / 1e3)) }
}
