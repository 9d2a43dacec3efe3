//! Names that Kubernetes and Compose accept.

/// Kubernetes adds a pod's number and a hash to a name, and the result must fit a label of 63 characters.
pub(crate) const MAX_NAME_CHARS: usize = 32;
const MAX_LABEL_CHARS: usize = 63;
const MAX_DNS_NAME_CHARS: usize = 253;

/// Any text as a valid name: `Llama-3.1 (8B)` becomes `llama-3-1-8b`.
pub(crate) fn name_from(text: &str, most_chars: usize) -> String {
    let lower = text.to_ascii_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("-");
    if !name.starts_with(|c: char| c.is_ascii_lowercase()) {
        name.insert_str(0, "model-");
    }
    name.truncate(most_chars);
    name.trim_end_matches('-').to_owned()
}

pub(crate) fn is_dns_label(text: &str) -> bool {
    is_label_text(text) && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

pub(crate) fn is_dns_name(text: &str) -> bool {
    text.len() <= MAX_DNS_NAME_CHARS && text.split('.').all(is_dns_label)
}

fn is_label_text(text: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= MAX_LABEL_CHARS
        && text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text.chars().all(|c| is_alphanumeric(c) || "-_.".contains(c))
}

/// The key and value of `KEY=VALUE`, if Kubernetes takes it as a label.
pub(crate) fn split_label(text: &str) -> Option<(&str, &str)> {
    let (key, value) = text.split_once('=')?;
    let is_key = match key.split_once('/') {
        Some((prefix, name)) => is_dns_name(prefix) && is_label_text(name),
        None => is_label_text(key),
    };
    (is_key && (value.is_empty() || is_label_text(value))).then_some((key, value))
}
