//! How each engine lays out the cache of a model that has window layers or recurrent layers.

use berth_catalog::{EngineKind, Model, Silicon, SiliconClass};

use crate::memory_facts::FACTS;
use crate::pool::{KvPool, StatePool, TokenCount};
use crate::shard::Shard;
use crate::{Layout, Settings};

/// A pool's unit for a model that caches nothing for each token, so that its state still has a size.
const SMALLEST_UNIT_BYTES: f64 = 1.0;

/// A cache's layout before its size is known. Bytes are those of one rank, over all pipeline stages.
pub(crate) struct Paging {
    /// The pool, with no capacity yet.
    pub(crate) pool: KvPool,
    pub(crate) unit_bytes: f64,
    /// The bytes of one slot, where the engine keeps recurrent state in a pool of its own.
    pub(crate) slot_bytes: Option<f64>,
}

impl Paging {
    pub(crate) fn of(
        model: &Model,
        shard: &Shard,
        silicon: &Silicon,
        settings: &Settings,
        layout: &Layout,
    ) -> Self {
        // On a TPU a window layer keeps every token, as the load at which a real server's cache fills shows.
        if silicon.class == SiliconClass::Tpu && model.recurrent.is_none() {
            return Self::one_pool(model, &Shard { window_bytes_per_token: 0.0, ..*shard }, settings);
        }
        let plain = Self::one_pool(model, shard, settings);
        let caches_prefixes = !layout.without_prefix_cache;
        match settings.engine.kind {
            EngineKind::Vllm => plain.in_equal_pages(model, shard, settings, caches_prefixes),
            EngineKind::Sglang => {
                let paging = if caches_prefixes { plain.with_windows_apart(model) } else { plain };
                paging.with_state_apart(model, settings, caches_prefixes)
            }
            EngineKind::Trtllm | EngineKind::LlamaCpp => plain,
        }
    }

    /// Every layer takes what it needs from one pool, and nothing is wasted.
    fn one_pool(model: &Model, shard: &Shard, settings: &Settings) -> Self {
        let unit_bytes = shard.kv_bytes_per_token.max(SMALLEST_UNIT_BYTES);
        let state = shard.state_bytes / unit_bytes;
        let uncopied_bytes = model.kv_bytes_per_token(settings.kv_dtype) + shard.index_bytes_per_token;
        let pool = KvPool {
            capacity: 0.0,
            ranks: settings.attention_dp(),
            block: settings.block_size,
            window_tokens: model.attention.window_tokens,
            window_share: shard.window_bytes_per_token / unit_bytes,
            state,
            state_pool: None,
            unit_bytes: uncopied_bytes.max(SMALLEST_UNIT_BYTES),
            in_flight_tokens: 0.0,
            peak_state: state,
            token_count: TokenCount::Units(1.0),
        };
        Self { pool, unit_bytes, slot_bytes: None }
    }

    /// vLLM has one pool of equal pages. It puts the layers of each kind into groups of one size, and
    /// gives every group's block a page for each layer, so the padding in a short group takes memory too.
    fn in_equal_pages(
        self,
        model: &Model,
        shard: &Shard,
        settings: &Settings,
        caches_prefixes: bool,
    ) -> Self {
        let facts = &FACTS.vllm;
        let [full, window, recurrent] = kinds_of_layer(model, shard);
        if window.layers == 0.0 && recurrent.layers == 0.0 {
            return self;
        }
        // DeepSeek-V4's several caches in one layer are packed together without padding.
        let group =
            if model.attention.compressed.is_empty() { group_layers([full, window, recurrent]) } else { 1.0 };
        let [full, window, recurrent] = [full, window, recurrent].map(|kind| kind.padded_to(group));
        let unit_bytes = (full.bytes() + window.bytes()).max(SMALLEST_UNIT_BYTES);

        // A block grows until one attention layer's page holds one recurrent layer's state.
        let widest_bytes = full.layer_bytes.max(window.layer_bytes).max(SMALLEST_UNIT_BYTES);
        let step = f64::from(facts.block_step_tokens);
        let grown = (recurrent.layer_bytes / widest_bytes / step).ceil() * step;
        let block = grown.max(f64::from(settings.block_size));
        let state = recurrent.layers * block * widest_bytes / unit_bytes;

        let is_from = |release| settings.engine.version.is_none_or(|version| version >= release);
        let batches_in_flight = if is_from(facts.every_batch_in_flight_from) { settings.pp + 1 } else { 1 };
        let pool = KvPool {
            block: block as u32,
            window_share: window.bytes() / unit_bytes,
            state,
            // A window seldom starts where a block does, which costs one block more.
            in_flight_tokens: f64::from(batches_in_flight) * f64::from(settings.chunk_tokens()) + block,
            // To keep a state for the prefix cache, a request copies it whenever it crosses into a new block.
            peak_state: if caches_prefixes { 2.0 * state } else { state },
            token_count: if is_from(facts.counts_longest_requests_from) {
                TokenCount::LongestRequests
            } else {
                TokenCount::Units(
                    (full.layers + window.layers + recurrent.layers) * widest_bytes / unit_bytes,
                )
            },
            ..self.pool
        };
        Self { pool, unit_bytes, slot_bytes: None }
    }

    /// With its prefix cache on, SGLang gives window layers a pool of their own, of a fixed `ratio` of the
    /// tokens in the full layers' pool. A request is held back by whichever pool it takes more of. The
    /// window layers' pool stands for both here: a token takes a whole unit of it inside the window, and
    /// `ratio` of a unit beyond. That is exact for short and for long requests, and errs low in between.
    fn with_windows_apart(self, model: &Model) -> Self {
        let window_share = self.pool.window_share;
        if window_share == 0.0 || window_share == 1.0 {
            return self;
        }
        let ratio = match model.attention.compressed.is_empty() {
            true => FACTS.sglang.window_to_full_tokens,
            false => FACTS.sglang.compressed_window_to_full_tokens,
        };
        let growth = (1.0 - window_share) / ratio + window_share;
        let pool = KvPool { window_share: 1.0 - ratio, token_count: TokenCount::Units(ratio), ..self.pool };
        Self { pool, unit_bytes: self.unit_bytes * growth, ..self }
    }

    /// To undo a draft token that is rejected, an engine keeps a recurrent state for each one.
    pub(crate) fn with_draft(mut self, draft_tokens: u32, settings: &Settings) -> Self {
        let draft_tokens = f64::from(draft_tokens);
        if let Some(state_pool) = self.pool.state_pool.filter(|_| draft_tokens > 0.0) {
            // SGLang takes those of each running request, and one for its own token, out of the state pool.
            let extra_share = (draft_tokens + 1.0) / state_pool.slots_per_request as f64;
            self.slot_bytes = self.slot_bytes.map(|bytes| bytes * (1.0 + extra_share));
        } else if settings.engine.kind == EngineKind::Vllm {
            let extra = draft_tokens * self.pool.state;
            self.pool.state += extra;
            self.pool.peak_state += extra;
        }
        self
    }

    /// SGLang keeps recurrent state in a second pool of fixed slots.
    fn with_state_apart(self, model: &Model, settings: &Settings, caches_prefixes: bool) -> Self {
        let Some(recurrent) = model.recurrent else { return self };
        let state_bytes = recurrent.wide_state_bytes.unwrap_or(recurrent.state_bytes) as f64;
        let slots_per_request = if caches_prefixes { FACTS.sglang.slots_per_request } else { 1 };
        let state_pool = Some(StatePool { slots: 0, slots_per_request });
        Self {
            pool: KvPool { state: 0.0, peak_state: 0.0, state_pool, ..self.pool },
            slot_bytes: Some((state_bytes / f64::from(settings.attention_tp())).max(SMALLEST_UNIT_BYTES)),
            ..self
        }
    }
}

/// The layers of one kind that keep a cache or a state.
#[derive(Clone, Copy)]
struct Kind {
    layers: f64,
    /// What one of them keeps on one rank: for each token, or in a recurrent layer for each sequence.
    layer_bytes: f64,
}

impl Kind {
    fn sharing(bytes: f64, layers: u32) -> Self {
        Self { layers: f64::from(layers), layer_bytes: bytes / f64::from(layers.max(1)) }
    }

    fn bytes(self) -> f64 {
        self.layers * self.layer_bytes
    }

    fn padded_to(self, group: f64) -> Self {
        Self { layers: (self.layers / group).ceil() * group, ..self }
    }
}

/// The full, the window and the recurrent layers.
fn kinds_of_layer(model: &Model, shard: &Shard) -> [Kind; 3] {
    let groups = model.attention.groups();
    let layers = |windowed| {
        groups.iter().filter(|group| group.windowed == windowed).map(|group| group.caching_layers).sum()
    };
    [
        Kind::sharing(shard.kv_bytes_per_token - shard.window_bytes_per_token, layers(false)),
        Kind::sharing(shard.window_bytes_per_token, layers(true)),
        Kind::sharing(shard.state_bytes, model.recurrent.map_or(0, |recurrent| recurrent.layers)),
    ]
}

/// A group is as large as the rarest kind of layer, or as the commonest where that is not much more.
fn group_layers(kinds: [Kind; 3]) -> f64 {
    let counts = kinds.map(|kind| kind.layers).into_iter().filter(|layers| *layers > 0.0);
    let (fewest, most) = (counts.clone().fold(f64::INFINITY, f64::min), counts.fold(0.0, f64::max));
    if most < FACTS.vllm.one_group_below * fewest { most } else { fewest }
}
