//! Which format a file has, and which of its columns or keys holds what.

use berth_files::{Error, Result, excerpt};

use super::formats::{FORMATS, Format, Kind, Rule};
use super::names::{Names, Scope};
use crate::{TimeUnit, Traffic};

pub(super) const HASH_IDS: &str = "hash_ids";
const BLOCK_TOKENS: &str = "block_tokens";

/// Where one value stands. A row uses the first choice that it has a value for. A choice of several places
/// is their sum.
#[derive(Default)]
pub(super) struct Field {
    pub(super) choices: Vec<Vec<usize>>,
}

impl Field {
    fn find(names: &Names, wanted: &[String], scope: Scope<'_>) -> Self {
        let mut choices = Vec::new();
        for name in wanted {
            match name.split_once('*') {
                Some((path, word)) => choices.push(names.find_containing(path, word, scope)),
                None => choices.extend(names.find(name, scope).into_iter().map(|place| vec![place])),
            }
        }
        choices.retain(|places| !places.is_empty());
        Self { choices }
    }

    pub(super) fn exists(&self) -> bool {
        !self.choices.is_empty()
    }

    pub(super) fn places(&self) -> impl Iterator<Item = usize> {
        self.choices.iter().flatten().copied()
    }
}

/// A [`Format`] with its names found in one file.
pub(super) struct Fields {
    pub(super) format: &'static Format,
    pub(super) time: Field,
    pub(super) time_unit: Option<TimeUnit>,
    pub(super) end: Field,
    pub(super) requests: Field,
    pub(super) prompt: Field,
    pub(super) output: Field,
    pub(super) cache_read: Field,
    pub(super) cache_write: Field,
    /// The prompt counts that leave out the two counts below.
    pub(super) prompt_without_cache: Field,
    pub(super) separate_cache_read: Field,
    pub(super) separate_cache_write: Field,
    pub(super) model: Field,
    pub(super) model_alias: Field,
    pub(super) session: Field,
    pub(super) previous_turn: Field,
    pub(super) agent: Field,
    pub(super) think: Field,
    pub(super) reply_id: Field,
    pub(super) request_has: Field,
    pub(super) rules: Vec<(usize, &'static Rule)>,
    pub(super) line_type: Field,
    pub(super) event_type: Field,
    pub(super) forked_from: Field,
    pub(super) running_sum: Field,
    pub(super) hash_ids: Option<usize>,
    pub(super) block_tokens: Option<usize>,
}

/// The columns that the user names.
fn flags(traffic: &Traffic) -> [&Option<String>; 3] {
    [&traffic.time_column, &traffic.prompt_column, &traffic.output_column]
}

pub(super) fn named_by_flags(traffic: &Traffic) -> impl Iterator<Item = &String> {
    flags(traffic).into_iter().flatten()
}

/// The first format whose marks and lengths are among these names.
pub(super) fn recognise(names: &Names) -> &'static Format {
    let fits = |format: &&Format| {
        let Some(path) = row_path(format, names) else { return false };
        let has = |name: &String| Field::find(names, std::slice::from_ref(name), Scope::In(path)).exists();
        // Agent libraries count `requests` within one row's usage, which makes no load curve.
        let is_misplaced = format.kind == Kind::BucketMeans && !path.is_empty();
        format.marks.iter().all(has) && format.prompt.iter().chain(&format.output).any(has) && !is_misplaced
    };
    FORMATS.named.iter().find(fits).unwrap_or(&FORMATS.plain)
}

/// The object that holds the format's keys, for a log store that wraps each row in one of its own.
fn row_path<'a>(format: &Format, names: &'a Names) -> Option<&'a str> {
    match format.marks.first() {
        Some(mark) => names.path_to(mark),
        None => format.prompt.iter().chain(&format.output).find_map(|name| names.path_to(name)),
    }
}

impl Fields {
    /// A flag comes first, then the format's own names, then the common ones.
    pub(super) fn find(format: &'static Format, names: &Names, traffic: &Traffic) -> Result<Self> {
        let plain = &FORMATS.plain;
        let is_plain = std::ptr::eq(format, plain);
        let scope = row_path(format, names).filter(|_| !is_plain).map_or(Scope::Anywhere, Scope::In);
        let own = |wanted: &[String]| Field::find(names, wanted, scope);
        let own_or_common = |list: fn(&Format) -> &Vec<String>| match own(list(format)) {
            field if field.exists() => field,
            _ => Field::find(names, list(plain), Scope::Anywhere),
        };
        let flagged = |flag: &str, name: &Option<String>, list: fn(&Format) -> &Vec<String>| match name {
            Some(name) => named_field(flag, name, names),
            None => Ok(own_or_common(list)),
        };
        let [time_flag, prompt_flag, output_flag] = flags(traffic);
        let mut time = flagged("time", time_flag, |format| &format.time)?;
        let prompt = flagged("prompt", prompt_flag, |format| &format.prompt)?;
        let output = flagged("output", output_flag, |format| &format.output)?;
        let first_prompt = prompt.places().next().ok_or_else(|| unknown("prompt", &plain.prompt, names))?;
        if !output.exists() {
            return Err(unknown("output", &plain.output, names));
        }

        let unit_of = |place: usize| TimeUnit::in_name(names.written(place));
        let first_time = time.places().next();
        let is_own_time = first_time.is_some() && first_time == own(&format.time).places().next();
        let time_unit = format.time_unit.filter(|_| is_own_time).or(first_time.and_then(unit_of));
        time.choices.retain(|places| unit_of(places[0]) == first_time.and_then(unit_of));

        let has_own_cache = !format.cache_read.is_empty() || !format.separate_cache.read.is_empty();
        let cache_read = match has_own_cache {
            true => own(&format.cache_read),
            false => own_or_common(|format| &format.cache_read),
        };
        let anywhere = |name: &str| names.find(name, Scope::Anywhere).first().copied();
        Ok(Self {
            format,
            time,
            time_unit,
            end: own(&format.end),
            requests: own(&format.requests),
            prompt,
            output,
            cache_read,
            cache_write: own(&format.cache_write),
            prompt_without_cache: own(&format.separate_cache.beside),
            separate_cache_read: own(&format.separate_cache.read),
            separate_cache_write: own(&format.separate_cache.write),
            model: own_or_common(|format| &format.model),
            model_alias: own(&format.model_alias),
            session: own_or_common(|format| &format.session),
            previous_turn: own(&format.previous_turn),
            agent: own(&format.agent),
            think: own_or_common(|format| &format.think),
            reply_id: own(&format.reply_id),
            request_has: own(&format.request_has),
            rules: find_rules(format, names, scope, names.written(first_prompt)),
            line_type: own(&format.events.line_type),
            event_type: own(&format.events.event_type),
            forked_from: own(&format.events.forked_from),
            running_sum: own(&format.events.running_sum),
            hash_ids: anywhere(HASH_IDS),
            block_tokens: anywhere(BLOCK_TOKENS),
        })
    }

    pub(super) fn is_plain(&self) -> bool {
        std::ptr::eq(self.format, &FORMATS.plain)
    }

    /// Whether a row may lack its lengths. In a bare table of numbers that is a fault, and in a log it is
    /// how a failure looks.
    pub(super) fn is_log(&self) -> bool {
        self.format.kind != Kind::Dataset
            || (self.is_plain() && (self.model.exists() || !self.rules.is_empty()))
    }

    /// Every place that is read.
    pub(super) fn places(&self) -> impl Iterator<Item = usize> {
        let times = [&self.time, &self.end, &self.think];
        let counts = [&self.requests, &self.prompt, &self.output, &self.cache_read, &self.cache_write];
        let separate = [&self.separate_cache_read, &self.separate_cache_write];
        let labels = [&self.model, &self.model_alias, &self.session, &self.previous_turn, &self.agent];
        let others = [&self.reply_id, &self.request_has];
        let events = [&self.line_type, &self.event_type, &self.forked_from, &self.running_sum];
        let fields =
            times.into_iter().chain(counts).chain(separate).chain(labels).chain(others).chain(events);
        let rules = self.rules.iter().map(|&(place, _)| place);
        fields.flat_map(Field::places).chain(rules).chain(self.hash_ids).chain(self.block_tokens)
    }
}

/// A `status` or an `error` is about the request only in an object that holds the request's usage.
fn find_rules(
    format: &'static Format,
    names: &Names,
    scope: Scope<'_>,
    prompt: &str,
) -> Vec<(usize, &'static Rule)> {
    let paths = match scope {
        Scope::In(path) => vec![path],
        Scope::Anywhere => {
            [""].into_iter().chain(prompt.match_indices('.').map(|(dot, _)| &prompt[..dot])).collect()
        }
    };
    let mut found = Vec::new();
    for rule in &format.rules {
        let places = paths.iter().flat_map(|path| names.find(&rule.key, Scope::In(path)));
        found.extend(places.map(|place| (place, rule)));
    }
    found
}

fn named_field(flag: &str, name: &String, names: &Names) -> Result<Field> {
    let mut field = Field::find(names, std::slice::from_ref(name), Scope::Anywhere);
    field.choices.truncate(1);
    if field.exists() {
        return Ok(field);
    }
    let error = Error::new(format!("`--{flag}-column`: there is no {}", excerpt(name)));
    Err(match (names.nearest(name), names.listed()) {
        (Some(near), _) => error.remedy(format!("did you mean {}?", excerpt(near))),
        (None, Some(listed)) => error.remedy(format!("the file has {listed}")),
        (None, None) => error.remedy("a table needs a header line that names its columns"),
    })
}

fn unknown(flag: &str, common_names: &[String], names: &Names) -> Error {
    let cause = format!("no column or key is known to hold the {flag} tokens");
    let remedy = format!("name it with `--{flag}-column`, or call it `{}`", common_names[0]);
    match names.listed() {
        Some(listed) => Error::new(format!("{cause} among {listed}")).remedy(remedy),
        None => Error::new(cause).remedy(format!("{remedy}; a table needs a header line")),
    }
}
