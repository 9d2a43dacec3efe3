//! A [`Program`] as a versioned JSON document.
//!
//! JSON readers refuse deep nesting, so whatever lies deeper than [`MAX_INLINE_DEPTH`] moves to the
//! document's list of `parts`, and `{"part": n}` stands in its place.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::check;
use crate::error::{Error, Result};
use crate::limits::MAX_DEPTH;
use crate::options::Options;
use crate::program::Program;

const FORMAT: &str = "berth-program";
const VERSION: u64 = 1;
const MAX_INLINE_DEPTH: usize = 100;
/// A level of a program takes at most five of JSON, below a few for the declaration that holds it.
const MAX_JSON_DEPTH: usize = 5 * MAX_DEPTH + 20;

impl Program {
    /// Indented JSON that [`Program::from_json`] reads back to an equal program.
    pub fn to_json(&self) -> std::result::Result<String, Error> {
        let (mut program, mut parts) = (serde_json::to_value(self).map_err(Error::new)?, Vec::new());
        cut(&mut program, 0, &mut parts);
        let document = json!({ "format": FORMAT, "version": VERSION, "program": program, "parts": parts });
        serde_json::to_string_pretty(&document).map_err(Error::new)
    }

    /// Reads and checks a compiled program. The settings in `options` replace its own.
    pub fn from_json(text: &str, options: &Options) -> std::result::Result<Program, Error> {
        if !(options.sets.is_empty() && options.defs.is_empty()) {
            return Err(Error::new("a compiled program has no inputs or definitions left to replace")
                .hint("compile its source text with them"));
        }
        let mut document: Value = berth_files::parse_json(text).map_err(Error::new)?;
        if document["format"] != FORMAT {
            return Err(Error::new("this JSON is not a program that berth compiled")
                .hint("other tools' compiled forms are not read: give the program's source text"));
        } else if document["version"] != VERSION {
            let version = berth_files::excerpt(&document["version"].to_string());
            return Err(Error::new(format!(
                "the program is in version {version} of its format, not {VERSION}"
            ))
            .hint("upgrade berth, or give the program's source text"));
        }
        let mut parts = document["parts"].as_array_mut().map(std::mem::take).unwrap_or_default();
        graft(&mut document["program"], 0, &mut parts)?;
        let mut program = Program::deserialize(&document["program"])
            .map_err(|cause| Error::new(format!("the compiled program is malformed: {cause}")))?;
        check::loaded(&program)?;
        options.apply(&mut program)?;
        Ok(program)
    }
}

fn children(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    }
}

fn cut(value: &mut Value, depth: usize, parts: &mut Vec<Value>) {
    if depth < MAX_INLINE_DEPTH {
        children(value).into_iter().for_each(|child| cut(child, depth + 1, parts));
    } else if value.is_array() || value.is_object() {
        let mut part = value.take();
        cut(&mut part, 0, parts);
        *value = json!({ "part": parts.len() });
        parts.push(part);
    }
}

/// A part is moved, not copied, so a document cannot grow by naming one twice.
fn graft(value: &mut Value, depth: usize, parts: &mut [Value]) -> Result<()> {
    if depth > MAX_JSON_DEPTH {
        return Err(Error::new("the compiled program nests too deeply"));
    } else if let Some(place) = value.get("part").and_then(Value::as_u64) {
        *value = parts.get_mut(place as usize).map(Value::take).unwrap_or_default();
    }
    children(value).into_iter().try_for_each(|child| graft(child, depth + 1, parts))
}
