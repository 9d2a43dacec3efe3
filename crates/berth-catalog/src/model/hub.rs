//! A model's config from the Hugging Face hub, through the hub's client and into its cache.

use std::path::PathBuf;
use std::time::Duration;

use berth_files::MAX_DOCUMENT_BYTES;
use hf_hub::api::tokio::{Api, ApiBuilder};
use hf_hub::{Cache, CacheRepo};
use reqwest::{RequestBuilder, Response, StatusCode};

use super::load::{CONFIG, MISTRAL_CONFIG, MODULES, QUANT_CONFIG};
use crate::error::invalid;
use crate::{Error, Result};

type Failure = Box<dyn std::error::Error>;

const TIMEOUT: Duration = Duration::from_secs(30);

/// Whether this has the form `ORG/NAME`.
pub(super) fn is_id(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    name.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name))
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// The hub's cache, found as its Python client finds it.
fn cache_folder() -> PathBuf {
    let stated = folder_in("HF_HUB_CACHE").or_else(|| folder_in("HUGGINGFACE_HUB_CACHE"));
    stated.unwrap_or_else(|| hub_home().join("hub"))
}

fn hub_home() -> PathBuf {
    let caches = || {
        folder_in("XDG_CACHE_HOME").unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".cache"))
    };
    folder_in("HF_HOME").unwrap_or_else(|| caches().join("huggingface"))
}

fn cached_config(cache: &CacheRepo) -> Option<PathBuf> {
    cache.get(CONFIG).or_else(|| cache.get(MISTRAL_CONFIG))
}

/// The cached config of a model, downloaded first if need be, with the files beside it that bear on it.
pub(super) fn fetch_config(id: &str) -> Result<PathBuf> {
    let cache = Cache::new(cache_folder());
    if let Some(path) = cached_config(&cache.model(id.to_owned())) {
        return Ok(path);
    }
    let unreachable = |cause: &dyn std::fmt::Display| {
        Error::Network(format!(
            "cannot fetch the config of `{id}` from Hugging Face: {cause}; give --model a local {CONFIG}"
        ))
    };
    if std::env::var("HF_HUB_OFFLINE").is_ok_and(|value| !matches!(&*value, "" | "0" | "false")) {
        return Err(unreachable(&"it is not in the cache and HF_HUB_OFFLINE is set"));
    }
    // `hf auth login` keeps the token in the hub's home, wherever the cache is.
    let saved_token = || Cache::new(hub_home().join("hub")).token();
    let token = std::env::var("HF_TOKEN").ok().filter(|token| !token.is_empty()).or_else(saved_token);
    let builder =
        ApiBuilder::from_env().with_cache_dir(cache.path().clone()).with_token(token).with_progress(false);
    let api = builder.build().map_err(|error| unreachable(&error))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let download =
        async { tokio::time::timeout(TIMEOUT, download(&api, &cache.model(id.to_owned()), id)).await };
    match runtime.map_err(|error| unreachable(&error))?.block_on(download) {
        Ok(Ok(Some(path))) => Ok(path),
        Ok(Ok(None)) => Err(invalid!(
            "`{id}` is no local file, and Hugging Face has no {CONFIG} for it or withholds it; check the \
             spelling, for a gated model set HF_TOKEN, and for GGUF give --model the downloaded file"
        )),
        Ok(Err(error)) => Err(unreachable(&error)),
        Err(_) => Err(unreachable(&format_args!("no answer in {} s", TIMEOUT.as_secs()))),
    }
}

/// `ApiRepo::get` learns the commit from a ranged GET, which mirrors answer without it, and reads a body
/// of any size. So this asks with HEAD, as the hub's Python client does, and fills the cache itself.
async fn download(api: &Api, cache: &CacheRepo, id: &str) -> Result<Option<PathBuf>, Failure> {
    let (client, repo) = (api.client(), api.model(id.to_owned()));
    let (config, head) = match answer(client.head(repo.url(CONFIG))).await? {
        Some(head) => (CONFIG, Some(head)),
        None => (MISTRAL_CONFIG, answer(client.head(repo.url(MISTRAL_CONFIG))).await?),
    };
    let Some(head) = head else { return Ok(None) };
    let commit = head.headers().get("x-repo-commit").and_then(|commit| commit.to_str().ok());
    let commit =
        commit.filter(|commit| !commit.is_empty() && commit.chars().all(|c| c.is_ascii_alphanumeric()));
    let commit = commit.ok_or("the answer names no commit")?;
    let folder = cache.pointer_path(commit);
    std::fs::create_dir_all(&folder)?;
    // The config comes last, since finding it in the cache stands for having the others.
    for file in [QUANT_CONFIG, MODULES, config] {
        if let Some(response) = answer(client.get(repo.url(file))).await? {
            berth_files::write(folder.join(file), body(response).await?)?;
        }
    }
    cache.create_ref(commit)?;
    Ok(cached_config(cache))
}

/// `None` for a file that is missing or withheld, which the hub does not tell apart.
async fn answer(request: RequestBuilder) -> reqwest::Result<Option<Response>> {
    let response = request.send().await.map_err(reqwest::Error::without_url)?;
    match response.status() {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => Ok(None),
        _ => response.error_for_status().map(Some).map_err(reqwest::Error::without_url),
    }
}

async fn body(mut response: Response) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() as u64 > MAX_DOCUMENT_BYTES {
            return Err(format!("the file is over {} MiB", MAX_DOCUMENT_BYTES >> 20).into());
        }
    }
    // A proxy's page must not stay in the cache as a config.
    crate::config::parse_value(&String::from_utf8_lossy(&body)).map_err(|_| "the answer is not JSON")?;
    Ok(body)
}
