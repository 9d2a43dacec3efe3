//! Where a server is and how to talk to it.

use std::net::IpAddr;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::HeaderValue;

use super::failure::printable;
use crate::Error;

/// An OpenAI-compatible server. It holds secrets, so it is not `Debug`.
#[derive(Clone)]
pub struct Endpoint {
    /// Up to and including the API's version, such as `/v1`.
    base: Url,
    api_key: Option<String>,
    pub(crate) chat: bool,
    pub(crate) timeout: Duration,
}

impl Endpoint {
    /// Takes `host:8000`, `http://host:8000`, `…/v1` and the full URL of either route.
    pub fn new(url: &str, api_key: Option<&str>, chat: bool, timeout: Duration) -> Result<Self, Error> {
        let url = url.trim();
        let mut base =
            Url::parse(&if url.contains("://") { url.to_owned() } else { format!("http://{url}") })
                .map_err(|error| Error::Input(format!("--base-url is not a URL: {error}")))?;
        if !matches!(base.scheme(), "http" | "https") {
            return Err(Error::Input("--base-url must start with http:// or https://".into()));
        }
        let path = base.path().trim_end_matches('/').to_owned();
        let chat_root = path.strip_suffix("/chat/completions");
        match chat_root.or(path.strip_suffix("/completions")) {
            Some(root) => base.set_path(root),
            None if path.split('/').any(|part| part == "v1") => base.set_path(&path),
            None => base.set_path(&format!("{path}/v1")),
        }
        let api_key = api_key.map(str::trim).filter(|key| !key.is_empty()).map(str::to_owned);
        if api_key.as_deref().is_some_and(|key| HeaderValue::from_str(key).is_err()) {
            return Err(Error::Input("the API key has a character that a header cannot carry".into()));
        }
        Ok(Self { base, api_key, chat: chat || chat_root.is_some(), timeout })
    }

    pub(super) fn url(&self, route: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{route}", self.base.path().trim_end_matches('/')));
        url
    }

    pub(super) fn api_key(&self) -> Option<&str> {
        self.api_key.as_deref()
    }

    pub(super) fn is_loopback(&self) -> bool {
        let host = self.base.host_str().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    }

    /// Scheme, host and port: no password, path or query.
    pub(crate) fn origin(&self) -> String {
        self.base.origin().ascii_serialization()
    }

    /// A server's text, fit to print: some servers echo the key that they refuse.
    pub(super) fn scrub(&self, text: &str) -> String {
        let secrets = [self.api_key(), self.base.password(), self.base.query()];
        let secrets = secrets.into_iter().flatten().filter(|secret| !secret.is_empty());
        printable(&secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "***")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoint(url: &str) -> Endpoint {
        Endpoint::new(url, None, false, Duration::from_secs(1)).unwrap()
    }

    #[test]
    fn every_usual_spelling_of_a_url_finds_the_same_route() {
        for url in
            ["h:8000", "http://h:8000/", "http://h:8000/v1", "http://h:8000/v1/", "h:8000/v1/completions"]
        {
            assert_eq!(endpoint(url).url("models").as_str(), "http://h:8000/v1/models", "{url}");
        }
        assert!(endpoint("https://h/v1/chat/completions").chat);
    }

    #[test]
    fn a_password_in_the_url_is_never_shown() {
        let endpoint = endpoint("http://me:hunter2@h:8000/v1");
        assert_eq!(endpoint.origin(), "http://h:8000");
        assert_eq!(endpoint.scrub("bad password hunter2"), "bad password ***");
    }
}
