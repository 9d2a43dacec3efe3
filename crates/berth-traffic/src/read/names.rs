//! The column names or dotted keys of a file, and how a format's names are found among them.

use std::collections::HashMap;

use berth_files::{closest, excerpt, plain_name, same_name};

/// Only an object that is keyed by ids has more.
const MAX_NAMES_WITH_ONE_ENDING: usize = 8;

/// Names that a message lists.
const MAX_LISTED_NAMES: usize = 12;

/// A name with more bytes, words or digits than these may be a prompt or a key, and is never shown.
const MAX_SHOWN_BYTES: usize = 40;
const MAX_SHOWN_WORDS: usize = 3;
const MAX_SHOWN_DIGITS: usize = 3;

/// Where a name is looked for.
#[derive(Clone, Copy)]
pub(super) enum Scope<'a> {
    /// Directly in the object with this dotted path, which is empty for the row itself.
    In(&'a str),
    /// At any depth, the least depth first.
    Anywhere,
}

/// A name's place is its index in the order of first sight.
#[derive(Default)]
pub(super) struct Names {
    written: Vec<String>,
    /// Each name's path and last part, as `plain_name` gives them.
    parts: Vec<(String, String)>,
    /// The names that have each ending, such as `c`, `b.c` and `a.b.c`, the least deep first.
    by_ending: HashMap<String, Vec<Ending>>,
}

#[derive(Clone, Copy)]
struct Ending {
    place: usize,
    /// How many parts of the name go before the ending, and how many bytes.
    depth: usize,
    start: usize,
    /// How many parts the ending has.
    parts: usize,
}

impl Names {
    pub(super) fn add(&mut self, name: &str) -> usize {
        let place = self.written.len();
        let starts = [0].into_iter().chain(name.match_indices('.').map(|(dot, _)| dot + 1));
        for (depth, start) in starts.enumerate().take(super::MAX_NAME_PARTS) {
            let ending = Ending { place, depth, start, parts: name[start..].split('.').count() };
            let endings = self.by_ending.entry(plain_name(&name[start..])).or_default();
            endings.insert(endings.partition_point(|other| other.depth <= depth), ending);
            endings.truncate(MAX_NAMES_WITH_ONE_ENDING);
        }
        let (path, last) = name.rsplit_once('.').unwrap_or(("", name));
        self.parts.push((plain_name(path), plain_name(last)));
        self.written.push(name.to_owned());
        place
    }

    pub(super) fn count(&self) -> usize {
        self.written.len()
    }

    pub(super) fn written(&self, place: usize) -> &str {
        &self.written[place]
    }

    /// The places of a name, the least deep first. Without punctuation, `message.id` is also found in a
    /// column `message_id`, but only if the file has no such nested key.
    pub(super) fn find(&self, name: &str, scope: Scope<'_>) -> Vec<usize> {
        let is_in_scope = |ending: &&Ending| match scope {
            Scope::In(path) => same_name(&self.written[ending.place][..ending.start], path),
            Scope::Anywhere => true,
        };
        let endings = self.by_ending.get(&plain_name(name)).into_iter().flatten().filter(is_in_scope);
        let has_its_parts = |ending: &&Ending| ending.parts == name.split('.').count();
        let is_nested_alike = endings.clone().any(|ending| has_its_parts(&ending));
        endings
            .filter(|ending| !is_nested_alike || has_its_parts(ending))
            .map(|ending| ending.place)
            .collect()
    }

    /// The places of the keys in the object `path` whose names contain `word`.
    pub(super) fn find_containing(&self, path: &str, word: &str, scope: Scope<'_>) -> Vec<usize> {
        let (path, word) = (plain_name(path), plain_name(word));
        let outer = if let Scope::In(outer) = scope { Some(plain_name(outer)) } else { None };
        let matches = |&place: &usize| {
            let (own_path, last) = &self.parts[place];
            let before = own_path.strip_suffix(&path);
            before.is_some_and(|before| outer.as_ref().is_none_or(|outer| outer == before))
                && last.contains(&word)
        };
        (0..self.count()).filter(matches).collect()
    }

    /// The dotted path of the object that holds this name, wherever that is.
    pub(super) fn path_to(&self, name: &str) -> Option<&str> {
        let ending = self.by_ending.get(&plain_name(name))?.first()?;
        Some(&self.written[ending.place][..ending.start])
    }

    /// The name that a mistyped one most likely stands for.
    pub(super) fn nearest(&self, typed: &str) -> Option<&str> {
        closest(typed, self.shown())
    }

    /// The first names, for a message.
    pub(super) fn listed(&self) -> Option<String> {
        let listed: Vec<_> = self.shown().take(MAX_LISTED_NAMES).map(excerpt).collect();
        let more = if listed.len() < self.count() { ", …" } else { "" };
        (!listed.is_empty()).then(|| listed.join(", ") + more)
    }

    /// The names that are surely no private text. A table without a header has a row in its place, and
    /// shows that by a cell that is a number or a date, or by having one column only.
    fn shown(&self) -> impl Iterator<Item = &str> {
        let is_value = |name: &String| name.starts_with(|first: char| first.is_ascii_digit());
        let is_header = self.count() > 1 && !self.written.iter().any(is_value);
        self.written.iter().map(String::as_str).filter(move |name| is_header && looks_like_a_name(name))
    }
}

fn looks_like_a_name(name: &str) -> bool {
    (1..=MAX_SHOWN_BYTES).contains(&name.len())
        && name.matches('.').count() <= 1
        && name.split_whitespace().count() <= MAX_SHOWN_WORDS
        && name.chars().filter(char::is_ascii_digit).count() <= MAX_SHOWN_DIGITS
        && name.chars().all(|character| character.is_alphanumeric() || " _.()[]".contains(character))
}
