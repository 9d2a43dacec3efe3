//! Finding a model by whatever `--model` names.

use std::path::Path;
use std::sync::LazyLock;

use berth_files::{did_you_mean, excerpt, read_json, read_text, same_name};
use serde::Deserialize;

use super::{Summary, hub};
use crate::config::{self, Object};
use crate::error::invalid;
use crate::{Model, Result, own};

pub(super) const CONFIG: &str = "config.json";
pub(super) const QUANT_CONFIG: &str = "hf_quant_config.json";

/// See `data/models.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    key: String,
    checkpoint: String,
    #[serde(default)]
    ids: Vec<String>,
    config: Object,
}

static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        model: Vec<Entry>,
    }
    toml::from_str::<File>(include_str!("../../data/models.toml")).expect("models.toml is valid").model
});

impl Entry {
    fn with_key(key: &str) -> Option<&'static Self> {
        ENTRIES.iter().find(|entry| same_name(&entry.key, key))
    }

    fn model(&self, name: &str, checkpoint: &str) -> Model {
        let model = config::size(name, &self.config, None).expect("the catalog's models can be sized");
        Model { checkpoint: Some(checkpoint.to_owned()), ..model }
    }
}

fn unknown(name: &str) -> crate::Error {
    let hint = did_you_mean(name, ENTRIES.iter().map(|entry| &entry.key));
    invalid!("unknown model {} (`berth list` has the keys){hint}", excerpt(name))
}

/// A model file with the fields of a `config.json`, perhaps over those of a catalog model.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OwnConfig {
    name: String,
    like: Option<String>,
    #[serde(default)]
    config: Object,
}

impl Model {
    pub fn catalog() -> Vec<Self> {
        ENTRIES.iter().map(|entry| entry.model(&entry.key, &entry.checkpoint)).collect()
    }

    /// A catalog model by its key, or by a Hugging Face id whose shape the catalog has.
    pub fn find(key: &str) -> Result<Self> {
        let by_key = Entry::with_key(key).filter(|_| !key.contains('/'));
        let by_id = || {
            ENTRIES.iter().find_map(|entry| {
                entry.ids.iter().find(|id| id.eq_ignore_ascii_case(key)).map(|id| entry.model(id, id))
            })
        };
        by_key
            .map(|entry| entry.model(&entry.key, &entry.checkpoint))
            .or_else(by_id)
            .ok_or_else(|| unknown(key))
    }

    /// A `config.json`, a folder that holds one, the user's own `.toml`, a catalog key, or a Hugging
    /// Face id.
    pub fn load(name: &str) -> Result<Self> {
        let path = Path::new(name);
        let known = Self::find(name);
        if path.join(CONFIG).is_file() {
            Self::from_config_file(&path.join(CONFIG))
        } else if known.is_ok() {
            known
        } else if own::is_own_file(name) {
            Self::from_toml(name, &read_text(path)?)
        } else if path.is_dir() {
            Err(invalid!("the folder {} has no {CONFIG}", excerpt(name)))
        } else if path.exists() || name == "-" || name.to_ascii_lowercase().ends_with(".json") {
            Self::from_config_file(path)
        } else if hub::is_id(name) {
            let model = Self::from_config_file(&hub::fetch_config(name)?)?;
            Ok(Self { name: name.to_owned(), checkpoint: Some(name.to_owned()), ..model })
        } else if name.contains(['/', '\\']) {
            Err(invalid!("no such file or folder: {}", excerpt(name)))
        } else {
            known
        }
    }

    /// Sizes the text of a `config.json`.
    pub fn from_config(name: &str, json: &str) -> Result<Self> {
        let config = config::parse(json).map_err(|error| error.in_file(name))?;
        config::size(name, &config, None).map_err(|error| error.within(name))
    }

    /// `config.json` is named for its folder, which an engine can serve; `NAME.json` for itself.
    fn from_config_file(path: &Path) -> Result<Self> {
        let config = config::parse(&read_text(path)?).map_err(|error| error.in_file(path.display()))?;
        let folder = path.parent().filter(|_| path.ends_with(CONFIG));
        let folder = folder.map(|folder| if folder.as_os_str().is_empty() { Path::new(".") } else { folder });
        let beside =
            folder.map_or_else(|| path.with_extension(QUANT_CONFIG), |folder| folder.join(QUANT_CONFIG));
        let beside = beside.is_file().then(|| read_json(&beside)).transpose()?;
        let name =
            match folder.and_then(|folder| Some(std::path::absolute(folder).ok()?.file_name()?.to_owned())) {
                Some(name) => name.to_string_lossy().into_owned(),
                None => own::stem(&path.to_string_lossy()),
            };
        let model =
            config::size(&name, &config, beside.as_ref()).map_err(|error| error.within(path.display()))?;
        Ok(Self { checkpoint: folder.map(|folder| folder.to_string_lossy().into_owned()), ..model })
    }

    /// The text of a user's own model file; `file` names it in messages.
    pub fn from_toml(file: &str, text: &str) -> Result<Self> {
        let mut fields = own::fields(file, text)?;
        fields.entry("name").or_insert_with(|| own::stem(file).into());
        let checkpoint = fields.remove("checkpoint").map(toml::Value::try_into).transpose();
        let checkpoint = checkpoint.map_err(|_| invalid!("{file}: `checkpoint` must be text"))?;
        let model = if fields.contains_key("config") || fields.contains_key("like") {
            let OwnConfig { name, like, config } = own::read(file, text, fields)?;
            let like = like.map(|key| Entry::with_key(&key).ok_or_else(|| unknown(&key).within(file)));
            let mut merged = like.transpose()?.map(|entry| entry.config.clone()).unwrap_or_default();
            merged.extend(config.clone());
            config::size_strictly(&name, &merged, &config)
        } else {
            own::read::<Summary>(file, text, fields)?.model()
        };
        Ok(Self { checkpoint, ..model.map_err(|error| error.within(file))? })
    }
}
