//! All the file and network access of a scenario.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use berth_catalog::{Model, PriceOptions, Prices, Silicon};
use berth_files::{Input, excerpt};
use berth_physics::Profile;
use berth_prometheus::SourceError;
use berth_traffic::{Loaded, MAX_TRACE_BYTES, Traffic};
use ring::digest;

use crate::confinement::{Confinement, looks_like_a_file, not_uploaded};
use crate::error::{Error, Result};
use crate::saved::SavedPlan;
use crate::scenario::Scenario;

/// Something to tell the user beside the answer.
#[derive(Clone, Debug, PartialEq)]
pub enum Remark {
    /// What was done with the input.
    Note(String),
    /// A reason to doubt the answer.
    Warning(String),
}

/// Finds what a scenario names: first among the values that the caller supplied, then in the catalog, on the
/// disk and on the hub.
pub struct Loader {
    /// Values that the caller holds in memory, such as Python's objects, by the names that stand for them.
    pub models: HashMap<String, Model>,
    pub silicons: HashMap<String, Silicon>,
    pub plans: HashMap<String, SavedPlan>,
    pub files: HashMap<String, Arc<[u8]>>,
    /// Constants that came with the supplied accelerators, which are laid over the scenario's profile.
    pub silicon_profiles: HashMap<String, Profile>,
    /// Set for a scenario that someone else sends, which must not reach this machine's files.
    pub confinement: Option<Confinement>,
    tell: Box<dyn Fn(Remark) + Send + Sync>,
}

impl Loader {
    /// `tell` hears each remark as it is made.
    pub fn new(tell: impl Fn(Remark) + Send + Sync + 'static) -> Self {
        let (models, silicons, plans, files, silicon_profiles) = Default::default();
        Self { models, silicons, plans, files, silicon_profiles, confinement: None, tell: Box::new(tell) }
    }

    pub fn note(&self, text: impl ToString) {
        (self.tell)(Remark::Note(text.to_string()));
    }

    pub fn warn(&self, text: impl ToString) {
        (self.tell)(Remark::Warning(text.to_string()));
    }

    /// Reads a scenario file.
    pub fn scenario(&self, path: &str) -> Result<Scenario> {
        if !self.reads_from_disk(path) {
            return Scenario::from_toml(path, &self.supplied_text(path)?);
        }
        let mut scenario = Scenario::from_toml(path, &berth_files::read_text(path)?)?;
        scenario.find_files_beside(Path::new(path));
        Ok(scenario)
    }

    /// Reads a saved plan.
    pub fn plan(&self, name: &str) -> Result<SavedPlan> {
        match self.plans.get(name) {
            Some(plan) => Ok(plan.clone()),
            None if self.reads_from_disk(name) => SavedPlan::load(Path::new(name)),
            None => SavedPlan::from_json(&self.supplied_text(name)?)
                .map_err(|error| berth_files::Error::new(error).in_file(name).into()),
        }
    }

    pub(crate) fn model(&self, name: &str) -> Result<Model> {
        if let Some(model) = self.models.get(name) {
            return Ok(model.clone());
        }
        let model = match self.files.get(name) {
            Some(bytes) => Model::from_file_contents(name, bytes)?,
            None if self.reads_from_disk(name) => Model::load(name)?,
            None if looks_like_a_file(name) => return Err(not_uploaded(name).into()),
            None => Model::find_or_fetch(name)?,
        };
        for assumption in &model.assumptions {
            self.warn(format_args!("{}: {assumption}", model.name));
        }
        Ok(model)
    }

    pub(crate) fn silicon(&self, name: &str) -> Result<Silicon> {
        Ok(match self.silicons.get(name) {
            Some(silicon) => silicon.clone(),
            None if self.reads_from_disk(name) => Silicon::load(name)?,
            None if looks_like_a_file(name) => Silicon::from_toml(name, &self.supplied_text(name)?)?,
            None => Silicon::find(name)?.clone(),
        })
    }

    pub(crate) fn profile(&self, path: &str) -> Result<Profile> {
        Ok(match self.reads_from_disk(path) {
            true => Profile::load(Path::new(path))?,
            false => Profile::from_json(&self.supplied_text(path)?).map_err(|error| error.in_file(path))?,
        })
    }

    pub(crate) fn prices(&self, sources: &[String], options: &PriceOptions) -> Result<Prices> {
        let (prices, notes) = match &self.confinement {
            Some(confinement) => self.confined_prices(confinement, sources, options)?,
            None => Prices::load(sources, options)?,
        };
        notes.iter().for_each(|note| self.note(note));
        Ok(prices)
    }

    pub(crate) fn supplied_file(&self, path: &Path) -> Option<&[u8]> {
        self.files.get(path.to_str()?).map(Arc::as_ref)
    }

    pub(crate) fn has_file(&self, path: &Path) -> bool {
        self.supplied_file(path).is_some() || self.reads_from_disk(&path.to_string_lossy()) && path.exists()
    }

    /// Reads or draws the requests, none of them longer than the context.
    pub(crate) fn traffic(&self, traffic: &Traffic, context_tokens: Option<u32>) -> Result<Loaded> {
        let supplied = traffic.trace.as_deref().and_then(|path| Some((path, self.supplied_file(path)?)));
        let loaded = match (&traffic.prometheus, supplied) {
            (Some(server), _) => berth_prometheus::load_traffic(traffic, server, context_tokens).map_err(
                |error| match error {
                    SourceError::Input(cause) => Error::invalid(cause),
                    SourceError::Server(cause) => Error::Failed(cause),
                },
            )?,
            (None, Some((path, bytes))) => traffic
                .load_from(Input::from_reader(path.display(), bytes, MAX_TRACE_BYTES)?, context_tokens)?,
            (None, None) => traffic.load(context_tokens)?,
        };
        loaded.notes.iter().for_each(|note| self.note(note));
        Ok(loaded)
    }

    /// The SHA-256 of a file, or of a folder's files in the order of their names. A pipe has none, as it
    /// cannot be read again.
    pub(crate) fn digest(&self, path: &Path) -> Result<Option<String>> {
        let mut digest = digest::Context::new(&digest::SHA256);
        match self.supplied_file(path) {
            Some(bytes) => digest.update(bytes),
            None if !self.reads_from_disk(&path.to_string_lossy()) => return Ok(None),
            None if path.is_file() || path.is_dir() => add_to_digest(path, &mut digest).map_err(|error| {
                Error::invalid(format!("cannot read {}: {error}", excerpt(&path.to_string_lossy())))
            })?,
            None => return Ok(None),
        }
        let hex: String = digest.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Some(format!("sha256:{hex}")))
    }
}

fn add_to_digest(path: &Path, digest: &mut digest::Context) -> io::Result<()> {
    if path.is_dir() {
        let mut entries =
            fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        entries.sort();
        // A link to a folder could lead in a circle.
        entries.retain(|entry| entry.is_file() || entry.is_dir() && !entry.is_symlink());
        return entries.iter().try_for_each(|entry| add_to_digest(entry, digest));
    }
    let (mut file, mut buffer) = (fs::File::open(path)?, vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(()),
            count => digest.update(&buffer[..count]),
        }
    }
}
