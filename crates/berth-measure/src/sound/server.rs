//! A live server that has been identified and warmed up.

use std::cell::Cell;
use std::pin::Pin;
use std::time::{Duration, Instant};

use berth_catalog::Model;
use tokio::runtime::Runtime;

use super::identity::{self, Claim};
use crate::Error;
use crate::client::prompt::{Prompt, TokenCounter, unrepeatable_seed};
use crate::client::{Client, Endpoint, Failure, FailureKind, Failures, Timing};

/// Two lengths tell the tokens per word from the chat template's.
const WARM_UP_WORDS: [u32; 2] = [16, 48];
const WARM_UP_TOKENS: u32 = 4;
const WARM_UP_ATTEMPTS: u64 = 3;
/// How often the client checks that it is being run on time.
const HEARTBEAT: Duration = Duration::from_millis(10);
/// A client that runs later than this is warned of.
const LATE_MS: f64 = 20.0;

/// Ctrl-C was pressed.
pub(super) struct Interrupted;

impl From<Interrupted> for Error {
    fn from(_: Interrupted) -> Self {
        Self::Failed("interrupted".into())
    }
}

pub struct Server {
    pub(super) client: Client,
    pub(super) token_counter: TokenCounter,
    /// Most tokens of one request, if the server says.
    pub context_tokens: Option<u32>,
    /// What the user should know before trusting the figures.
    pub warnings: Vec<String>,
    /// Kept for the whole run, so that a Ctrl-C between two cells is not lost.
    ctrl_c: Pin<Box<dyn Future<Output = std::io::Result<()>>>>,
    runtime: Runtime,
}

impl Server {
    /// Checks that the server serves `model`, and learns which fields it takes and how it counts a prompt.
    pub fn connect(endpoint: &Endpoint, model: &Model, claim: &Claim) -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let mut server = Self {
            client: Client::new(endpoint)?,
            token_counter: TokenCounter::WORD_FOR_WORD,
            context_tokens: None,
            warnings: Vec::new(),
            ctrl_c: Box::pin(tokio::signal::ctrl_c()),
            runtime: runtime.map_err(|error| Error::Failed(format!("cannot start the client: {error}")))?,
        };
        let client = server.client.clone();
        let listing = match server.run(client.models())?.0 {
            Err(failure)
                if matches!(failure.kind, FailureKind::Unreachable | FailureKind::Http(401 | 403)) =>
            {
                return Err(unusable(endpoint, &failure));
            }
            // Not every server lists its models.
            listing => listing.unwrap_or_default(),
        };
        let mut served = identity::choose(&listing, model, claim)?;
        server.client.model_id = served.id.as_str().into();
        server.context_tokens = served.context_tokens.map(|tokens| tokens.try_into().unwrap_or(u32::MAX));

        let short = server.warm_up(&Prompt::fresh(WARM_UP_WORDS[0]))?;
        let long = server.warm_up(&Prompt::fresh(WARM_UP_WORDS[1]))?;
        if listing.is_empty() {
            served.root = identity::replied_as(&served.id, short.model, claim)?;
        }
        server.warnings.extend(identity::check(&served, model, claim)?);
        match short.prompt_tokens.zip(long.prompt_tokens) {
            Some((short, long)) => {
                let counted = TokenCounter::through((WARM_UP_WORDS[0], short), (WARM_UP_WORDS[1], long));
                server.token_counter = counted.unwrap_or(server.token_counter);
            }
            None => server.warnings.push(
                "the server reports no usage, so token counts are estimated from what was asked and streamed"
                    .into(),
            ),
        }
        Ok(server)
    }

    pub fn model_id(&self) -> &str {
        &self.client.model_id
    }

    /// The tokens that the chat template adds for each earlier answer in a prompt, by one more request.
    pub(super) fn tokens_per_chat_turn(&mut self) -> Result<u32, Error> {
        let words = WARM_UP_WORDS[0];
        let mut prompt = Prompt::fresh(words);
        prompt.push_answer("The");
        prompt.push_words(unrepeatable_seed(), 0..words);
        let counted = self.warm_up(&prompt)?.prompt_tokens.unwrap_or(0);
        Ok(counted.saturating_sub(self.token_counter.tokens_of(2 * words + 1)))
    }

    /// One request that is not measured. A server that rejects it is asked again with fewer extra fields.
    fn warm_up(&mut self, prompt: &Prompt) -> Result<Timing, Error> {
        let mut failures = Failures::default();
        loop {
            let client = self.client.clone();
            let completion = client.completion(prompt, WARM_UP_TOKENS, false);
            let failure = match self.run(client.answer(completion))?.0 {
                Ok(answer) => {
                    if failures.total() > 0 {
                        self.warnings.push(format!("warm-up requests failed: {failures}"));
                    }
                    return Ok(answer.timing);
                }
                Err(failure) => failure,
            };
            if let Some(plainer) = client.dialect.plainer().filter(|_| failure.is_rejection()) {
                self.client.dialect = plainer;
                continue;
            }
            failures.add(&failure);
            if failure.is_final() || failure.is_rejection() || failures.total() == WARM_UP_ATTEMPTS {
                return Err(unusable(&client.endpoint, &failure));
            }
        }
    }

    /// The work's result, and the longest that the client was kept from running meanwhile, in milliseconds.
    pub(super) fn run<T>(&mut self, work: impl Future<Output = T>) -> Result<(T, f64), Interrupted> {
        let (beat, stall) = (Cell::new(Instant::now()), Cell::new(Duration::ZERO));
        let note_beat = || {
            let gap = beat.replace(Instant::now()).elapsed();
            stall.set(stall.get().max(gap.saturating_sub(HEARTBEAT)));
        };
        let heartbeat = async {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                note_beat();
            }
        };
        let ctrl_c = &mut self.ctrl_c;
        let result = self.runtime.block_on(async {
            tokio::select! {
                biased;
                _ = ctrl_c => Err(Interrupted),
                result = work => Ok(result),
                never = heartbeat => never,
            }
        })?;
        note_beat();
        Ok((result, stall.get().as_secs_f64() * 1e3))
    }
}

fn unusable(endpoint: &Endpoint, failure: &Failure) -> Error {
    let remedy = match failure.kind {
        FailureKind::Unreachable => "; check --base-url, and that the server is up",
        FailureKind::Http(401 | 403) => "; put the server's API key in BERTH_API_KEY",
        FailureKind::Http(404 | 405) if !endpoint.chat => "; check --base-url and --model-id, or try --chat",
        FailureKind::Http(300..=399) => "; redirects are not followed, so give the final URL",
        _ => "",
    };
    Error::Failed(format!(
        "requests to {} fail, so nothing was measured: {failure}{remedy}",
        endpoint.origin()
    ))
}

/// The warning for a client that ran `late_ms` behind, if that is enough to matter.
pub(super) fn lateness_warning(late_ms: f64) -> Option<String> {
    (late_ms > LATE_MS).then(|| {
        format!(
            "the client fell behind its own schedule by up to {late_ms:.0} ms, and latencies may be off by as \
             much; give it a core of its own"
        )
    })
}
