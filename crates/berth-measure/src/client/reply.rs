//! One streamed reply: the bytes of its body, and when each read returned, become a [`Timing`].

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;

use super::failure::{Failure, FailureKind};

/// An event is about 250 bytes; one that echoes a long prompt's token ids is under this.
const MAX_EVENT_BYTES: usize = 16 << 20;

/// What one successful request took, in milliseconds after it was sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Timing {
    pub ttft_ms: f64,
    pub last_token_ms: f64,
    /// The server's count, if it gives one.
    pub prompt_tokens: Option<u32>,
    /// The server's count if it gives one, else the best that the stream shows.
    pub output_tokens: u32,
    /// Prompt tokens that the server says it found in its prefix cache, if it says.
    pub cached_tokens: Option<u32>,
    /// The answer, which the next turn of a session repeats.
    pub text: String,
    /// The name that the server gave its model in the reply.
    pub model: Option<String>,
    /// Tokens that arrived at `ttft_ms`.
    first_tokens: u32,
}

impl Timing {
    /// (last token − first token) / tokens after the first; none unless tokens came at two times.
    pub fn tpot_ms(&self) -> Option<f64> {
        let later = self.output_tokens.checked_sub(self.first_tokens).filter(|&later| later > 0)?;
        Some((self.last_token_ms - self.ttft_ms) / f64::from(later)).filter(|&ms| ms > 0.0)
    }
}

/// A reply in progress. It works on reads, not on whole events, so that each token keeps the time of the
/// read that completed it.
#[derive(Debug, Default)]
pub struct Reply {
    line: Vec<u8>,
    /// The `data` lines of an event whose JSON is not complete yet.
    data: Vec<u8>,
    in_error_event: bool,
    /// Each chunk that may stand for tokens.
    chunks: Vec<Chunk>,
    text: String,
    usage: Option<Usage>,
    model: Option<String>,
    finish_reason: Option<String>,
    done: bool,
}

#[derive(Clone, Copy, Debug)]
struct Chunk {
    at_ms: f64,
    has_text: bool,
    /// The running count, from servers that put one on every chunk.
    tokens_so_far: Option<u32>,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Usage>,
    error: Option<Value>,
    object: Option<Text<'a>>,
    model: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    delta: Option<Delta<'a>>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    role: Option<Text<'a>>,
    content: Option<Text<'a>>,
    reasoning_content: Option<Text<'a>>,
    reasoning: Option<Text<'a>>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
struct Usage {
    prompt_tokens: Option<u32>,
    completion_tokens: Option<u32>,
    prompt_tokens_details: Option<PromptDetails>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
struct PromptDetails {
    cached_tokens: Option<u32>,
}

impl Choice<'_> {
    /// Whether the chunk has text, or none if it cannot stand for a token. An empty text can: vLLM sends
    /// one for part of a character, and while it holds text back for a stop string.
    fn has_text(&self) -> Option<bool> {
        let Some(delta) = &self.delta else { return self.text.as_ref().map(|text| !text.0.is_empty()) };
        let texts = [&delta.content, &delta.reasoning_content, &delta.reasoning];
        let has_text = texts.into_iter().flatten().any(|text| !text.0.is_empty());
        let is_token = delta.role.is_none() && (delta.content.is_some() || self.finish_reason.is_some());
        (has_text || is_token).then_some(has_text)
    }
}

impl Reply {
    /// Takes the body's bytes from one read, which returned `at_ms` after the request was sent.
    pub fn read(&mut self, at_ms: f64, bytes: &[u8]) -> Result<(), Failure> {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(piece);
            if self.line.len() + self.data.len() > MAX_EVENT_BYTES {
                return Err(bad_stream(format!("an event is over {} MiB", MAX_EVENT_BYTES >> 20)));
            }
            if piece.ends_with(b"\n") && !self.done {
                let mut line = std::mem::take(&mut self.line);
                self.take_line(at_ms, line.trim_ascii())?;
                line.clear();
                self.line = line;
            }
        }
        Ok(())
    }

    /// The server has sent `[DONE]`.
    pub fn is_done(&self) -> bool {
        self.done
    }

    fn take_line(&mut self, at_ms: f64, line: &[u8]) -> Result<(), Failure> {
        if line.is_empty() {
            return self.end_event(at_ms);
        }
        let mut parts = line.splitn(2, |&byte| byte == b':');
        match (parts.next().unwrap_or_default(), parts.next().unwrap_or_default().trim_ascii()) {
            (b"data", b"[DONE]") => {
                self.end_event(at_ms)?;
                self.done = true;
            }
            (b"data", json) => self.data.extend_from_slice(json),
            (b"event", name) => self.in_error_event = name == b"error",
            (b"error", json) => return Err(error_event(json)),
            // Comments such as `: keep-alive`, and the fields `id` and `retry`.
            _ => {}
        }
        Ok(())
    }

    fn end_event(&mut self, at_ms: f64) -> Result<(), Failure> {
        if self.in_error_event {
            return Err(error_event(&self.data));
        }
        if self.data.is_empty() {
            return Ok(());
        }
        let event: Event = serde_json::from_slice(&self.data)
            .map_err(|error| bad_stream(format!("an event is not a completion chunk ({error})")))?;
        if event.error.is_some() || event.object.is_some_and(|object| object.0 == "error") {
            return Err(error_event(&self.data));
        }
        if self.model.is_none() {
            self.model = event.model.map(|name| name.0.into_owned());
        }
        self.usage = event.usage.or(self.usage);
        if let Some(choice) = event.choices.into_iter().flatten().next()
            && self.finish_reason.is_none()
        {
            if let Some(has_text) = choice.has_text() {
                let tokens_so_far = event.usage.and_then(|usage| usage.completion_tokens);
                self.chunks.push(Chunk { at_ms, has_text, tokens_so_far });
            }
            let text = choice.text.or_else(|| choice.delta?.content);
            self.text.extend(text.map(|text| text.0));
            self.finish_reason = choice.finish_reason;
        }
        self.data.clear();
        Ok(())
    }

    /// Ends the reply to a request for `asked_tokens`; the body ended at `at_ms`.
    pub fn finish(mut self, at_ms: f64, asked_tokens: u32) -> Result<Timing, Failure> {
        self.read(at_ms, b"\n\n")?;
        match self.finish_reason.as_deref() {
            None if !self.done && !self.chunks.is_empty() => {
                return Err(Failure::new(FailureKind::Reset, "the stream ended before its last token"));
            }
            Some(reason @ ("abort" | "error")) => {
                return Err(Failure::new(FailureKind::ErrorEvent, format!("finish_reason is {reason}")));
            }
            _ => {}
        }
        let counted = self.usage.and_then(|usage| usage.completion_tokens);
        let output_tokens = match (counted, self.finish_reason.as_deref()) {
            (Some(count), _) => count,
            (None, Some("length")) => asked_tokens.max(self.chunks_to_last_text()),
            (None, _) => self.chunks_to_last_text(),
        };
        let chunks = token_chunks(&self.chunks, output_tokens as usize);
        let (Some(first), Some(last), 1..) = (chunks.first(), chunks.last(), output_tokens) else {
            return Err(bad_stream("the reply has no streamed tokens"));
        };
        Ok(Timing {
            ttft_ms: first.at_ms,
            last_token_ms: last.at_ms,
            prompt_tokens: self.usage.and_then(|usage| usage.prompt_tokens).filter(|&count| count > 0),
            output_tokens,
            cached_tokens: self.usage.and_then(|u| u.prompt_tokens_details?.cached_tokens),
            text: self.text,
            model: self.model,
            first_tokens: first.tokens_so_far.filter(|&count| count < output_tokens).unwrap_or(1).max(1),
        })
    }

    fn chunks_to_last_text(&self) -> u32 {
        self.chunks.iter().rposition(|chunk| chunk.has_text).map_or(0, |last| last as u32 + 1)
    }
}

/// No token takes two chunks, so where there are more chunks than tokens, the empty ones at the ends are
/// only framing.
fn token_chunks(mut chunks: &[Chunk], tokens: usize) -> &[Chunk] {
    while chunks.len() > tokens {
        chunks = match chunks {
            [rest @ .., last] if !last.has_text => rest,
            [first, rest @ ..] if !first.has_text => rest,
            _ => break,
        };
    }
    chunks
}

fn bad_stream(message: impl Into<String>) -> Failure {
    Failure::new(FailureKind::BadStream, message)
}

fn error_event(json: &[u8]) -> Failure {
    Failure::new(FailureKind::ErrorEvent, error_message(json))
}

/// The message in an error body, in any of the layouts that servers use.
pub(super) fn error_message(body: &[u8]) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let places = ["/error/message", "/message", "/error", "/detail"];
    let message = places.into_iter().find_map(|place| json.pointer(place)?.as_str());
    message.map_or_else(|| String::from_utf8_lossy(body).into_owned(), str::to_owned)
}
