//! A user's own accelerator or model, in a versioned TOML file.

use std::path::Path;

use berth_files::{Error, did_you_mean};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Result;

/// The newest layout of these files.
const VERSION: u32 = 1;

pub(crate) fn is_own_file(name: &str) -> bool {
    Path::new(name).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

/// The file's name without its folder and extension, which stands for a name that is not given.
pub(crate) fn stem(file: &str) -> String {
    Path::new(file).file_stem().map_or(file.into(), |stem| stem.to_string_lossy().into_owned())
}

/// The file's fields other than `version`.
pub(crate) fn fields(file: &str, text: &str) -> Result<toml::Table> {
    #[derive(Deserialize)]
    struct Versioned {
        version: Option<u32>,
        #[serde(flatten)]
        fields: toml::Table,
    }
    let located = |error: toml::de::Error| {
        let offset = error.span().map_or(0, |span| span.start);
        let line = text.bytes().take(offset).filter(|byte| *byte == b'\n').count() as u64 + 1;
        Error::new(error.message()).in_file(file).at_line(line)
    };
    let Versioned { version, fields } = toml::from_str(text).map_err(located)?;
    let error = match version {
        Some(VERSION) => return Ok(fields),
        None if fields.is_empty() => Error::new("the file is empty"),
        None => {
            Error::new("the file has no `version`").remedy(format!("start it with `version = {VERSION}`"))
        }
        Some(other) => {
            Error::new(format!("the file has version {other}, and this berth reads version {VERSION}"))
                .remedy("upgrade berth")
        }
    };
    Err(error.in_file(file).into())
}

/// The fields as a value. An error names the field's line in `text` and, for a slip, the likely field.
pub(crate) fn read<T: DeserializeOwned>(file: &str, text: &str, fields: toml::Table) -> Result<T> {
    fields.try_into().map_err(|error: toml::de::Error| {
        // serde writes "unknown field `x`, expected one of `a`, `b`", and toml ends with "in `field`".
        let message = error.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        let names: Vec<_> = message.split('`').skip(1).step_by(2).collect();
        let (field, cause) = match (message.split_once(", expected"), names.split_first()) {
            (Some((cause, _)), Some((field, known))) if cause.starts_with("unknown field") => {
                (Some(field), format!("{cause}{}", did_you_mean(field, known)))
            }
            _ => (names.last(), message.clone()),
        };
        let sets = |line: &str| line.split_once('=').is_some_and(|(key, _)| Some(&key.trim()) == field);
        let error = Error::new(cause).in_file(file);
        text.lines()
            .position(sets)
            .into_iter()
            .fold(error, |error, line| error.at_line(line as u64 + 1))
            .into()
    })
}
