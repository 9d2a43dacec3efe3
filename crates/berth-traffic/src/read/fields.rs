//! Which column or key holds what.

use std::sync::LazyLock;

use berth_files::{Error, Result, closest, excerpt, same_name};
use serde::Deserialize;

use crate::{TimeUnit, Traffic};

const HASHES: &str = "hash_ids";
const BLOCK_TOKENS: &str = "block_tokens";

/// Names that a message lists.
const MAX_LISTED_NAMES: usize = 12;

static FORMATS: LazyLock<Formats> =
    LazyLock::new(|| toml::from_str(include_str!("../../data/formats.toml")).expect("valid trace formats"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Formats {
    format: Vec<Format>,
    plain: Aliases,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Format {
    name: String,
    #[serde(default)]
    marks: Vec<String>,
    time: String,
    time_unit: Option<TimeUnit>,
    prompt: String,
    output: String,
    block_tokens: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Aliases {
    time: Vec<String>,
    prompt: Vec<String>,
    output: Vec<String>,
}

/// Every name that marks a line as a trace's header.
pub(super) fn known_names(traffic: &Traffic) -> Vec<&str> {
    let Formats { format, plain } = &*FORMATS;
    let published = format.iter().flat_map(|format| [&format.time, &format.prompt, &format.output]);
    let named = [&traffic.time_column, &traffic.prompt_column, &traffic.output_column].into_iter().flatten();
    let aliases = [&plain.time, &plain.prompt, &plain.output].into_iter().flatten();
    let mut names: Vec<_> = named.chain(published).chain(aliases).map(String::as_str).collect();
    names.sort_by_cached_key(|name| name.to_ascii_lowercase());
    names.dedup_by(|one, other| same_name(one, other));
    names
}

/// Places in a list of names, and what the format says about their values.
pub(super) struct Fields {
    pub(super) format: &'static str,
    pub(super) time: Option<usize>,
    pub(super) time_unit: Option<TimeUnit>,
    pub(super) prompt: usize,
    pub(super) output: usize,
    pub(super) hashes: Option<usize>,
    pub(super) block_tokens: Option<usize>,
    pub(super) usual_block_tokens: Option<u32>,
}

impl Fields {
    /// A flag comes first, then a published format, then the common names.
    pub(super) fn find(names: &[String], traffic: &Traffic) -> Result<Self> {
        let Formats { format, plain } = &*FORMATS;
        let has = |name: &String| place(names, name).is_some();
        let format = format
            .iter()
            .find(|format| (has(&format.prompt) || has(&format.output)) && format.marks.iter().all(has));
        let field = |flag: &str, named: &Option<String>, published: Option<&String>, aliases: &[String]| {
            let Some(named) = named else {
                return Ok(published.into_iter().chain(aliases).find_map(|name| place(names, name)));
            };
            place(names, named).map(Some).ok_or_else(|| {
                let near = closest(named, names).map(|near| format!("did you mean {}?", excerpt(near)));
                Error::new(format!("`--{flag}-column`: there is no {}", excerpt(named)))
                    .remedy(near.unwrap_or_else(|| format!("the file has {}", listed(names))))
            })
        };
        let length = |flag, named, published, aliases: &[String]| {
            field(flag, named, published, aliases)?.ok_or_else(|| {
                Error::new(format!(
                    "no column or key is known to hold the {flag} tokens among {}",
                    listed(names)
                ))
                .remedy(format!("name it with `--{flag}-column`, or call it `{}`", aliases[0]))
            })
        };
        let time = field("time", &traffic.time_column, format.map(|format| &format.time), &plain.time)?;
        let published_time = format.filter(|format| time == place(names, &format.time));
        let time_unit = published_time.and_then(|format| format.time_unit);
        Ok(Self {
            format: format.map_or("plain", |format| &format.name),
            time,
            time_unit: time_unit.or_else(|| TimeUnit::in_name(&names[time?])),
            prompt: length("prompt", &traffic.prompt_column, format.map(|f| &f.prompt), &plain.prompt)?,
            output: length("output", &traffic.output_column, format.map(|f| &f.output), &plain.output)?,
            hashes: place(names, HASHES),
            block_tokens: place(names, BLOCK_TOKENS),
            usual_block_tokens: format.and_then(|format| format.block_tokens),
        })
    }
}

/// A nested key such as `usage.prompt_tokens` is also found by its last part.
fn place(names: &[String], wanted: &str) -> Option<usize> {
    let by_last_part = |name: &String| name.rsplit_once('.').is_some_and(|(_, last)| same_name(last, wanted));
    names.iter().position(|name| same_name(name, wanted)).or_else(|| names.iter().position(by_last_part))
}

fn listed(names: &[String]) -> String {
    let listed: Vec<_> = names.iter().take(MAX_LISTED_NAMES).map(|name| excerpt(name)).collect();
    listed.join(", ") + if names.len() > MAX_LISTED_NAMES { ", …" } else { "" }
}
