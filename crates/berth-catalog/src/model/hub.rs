//! A model's config from the Hugging Face hub, through the hub's client and into its cache.

use std::path::PathBuf;
use std::time::Duration;

use berth_files::MAX_DOCUMENT_BYTES;
use hf_hub::Cache;
use hf_hub::api::tokio::{Api, ApiBuilder, ApiError};
use reqwest::StatusCode;

use super::load::{CONFIG, QUANT_CONFIG};
use crate::error::invalid;
use crate::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(30);

/// Whether this has the form `ORG/NAME`.
pub(super) fn is_id(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    name.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name))
}

/// The cached `config.json` of a model, downloaded first if need be, with any `hf_quant_config.json`
/// beside it.
pub(super) fn fetch_config(id: &str) -> Result<PathBuf> {
    let cache = std::env::var_os("HF_HUB_CACHE").map_or_else(Cache::from_env, |path| Cache::new(path.into()));
    if let Some(path) = cache.model(id.to_owned()).get(CONFIG) {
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
    let mut builder = ApiBuilder::from_env().with_cache_dir(cache.path().clone()).with_progress(false);
    if let Some(token) = std::env::var("HF_TOKEN").ok().filter(|token| !token.is_empty()) {
        builder = builder.with_token(Some(token));
    }
    let download = async {
        let api = builder.build()?;
        // The config comes last, since finding it in the cache stands for having both.
        match download(&api, id, QUANT_CONFIG).await {
            Err(error) if !is_withheld(&error) => Err(error),
            _ => download(&api, id, CONFIG).await,
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| unreachable(&error))?;
    match runtime.block_on(async { tokio::time::timeout(TIMEOUT, download).await }) {
        Ok(Ok(path)) => Ok(path),
        Ok(Err(error)) if is_withheld(&error) => Err(invalid!(
            "`{id}` is no local file, and Hugging Face has no {CONFIG} for it or withholds it; check the \
             spelling, and for a gated model set HF_TOKEN"
        )),
        Ok(Err(error)) => Err(unreachable(&error)),
        Err(_) => Err(unreachable(&format_args!("no answer in {} s", TIMEOUT.as_secs()))),
    }
}

async fn download(api: &Api, id: &str, file: &str) -> Result<PathBuf, ApiError> {
    let repo = api.model(id.to_owned());
    if api.metadata(&repo.url(file)).await?.size() as u64 > MAX_DOCUMENT_BYTES {
        return Err(std::io::Error::other(format!("{file} is over {} MiB", MAX_DOCUMENT_BYTES >> 20)).into());
    }
    repo.download(file).await
}

fn is_withheld(error: &ApiError) -> bool {
    let ApiError::RequestError(error) = error else { return false };
    matches!(error.status(), Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND))
}
