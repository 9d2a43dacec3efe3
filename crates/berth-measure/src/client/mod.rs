//! A streaming client for OpenAI-compatible servers, which times tokens and nothing else.
//!
//! Every request has a connection of its own, so none meets a connection that the server has just closed. Its
//! clock starts when it is written to that connection, after the TCP and TLS handshakes.

mod endpoint;
mod failure;
mod listing;
pub(crate) mod prompt;
mod reply;

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::{Body, Method, RequestBuilder, Response};
use serde_json::json;
use tokio::sync::Barrier;
use tokio::task::JoinSet;
use tokio::time::timeout;

pub use endpoint::Endpoint;
pub use failure::{Failure, FailureKind, Failures};
pub(crate) use listing::ListedModel;
pub use reply::{Reply, Timing};

use crate::Error;
use prompt::Prompt;

const SESSION_HEADER: &str = "x-session-id";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// How long the connected requests of a burst wait for the rest.
const GATE_TIMEOUT: Duration = Duration::from_secs(3);
const LISTING_TIMEOUT: Duration = Duration::from_secs(20);
/// Of a model listing or an error.
const MAX_BODY_BYTES: usize = 4 << 20;
/// A stream may be this long, and [`STREAM_BYTES_PER_TOKEN`] more for each token asked for.
const STREAM_BYTES: u64 = 32 << 20;
const STREAM_BYTES_PER_TOKEN: u64 = 4 << 10;

tokio::task_local! {
    /// Holds a burst's requests back until all are connected, so that they reach the server together.
    static GATE: Arc<Barrier>;
}

/// Which fields beyond OpenAI's a server accepts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Dialect {
    /// Those of `ExactLength`, and each engine's way round its prefix cache.
    Full,
    /// `ignore_eos`, since llama.cpp ignores `min_tokens`; and `min_tokens`, for servers that know only that.
    ExactLength,
    IgnoreEos,
    OpenAi,
}

impl Dialect {
    pub(crate) fn plainer(self) -> Option<Self> {
        match self {
            Self::Full => Some(Self::ExactLength),
            Self::ExactLength => Some(Self::IgnoreEos),
            Self::IgnoreEos => Some(Self::OpenAi),
            Self::OpenAi => None,
        }
    }
}

/// A request that is ready to send.
pub(crate) struct Completion {
    body: String,
    output_tokens: u32,
    /// Sent in [`SESSION_HEADER`], for a router that keeps a session on one replica.
    pub session_id: Option<String>,
}

/// A request that has been answered in full.
pub(crate) struct Answer {
    pub sent: Instant,
    pub timing: Timing,
}

#[derive(Clone)]
pub(crate) struct Client {
    http: reqwest::Client,
    pub endpoint: Arc<Endpoint>,
    pub model_id: Arc<str>,
    pub dialect: Dialect,
}

impl Client {
    pub(crate) fn new(endpoint: &Endpoint) -> Result<Self, Error> {
        let gate = tower::util::ThenLayer::new(async |connection| {
            if let Ok(gate) = GATE.try_with(Arc::clone) {
                // A burst that leaves late is reported by the times at which its requests were sent.
                let _ = timeout(GATE_TIMEOUT, gate.wait()).await;
            }
            connection
        });
        let builder = reqwest::Client::builder()
            .user_agent(concat!("berth/", env!("CARGO_PKG_VERSION")))
            .http1_only()
            .pool_max_idle_per_host(0)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .connector_layer(gate);
        let builder = if endpoint.is_loopback() { builder.no_proxy() } else { builder };
        let http = builder.build().map_err(|error| Error::Failed(format!("no HTTP client: {error}")))?;
        Ok(Self { http, endpoint: Arc::new(endpoint.clone()), model_id: "".into(), dialect: Dialect::Full })
    }

    /// A request for exactly `output_tokens`. Unless it `may_hit_cache`, the server is told to prefill it all.
    pub(crate) fn completion(&self, prompt: &Prompt, output_tokens: u32, may_hit_cache: bool) -> Completion {
        let mut body = json!({
            "model": &*self.model_id,
            "max_tokens": output_tokens,
            "temperature": 0,
            "stream": true,
            "stream_options": { "include_usage": true },
        });
        if self.endpoint.chat {
            body["messages"] = {
                let history = prompt
                    .history
                    .iter()
                    .flat_map(|(message, answer)| [("user", message), ("assistant", answer)]);
                let messages = history.chain([("user", &prompt.message)]);
                messages.map(|(role, content)| json!({ "role": role, "content": content })).collect()
            };
        } else {
            body["prompt"] = prompt.joined().into();
        }
        if self.dialect != Dialect::OpenAi {
            body["ignore_eos"] = true.into();
        }
        if matches!(self.dialect, Dialect::Full | Dialect::ExactLength) {
            body["min_tokens"] = output_tokens.into();
        }
        if self.dialect == Dialect::Full && !may_hit_cache {
            body["cache_prompt"] = false.into();
            body["cache_salt"] = format!("{:016x}", prompt::unrepeatable_seed()).into();
        }
        Completion { body: body.to_string(), output_tokens, session_id: None }
    }

    pub(crate) async fn models(&self) -> Result<Vec<ListedModel>, Failure> {
        self.within(LISTING_TIMEOUT.min(self.endpoint.timeout), async {
            let response = send(self.request(Method::GET, "models")).await?;
            Ok(listing::parse(&short_body(response).await))
        })
        .await
    }

    pub(crate) async fn answer(&self, completion: Completion) -> Result<Answer, Failure> {
        self.within(self.endpoint.timeout, self.stream(completion)).await
    }

    /// Sends all the requests at the same moment.
    pub(crate) async fn burst(&self, completions: Vec<Completion>) -> Vec<Result<Answer, Failure>> {
        let gate = Arc::new(Barrier::new(completions.len()));
        let mut requests = JoinSet::new();
        for completion in completions {
            let client = self.clone();
            requests.spawn(GATE.scope(gate.clone(), async move { client.answer(completion).await }));
        }
        requests.join_all().await
    }

    async fn stream(
        &self,
        Completion { body, output_tokens, session_id }: Completion,
    ) -> Result<Answer, Failure> {
        let route = if self.endpoint.chat { "chat/completions" } else { "completions" };
        let mut request = self.request(Method::POST, route);
        if let Some(id) = session_id {
            request = request.header(SESSION_HEADER, id);
        }
        let request = request.header(CONTENT_TYPE, "application/json").header(CONTENT_LENGTH, body.len());
        let written = Arc::new(OnceLock::new());
        let stamp = Arc::clone(&written);
        let body = futures::stream::once(async move {
            stamp.get_or_init(Instant::now);
            Ok::<_, Infallible>(body)
        });
        let mut response = send(request.body(Body::wrap_stream(body))).await?;
        let sent = *written.get_or_init(Instant::now);
        let now_ms = || sent.elapsed().as_secs_f64() * 1e3;

        let mut reply = Reply::default();
        let mut bytes_left = STREAM_BYTES + STREAM_BYTES_PER_TOKEN * u64::from(output_tokens);
        while !reply.is_done()
            && let Some(bytes) = response.chunk().await.map_err(transport)?
        {
            reply.read(now_ms(), &bytes)?;
            bytes_left = bytes_left
                .checked_sub(bytes.len() as u64)
                .ok_or_else(|| Failure::new(FailureKind::BadStream, "the reply does not end"))?;
        }
        Ok(Answer { sent, timing: reply.finish(now_ms(), output_tokens)? })
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let request = self.http.request(method, self.endpoint.url(route));
        match self.endpoint.api_key() {
            Some(key) => request.bearer_auth(key),
            None => request,
        }
    }

    /// Every failure leaves through here, so none carries a secret.
    async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let late = || Failure::new(FailureKind::Timeout, format!("no full reply in {limit:?} (--timeout)"));
        let result = timeout(limit, work).await.unwrap_or_else(|_| Err(late()));
        result.map_err(|failure| Failure::new(failure.kind, self.endpoint.scrub(&failure.message)))
    }
}

async fn send(request: RequestBuilder) -> Result<Response, Failure> {
    let response = request.send().await.map_err(transport)?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let message = reply::error_message(&short_body(response).await);
    let message = if message.trim().is_empty() { status.to_string() } else { message };
    Err(Failure::new(FailureKind::Http(status.as_u16()), message))
}

/// As much of a body as arrives, up to the limit.
async fn short_body(mut response: Response) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < MAX_BODY_BYTES
        && let Ok(Some(bytes)) = response.chunk().await
    {
        body.extend_from_slice(&bytes);
    }
    body
}

fn transport(error: reqwest::Error) -> Failure {
    let kind = if error.is_connect() { FailureKind::Unreachable } else { FailureKind::Reset };
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    Failure::new(kind, causes.last().map(ToString::to_string).unwrap_or_default())
}
