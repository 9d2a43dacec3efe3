//! Names as people type them.

/// Longer words are nobody's typing slip, and edit distance is quadratic.
const MAX_WORD_BYTES: usize = 200;

fn letters(name: &str) -> impl Iterator<Item = char> + '_ {
    name.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase)
}

/// A name without its letter case, spacing and punctuation: what [`same_name`] compares.
pub fn plain_name(name: &str) -> String {
    letters(name).collect()
}

/// Whether two names differ only in letter case, spacing and punctuation.
pub fn same_name(one: &str, other: &str) -> bool {
    letters(one).eq(letters(other))
}

/// The known name that a mistyped one most likely stands for, if any is near.
pub fn closest<S: AsRef<str>>(typed: &str, known: impl IntoIterator<Item = S>) -> Option<S> {
    let typed: String = letters(typed).collect();
    if typed.is_empty() || typed.len() > MAX_WORD_BYTES {
        return None;
    }
    let near = |name: S| {
        let plain: String = letters(name.as_ref()).take(MAX_WORD_BYTES).collect();
        let edits = strsim::osa_distance(&typed, &plain);
        let slip = edits <= typed.chars().count().max(plain.chars().count()).div_ceil(3);
        let part = typed.len().min(plain.len()) >= 3 && (plain.contains(&typed) || typed.contains(&plain));
        (slip || part).then_some(((edits > 1 && !part, edits), name))
    };
    known.into_iter().filter_map(near).min_by_key(|(distance, _)| *distance).map(|(_, name)| name)
}

/// ``"; did you mean `x`?"`` to end a message with, or nothing if no name is near.
pub fn did_you_mean<S: AsRef<str>>(typed: &str, known: impl IntoIterator<Item = S>) -> String {
    closest(typed, known)
        .map_or_else(String::new, |name| format!("; did you mean {}?", crate::excerpt(name.as_ref())))
}
