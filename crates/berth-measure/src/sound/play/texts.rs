//! The prompts of a trace, which share exactly what its requests share.
//!
//! A trace's text is a tree of branches (see [`Prefixes`]). Each branch stands for an endless text of random
//! words, in which the server's real answers take their places as they come. The next turn of a session thus
//! repeats the last prompt and its answer word for word, and the server's prefix cache finds both.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use berth_traffic::{Prefixes, Request, Stretch, Trace};

use crate::client::Timing;
use crate::client::prompt::{Prompt, TokenCounter, unrepeatable_seed};

/// The branch that stands for whatever a log's cache hits were shared with.
const LOGGED_HITS: u32 = u32::MAX;

pub(super) struct Texts<'a> {
    requests: &'a [Request],
    prefixes: Option<Prefixes>,
    counter: TokenCounter,
    /// What the chat template adds around each earlier answer.
    tokens_per_chat_turn: u32,
    /// Makes this play's words differ from those of any earlier one, which the server may still have cached.
    salt: u64,
    /// For a root of the tree, how many leading tokens its first request found cached in the log.
    logged_hits: HashMap<u32, u32>,
    /// By branch and first token.
    answers: BTreeMap<(u32, u32), EarlierAnswer>,
}

struct EarlierAnswer {
    text: String,
    tokens: u32,
}

impl<'a> Texts<'a> {
    pub(super) fn new(
        trace: &'a Trace,
        common_tokens: Option<u32>,
        counter: TokenCounter,
        tokens_per_chat_turn: u32,
    ) -> Self {
        let prefixes = trace.prefixes(common_tokens);
        let mut logged_hits = HashMap::new();
        for (prefixes, request) in
            prefixes.iter().flat_map(|it| (0..trace.requests.len()).map(move |n| (it, n)))
        {
            if let Some(root) = prefixes.stretches(request).last() {
                logged_hits.entry(root.branch).or_insert(prefixes.logged_hit(request));
            }
        }
        let (salt, answers) = (unrepeatable_seed(), BTreeMap::new());
        Self {
            requests: &trace.requests,
            prefixes,
            counter,
            tokens_per_chat_turn,
            salt,
            logged_hits,
            answers,
        }
    }

    pub(super) fn share_prefixes(&self) -> bool {
        self.prefixes.is_some()
    }

    pub(super) fn prompt(&self, request: usize) -> Prompt {
        let prompt_tokens = self.requests[request].prompt_tokens;
        let mut prompt = Prompt::default();
        let mut written = 0;
        for Stretch { branch, end, .. } in self.stretches_from_root(request) {
            let (end, seed) = (end.min(prompt_tokens), self.salt ^ u64::from(branch));
            if end <= written {
                continue;
            }
            for (&(_, start), answer) in self.answers.range((branch, written)..(branch, end)) {
                if start >= written && start + answer.tokens <= end {
                    prompt.push_words(seed, self.words(written..start));
                    prompt.push_answer(&answer.text);
                    written = (start + answer.tokens + self.tokens_per_chat_turn).min(end);
                }
            }
            prompt.push_words(seed, self.words(written..end));
            written = end;
        }
        prompt.push_words(unrepeatable_seed(), self.words(written..prompt_tokens));
        prompt
    }

    /// Keeps a request's answer, if a later prompt may repeat it.
    pub(super) fn keep_answer(&mut self, request: usize, timing: &mut Timing) {
        let text = std::mem::take(&mut timing.text);
        let start = self.requests[request].prompt_tokens;
        let last = self.prefixes.as_ref().and_then(|prefixes| prefixes.stretches(request).next());
        // A server may send no text for its tokens, as for those that end a reply. Words then fill their place.
        if let Some(last) = last.filter(|last| last.start <= start && start < last.end && !text.is_empty()) {
            let tokens = timing.output_tokens.min(self.requests[request].output_tokens);
            self.answers.entry((last.branch, start)).or_insert(EarlierAnswer { text, tokens });
        }
    }

    fn stretches_from_root(&self, request: usize) -> Vec<Stretch> {
        let Some(prefixes) = &self.prefixes else { return Vec::new() };
        let mut stretches: Vec<_> = prefixes.stretches(request).collect();
        let logged_hit = match stretches.last() {
            Some(root) => self.logged_hits[&root.branch].min(root.end),
            None => prefixes.logged_hit(request),
        };
        stretches.push(Stretch { branch: LOGGED_HITS, start: 0, end: logged_hit });
        stretches.reverse();
        stretches
    }

    /// The positions of the words that make up these tokens. Every prompt has a word at least.
    fn words(&self, tokens: Range<u32>) -> Range<u32> {
        let words_before = |token| if token == 0 { 0 } else { self.counter.words_for(token) };
        words_before(tokens.start)..words_before(tokens.end)
    }
}
