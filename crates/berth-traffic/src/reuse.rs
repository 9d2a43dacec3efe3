//! What ideal caches would make of a trace's prefixes: without a limit, and at any size.

use rustc_hash::FxHashMap;

use crate::{Prefixes, Request, Stretch};

/// Any number of caches that keep everything, and know of a request as soon as it is sent.
pub struct UnlimitedCaches<'a> {
    prefixes: &'a Prefixes,
    /// By cache and branch, how far along the branch its requests have gone.
    reached: FxHashMap<(u32, u32), u32>,
}

impl<'a> UnlimitedCaches<'a> {
    pub fn new(prefixes: &'a Prefixes) -> Self {
        Self { prefixes, reached: FxHashMap::default() }
    }

    /// How many of a request's leading tokens one of the caches has. That may be more than its prompt.
    pub fn find(&self, cache: u32, request: usize) -> u32 {
        let reached =
            |part: Stretch| self.reached.get(&(cache, part.branch)).map_or(0, |&end| end.min(part.end));
        self.prefixes.stretches(request).map(reached).fold(self.prefixes.logged_hit(request), u32::max)
    }

    /// Adds a request to one of the caches, and gives what [`find`](Self::find) gave before.
    pub fn add(&mut self, cache: u32, request: usize) -> u32 {
        self.add_first(cache, request, u32::MAX)
    }

    /// [`add`](Self::add) for only the first `tokens` of the request.
    pub fn add_first(&mut self, cache: u32, request: usize, tokens: u32) -> u32 {
        let found = self.find(cache, request);
        for Stretch { branch, end, .. } in self.prefixes.stretches(request).filter(|part| part.start < tokens)
        {
            let reached = self.reached.entry((cache, branch)).or_default();
            *reached = end.min(tokens).max(*reached);
        }
        found
    }
}

/// A request that one cache serves.
#[derive(Clone, Copy)]
pub struct Visit {
    /// Its index in the trace.
    pub request: usize,
    /// What its hits count for; 0 for a request that only warms the cache.
    pub weight: f64,
}

/// The prompt tokens that one cache finds at each of these sizes, if it drops the least recently used tokens
/// first, and of one request the last tokens first.
///
/// One pass gives every size (Mattson et al., 1970): a token is found if fewer tokens than the cache holds
/// were used since it was.
pub fn hits_by_cache_size(
    prefixes: &Prefixes,
    requests: &[Request],
    visits: &[Visit],
    sizes: &[f64],
) -> Vec<f64> {
    let mut hits = vec![0.0; sizes.len()];
    let mut last_used = TokensByVisit::new(visits.len());
    // By branch, the visits that last used its tokens, each up to some end. The latest visit is the last.
    let mut users = FxHashMap::<u32, Vec<(u32, usize)>>::default();
    let (mut found, mut at_size) = (Vec::new(), hits.clone());
    for (visit, &Visit { request, weight }) in visits.iter().enumerate() {
        found.clear();
        for Stretch { branch, mut start, end } in prefixes.stretches(request) {
            let users = users.entry(branch).or_default();
            while let Some(&(user_end, user)) = users.last().filter(|_| start < end) {
                found.push((start, user_end.min(end), user));
                users.pop_if(|_| user_end <= end);
                start = user_end;
            }
            users.push((end, visit));
        }
        found.sort_unstable();
        at_size.fill(0.0);
        let prompt = requests[request].prompt_tokens;
        for of_one_user in found.chunk_by(|a, b| a.2 == b.2) {
            let ((start, _, user), (_, end, _)) = (of_one_user[0], of_one_user[of_one_user.len() - 1]);
            let (used_since, tokens) =
                (last_used.after(user), f64::from(end.min(prompt).saturating_sub(start)));
            at_size
                .iter_mut()
                .zip(sizes)
                .for_each(|(hit, size)| *hit += (size - used_since).clamp(0.0, tokens));
        }
        let logged = f64::from(prefixes.logged_hit(request));
        hits.iter_mut().zip(&at_size).for_each(|(sum, hit)| *sum += weight * hit.max(logged));
        found.iter().for_each(|&(start, end, user)| last_used.add(user, -f64::from(end - start)));
        last_used.add(visit, requests[request].total_tokens() as f64);
    }
    hits
}

/// For each visit, the tokens that no later visit has used, as a Fenwick tree.
struct TokensByVisit {
    sums: Vec<f64>,
    total: f64,
}

impl TokensByVisit {
    fn new(visits: usize) -> Self {
        Self { sums: vec![0.0; visits], total: 0.0 }
    }

    fn add(&mut self, mut visit: usize, tokens: f64) {
        self.total += tokens;
        while let Some(sum) = self.sums.get_mut(visit) {
            *sum += tokens;
            visit |= visit + 1;
        }
    }

    /// The tokens of all later visits.
    fn after(&self, visit: usize) -> f64 {
        let nodes = std::iter::successors(Some(visit), |node| (node & (node + 1)).checked_sub(1));
        self.total - nodes.map(|node| self.sums[node]).sum::<f64>()
    }
}
