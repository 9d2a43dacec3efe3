//! The tree of the keys that a file's rows have, and which of them are worth parsing.

use std::collections::HashSet;

use berth_files::{plain_name, same_name};
use rustc_hash::FxHashMap;

use crate::Traffic;
use crate::read::MAX_NAME_PARTS;
use crate::read::fields::{Fields, HASH_IDS, named_by_flags};
use crate::read::formats::FORMATS;
use crate::read::names::Names;

/// Keys past these limits are passed over. Only an object that is keyed by ids or paths has so many.
const MAX_KEYS_IN_OBJECT: usize = 512;
const MAX_KEYS: usize = 10_000;
const MAX_NAME_BYTES: usize = 200;

/// A key's index in [`Keys`].
pub(super) type KeyId = usize;

/// Stands for the row itself. The objects that wrap rows share its keys.
pub(super) const ROW: KeyId = 0;

/// What an array under a key holds.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum ArrayKind {
    #[default]
    Unknown,
    Rows,
    /// The parts of one bucket, which share its times. In a reply's outermost object these are rows.
    Results,
    BlockIds,
    /// OpenTelemetry's `{key, value}` pairs.
    Attributes,
}

#[derive(Default)]
pub(super) struct Key {
    /// The dotted path from the row.
    name: String,
    pub(super) depth: usize,
    children: FxHashMap<Box<str>, KeyId>,
    /// The place among the names, once the key has held a plain value.
    place: Option<usize>,
    pub(super) array_kind: ArrayKind,
    /// Whether some format counts prompt or output tokens under such a key.
    pub(super) counts_tokens: bool,
    pub(super) says_has_more: bool,
    holds_text: bool,
    is_read: bool,
}

pub(super) struct Keys {
    keys: Vec<Key>,
    pub(super) names: Names,
    /// The last parts of the names of lengths, and the keys that hold text, as `plain_name` gives them.
    length_keys: HashSet<String>,
    text_keys: HashSet<String>,
}

impl Keys {
    pub(super) fn new(traffic: &Traffic) -> Self {
        let known = FORMATS.all().flat_map(|format| format.prompt.iter().chain(&format.output));
        let lengths = known.chain(&traffic.prompt_column);
        let length_keys = lengths.map(|name| plain_name(last_part(name))).collect();
        let mut text_keys: HashSet<_> = FORMATS.text_keys.iter().map(|key| plain_name(key)).collect();
        for part in named_by_flags(traffic).flat_map(|name| name.split('.')) {
            text_keys.remove(&plain_name(part));
        }
        Self { keys: vec![Key::default()], names: Names::default(), length_keys, text_keys }
    }

    pub(super) fn get(&self, id: KeyId) -> &Key {
        &self.keys[id]
    }

    /// The key with this text in the parent's object, unless its value is to be passed over.
    pub(super) fn child(&mut self, parent: KeyId, text: &str) -> Option<KeyId> {
        let id = self.keys[parent].children.get(text).copied().or_else(|| self.add(parent, text))?;
        self.keys[id].is_read.then_some(id)
    }

    fn add(&mut self, parent: KeyId, text: &str) -> Option<KeyId> {
        let (id, outer) = (self.keys.len(), &self.keys[parent]);
        let has_room = outer.children.len() < MAX_KEYS_IN_OBJECT && (id < MAX_KEYS || parent == ROW);
        if !has_room || outer.depth == MAX_NAME_PARTS || outer.name.len() + text.len() > MAX_NAME_BYTES {
            return None;
        }
        let array_kind = match text {
            "attributes" => ArrayKind::Attributes,
            "results" if parent == ROW => ArrayKind::Results,
            _ if same_name(text, HASH_IDS) => ArrayKind::BlockIds,
            _ if parent == ROW && FORMATS.list_keys.iter().any(|key| same_name(key, text)) => ArrayKind::Rows,
            _ => ArrayKind::Unknown,
        };
        let holds_text = self.text_keys.contains(&plain_name(text));
        let key = Key {
            name: if parent == ROW { text.to_owned() } else { format!("{}.{text}", outer.name) },
            depth: outer.depth + 1,
            array_kind,
            counts_tokens: self.length_keys.contains(&plain_name(last_part(text))),
            says_has_more: parent == ROW && same_name(text, "has_more"),
            holds_text,
            is_read: !holds_text,
            ..Key::default()
        };
        self.keys.push(key);
        self.keys[parent].children.insert(text.into(), id);
        Some(id)
    }

    /// The key's place among the file's names.
    pub(super) fn place(&mut self, id: KeyId) -> usize {
        let key = &mut self.keys[id];
        *key.place.get_or_insert_with(|| self.names.add(&key.name))
    }

    /// Remembers where the first page of a reply had its rows, for the pages after it.
    pub(super) fn mark_as_rows(&mut self, id: KeyId) {
        if self.keys[id].array_kind == ArrayKind::Unknown {
            self.keys[id].array_kind = ArrayKind::Rows;
        }
    }

    /// From now on, reads only the fields, and the objects in which more of the format's keys may turn up.
    pub(super) fn keep_only(&mut self, fields: &Fields) {
        let places: HashSet<_> = fields.places().collect();
        let wanted_names = fields.format.names().map(String::as_str);
        let wanted_names = wanted_names.chain(places.iter().map(|&place| self.names.written(place)));
        let outer_parts = wanted_names.flat_map(|name| name.rsplit('.').skip(1));
        let wanted_objects: HashSet<_> = outer_parts.map(plain_name).collect();
        // A key comes after its parent, so going backwards decides the children first.
        for id in (1..self.keys.len()).rev() {
            let key = &self.keys[id];
            let is_object = !key.children.is_empty() || key.place.is_none();
            let is_read = key.place.is_some_and(|place| places.contains(&place))
                || key.array_kind != ArrayKind::Unknown
                || key.says_has_more
                || wanted_objects.contains(&plain_name(last_part(&key.name)))
                || (fields.is_plain() && key.depth == 1 && is_object)
                || key.children.values().any(|&child| self.keys[child].is_read);
            self.keys[id].is_read = is_read && !self.keys[id].holds_text;
        }
    }
}

fn last_part(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}
