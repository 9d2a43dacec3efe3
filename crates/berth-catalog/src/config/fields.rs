//! A config's fields under their several names.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use berth_files::excerpt;
use serde_json::Value;

use super::family::Family;
use crate::Result;
use crate::error::invalid;

pub(crate) type Object = serde_json::Map<String, Value>;

/// No width, count or context of a real model comes near this.
pub(super) const MAX_FIELD: u64 = 1 << 27;

/// Where a multimodal config keeps its text model.
const TEXT_SECTIONS: [&str; 3] = ["text_config", "llm_config", "language_config"];

/// Where some configs keep their blocks' fields.
const BLOCK_SECTIONS: [&str; 2] = ["attn_config", "ffn_config"];

/// Where an omni model keeps the part that answers in text, with its text model inside.
const THINKER_SECTION: &str = "thinker_config";

/// A family's own names for fields, by their usual names.
pub(super) type Renames = BTreeMap<String, String>;

/// Looks a field up in the text model's section, then at the top level, then among the defaults.
/// Null means absent. A name with a dot, such as `moe.num_experts`, is a field inside a section.
pub(super) struct Fields<'a> {
    sections: Vec<&'a Object>,
    /// Whether the text model is a section of a larger model's config.
    nested: bool,
    defaults: Vec<&'a Object>,
    renames: Option<&'static Renames>,
    asked: RefCell<BTreeSet<&'static str>>,
}

impl<'a> Fields<'a> {
    pub(super) fn of(config: &'a Object) -> Self {
        let inside = |outer: &'a Object, names: &[&str]| -> Vec<&'a Object> {
            names.iter().filter_map(|name| outer.get(*name)?.as_object()).collect()
        };
        let thinker = inside(config, &[THINKER_SECTION]);
        let text = inside(thinker.first().copied().unwrap_or(config), &TEXT_SECTIONS);
        let nested = !text.is_empty();
        let sections = [text, thinker, vec![config], inside(config, &BLOCK_SECTIONS)].concat();
        Self { nested, ..Self::of_sections(sections) }
    }

    /// The fields of all these sections, of which the earlier ones take precedence.
    pub(super) fn of_sections(sections: Vec<&'a Object>) -> Self {
        Self { sections, nested: false, defaults: Vec::new(), renames: None, asked: RefCell::default() }
    }

    pub(super) fn in_family(self, family: &'static Family) -> Self {
        let mut defaults = vec![&family.defaults];
        if self.nested {
            defaults.push(&family.nested_defaults);
        }
        Self { defaults, renames: Some(&family.renames), ..self }
    }

    /// The first of the names that has a value, under the family's own name for it if there is one.
    fn find(&self, names: &[&'static str]) -> Option<(&'static str, &'a Value)> {
        let renamed: Vec<_> =
            names.iter().filter_map(|name| Some(self.renames?.get(*name)?.as_str())).collect();
        self.asked.borrow_mut().extend(renamed.iter().chain(names));
        let first_of = |names: &[&'static str]| {
            let mut sections = self.sections.iter().chain(&self.defaults);
            sections.find_map(|section| names.iter().find_map(|name| Some((*name, field_of(section, name)?))))
        };
        first_of(&renamed).or_else(|| first_of(names))
    }

    pub(super) fn has(&self, name: &'static str) -> bool {
        self.value(name).is_some()
    }

    pub(super) fn value(&self, name: &'static str) -> Option<&'a Value> {
        self.find(&[name]).map(|(_, value)| value)
    }

    pub(super) fn text(&self, names: &[&'static str]) -> Option<&'a str> {
        self.find(names)?.1.as_str()
    }

    pub(super) fn list(&self, name: &'static str) -> Option<&'a [Value]> {
        self.value(name)?.as_array().map(Vec::as_slice)
    }

    pub(super) fn section(&self, names: &[&'static str]) -> Option<&'a Object> {
        self.find(names)?.1.as_object()
    }

    pub(super) fn optional_flag(&self, name: &'static str) -> Result<Option<bool>> {
        let as_flag = |value: &Value| {
            value.as_bool().ok_or_else(|| invalid!("`{name}` must be true or false, not {}", shown(value)))
        };
        self.value(name).map(as_flag).transpose()
    }

    pub(super) fn flag(&self, name: &'static str) -> Result<bool> {
        Ok(self.optional_flag(name)?.unwrap_or(false))
    }

    /// A whole number, zero or more. A list that repeats one number for every layer is that number.
    pub(super) fn count(&self, names: &[&'static str]) -> Result<Option<u32>> {
        let Some((name, value)) = self.find(names) else { return Ok(None) };
        let value = match value.as_array().map(Vec::as_slice) {
            Some([first, rest @ ..]) if rest.iter().all(|other| other == first) => first,
            _ => value,
        };
        whole_number(name, value).map(Some)
    }

    /// A count for which zero means that there is no such thing.
    pub(super) fn nonzero(&self, names: &[&'static str]) -> Result<Option<u32>> {
        Ok(self.count(names)?.filter(|count| *count > 0))
    }

    /// A count that may be absent but not zero.
    pub(super) fn size(&self, names: &[&'static str]) -> Result<Option<u32>> {
        match (self.count(names)?, self.find(names)) {
            (Some(0), Some((name, _))) => Err(invalid!("`{name}` must be above zero")),
            (count, _) => Ok(count),
        }
    }

    pub(super) fn require(&self, names: &[&'static str]) -> Result<u32> {
        let own_name = self.renames.and_then(|renames| renames.get(names[0]));
        self.size(names)?
            .ok_or_else(|| invalid!("the config has no `{}`", own_name.map_or(names[0], String::as_str)))
    }

    /// [`Fields::require`] for arithmetic, where floats cannot overflow and are exact for any real model.
    pub(super) fn float(&self, names: &[&'static str]) -> Result<f64> {
        self.require(names).map(f64::from)
    }

    /// The names that were looked up so far.
    pub(super) fn asked(&self) -> Vec<&'static str> {
        self.asked.borrow().iter().copied().collect()
    }

    /// The text model's fields that hold something and were never looked up. Of a section that was
    /// looked into, these are the fields inside it.
    pub(super) fn unread(&self) -> Vec<(String, &'a Value)> {
        let asked = self.asked.borrow();
        let mut fields = Vec::new();
        for (name, value) in self.sections[0] {
            let prefix = format!("{name}.");
            match value.as_object().filter(|_| asked.iter().any(|asked| asked.starts_with(&prefix))) {
                Some(section) => {
                    fields.extend(section.iter().map(|(name, value)| (prefix.clone() + name, value)))
                }
                None => fields.push((name.clone(), value)),
            }
        }
        fields.retain(|(name, value)| holds_something(value) && !asked.contains(name.as_str()));
        fields
    }
}

pub(super) fn whole_number(name: &str, value: &Value) -> Result<u32> {
    match value.as_f64().filter(|number| number.fract() == 0.0) {
        Some(number) if (0.0..=MAX_FIELD as f64).contains(&number) => Ok(number as u32),
        _ => Err(invalid!("`{name}` must be a whole number from 0 to {MAX_FIELD}, not {}", shown(value))),
    }
}

fn field_of<'a>(section: &'a Object, name: &str) -> Option<&'a Value> {
    let value = match name.split_once('.') {
        Some((inner, name)) => section.get(inner)?.get(name),
        None => section.get(name),
    };
    value.filter(|value| !value.is_null())
}

fn holds_something(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(set) => *set,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(entries) => !entries.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}

pub(super) fn shown(value: &Value) -> String {
    value.as_str().map_or_else(|| excerpt(&value.to_string()), excerpt)
}
