//! Which requests begin with the same text, whatever the trace says it with: block hashes, sessions or logged hits.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{BlockHashes, Request, Trace, Turn};

/// The text of a trace as a tree. A *branch* is one run of text, which leaves its parent at some position.
/// A request's prompt and output follow the tree from a root for some length, and are its own after that.
///
/// The turns of a session lie on one branch, so the tree stays small however long the prompts are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prefixes {
    branches: Vec<Branch>,
    /// One for each request.
    places: Vec<Place>,
}

/// The text before `start` is the parent's. A branch that starts at 0 is a root, and its `parent` means nothing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Branch {
    parent: u32,
    start: u32,
}

/// A request's first `end` tokens are those of `branch`. With an `end` of 0 it shares nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Place {
    branch: u32,
    end: u32,
    logged_hit: u32,
}

/// The tokens of a request from `start` up to `end`, which lie on one branch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stretch {
    pub branch: u32,
    pub start: u32,
    pub end: u32,
}

impl Trace {
    /// Whether the trace says that any of its prompts share a prefix.
    pub fn shares_prefixes(&self) -> bool {
        let has_logged_hits = self.cached_tokens.iter().flatten().any(|&tokens| tokens > 0);
        self.stated_prefixes.is_some() || self.hashes.is_some() || self.turns.is_some() || has_logged_hits
    }

    /// What the requests share, if every prompt also begins with the same `common_tokens`. None if nothing.
    pub fn prefixes(&self, common_tokens: Option<u32>) -> Option<Prefixes> {
        if !self.shares_prefixes() && common_tokens.is_none() {
            return None;
        }
        let mut prefixes = match &self.stated_prefixes {
            Some(stated) => stated.clone().cut_to(&self.requests),
            None => Prefixes::infer(self),
        };
        if let Some(tokens) = common_tokens.filter(|&tokens| tokens > 0) {
            prefixes.put_under_one_root(tokens, &self.requests);
        }
        Some(prefixes)
    }

    /// Makes every prompt begin with the same this many tokens.
    pub fn with_common_prefix(self, tokens: u32) -> Self {
        Self { stated_prefixes: self.prefixes(Some(tokens)), hashes: None, ..self }
    }
}

impl Prefixes {
    /// The stretches of a request that lie on the tree, from its last to its first.
    pub fn stretches(&self, request: usize) -> impl Iterator<Item = Stretch> {
        let Place { branch, end, .. } = self.places[request];
        self.stretches_up_to(branch, end)
    }

    /// Prompt tokens that a log reports as cached, where the trace does not show what they were shared with.
    pub fn logged_hit(&self, request: usize) -> u32 {
        self.places[request].logged_hit
    }

    /// Whether any request has a [`logged_hit`](Self::logged_hit).
    pub fn has_logged_hits(&self) -> bool {
        self.places.iter().any(|place| place.logged_hit > 0)
    }

    /// For each request, the leading tokens that some other request has too, or that are a logged hit.
    /// No cache can save more than that, in whatever order the requests come.
    pub fn most_reusable(&self) -> Vec<u32> {
        let common_ends = self.common_ends(|request| request as u32, 2);
        let reusable = |request: usize| {
            let shared = self.stretches(request).map(|part| part.end.min(common_ends[part.branch as usize]));
            shared.fold(self.logged_hit(request), u32::max)
        };
        (0..self.places.len()).map(reusable).collect()
    }

    fn stretches_up_to(&self, branch: u32, end: u32) -> impl Iterator<Item = Stretch> {
        let on = |branch: u32, end: u32| {
            (end > 0).then(|| Stretch { branch, start: self.branches[branch as usize].start, end })
        };
        std::iter::successors(on(branch, end), move |later| {
            on(self.branches[later.branch as usize].parent, later.start)
        })
    }

    fn add_branch(&mut self, parent: u32, start: u32) -> u32 {
        self.branches.push(Branch { parent, start });
        self.branches.len() as u32 - 1
    }

    /// Requests may have been shortened since their prefixes were stated.
    fn cut_to(mut self, requests: &[Request]) -> Self {
        for (index, request) in requests.iter().enumerate() {
            let end = self.places[index].end.min(request.total_tokens() as u32);
            let branch = self.stretches(index).find(|part| part.start < end).map_or(0, |part| part.branch);
            self.places[index] =
                Place { branch, end, logged_hit: self.logged_hit(index).min(request.prompt_tokens) };
        }
        self
    }

    /// Block hashes say the most, then sessions. Logged hits fill in where neither says anything.
    fn infer(trace: &Trace) -> Self {
        let logged = |request: usize| {
            let tokens = trace.cached_tokens.as_ref().map_or(0, |cached| cached[request]);
            Place { logged_hit: tokens.min(trace.requests[request].prompt_tokens), ..Place::default() }
        };
        let mut prefixes =
            Self { branches: Vec::new(), places: (0..trace.requests.len()).map(logged).collect() };
        match (&trace.hashes, &trace.turns) {
            (Some(hashes), _) => prefixes.follow_hashes(hashes, &trace.requests),
            (None, Some(turns)) => prefixes.follow_turns(turns, &trace.requests),
            (None, None) => {}
        }
        prefixes
    }

    fn follow_hashes(&mut self, hashes: &BlockHashes, requests: &[Request]) {
        let block = hashes.block_tokens();
        let ids_of = |request: usize| {
            let ids = hashes.of(request);
            &ids[..ids.len().min(requests[request].prompt_tokens.div_ceil(block) as usize)]
        };
        // The longest prompts make the branches, so that a path through the tree has few of them.
        let mut longest_first: Vec<usize> = (0..requests.len()).collect();
        longest_first.sort_by_key(|&request| Reverse(ids_of(request).len()));
        let (mut forks, mut made_by) = (FxHashMap::default(), Vec::new());
        for request in longest_first {
            let (ids, mut branch, mut matched) = (ids_of(request), 0, 0);
            while let Some(&id) = ids.get(matched) {
                branch = *forks.entry((branch, matched, id)).or_insert_with(|| {
                    made_by.push(request);
                    self.add_branch(branch, matched as u32 * block)
                });
                let on_branch = &ids_of(made_by[branch as usize])[matched..];
                matched +=
                    ids[matched..].iter().zip(on_branch).take_while(|(own, other)| own == other).count();
            }
            if matched > 0 {
                let end = (matched as u32 * block).min(requests[request].prompt_tokens);
                self.places[request] = Place { branch, end, logged_hit: 0 };
            }
        }
    }

    /// A prompt that is long enough to hold the last prompt and its answer is taken to begin with both, and
    /// one that can hold only the last prompt with that. A shorter one was rewritten, and keeps of its
    /// history only what the log reports as cached.
    fn follow_turns(&mut self, turns: &[Turn], requests: &[Request]) {
        let mut last_on_branch: Vec<usize> = Vec::new();
        for (index, (turn, request)) in turns.iter().zip(requests).enumerate() {
            let end = request.total_tokens() as u32;
            let previous = turn.follows.map(|previous| previous as usize);
            let Some(previous) = previous.filter(|&previous| turns[previous].agent == turn.agent) else {
                last_on_branch.push(index);
                self.places[index] = Place { branch: self.add_branch(0, 0), end, ..self.places[index] };
                continue;
            };
            let (before, place) = (requests[previous], self.places[previous]);
            let history = [before.total_tokens() as u32, before.prompt_tokens];
            let kept = history.into_iter().find(|&tokens| tokens <= request.prompt_tokens);
            let branch = match kept {
                Some(tokens) if last_on_branch[place.branch as usize] == previous => {
                    self.places[previous].end = tokens;
                    last_on_branch[place.branch as usize] = index;
                    place.branch
                }
                _ => {
                    let start = kept.unwrap_or(self.places[index].logged_hit).min(place.end);
                    let parent = self.stretches(previous).find(|part| part.start < start);
                    last_on_branch.push(index);
                    self.add_branch(parent.map_or(0, |part| part.branch), start)
                }
            };
            self.places[index] = Place { branch, end, logged_hit: 0 };
        }
    }

    fn put_under_one_root(&mut self, tokens: u32, requests: &[Request]) {
        let root = self.branches.len() as u32;
        for branch in self.branches.iter_mut().filter(|branch| branch.start <= tokens) {
            *branch = Branch { parent: root, start: tokens };
        }
        self.add_branch(0, 0);
        for (place, request) in self.places.iter_mut().zip(requests) {
            if place.end <= tokens || request.prompt_tokens < tokens {
                (place.branch, place.end) = (root, tokens.min(request.prompt_tokens));
            }
        }
    }

    /// For each branch, how far along it the requests of at least `least_owners` different owners go; else 0.
    fn common_ends(&self, owner_of: impl Fn(usize) -> u32, least_owners: usize) -> Vec<u32> {
        let mut reach = FxHashMap::<(u32, u32), u32>::default();
        for request in 0..self.places.len() {
            for Stretch { branch, end, .. } in self.stretches(request) {
                let furthest = reach.entry((branch, owner_of(request))).or_default();
                *furthest = end.max(*furthest);
            }
        }
        let mut ends: Vec<_> = reach.into_iter().map(|((branch, _), end)| (branch, Reverse(end))).collect();
        ends.sort_unstable();
        let mut common_ends = vec![0; self.branches.len()];
        for of_branch in ends.chunk_by(|a, b| a.0 == b.0) {
            if let Some(&(branch, Reverse(end))) = of_branch.get(least_owners - 1) {
                common_ends[branch as usize] = end;
            }
        }
        common_ends
    }

    pub(crate) fn select(&self, requests: impl Iterator<Item = usize>) -> Self {
        Self { branches: self.branches.clone(), places: requests.map(|index| self.places[index]).collect() }
    }

    /// Adds the requests of another trace, which share nothing with these.
    pub(crate) fn append(&mut self, other: Option<&Self>, requests: usize) {
        let Some(other) = other else {
            return self.places.resize(self.places.len() + requests, Place::default());
        };
        let offset = self.branches.len() as u32;
        self.branches.extend(other.branches.iter().map(|&own| Branch { parent: own.parent + offset, ..own }));
        self.places.extend(other.places.iter().map(|&own| Place { branch: own.branch + offset, ..own }));
    }
}

/// Builds prefixes from each request's path through the tree, as the exact CSV format gives it.
#[derive(Default)]
pub(crate) struct PrefixPaths {
    /// By parent, start and the text's name in the file.
    branches: FxHashMap<(u32, u32, u32), u32>,
    result: Prefixes,
}

impl PrefixPaths {
    /// Adds the next request. Each step is the name of a text and the position at which the request leaves it.
    pub(crate) fn push(&mut self, steps: &[(u32, u32)], logged_hit: u32) {
        let mut place = Place { logged_hit, ..Place::default() };
        for &(text, end) in steps {
            let entry = self.branches.entry((place.branch, place.end, text));
            place.branch = *entry.or_insert_with(|| self.result.add_branch(place.branch, place.end));
            place.end = end;
        }
        self.result.places.push(place);
    }

    pub(crate) fn finish(self) -> Prefixes {
        self.result
    }
}

/// Makes the prefixes of copies of requests. Requests of the same copy share what their originals share.
/// Different copies share only what many users of the original have in common, such as a system prompt.
pub(crate) struct PrefixCopier {
    originals: Vec<Place>,
    common_ends: Vec<u32>,
    /// By original branch and copy.
    copied: FxHashMap<(u32, u32), u32>,
    result: Prefixes,
}

/// Without sessions, the turns of one conversation look like different users. Text then counts as common
/// only if this share of all requests has it, and more requests than most conversations have.
const COMMON_SHARE: f64 = 0.01;
const LEAST_COMMON_REQUESTS: usize = 20;

impl PrefixCopier {
    /// None if the trace shares nothing.
    pub(crate) fn of(trace: &Trace) -> Option<Self> {
        let (mut result, requests) = (trace.prefixes(None)?, trace.requests.len());
        let common_ends = match &trace.turns {
            Some(turns) => result.common_ends(|request| turns[request].session, 2),
            None => {
                let least = LEAST_COMMON_REQUESTS.max((COMMON_SHARE * requests as f64) as usize);
                result.common_ends(|request| request as u32, least.min(requests.max(2)))
            }
        };
        let originals = std::mem::take(&mut result.places);
        Some(Self { originals, common_ends, copied: FxHashMap::default(), result })
    }

    /// Adds a copy of a request as the next request of the result.
    pub(crate) fn push(&mut self, request: usize, copy: u32) {
        let place = self.originals[request];
        let path: Vec<Stretch> = self.result.stretches_up_to(place.branch, place.end).collect();
        let mut branch = 0;
        for part in path.iter().rev() {
            let common_end = self.common_ends[part.branch as usize];
            let (parent, start) =
                if common_end > 0 { (part.branch, common_end) } else { (branch, part.start) };
            branch = match part.end <= common_end {
                true => part.branch,
                false => *(self.copied.entry((part.branch, copy)))
                    .or_insert_with(|| self.result.add_branch(parent, start)),
            };
        }
        self.result.places.push(Place { branch, ..place });
    }

    pub(crate) fn finish(self) -> Prefixes {
        self.result
    }
}
