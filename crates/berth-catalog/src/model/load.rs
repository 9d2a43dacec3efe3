//! Finding a model by whatever `--model` names.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use berth_files::{Input, did_you_mean, excerpt, read_json, read_text, same_name};
use serde::Deserialize;

use super::{Summary, hub};
use crate::config::{self, Companions, Object};
use crate::error::invalid;
use crate::{Model, Result, gguf, own};

pub(super) const CONFIG: &str = "config.json";
pub(super) const MISTRAL_CONFIG: &str = "params.json";
pub(super) const QUANT_CONFIG: &str = "hf_quant_config.json";
pub(super) const MODULES: &str = "modules.json";
/// The files that hold weights, which users sometimes give in the place of the config beside them.
const WEIGHT_EXTENSIONS: [&str; 4] = ["safetensors", "bin", "pt", "pth"];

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
        let model = config::size(name, &self.config, &Companions::default())
            .expect("the catalog's models can be sized");
        Model { checkpoint: Some(checkpoint.to_owned()), ..model }
    }
}

fn unknown(name: &str) -> crate::Error {
    let hint = did_you_mean(name, ENTRIES.iter().map(|entry| &entry.key));
    invalid!("unknown model {} (`berth list` has the keys){hint}", excerpt(name))
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

/// The one model in a folder of `.gguf` files, not counting a vision projector or a model's later parts.
fn only_gguf_file(folder: &Path) -> Result<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let is_model = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        has_extension(path, "gguf")
            && !name.contains("mmproj")
            && (!name.contains("-of-0") || name.contains("-00001-of-"))
    };
    let mut files: Vec<_> = entries.map(|entry| entry.path()).filter(is_model).collect();
    files.sort();
    let shown = |path: &Path| excerpt(&path.to_string_lossy());
    match &files[..] {
        [file] => Ok(file.clone()),
        [] => Err(invalid!(
            "the folder {} has no {CONFIG}, {MISTRAL_CONFIG} or .gguf file; give --model the folder that holds one",
            shown(folder)
        )),
        [first, ..] => Err(invalid!(
            "the folder {} has {} models; give --model one of them, such as {}",
            shown(folder),
            files.len(),
            shown(first)
        )),
    }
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

    /// A config, a `.gguf` file, a folder that holds either, the user's own `.toml`, a catalog key, or a
    /// Hugging Face id.
    pub fn load(name: &str) -> Result<Self> {
        let path = Path::new(name);
        let known = Self::find(name);
        let config =
            [CONFIG, MISTRAL_CONFIG].map(|file| path.join(file)).into_iter().find(|file| file.is_file());
        if let Some(config) = config {
            Self::from_config_file(&config)
        } else if known.is_ok() {
            known
        } else if own::is_own_file(name) {
            Self::from_toml(name, &read_text(path)?)
        } else if path.is_dir() {
            gguf::load(&only_gguf_file(path)?)
        } else if gguf::is_gguf(path) {
            gguf::load(path)
        } else if path.exists() && WEIGHT_EXTENSIONS.iter().any(|extension| has_extension(path, extension)) {
            Err(invalid!("{} holds weights; give --model its folder, or the {CONFIG} in it", excerpt(name)))
        } else if path.exists() || name == "-" || has_extension(path, "json") {
            Self::from_config_file(path)
        } else if has_extension(path, "gguf") {
            Err(invalid!("no such file: {}", excerpt(name)))
        } else if hub::is_id(name) {
            Self::from_hub(name)
        } else if let Some((_, quantization)) = name.split_once(':').filter(|(id, _)| hub::is_id(id)) {
            Err(invalid!(
                "berth does not fetch GGUF files; give --model the downloaded file, or the id of the model that it \
                 was made from with {} as --weight-dtype",
                excerpt(quantization)
            ))
        } else if name.contains(['/', '\\']) {
            Err(invalid!("no such file or folder: {}", excerpt(name)))
        } else {
            known
        }
    }

    /// A catalog key or a Hugging Face id. The name is never taken for a path.
    pub fn find_or_fetch(name: &str) -> Result<Self> {
        Self::find(name).or_else(|unknown| if hub::is_id(name) { Self::from_hub(name) } else { Err(unknown) })
    }

    fn from_hub(id: &str) -> Result<Self> {
        let model = Self::from_config_file(&hub::fetch_config(id)?)?;
        Ok(Self { name: id.to_owned(), checkpoint: Some(id.to_owned()), ..model })
    }

    /// The contents of a config, of a `.gguf` file or of the user's own `.toml`, told apart by the file's name.
    pub fn from_file_contents(file: &str, bytes: &[u8]) -> Result<Self> {
        if has_extension(Path::new(file), "gguf") {
            let model = Self::from_gguf(&own::stem(file), bytes).map_err(|error| error.within(file))?;
            return Ok(Self { checkpoint: Some(file.to_owned()), ..model });
        }
        let text = Input::from_bytes(file, bytes)?.text()?;
        match own::is_own_file(file) {
            true => Self::from_toml(file, &text),
            false => Ok(Self { name: own::stem(file), ..Self::from_config(file, &text)? }),
        }
    }

    /// Sizes the text of a `config.json` or of a `params.json`.
    pub fn from_config(name: &str, json: &str) -> Result<Self> {
        let config = config::parse(json).map_err(|error| error.in_file(name))?;
        config::size(name, &config, &Companions::default()).map_err(|error| error.within(name))
    }

    /// A checkpoint's config is named for its folder, which an engine can serve, and `NAME.json` for itself.
    fn from_config_file(path: &Path) -> Result<Self> {
        let config = config::parse(&read_text(path)?).map_err(|error| error.in_file(path.display()))?;
        let folder = path.parent().filter(|_| path.ends_with(CONFIG) || path.ends_with(MISTRAL_CONFIG));
        let folder = folder.map(|folder| if folder.as_os_str().is_empty() { Path::new(".") } else { folder });
        let beside = |file: &str| {
            let path = folder.map_or_else(|| path.with_extension(file), |folder| folder.join(file));
            Some(path).filter(|path| path.is_file())
        };
        let companions = Companions {
            quantization: beside(QUANT_CONFIG).map(read_json).transpose()?,
            modules: beside(MODULES).map(read_json).transpose()?.unwrap_or_default(),
        };
        let name =
            match folder.and_then(|folder| Some(std::path::absolute(folder).ok()?.file_name()?.to_owned())) {
                Some(name) => name.to_string_lossy().into_owned(),
                None => own::stem(&path.to_string_lossy()),
            };
        let model =
            config::size(&name, &config, &companions).map_err(|error| error.within(path.display()))?;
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
