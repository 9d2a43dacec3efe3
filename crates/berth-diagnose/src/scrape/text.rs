//! Lines of the Prometheus and OpenMetrics text formats.

use berth_files::{Error, Result, excerpt};

/// A timestamp above this is in milliseconds (Prometheus), below it in seconds (OpenMetrics).
const FIRST_TIMESTAMP_MS: f64 = 1e11;

/// Label names and values, sorted by name. An empty value is the same as no label.
pub(crate) type Labels = std::collections::BTreeMap<String, String>;

/// A sample line. `series` is left unparsed, since it repeats in every scrape.
#[derive(Debug, PartialEq)]
pub(crate) struct Line<'a> {
    pub(crate) series: &'a str,
    pub(crate) value: f64,
    pub(crate) unix_s: Option<f64>,
}

/// The sample on a line; none for a comment or a blank line.
pub(crate) fn line(text: &str) -> Result<Option<Line<'_>>> {
    let text = text.trim_ascii();
    if text.is_empty() || text.starts_with('#') {
        return Ok(None);
    }
    let wrong = |cause: &str| {
        Error::new(format!("{cause} in {}", excerpt(text)))
            .remedy("give the whole body of /metrics, in Prometheus text format")
    };
    let (series, rest) = text.split_at(series_end(text).ok_or_else(|| wrong("the labels do not end"))?);
    // An exemplar follows a `#`.
    let mut fields = rest.split_ascii_whitespace().take_while(|field| !field.starts_with('#'));
    let mut number = || fields.next().map(str::parse::<f64>).transpose().map_err(|_| wrong("no number"));
    let value = number()?.ok_or_else(|| wrong("no value"))?;
    let unix_s = number()?.map(|time| if time > FIRST_TIMESTAMP_MS { time / 1e3 } else { time });
    if unix_s.is_some_and(|time| !(0.0..=FIRST_TIMESTAMP_MS).contains(&time)) {
        return Err(wrong("an impossible timestamp"));
    }
    Ok(Some(Line { series, value, unix_s }))
}

/// Whether any line of this text is a sample. Metrics' names have several words, which tells them from a word
/// and a number in a log.
pub(crate) fn has_metric_line(text: &str) -> bool {
    let is_metric = |sample: Line| series(sample.series).is_ok_and(|(name, _)| name.contains('_'));
    text.lines().any(|text| text.starts_with("# TYPE ") || line(text).ok().flatten().is_some_and(is_metric))
}

/// Where the name and labels end. A label's value may hold spaces, braces and escaped quotes.
fn series_end(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let name_end = bytes.iter().position(|&b| b == b'{' || b.is_ascii_whitespace()).unwrap_or(bytes.len());
    if !bytes[name_end..].trim_ascii_start().starts_with(b"{") {
        return Some(name_end);
    }
    let (mut quoted, mut escaped) = (false, false);
    for (index, &byte) in bytes.iter().enumerate().skip(name_end) {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            b'}' if !quoted => return Some(index + 1),
            _ => {}
        }
    }
    None
}

/// Splits `name{label="value",…}`.
pub(crate) fn series(text: &str) -> Result<(&str, Labels)> {
    let (name, labels) = text.split_once('{').unwrap_or((text, "}"));
    let name = name.trim_ascii_end();
    if !is_name(name) {
        return Err(Error::new(format!("{} is not a metric's name", excerpt(name)))
            .remedy("give the body of /metrics, in Prometheus text format"));
    }
    let labels = read_labels(labels).ok_or_else(|| {
        Error::new(format!("cannot read the labels of {}", excerpt(text))).remedy("write name=\"value\"")
    })?;
    Ok((name, labels))
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_:.".contains(&b))
}

fn read_labels(mut rest: &str) -> Option<Labels> {
    let mut labels = Labels::new();
    loop {
        rest = rest.trim_start_matches([',', ' ', '\t']);
        if rest == "}" {
            return Some(labels);
        }
        let (name, quoted) = rest.split_once('=')?;
        let mut chars = quoted.trim_ascii_start().strip_prefix('"')?.chars();
        let mut value = String::new();
        loop {
            match chars.next()? {
                '"' => break,
                '\\' => value.push(chars.next().map(|c| if c == 'n' { '\n' } else { c })?),
                other => value.push(other),
            }
        }
        if !value.is_empty() {
            labels.insert(name.trim_ascii().to_owned(), value);
        }
        rest = chars.as_str();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_may_hold_commas_braces_and_escapes() {
        let read = line(r#"a:b{x="1, {2} \"3\"\\",le="+Inf",} 1.5e+03 1700000000000"#).unwrap().unwrap();
        assert_eq!((read.value, read.unix_s), (1500.0, Some(1.7e9)));
        let (name, labels) = series(read.series).unwrap();
        assert_eq!((name, labels["x"].as_str(), labels["le"].as_str()), ("a:b", r#"1, {2} "3"\"#, "+Inf"));
    }

    #[test]
    fn openmetrics_has_seconds_and_exemplars() {
        let read = line(r#"a_total{x="1"} 3 1700000000.5 # {trace="}"} 1"#).unwrap().unwrap();
        assert_eq!(read, Line { series: r#"a_total{x="1"}"#, value: 3.0, unix_s: Some(1_700_000_000.5) });
    }

    #[test]
    fn a_cut_line_is_refused() {
        for cut in [r#"a{x="1"#, "a", r#"a{x="1"}"#, "a 1e", "a 0,5"] {
            assert!(line(cut).is_err(), "{cut}");
        }
    }
}
