//! A config's fields under their several names.

use std::cell::RefCell;
use std::collections::BTreeSet;

use berth_files::excerpt;
use serde_json::Value;

use crate::Result;
use crate::error::invalid;

pub(crate) type Object = serde_json::Map<String, Value>;

/// No width, count or context of a real model comes near this.
pub(super) const MAX_FIELD: u64 = 1 << 27;

/// Where a multimodal config keeps its text model.
const TEXT_SECTIONS: [&str; 3] = ["text_config", "llm_config", "language_config"];

/// Where some configs keep their blocks' fields.
const BLOCK_SECTIONS: [&str; 2] = ["attn_config", "ffn_config"];

/// Looks a field up in the text model's section, then at the top level, then among the defaults.
/// Null means absent.
pub(super) struct Fields<'a> {
    sections: Vec<&'a Object>,
    defaults: Option<&'a Object>,
    asked: RefCell<BTreeSet<&'static str>>,
}

impl<'a> Fields<'a> {
    pub(super) fn of(config: &'a Object) -> Self {
        let nested = |names: &'static [&str]| names.iter().filter_map(|name| config.get(*name)?.as_object());
        let sections = nested(&TEXT_SECTIONS).chain([config]).chain(nested(&BLOCK_SECTIONS)).collect();
        Self { sections, defaults: None, asked: RefCell::default() }
    }

    pub(super) fn with_defaults(self, defaults: &'a Object) -> Self {
        Self { defaults: Some(defaults), ..self }
    }

    fn find(&self, names: &[&'static str]) -> Option<(&'static str, &'a Value)> {
        self.asked.borrow_mut().extend(names);
        self.sections.iter().copied().chain(self.defaults).find_map(|section| {
            names.iter().find_map(|name| Some((*name, section.get(*name).filter(|value| !value.is_null())?)))
        })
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
        match value.as_f64().filter(|number| number.fract() == 0.0) {
            Some(number) if (0.0..=MAX_FIELD as f64).contains(&number) => Ok(Some(number as u32)),
            _ => Err(invalid!("`{name}` must be a whole number from 0 to {MAX_FIELD}, not {}", shown(value))),
        }
    }

    /// A count for which zero means that there is no such thing.
    pub(super) fn nonzero(&self, names: &[&'static str]) -> Result<Option<u32>> {
        Ok(self.count(names)?.filter(|count| *count > 0))
    }

    /// A count that may be absent but not zero.
    pub(super) fn size(&self, names: &[&'static str]) -> Result<Option<u32>> {
        match self.count(names)? {
            Some(0) => Err(invalid!("`{}` must be above zero", names[0])),
            count => Ok(count),
        }
    }

    pub(super) fn require(&self, names: &[&'static str]) -> Result<u32> {
        self.size(names)?.ok_or_else(|| invalid!("the config has no `{}`", names[0]))
    }

    /// [`Fields::require`] for arithmetic, where floats cannot overflow and are exact for any real model.
    pub(super) fn float(&self, names: &[&'static str]) -> Result<f64> {
        self.require(names).map(f64::from)
    }

    /// The names that were looked up so far.
    pub(super) fn asked(&self) -> Vec<&'static str> {
        self.asked.borrow().iter().copied().collect()
    }

    /// The text model's fields that hold something and were never looked up.
    pub(super) fn unread(&self) -> impl Iterator<Item = &'a str> {
        let holds = |value: &Value| !value.is_null() && *value != false && *value != 0;
        let unread = move |name: &str| !self.asked.borrow().contains(name);
        self.sections[0]
            .iter()
            .filter(move |(name, value)| holds(value) && unread(name))
            .map(|(name, _)| &**name)
    }
}

pub(super) fn shown(value: &Value) -> String {
    value.as_str().map_or_else(|| excerpt(&value.to_string()), excerpt)
}
