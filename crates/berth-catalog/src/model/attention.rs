//! The layers of a model that attend to earlier tokens: what they cache and what they read.

use serde::{Deserialize, Serialize};

use crate::Dtype;

/// A model's attention layers. The head sizes are those of the full layers, and of the window layers
/// too unless `window_heads` says otherwise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attention {
    pub heads: u32,
    /// This is 1 for latent attention, whose cache every rank holds whole.
    pub kv_heads: u32,
    /// The width of a query or key head.
    pub head_dim: u32,
    pub value_head_dim: u32,
    /// Layers that attend to every earlier token.
    pub full_layers: u32,
    /// Layers that attend only to the last `window_tokens`, as a sliding window or a chunk.
    pub window_layers: u32,
    pub window_tokens: u32,
    pub latent: Option<Latent>,
    pub sparse: Option<Sparse>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window_heads: Option<Heads>,
    /// Those of the layers above that read an earlier layer's cache and keep none of their own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub borrowing: Option<Borrowing>,
    /// Window layers that also keep a summary of all the tokens before their window.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub compressed: Vec<Compressed>,
}

/// The heads of one attention layer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heads {
    pub heads: u32,
    pub kv_heads: u32,
    pub head_dim: u32,
    pub value_head_dim: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Borrowing {
    pub full_layers: u32,
    pub window_layers: u32,
}

/// Layers that cache one entry for every `tokens_per_entry` tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compressed {
    pub layers: u32,
    pub tokens_per_entry: u32,
    /// Whether an indexer picks the entries that a query reads. Otherwise it reads them all.
    pub indexed: bool,
}

/// Multi-head latent attention: a layer caches `kv_lora_rank + rope_head_dim` numbers for a token.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latent {
    pub kv_lora_rank: u32,
    pub rope_head_dim: u32,
}

/// Sparse attention: every token is stored, but an indexer picks the `top_tokens` that a query reads.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sparse {
    pub top_tokens: u32,
    pub index_heads: u32,
    pub index_head_dim: u32,
    /// Absent where every attention layer has an indexer with an FP8 key for each token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub indexers: Option<Indexers>,
}

/// The indexers of a model with sparse attention, and their cache.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Indexers {
    /// Layers that read only the tokens that were picked.
    pub sparse_layers: u32,
    /// Layers with an indexer. The other sparse layers reuse an earlier layer's picks.
    pub layers: u32,
    pub entry_bytes: u32,
    pub tokens_per_entry: u32,
}

/// Layers that cache and read tokens in the same way. A layer with a window and a compressed cache
/// counts in two groups.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LayerGroup {
    pub layers: u32,
    /// How many of the layers keep a cache of their own.
    pub caching_layers: u32,
    pub heads: Heads,
    pub tokens_per_entry: u32,
    /// Whether entries are dropped when they leave the window.
    pub windowed: bool,
    /// The most tokens of its context that one query reads, if there is a limit.
    pub reach_tokens: Option<u32>,
}

/// An FP8 key is stored with one scale in 4 bytes.
pub(crate) const INDEX_SCALE_BYTES: u32 = 4;
/// An FP8 entry of compressed attention keeps its rotary part in 16 bits, and has this many bytes of scales.
const COMPRESSED_SCALE_BYTES: f64 = 8.0;

impl Attention {
    pub fn layers(&self) -> u32 {
        self.full_layers + self.window_layers
    }

    pub fn full_heads(&self) -> Heads {
        let Self { heads, kv_heads, head_dim, value_head_dim, .. } = *self;
        Heads { heads, kv_heads, head_dim, value_head_dim }
    }

    pub fn indexers(&self) -> Option<Indexers> {
        self.sparse.map(|sparse| {
            sparse.indexers.unwrap_or(Indexers {
                sparse_layers: self.layers(),
                layers: self.layers(),
                entry_bytes: sparse.index_head_dim.saturating_add(INDEX_SCALE_BYTES),
                tokens_per_entry: 1,
            })
        })
    }

    /// Every attention layer, grouped by what it caches and reads.
    pub fn groups(&self) -> Vec<LayerGroup> {
        let top_tokens = self.sparse.map(|sparse| sparse.top_tokens);
        let borrowing = self.borrowing.unwrap_or_default();
        let sparse_layers =
            self.indexers().map_or(0, |indexers| indexers.sparse_layers.min(self.full_layers));
        let group = |layers: u32, borrowing_layers: u32, reach_tokens| LayerGroup {
            layers,
            caching_layers: layers.saturating_sub(borrowing_layers),
            heads: self.full_heads(),
            tokens_per_entry: 1,
            windowed: false,
            reach_tokens,
        };
        let mut groups = vec![
            group(self.full_layers - sparse_layers, borrowing.full_layers, None),
            group(sparse_layers, 0, top_tokens),
            LayerGroup {
                heads: self.window_heads.unwrap_or(self.full_heads()),
                windowed: true,
                ..group(self.window_layers, borrowing.window_layers, Some(self.window_tokens))
            },
        ];
        groups.extend(self.compressed.iter().map(|compressed| LayerGroup {
            tokens_per_entry: compressed.tokens_per_entry,
            ..group(compressed.layers, 0, top_tokens.filter(|_| compressed.indexed))
        }));
        groups.retain(|group| group.layers > 0);
        groups
    }

    /// The numbers in one entry of a layer's cache, over all its KV heads.
    pub fn entry_elements(&self, heads: Heads) -> f64 {
        match self.latent {
            Some(latent) => f64::from(latent.kv_lora_rank) + f64::from(latent.rope_head_dim),
            None => f64::from(heads.kv_heads) * (f64::from(heads.head_dim) + f64::from(heads.value_head_dim)),
        }
    }

    /// The bytes that one token adds to the cache of one layer of the group, over all its KV heads.
    pub fn layer_bytes_per_token(&self, group: &LayerGroup, kv_dtype: Dtype) -> f64 {
        let extra_bytes = match self.latent {
            Some(latent) if !self.compressed.is_empty() && kv_dtype == Dtype::Fp8 => {
                f64::from(latent.rope_head_dim) + COMPRESSED_SCALE_BYTES
            }
            _ => 0.0,
        };
        (self.entry_elements(group.heads) * kv_dtype.bytes() + extra_bytes)
            / f64::from(group.tokens_per_entry)
    }

    /// The bytes that one token adds to the caches of the window layers, or of all the others.
    pub(super) fn cached_bytes_per_token(&self, windowed: bool, kv_dtype: Dtype) -> f64 {
        let groups = self.groups().into_iter().filter(|group| group.windowed == windowed);
        groups.fold(0.0, |bytes, group| {
            bytes + f64::from(group.caching_layers) * self.layer_bytes_per_token(&group, kv_dtype)
        })
    }

    /// The bytes that one token adds to the indexers' caches, over all layers.
    pub fn indexer_bytes_per_token(&self) -> u64 {
        self.indexers().map_or(0, |indexers| {
            u64::from(indexers.layers) * u64::from(indexers.entry_bytes)
                / u64::from(indexers.tokens_per_entry)
        })
    }
}
