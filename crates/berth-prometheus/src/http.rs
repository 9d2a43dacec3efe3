//! One GET: a deadline, a size limit, no retry, no redirect, and no credential in any message.

use std::fmt;
use std::io::Read;
use std::str::FromStr;
use std::time::Duration;

use berth_files::{Error, Input, thousands};
use reqwest::blocking::Client;
use reqwest::{Url, redirect, retry};

use crate::error::SourceError;

/// An HTTP(S) URL. It prints without its user, password and query, which may hold keys.
#[derive(Clone)]
pub struct Endpoint(pub(crate) Url);

impl FromStr for Endpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        url.map(Self).ok_or_else(|| Error::new("not an HTTP(S) URL").remedy("write http://HOST:PORT/PATH"))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.0.origin().ascii_serialization(), self.0.path())
    }
}

impl Endpoint {
    /// `/metrics` of a URL that names only the server or its `/v1`.
    pub fn or_metrics(mut self) -> Self {
        if ["", "/v1"].contains(&self.0.path().trim_end_matches('/')) {
            self.0.set_path("/metrics");
        }
        self
    }

    /// Where TensorRT-LLM has Prometheus' text, if this is the `/metrics` at which it has JSON.
    pub fn beside_json_metrics(&self) -> Option<Self> {
        let server = self.0.path().strip_suffix("/metrics").filter(|path| !path.ends_with("/prometheus"))?;
        let mut beside = self.clone();
        beside.0.set_path(&format!("{server}/prometheus/metrics"));
        Some(beside)
    }

    /// `host:port`, as Prometheus labels a target.
    pub fn instance(&self) -> String {
        let port = self.0.port_or_known_default().unwrap_or_default();
        let path = self.0.path().trim_end_matches("/metrics").trim_end_matches("/prometheus");
        format!("{}:{port}{path}", self.0.host_str().unwrap_or_default())
    }
}

pub struct Fetcher {
    client: Client,
    timeout: Duration,
    max_bytes: u64,
    bearer_token: Option<String>,
}

impl Fetcher {
    /// `timeout` covers the whole request, body included.
    pub fn new(timeout: Duration, max_bytes: u64, bearer_token: Option<String>) -> Result<Self, SourceError> {
        let client =
            Client::builder().redirect(redirect::Policy::none()).retry(retry::never()).timeout(timeout);
        let client = client.build().map_err(|error| SourceError::Server(causes(&error)))?;
        Ok(Self { client, timeout, max_bytes, bearer_token })
    }

    /// The body of a successful reply.
    pub fn get(&self, endpoint: &Endpoint) -> Result<String, SourceError> {
        let (status, body) = self.reply(endpoint)?;
        let remedy = match status.as_u16() {
            200..300 => return Ok(body),
            300..400 => "; redirects are not followed, so give the final URL",
            404 | 501 => {
                "; are metrics on? SGLang needs --enable-metrics, llama.cpp --metrics, and TensorRT-LLM the \
                 options return_perf_metrics and enable_iter_perf_stats"
            }
            _ => "",
        };
        Err(SourceError::Server(format!("{endpoint} answered {status}{remedy}")))
    }

    pub(crate) fn reply(&self, endpoint: &Endpoint) -> Result<(reqwest::StatusCode, String), SourceError> {
        let failed = |cause: String| SourceError::Server(format!("cannot read {endpoint}: {cause}"));
        let mut request = self.client.get(endpoint.0.clone()).timeout(self.timeout);
        if let Some(token) = &self.bearer_token {
            request = request.bearer_auth(token);
        }
        let reply = request.send().map_err(|error| failed(causes(&error)))?;
        let status = reply.status();
        let mut body = Vec::new();
        reply.take(self.max_bytes + 1).read_to_end(&mut body).map_err(|error| failed(causes(&error)))?;
        if body.len() as u64 > self.max_bytes {
            let cause = format!("the reply is over the limit of {} bytes", thousands(self.max_bytes));
            return Err(Error::new(cause).in_file(endpoint).into());
        }
        Ok((status, Input::from_reader(endpoint, body.as_slice(), self.max_bytes)?.text()?))
    }
}

/// The innermost cause, which names what went wrong and never the URL.
fn causes(mut error: &dyn std::error::Error) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string().split(" for url").next().unwrap_or_default().into()
}

/// The bearer token for a metrics endpoint or for Prometheus. A flag would show it in the list of processes.
pub fn token_from_environment() -> Option<String> {
    std::env::var("BERTH_METRICS_TOKEN").ok().filter(|token| !token.is_empty())
}
