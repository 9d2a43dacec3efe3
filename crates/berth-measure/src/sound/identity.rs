//! Whether a server serves the model that its records will be labelled with.

use berth_catalog::{Dtype, Model};
use berth_files::{did_you_mean, excerpt};

use crate::Error;
use crate::client::ListedModel;

/// A count of parameters may differ by this factor: some files store the tied output matrix twice.
const PARAMS_FACTOR: f64 = 1.35;
/// The bytes of a weight may differ by this factor, since some tensors are never quantised.
const BYTES_FACTOR: f64 = 1.4;
const NAMES_SHOWN: usize = 8;

/// What the user says of the server's model.
#[derive(Clone, Debug)]
pub struct Claim {
    /// Its name on the server; may be left out if the server has only one.
    pub model_id: Option<String>,
    pub weight_dtype: Dtype,
    /// Go on even if the server's account of it disagrees.
    pub trust: bool,
}

/// The listed model to ask for. llama.cpp answers to any name, so the listing is the only check of it.
pub(super) fn choose(listing: &[ListedModel], model: &Model, claim: &Claim) -> Result<ListedModel, Error> {
    let named =
        |id: &str| listing.iter().find(|served| served.id == id || served.aliases.iter().any(|a| a == id));
    let ids = || listing.iter().map(|served| served.id.as_str());
    let listed = ids().take(NAMES_SHOWN).map(excerpt).collect::<Vec<_>>().join(", ");
    let chosen = match (&claim.model_id, listing) {
        (Some(id), _) if listing.is_empty() || (claim.trust && named(id).is_none()) => {
            Ok(ListedModel { id: id.clone(), ..ListedModel::default() })
        }
        (Some(id), _) => named(id).cloned().ok_or_else(|| {
            format!("the server has no model {}; it serves {listed}{}", excerpt(id), did_you_mean(id, ids()))
        }),
        (None, []) => Err("the server lists no models; check --base-url, or name one with --model-id".into()),
        (None, [only]) => Ok(only.clone()),
        (None, _) => (model.checkpoint.as_deref().and_then(named).cloned())
            .ok_or_else(|| format!("the server has several models ({listed}); name one with --model-id")),
    };
    chosen.map_err(Error::Input)
}

/// Without a listing, the name in a reply shows whether the server took any notice of the one asked for.
pub(super) fn replied_as(id: &str, name: Option<String>, claim: &Claim) -> Result<Option<String>, Error> {
    match name {
        Some(name) if !claim.trust && !name.contains(id) && !id.contains(&name) => {
            Err(Error::Input(format!(
                "asked for {}, the server answers as {}; correct --model-id, or pass --trust-model",
                excerpt(id),
                excerpt(&name)
            )))
        }
        name => Ok(name),
    }
}

/// Refuses a server that is plainly another model. Gives warnings for what stays in doubt.
pub(super) fn check(served: &ListedModel, model: &Model, claim: &Claim) -> Result<Vec<String>, Error> {
    // An id is whatever the operator chose; the root is the checkpoint.
    let names: Vec<_> = served.root.iter().chain([&served.id]).map(|name| words(name)).collect();
    let total = model.total_params() as f64;
    let agrees = |params: f64| (params / total).max(total / params) < PARAMS_FACTOR;
    let size = served.params.map(|params| params as f64).or_else(|| names.iter().find_map(|name| size(name)));
    let own: Vec<_> = model.checkpoint.iter().chain([&model.name]).flat_map(|name| words(name)).collect();
    let (own, theirs) = (families(&own), families(&names.concat()));
    // Many families share an architecture, so it can confirm a model but never rule one out.
    let architecture = families(&words(&model.architecture));
    let same_family = own.iter().chain(&architecture).any(|family| theirs.contains(family));

    let id = excerpt(served.root.as_ref().unwrap_or(&served.id));
    let name = excerpt(&model.name);
    let mismatch = match (size, theirs.first()) {
        (Some(params), _) if !agrees(params) => Some(format!(
            "the server's {id} has {:.2}B parameters, but --model {name} has {:.2}B",
            params / 1e9,
            total / 1e9
        )),
        (_, Some(family)) if !same_family && !own.is_empty() && served.params.is_none() => {
            Some(format!("the server's {id} is a {family} model, but --model {name} is not"))
        }
        _ => None,
    };
    let mut warnings = Vec::new();
    match mismatch {
        Some(cause) if claim.trust => warnings.push(cause),
        Some(cause) => {
            return Err(Error::Input(format!(
                "{cause}; correct --model, or pass --trust-model if it is right"
            )));
        }
        None if size.is_none() && !same_family && !claim.trust => {
            warnings.push(format!("nothing that the server says confirms that its {id} is {name}"));
        }
        None => {}
    }
    if let Some((bytes, params)) = served.weight_bytes.zip(served.params) {
        let (served_bytes, dtype) = (bytes as f64 / params as f64, claim.weight_dtype);
        if (served_bytes / dtype.bytes()).max(dtype.bytes() / served_bytes) > BYTES_FACTOR {
            warnings.push(format!(
                "the server's weights take {served_bytes:.1} bytes each, which is not {dtype}; pass --weight-dtype"
            ));
        }
    }
    Ok(warnings)
}

/// The lower-case words of the last two parts of a path or Hugging Face id.
fn words(name: &str) -> Vec<String> {
    let name = name.to_lowercase();
    let parts = name.trim_end_matches(".gguf").rsplit('/').take(2);
    parts.flat_map(|part| part.split(|c: char| !c.is_alphanumeric() && c != '.')).map(str::to_owned).collect()
}

/// The parameters that a name such as `70b` or `135m` states. `8x7b`, `a3b` and Llama 4's `17b-16e` are not
/// totals, and `1m` is a context length.
fn size(words: &[String]) -> Option<f64> {
    let number = |word: &String, unit| word.strip_suffix(unit)?.parse::<f64>().ok().filter(|n| n.is_normal());
    if words.iter().any(|word| number(word, 'e').is_some()) {
        return None;
    }
    let millions = |word| number(word, 'm').filter(|&millions| millions > 10.0);
    words.iter().find_map(|word| number(word, 'b').map(|n| n * 1e9).or(millions(word).map(|n| n * 1e6)))
}

/// The catalog's families, such as `llama` and `qwen`, that these words name.
fn families(words: &[String]) -> Vec<String> {
    let stem = |word: &String| word.chars().take_while(|c| c.is_alphabetic()).collect::<String>();
    let known: Vec<_> = Model::catalog().iter().map(|model| stem(&model.name)).collect();
    words.iter().map(stem).filter(|stem| known.contains(stem)).collect()
}
