//! A replica's KV cache as a pool of units, and how many requests it holds.

use serde::{Deserialize, Serialize};

/// A replica's KV cache as the simulator sees it. One unit is the room that a token takes while it is
/// inside the window, so for a model whose layers are all alike a unit is a token.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct KvPool {
    /// The units of the whole replica.
    pub capacity: f64,
    /// How many ranks of data-parallel attention divide the capacity. A request lives on one of them.
    pub ranks: u32,
    pub block: u32,
    /// `window_share` of a unit is kept only for the last `window_tokens`. Both are 0 without such layers.
    pub window_tokens: u32,
    pub window_share: f64,
    /// The units that one request's recurrent state takes from this pool.
    pub state: f64,
    /// Where the engine keeps recurrent state apart from this pool.
    pub state_pool: Option<StatePool>,
    /// The bytes that a token adds to the cache, without padding or copies across ranks.
    pub unit_bytes: f64,
    /// While a prompt is computed, window layers hold this many tokens more than their window.
    pub(crate) in_flight_tokens: f64,
    /// The units of state that a request holds at its peak.
    pub(crate) peak_state: f64,
    pub(crate) token_count: TokenCount,
}

/// SGLang's fixed pool of recurrent states, on one rank.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct StatePool {
    /// Each slot holds the state of one sequence.
    pub slots: u64,
    /// The slots that the engine sets aside for each running request.
    pub slots_per_request: u64,
}

/// What an engine means by the number of tokens that it logs for its cache.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum TokenCount {
    /// Each logged token stands for so many units.
    Units(f64),
    /// The count is the longest request's length, times how many such requests fit at their peak.
    LongestRequests,
}

impl KvPool {
    /// The units of one rank of data-parallel attention, which is the whole capacity without that.
    pub fn rank_capacity(&self) -> f64 {
        self.capacity / f64::from(self.ranks)
    }

    /// Whether requests have a recurrent state, in this pool or in one of its own.
    pub fn has_state(&self) -> bool {
        self.state > 0.0 || self.state_pool.is_some()
    }

    /// The units that attention reads at this context.
    pub fn attended(&self, tokens: f64) -> f64 {
        self.weighed(tokens, f64::from(self.window_tokens))
    }

    fn weighed(&self, tokens: f64, window: f64) -> f64 {
        (1.0 - self.window_share) * tokens + self.window_share * tokens.min(window)
    }

    fn in_whole_blocks(&self, tokens: f64) -> f64 {
        (tokens / f64::from(self.block)).ceil() * f64::from(self.block)
    }

    /// Pairs of query and key in a prefill from position `from` to `to`, counted at its middle token as
    /// the simulator does.
    pub fn attention(&self, from: f64, to: f64) -> f64 {
        (to - from) * self.attended((from + to) / 2.0)
    }

    /// The units that a request of this length takes while it decodes, in whole blocks and with its state.
    pub fn held(&self, tokens: f64) -> f64 {
        self.attended(self.in_whole_blocks(tokens)) + self.state
    }

    /// The most units that a request of this length ever takes, which is while its prompt is computed.
    pub(crate) fn peak(&self, tokens: f64) -> f64 {
        self.weighed(self.in_whole_blocks(tokens), self.peak_window()) + self.peak_state
    }

    fn peak_window(&self) -> f64 {
        f64::from(self.window_tokens) + self.in_flight_tokens
    }

    /// The most requests that the state pools of all ranks let run, however short they are.
    pub fn most_running(&self) -> Option<u64> {
        self.state_pool.map(|pool| pool.slots / pool.slots_per_request * u64::from(self.ranks))
    }

    /// How many requests of this length fit at once, whatever the batch limit.
    pub fn requests_that_fit(&self, tokens: f64) -> u64 {
        if tokens > self.longest_request() as f64 {
            return 0;
        }
        let on_one_rank = (self.rank_capacity() / self.held(tokens.max(1.0))) as u64;
        on_one_rank.saturating_mul(self.ranks.into()).min(self.most_running().unwrap_or(u64::MAX))
    }

    /// The longest request that fits alone on one rank.
    pub fn longest_request(&self) -> u64 {
        let (room, window) = (self.rank_capacity() - self.peak_state, self.peak_window());
        let tokens = if room <= window { room } else { window + (room - window) / (1.0 - self.window_share) };
        tokens as u64 / u64::from(self.block) * u64::from(self.block)
    }

    /// The count of tokens that each rank logs for its cache, when it is started with this longest request.
    pub fn logged_tokens(&self, max_model_len: u32) -> u64 {
        (self.rank_capacity() / self.units_per_logged_token(max_model_len)).round() as u64
    }

    pub(crate) fn units_per_logged_token(&self, max_model_len: u32) -> f64 {
        let longest = f64::from(max_model_len.max(1));
        match self.token_count {
            TokenCount::Units(units) => units,
            TokenCount::LongestRequests => self.peak(longest) / longest,
        }
    }
}
